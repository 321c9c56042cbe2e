"""What came of a source's lines: the summary that `prism claims` prints and a snapshot records."""

from typing import TypedDict

from prism_core.errors import InputError
from prism_jobs.claims.admission import rows_by_provenance
from prism_jobs.claims.database import Database, first
from prism_jobs.claims.limits import MAX_CODE_BYTES, MAX_PATIENT_ROWS

OPTIONAL = ("code", "diagnoses", "place_of_service", "taxonomy", "days_supply")

_PATIENTS = """
SELECT count(*), coalesce(sum(rows), 0), max(rows), min(first_day), max(last_day)
FROM (SELECT count(*) AS rows, min(service_date) AS first_day, max(service_date) AS last_day
      FROM events GROUP BY patient_id)
"""
_FILLED = f"SELECT {', '.join(f'round(count({name}) / count(*), 4)' for name in OPTIONAL)} FROM events"
_SYSTEMS = """
SELECT split_part(code, '-', 1), count(*), count(*) FILTER (description ISNULL) FROM codes GROUP BY 1 ORDER BY 1
"""
_MISSHAPEN = rf"""
SELECT EXISTS (FROM codes WHERE NOT regexp_full_match(code, getvariable('code_pattern'))
                         OR strlen(code) > {MAX_CODE_BYTES})
    OR EXISTS (FROM (SELECT DISTINCT sex, quantity, days_supply FROM events)
               WHERE NOT regexp_full_match(concat(sex, quantity, days_supply), '(female|male)?[-\d.]*'))
"""


class Described(TypedDict):
    distinct: int
    withoutDescription: int


class Extent(TypedDict):
    patients: int
    rows: int
    firstDate: str
    lastDate: str
    provenance: dict[str, int]
    """The rows of each."""


class Summary(Extent):
    layout: str
    lines: int
    skipped: dict[str, int]
    ignoredFiles: list[str]
    filled: dict[str, float]
    """The share of rows that have each optional column."""
    codes: dict[str, Described]
    """By system."""
    shareWithoutDescription: float


def extent(db: Database) -> Extent:
    return _measure(db)[0]


def _measure(db: Database) -> tuple[Extent, int]:
    """And the rows of the longest history."""
    patients, rows, longest, *days = first(db, _PATIENTS)
    start, end = map(str, days)
    return Extent(
        patients=patients, rows=rows, firstDate=start, lastDate=end, provenance=rows_by_provenance(db)
    ), longest


def summarise(db: Database, location: str, layout: str, ignored: list[str]) -> Summary:
    """Refuses what no table can be made of, whichever layout it came through."""
    skipped = dict(
        db.execute("SELECT skipped, count(*) FROM lines WHERE skipped NOTNULL GROUP BY 1 ORDER BY 1").fetchall()
    )
    size, longest = _measure(db)
    if not size["rows"]:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
        raise InputError(f"{location}: holds no usable claim line ({reasons or 'only headers'}); check the export")
    if longest > MAX_PATIENT_ROWS:
        raise InputError(
            f"{location}: one patient has {longest:,} rows, and the limit is {MAX_PATIENT_ROWS:,}; "
            "remove the lines whose id is a placeholder"
        )
    if first(db, _MISSHAPEN)[0]:
        raise InputError(
            f"{location}: a code is over {MAX_CODE_BYTES} characters long, or a code or quantity holds characters "
            "that a table's cell may not; check that no columns have shifted"
        )
    systems = db.execute(_SYSTEMS).fetchall()
    return Summary(
        layout=layout,
        **size,
        lines=size["rows"] + sum(skipped.values()),
        skipped=skipped,
        ignoredFiles=ignored,
        filled=dict(zip(OPTIONAL, first(db, _FILLED), strict=True)),
        codes={system: Described(distinct=count, withoutDescription=bare) for system, count, bare in systems},
        shareWithoutDescription=round(sum(bare for *_, bare in systems) / sum(count for _, count, _ in systems), 4),
    )
