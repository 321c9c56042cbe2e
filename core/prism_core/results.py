"""Results are never overwritten, and what led to them does not outlast the run."""

import hashlib
from collections.abc import Collection
from contextlib import suppress

from prism_core import zones
from prism_core.errors import Breach
from prism_core.manifests import MANIFEST, Manifest, manifest_keys, read_manifest
from prism_core.store import Store

SUGGESTIONS, NOTES = "suggestions.csv", "notes.json"


def before_tally(store: Store, folder: str) -> str | None:
    """Returns where the run's earlier results went, if it had any."""
    _copy_lists(store)
    return move_aside(store, folder)


def after_tally(store: Store, run: str) -> None:
    _copy_lists(store)
    forget_run(store, run)


def delete_results(store: Store, run: str, condition: str) -> None:
    store.delete(f"{zones.RESULTS}{run}/")
    store.delete(f"{zones.suggested_for(condition)}{run}/")


def copy_of(tally: Manifest) -> str | None:
    """Where the copy of its list of suggestions is kept, if it made one."""
    digest = tally.artifact().files.get(SUGGESTIONS)
    return digest and f"{zones.suggested_for(tally.params['condition'])}{tally.params['run']}/{digest}.csv"


def _copy_lists(store: Store) -> None:
    """Keep each finished list of suggestions where later tallies look for who was suggested before."""
    kept = set(store.keys(zones.SUGGESTED))
    for key in manifest_keys(store.keys(zones.RESULTS)):
        with suppress(Breach, FileNotFoundError):  # results are people's to edit and to take away
            if (copy := copy_of(read_manifest(store, key))) and copy not in kept:
                content = store.read(key.removesuffix(MANIFEST) + SUGGESTIONS)
                if copy.endswith(f"/{hashlib.sha256(content).hexdigest()}.csv"):
                    store.write(copy, content)


def move_aside(store: Store, folder: str) -> str | None:
    """Move a run's earlier results to a dated folder beside it. Safe to repeat after a crash at any point."""
    keys = store.keys(folder)
    if folder + MANIFEST not in keys:
        return None
    manifest = read_manifest(store, folder + MANIFEST)
    aside = f"{folder.rstrip('/')}.{manifest.finished:%Y%m%dT%H%M%SZ}.{manifest.id[:6]}/"
    for key in sorted(keys, key=lambda key: key == folder + MANIFEST):
        store.write(aside + key.removeprefix(folder), store.read(key))
    store.delete(folder)
    return aside


def is_whole(store: Store, manifest: Manifest) -> bool:
    """People move and delete result files. A run whose files are gone is made again."""
    return set(manifest.outputs) <= set(store.keys(manifest.folder))


def forget_run(store: Store, run: str) -> None:
    for prefix in zones.of_run(run):
        store.delete(prefix)


def forget_runs_but(store: Store, going: Collection[str]) -> None:
    found = {key.removeprefix(zone).partition("/")[0] for zone in zones.TRANSIENT for key in store.keys(zone)}
    for run in found.difference(going):
        forget_run(store, run)


def forget_runs(store: Store) -> None:
    for prefix in zones.TRANSIENT:
        store.delete(prefix)
