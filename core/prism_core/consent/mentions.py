"""Taking people out of results: the lists of suggestions, their copies, and the notes."""

import csv
import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from posixpath import basename, dirname

from prism_core import zones
from prism_core.consent.lists import SEPARATORS, id_column
from prism_core.consent.register import People
from prism_core.errors import Breach
from prism_core.manifests import MANIFEST, Manifest, read_manifest
from prism_core.results import NOTES, SUGGESTIONS, copy_of
from prism_core.store import Store


def without(people: People, key: str, content: bytes) -> bytes:
    """The same bytes, if it names none of them."""
    try:
        return (_notes_without if key.endswith(NOTES) else _lines_without)(people, content)
    except (ValueError, KeyError, TypeError, csv.Error):
        raise Breach(f"{key} was edited, so that PRISM cannot tell whom it names; take it out of the store") from None


def _notes_without(people: People, content: bytes) -> bytes:
    about = json.loads(content)
    kept = {patient: note for patient, note in about["notes"].items() if patient not in people}
    return content if len(kept) == len(about["notes"]) else f"{json.dumps(about | {'notes': kept})}\n".encode()


def _lines_without(people: People, content: bytes) -> bytes:
    """Line by line, since someone may have saved the list again from a spreadsheet."""
    header, *lines = content.splitlines(keepends=True)
    separator = max(SEPARATORS, key=lambda mark: header.count(mark.encode()))

    def cells(line: bytes) -> list[str]:
        return next(csv.reader([line.decode("utf-8-sig", "replace")], delimiter=separator))

    if (column := id_column(cells(header))) is None:
        raise KeyError("patient_id")
    return header + b"".join(line for line in lines if not any(c in people for c in cells(line)[column : column + 1]))


def _tally_beside(store: Store, key: str) -> Manifest | None:
    with suppress(Breach, FileNotFoundError):
        return read_manifest(store, f"{dirname(key)}/{MANIFEST}")
    return None


def may_name(store: Store, keys: Collection[str], ensemble: str, conditions: Collection[str]) -> list[str]:
    """Those of `keys` that can name the Ensemble's patients. In another's results the same id may be someone else."""
    results, own, theirs = [], set(conditions), set[str]()
    for key in keys:
        if key.startswith(zones.RESULTS) and basename(key) in (SUGGESTIONS, NOTES):
            if (tally := _tally_beside(store, key)) is None:
                results.append(key)
            elif tally.params["partition"].startswith(f"{ensemble}/"):
                results.append(key)
                own.add(tally.params["condition"])
            elif copy := copy_of(tally):  # a Condition can move from one Ensemble to another
                theirs.add(copy)
    prefixes = tuple(map(zones.suggested_for, own))
    return results + [key for key in keys if key.startswith(prefixes) and key not in theirs]


def remove_mentions(store: Store, people: People, ensemble: str, conditions: Collection[str], erasure: int) -> None:
    keys = [*store.keys(zones.RESULTS), *store.keys(zones.SUGGESTED)]
    for key in may_name(store, keys, ensemble, conditions):
        if (kept := without(people, key, content := store.read(key))) == content:
            continue
        before, after = (hashlib.sha256(each).hexdigest() for each in (content, kept))
        if key.startswith(zones.SUGGESTED):
            store.write(f"{dirname(key)}/{after}.csv", kept)
            store.delete(key)
            continue
        # The manifest goes first. After a crash the file still names someone, and so is found again.
        if (tally := _tally_beside(store, key)) and tally.outputs.get(tally.folder + basename(key)) == before:
            changes = {"outputs": tally.outputs | {tally.folder + basename(key): after}}
            mended = tally.model_copy(update=changes | {"facts": tally.facts | {"erasure": erasure}})
            store.write(f"{dirname(key)}/{MANIFEST}", mended.model_dump_json(indent=1).encode())
        store.write(key, kept)
