"""The audit's proof that pools are disjoint: each pool's rows are made again from the snapshot and compared."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from prism_core.audit import Audit
from prism_core.planner import GATE, TRAIN
from prism_core.store import Store
from prism_core.zones import pool_of
from prism_jobs.claims.partition import pooled_snapshot, slice_of
from prism_jobs.claims.timelines import read_timelines


def misplaced_rows(store: Store, found: Audit, scratch: Path) -> Iterator[str]:
    """A patient hashes to one pool, so pools that hold exactly their own patients' rows share nobody."""
    for manifest in found.manifests.values():
        intact = all(found.digests.get(key) == sha for key, sha in (manifest.inputs | manifest.outputs).items())
        if manifest.kind != "partition" or not intact:  # damaged files are reported already
            continue
        with TemporaryDirectory(dir=scratch) as name:
            folder = Path(name)
            for key in manifest.inputs:
                store.download(key, folder / Path(key).name)
            with pooled_snapshot(folder, manifest.params, folder) as db:
                for key in (key for key in manifest.outputs if Path(key).name in (TRAIN, GATE)):
                    store.download(key, folder / "rows")
                    expected = slice_of(db, int(Path(pool_of(key) or "").name), Path(key).name)
                    if any(a != b for a, b in zip_longest(read_timelines(folder / "rows"), expected)):
                        yield f"{key} does not hold exactly its own pool's patients"
