"""The audit's proof that pools are disjoint: each pool's rows are made again from the snapshot and compared."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from prism_core.audit import Audit
from prism_core.manifests import Manifest
from prism_core.planner import GATE, TRAIN
from prism_core.store import Store
from prism_core.zones import SNAPSHOTS, pool_of
from prism_jobs.claims.admission import trained_on_machine_rows
from prism_jobs.claims.partition import pooled_snapshot, slice_of
from prism_jobs.claims.timelines import read_timelines


def misplaced_rows(store: Store, found: Audit, scratch: Path) -> Iterator[str]:
    """A patient hashes to one pool, so pools that hold exactly their own patients' rows share nobody."""
    # By content, since an erasure that finds nobody leaves a copy in place of the snapshot.
    snapshots = {sha: key for key, sha in found.digests.items() if key.startswith(SNAPSHOTS)}
    for manifest in found.manifests.values():
        intact = all(found.digests.get(key) == sha for key, sha in manifest.outputs.items())
        if manifest.kind != "partition" or not intact or not snapshots.keys() >= set(manifest.inputs.values()):
            continue  # damaged files are reported already
        with TemporaryDirectory(dir=scratch) as name:
            folder = Path(name)
            for key, sha in manifest.inputs.items():
                store.download(snapshots[sha], folder / Path(key).name)
            with pooled_snapshot(folder, manifest.params, folder) as db:
                if problem := trained_on_machine_rows(db, manifest.params, "all_events"):
                    yield from () if _is_superseded(manifest, found) else [f"{manifest.folder}: {problem}"]
                    continue
                for key in (key for key in manifest.outputs if Path(key).name in (TRAIN, GATE)):
                    store.download(key, folder / "rows")
                    expected = slice_of(db, int(Path(pool_of(key) or "").name), Path(key).name)
                    if any(a != b for a, b in zip_longest(read_timelines(folder / "rows"), expected)):
                        yield f"{key} does not hold exactly its own pool's patients"


def _is_superseded(partition: Manifest, found: Audit) -> bool:
    siblings = partition.folder.removesuffix(f"{partition.id}/")
    return any("provenance" in step.params for step in found.manifests.values() if step.folder.startswith(siblings))
