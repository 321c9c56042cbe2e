"""Reading claims in any layout into `events`, `members`, `codes` and `marks`, with every line accounted for."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from prism_core.errors import InputError
from prism_core.resources.mapping import ColumnMapping
from prism_jobs.claims import columns as c
from prism_jobs.claims.accounting import account
from prism_jobs.claims.code_files import holds_codes
from prism_jobs.claims.code_tables import COLUMNS as CODE_COLUMNS
from prism_jobs.claims.code_tables import save_code_sets, show_codes
from prism_jobs.claims.database import Database
from prism_jobs.claims.files import File, inspect
from prism_jobs.claims.layouts import TELLING_COLUMNS, mapped, recognise, refuse_passed_over
from prism_jobs.claims.members import DETAILS, check_ids, has_details, holds_members, load_members
from prism_jobs.claims.quality import Summary, summarise
from prism_jobs.claims.sources import find_files

IDENTIFIED = ("events", "members", "marks")
TABLES = (*IDENTIFIED, "codes")
GROUP_ROWS = 1 << 19
MARKS = {"patient_id": c.ID, "service_date": c.DATE, "code": c.CODE, "mark": c.TEXT}
_KNOWN_COLUMNS = {*CODE_COLUMNS, *DETAILS, *TELLING_COLUMNS}

SCHEMA = """
CREATE TABLE lines (
    patient_id VARCHAR, birth_year INTEGER, sex VARCHAR, service_date DATE, code VARCHAR,
    place_of_service VARCHAR, taxonomy VARCHAR, diagnoses VARCHAR, quantity VARCHAR, days_supply VARCHAR,
    provenance VARCHAR, claim VARCHAR, line VARCHAR, skipped VARCHAR,
    adjustment VARCHAR, original VARCHAR, version VARCHAR);
CREATE TABLE members (
    patient_id VARCHAR, coverage_start DATE, coverage_end DATE, death_date DATE, died BOOLEAN,
    region VARCHAR, route_to VARCHAR);
"""

_EVENTS = """
CREATE VIEW events AS
SELECT * EXCLUDE (claim, line, skipped, adjustment, original, version)
         REPLACE (coalesce(sex, '') AS sex, coalesce(provenance, 'clinician') AS provenance)
FROM lines WHERE skipped ISNULL;
"""


def read_claims(
    db: Database, location: str, scratch: Path, trained: Path | None = None, mapping: ColumnMapping | None = None
) -> Summary:
    """`trained` is a snapshot whose mappings and text the codes are to keep."""
    try:
        return _read(db, location, scratch, trained, mapping)
    except (duckdb.DataError, duckdb.InvalidInputException) as error:  # its text quotes the value
        raise InputError(
            f"{location}: a value is not of its column's kind ({type(error).__name__}); "
            "check that no columns have shifted, and export it again"
        ) from None


def _read(db: Database, location: str, scratch: Path, trained: Path | None, mapping: ColumnMapping | None) -> Summary:
    files = _inspect_all(location, scratch, mapping)
    codes = [file for file in files if holds_codes(file)]
    marks = [file for file in files if file.stem == "marks"]
    members = [file for file in files if holds_members(file)]
    files = [file for file in files if file not in codes + marks + members]
    db.execute(SCHEMA)
    if mapping:
        name, converted = mapped.NAME, mapped.convert(db, files, mapping, location)
    else:
        layout = recognise(files, location)
        name, converted = layout.NAME, layout.convert(db, files)
    read = {file.name for file in converted}
    members += [
        file for file in files if file.name not in read and (has_details(file) or file.stem.startswith("members"))
    ]
    load_members(db, members)
    account(db)
    db.execute(_EVENTS)
    check_ids(db, location)
    c.load(db, "marks", marks, MARKS, MARKS)
    read |= {file.name for file in members + show_codes(db, codes, files, trained)}
    refuse_passed_over([file for file in files if file.name not in read], name)
    return summarise(db, location, name, [file.path.name for file in files if file.name not in read])


def _inspect_all(location: str, scratch: Path, mapping: ColumnMapping | None) -> list[File]:
    known = _KNOWN_COLUMNS | set(mapped.headers(mapping) if mapping else ())
    files = [inspect(name, path, known) for name, path in find_files(location, scratch).items()]
    return mapped.rename(files, mapping, location) if mapping else files


def save_snapshot(db: Database, folder: Path, in_file_order: bool = False) -> None:
    save_tables(db, folder, in_file_order)
    save_code_sets(db, folder)


def save_tables(db: Database, folder: Path, in_file_order: bool = False) -> None:
    """The same files give the same bytes. So rows are sorted, unless no join has disturbed their files' order."""
    events = db.sql("FROM events" if in_file_order else "FROM events ORDER BY ALL").to_arrow_reader(GROUP_ROWS)
    # Arrow writes dictionaries several times as fast as DuckDB, and the partition step reads them as they are.
    options = {"compression": "zstd", "dictionary_pagesize_limit": 1 << 26, "write_statistics": False}
    with pq.ParquetWriter(folder / "events.parquet", events.schema, **options) as writer:
        for batch in events:
            writer.write_batch(batch)
    for table in TABLES[1:]:
        db.sql(f"FROM {table} ORDER BY ALL").write_parquet(str(folder / f"{table}.parquet"), compression="zstd")


def open_snapshot(db: Database, folder: Path) -> None:
    for table in TABLES:
        db.read_parquet(str(folder / f"{table}.parquet")).create_view(table)
