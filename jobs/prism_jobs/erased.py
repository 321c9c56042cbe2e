"""The audit's proof of erasure: it opens every file that can name a patient, and traces every model to its rows."""

from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prism_core import zones
from prism_core.audit import Audit
from prism_core.codes import listed
from prism_core.consent.erasure import clean_folders, conditions_in, folder_of, history, zones_of
from prism_core.consent.mentions import may_name, without
from prism_core.consent.register import People, Register, read_people
from prism_core.manifests import Manifest
from prism_core.store import Store


def remains(store: Store, found: Audit, register: Register, now: datetime, scratch: Path) -> Iterator[str]:
    """Of those whose erasure has ended, and of those whose erasure should have."""
    name, erasure = register.ensemble, register.ended + register.is_overdue(now)
    if register.is_overdue(now):
        yield f"Ensemble {name}: {register.describe(now)}; run it again, or on a cluster see kubectl get ens {name}"
    if erasure:
        people, steps = (
            read_people(store, register).through(erasure),
            [s for part in history(store, name) for s in part],
        )
        clean, who = clean_folders(steps, erasure), f"someone whom Ensemble {name} must have erased"
        yield from (f"{key} holds {who}" for key in _snapshots(store, found, people, name, scratch))
        yield from (f"{place} names {who}" for place in _results(store, found, people, name, conditions_in(steps)))
        if untraced := list(_from_before(store, found, name, steps, clean)):
            yield f"these cannot be traced to a snapshot without {who}: {listed(untraced)}"


def _snapshots(store: Store, found: Audit, people: People, ensemble: str, scratch: Path) -> Iterator[str]:
    for key in found.digests:
        if key.startswith(f"{zones.SNAPSHOTS}{ensemble}/") and key.endswith(".parquet"):
            store.download(key, scratch / "file")
            if any(patient and patient in people for patient in _ids(scratch / "file")):
                yield key


def _ids(path: Path) -> Iterator[str | None]:
    try:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups * ("patient_id" in file.schema_arrow.names)):
                yield from file.read_row_group(group, ["patient_id"])[0].unique().to_pylist()
    except pa.ArrowException:  # its digest gives it away
        return


def _results(store: Store, found: Audit, people: People, ensemble: str, conditions: Collection[str]) -> Iterator[str]:
    def names_any(key: str, content: bytes) -> bool:
        return without(people, key, content) != content

    old = [version for zone in (zones.RESULTS, zones.SUGGESTED) for version in store.old_versions(zone)]
    own = set(may_name(store, {*found.digests, *dict(old)}, ensemble, conditions))
    yield from (key for key in found.digests if key in own and names_any(key, store.read(key)))
    yield from (f"an old version of {key}" for key, read in old if key in own and names_any(key, read()))


def _from_before(store: Store, found: Audit, ensemble: str, steps: list[Manifest], clean: set[str]) -> Iterator[str]:
    """A folder that no manifest has ever recorded is a step at work."""
    present = {folder_of(key) for key in found.digests if key.startswith(zones_of(ensemble))}
    stale = {folder_of(key) for step in steps for key in step.outputs} - clean
    yield from sorted(present & stale)
    kept = {folder_of(key) for prefix in zones_of(ensemble) for key, _ in store.old_versions(prefix)}
    yield from (f"an old version in {folder}" for folder in sorted(kept - clean - present))
    for step in found.manifests.values():
        sources = {folder_of(key) for key in step.inputs if key.startswith(f"{zones.SNAPSHOTS}{ensemble}/")}
        if step.kind == "cohort" and sources - clean:
            yield f"the run in {step.folder}"
