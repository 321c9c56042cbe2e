"""Patients' rows, rendered and in order, with a number in place of the identifier."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prism_jobs.claims.database import Database
from prism_jobs.claims.regions import IN_REGION, check_region
from prism_jobs.claims.table import DIAGNOSIS_SEPARATOR, Row

CELLS = ("where", "who", "what", "why")
SCHEMA = pa.schema(
    {"patient": pa.int64(), "age": pa.int16(), "sex": pa.string(), "day": pa.date32()}
    | dict.fromkeys(CELLS, pa.string())
)
BATCH_ROWS = 1 << 16
END_QUANTILE = 0.999  # of rows' dates: where claims end, but for a few stray late ones

# A patient of the reserve has no pool. `home` is the pool that would not vote on them in a screening.
IN_RESERVE = "pool ISNULL AND home = ?"
_PATIENTS = f"""
CREATE TABLE patients AS
SELECT patient_id, pool_draw(patient_id) % $pools AS home, gate_draw(patient_id) < $gate_share AS in_gate,
       CASE WHEN reserve_draw(patient_id) >= $reserve_share AND NOT in_region THEN home END AS pool,
       row_number() OVER (PARTITION BY pool ORDER BY sha256(patient_id)) AS patient, row_count, in_region
FROM (SELECT *, {IN_REGION} AS in_region
      FROM (SELECT patient_id, count(*) AS row_count FROM events GROUP BY patient_id))
"""
_CELLS = "CREATE TABLE cells AS SELECT code, concat(code, ': ' || description) AS cell FROM codes"
_ROWS = """
SELECT patient, (year(service_date) - birth_year)::SMALLINT AS age, sex, service_date AS day,
       coalesce(place.cell, '') AS "where", coalesce(provider.cell, '') AS who,
       concat(service.cell, CASE WHEN e.code LIKE 'ATC-%' OR e.code LIKE 'NDC-%'
           THEN ' [' || nullif(concat_ws(' ', '#' || quantity, 'DS:' || days_supply), '') || ']' END) AS what,
       coalesce(whys.cell, '') AS why
FROM events e JOIN patients USING (patient_id)
LEFT JOIN cells place ON place.code = place_of_service
LEFT JOIN cells provider ON provider.code = taxonomy
LEFT JOIN cells service ON service.code = e.code
LEFT JOIN whys USING (diagnoses)
WHERE provenance <> 'machine' AND ({condition})
ORDER BY patient, day, e.code NULLS FIRST, place_of_service, taxonomy, diagnoses, quantity, days_supply, age, sex
"""


class Timeline(NamedTuple):
    patient: int
    rows: list[Row]


def number_patients(db: Database, pools: int, gate_share: float, reserve_share: float, region: str | None) -> None:
    """Make `patients` and `cells`. A patient's number depends only on who else is in their own pool."""
    if region:
        check_region(db, region)
    db.execute(_PATIENTS, {"pools": pools, "gate_share": gate_share, "reserve_share": reserve_share, "region": region})
    db.execute(_CELLS)


def assign_pools(
    db: Database, pools: int, gate_share: float, reserve_share: float = 0, region: str | None = None
) -> None:
    """All that `select_timelines` needs."""
    number_patients(db, pools, gate_share, reserve_share, region)
    cells = db.table("cells").to_arrow_table()
    lists = db.sql("SELECT DISTINCT diagnoses FROM events").to_arrow_table()[0].combine_chunks()
    db.from_arrow(pa.table({"diagnoses": lists, "cell": why_cells(lists, cells)})).create("whys")


def why_cells(diagnoses: pa.Array, cells: pa.Table) -> pa.Array:
    """The WHY cell of each list of diagnoses. Together they may pass 2 GB."""
    lists = pc.split_pattern(diagnoses, DIAGNOSIS_SEPARATOR)
    texts = cells["cell"].combine_chunks().cast(pa.large_string()).take(pc.index_in(lists.values, cells["code"]))
    described = pa.ListArray.from_arrays(lists.offsets, texts, mask=lists.is_null())
    return pc.binary_join(described, pa.scalar(DIAGNOSIS_SEPARATOR, pa.large_string()))


def select_timelines(db: Database, condition: str, *values: Any) -> Iterator[Timeline]:
    """The timelines that an SQL condition on `events e` and `patients` picks, from one pool.

    No table holds a machine-generated row, even where no Ensemble has said which others it may.
    """
    with db.cursor() as cursor:
        yield from _timelines(cursor.sql(_ROWS.format(condition=condition), params=values).to_arrow_reader(BATCH_ROWS))


def read_timelines(path: Path, only: Collection[int] | None = None) -> Iterator[Timeline]:
    with pq.ParquetFile(path) as file:
        batches = file.iter_batches(BATCH_ROWS)
        if only is not None:
            wanted = pa.array(list(only), pa.int64())
            batches = (batch.filter(pc.is_in(batch["patient"], wanted)) for batch in batches)
        yield from _timelines(batches)


def last_day_of(histories: Iterable[list[Row]]) -> date:
    """The latest that is within a year of where the claims end, so that a mistyped year does not count."""
    rows = Counter(row.day for history in histories for row in history)
    days = sorted(rows)
    end = days[bisect_left(list(accumulate(map(rows.__getitem__, days))), END_QUANTILE * rows.total())]
    return max(day for day in days if (day - end).days <= 365)


def open_rows(path: Path) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, SCHEMA, compression="zstd")


def write_timelines(path: Path, timelines: Iterable[Timeline]) -> int:
    """Equal timelines give equal bytes, which is how the planner sees that a pool has not changed."""
    count, pending = 0, list[tuple[Any, ...]]()
    with open_rows(path) as writer:

        def flush() -> None:
            if pending:
                writer.write_table(pa.table(list(zip(*pending, strict=True)), schema=SCHEMA))
                pending.clear()

        for patient, rows in timelines:
            count += 1
            pending += [(patient, age, sex, day, *event) for age, sex, day, event in rows]
            if len(pending) >= BATCH_ROWS:
                flush()
        flush()
    return count


def _timelines(batches: Iterable[pa.RecordBatch]) -> Iterator[Timeline]:
    rows = (pair for batch in batches for pair in _rows(batch))
    for patient, pairs in groupby(rows, key=itemgetter(0)):
        yield Timeline(patient, [row for _, row in pairs])


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[int, Row]]:
    patients, ages, sexes, days, *cells = map(_shared_values, batch.columns)
    return zip(patients, map(Row, ages, sexes, days, zip(*cells, strict=True)), strict=True)


def _shared_values(column: pa.Array) -> list[Any]:
    """One Python object for each distinct value: a cell's text is long, and repeats."""
    encoded = column.dictionary_encode()
    return list(map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_numpy().tolist()))
