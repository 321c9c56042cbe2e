"""The partition step: each pool gets its own patients' rows, with the gate slice in a file apart."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from prism_core.consent.register import People
from prism_core.planner import GATE, PUBLIC_CODES, TRAIN
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import admit, shown_by
from prism_jobs.claims.database import Database, connect, first
from prism_jobs.claims.drug_classes import export_classes
from prism_jobs.claims.intake import open_snapshot
from prism_jobs.claims.pool_rows import SortedRows
from prism_jobs.claims.public_cells import public_cells
from prism_jobs.claims.timelines import Timeline, assign_pools, number_patients, open_rows, select_timelines

ROWS_AT_ONCE = 12_000_000  # about a gigabyte. A larger snapshot is read again for each few pools
MAX_WRITERS = 4


@contextmanager
def pooled_snapshot(
    snapshot: Path, params: dict[str, Any], scratch: Path, listed: People | None = None
) -> Iterator[Database]:
    with connect(scratch) as db:
        open_snapshot(db, snapshot)
        admit(db, params, listed)
        assign_pools(db, *_division(params))
        yield db


def _division(params: dict[str, Any]) -> tuple[int, float, float, str | None]:
    return params["pools"], params["gateShare"], params.get("reserveShare", 0), params.get("reserveRegion")


def has_reserve(params: Mapping[str, Any]) -> bool:
    return bool(params.get("reserveShare") or params.get("reserveRegion"))


def slice_of(db: Database, pool: int, file: str) -> Iterator[Timeline]:
    return select_timelines(db, "pool = ? AND in_gate = ?", pool, file == GATE)


def run(work: Workspace) -> Facts:
    pools, snapshot = work.params["pools"], work.fetch("snapshot")
    with connect(work.scratch) as db:
        open_snapshot(db, snapshot)
        admit(db, work.params)
        number_patients(db, *_division(work.params))
        export_classes(db, work)
        if "publicCodes" in work.params:
            listed = json.dumps(public_cells(db, snapshot, work.params["publicCodes"]))
            for pool in range(pools):
                work.output(PUBLIC_CODES, export=str(pool)).write_text(listed)
        patients = db.sql("FROM patients WHERE pool NOTNULL ORDER BY pool, in_gate, patient").to_arrow_table()
        reserve, region = first(db, "SELECT count(*), count(*) FILTER (in_region) FROM patients WHERE pool ISNULL")
        cells = db.table("cells").to_arrow_table()
    # Files are numbered: each pool's training rows, and then its gate slice.
    files = 2 * np.asarray(patients["pool"]) + np.asarray(patients["in_gate"])
    starts = np.searchsorted(files, np.arange(2 * pools + 1))
    rows_before = np.concatenate([[0], np.asarray(patients["row_count"]).cumsum()])[starts]
    paths = [work.output(name, export=str(pool)) for pool in range(pools) for name in (TRAIN, GATE)]
    for _, together in groupby(range(2 * pools), key=lambda file: rows_before[file] // ROWS_AT_ONCE):
        chosen = list(together)
        bounds = starts[chosen[0] : chosen[-1] + 2]
        own = patients[bounds[0] : bounds[-1]]
        rows = SortedRows(snapshot / "events.parquet", own, cells, shown_by(work.params)) if len(own) else None
        _write(rows, [paths[file] for file in chosen], bounds - bounds[0])
        del rows  # or two would be in memory while the next is read
        work.progress((chosen[-1] + 1) / len(paths))
    return {"patients": np.diff(starts[::2]).tolist(), "reserve": reserve, "region": region}


def _write(rows: SortedRows | None, paths: list[Path], bounds: np.ndarray) -> None:
    def write(path: Path, start: int, end: int) -> None:
        with open_rows(path) as writer:
            for batch in rows.batches(start, end) if rows else ():
                writer.write_table(batch)

    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_WRITERS)) as writers:
        list(writers.map(write, paths, bounds[:-1], bounds[1:]))
