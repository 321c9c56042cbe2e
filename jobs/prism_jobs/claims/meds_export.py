"""Writing what intake read as a MEDS dataset, which `layouts.meds` reads back unchanged."""

import json
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prism_core.errors import InputError
from prism_jobs.claims.database import Database, first
from prism_jobs.claims.layouts.meds import BIRTH, DEATH, DIAGNOSES_ONLY, OWN_COLUMNS, SEX

MEDS_VERSION = "0.4.1"
SHARD_ROWS = 2_000_000
_STRINGS = pa.list_(pa.field("item", pa.string()))

# An id that is already a whole number stays that number.
_SUBJECTS = """
CREATE TABLE meds_subjects AS
SELECT patient_id, CASE WHEN try_cast(patient_id AS BIGINT)::VARCHAR = patient_id THEN patient_id::BIGINT
                        ELSE pool_draw(patient_id) END AS subject_id, pool_draw(patient_id) % $shards AS shard
FROM (SELECT patient_id FROM events UNION SELECT patient_id FROM members WHERE patient_id NOTNULL)
"""
# Other tools read only `code`, so each day's diagnoses are measurements too. A birth is on the first of its year.
_MEASUREMENTS = f"""
CREATE VIEW meds_measurements AS
SELECT patient_id, service_date AS time, 2 AS turn, coalesce(code, '{DIAGNOSES_ONLY}') AS code,
       quantity::FLOAT AS numeric_value, {", ".join(OWN_COLUMNS)}
FROM events
UNION ALL BY NAME
SELECT DISTINCT patient_id, service_date AS time, 3 AS turn, unnest(string_split(diagnoses, ';')) AS code FROM events
UNION ALL BY NAME
SELECT patient_id, make_date(min(birth_year), 1, 1) AS time, 1 AS turn, '{BIRTH}' AS code
FROM events GROUP BY patient_id
UNION ALL BY NAME
SELECT patient_id, 0 AS turn, '{SEX}' || upper(max(sex)[1]) AS code FROM events WHERE sex <> '' GROUP BY patient_id
UNION ALL BY NAME
SELECT patient_id, min(death_date) AS time, 4 AS turn, '{DEATH}' AS code
FROM members SEMI JOIN events USING (patient_id) WHERE death_date NOTNULL GROUP BY patient_id
"""
_SHARD = f"""
SELECT subject_id, time::TIMESTAMP AS time, code, numeric_value, {", ".join(OWN_COLUMNS)}
FROM meds_measurements JOIN meds_subjects USING (patient_id) WHERE shard = ?
ORDER BY subject_id, time NULLS FIRST, turn, code, {", ".join(OWN_COLUMNS)}
"""
_CODES = f"""
SELECT code, description, CASE WHEN vocabulary NOTNULL THEN [vocabulary || '/' || split_part(code, '-', 2)] END
       AS parent_codes, nullif(array_to_string(also, ';'), '') AS other_classes
FROM (SELECT *, MAP {{'CPT': 'CPT4', 'HCPCS': 'HCPCS', 'NDC': 'NDC', 'ATC': 'ATC', 'ICD': 'ICD10CM', 'ICD9': 'ICD9CM',
                     'PCS': 'ICD10PCS', 'PCS9': 'ICD9Proc', 'NUCC': 'NUCC'}}[split_part(code, '-', 1)] AS vocabulary
      FROM codes)
UNION ALL BY NAME SELECT unnest(['{BIRTH}', '{DEATH}', '{SEX}F', '{SEX}M', '{DIAGNOSES_ONLY}']) AS code
ORDER BY code
"""
_MEMBERS = """
SELECT subject_id, s.patient_id AS source_id, members.patient_id NOTNULL AS listed, members.* EXCLUDE (patient_id)
FROM meds_subjects s LEFT JOIN members ON members.patient_id = s.patient_id ORDER BY ALL
"""


def check_target(folder: Path, source: str) -> None:
    if folder.parts[:1] == ("s3:",):
        raise InputError("--out must be a folder on this machine")
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} is not empty; choose another --out")
    if folder.resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"{folder} is inside the claims, and would be read with them; choose another --out")


def number_subjects(db: Database, folder: Path, shards: int = 1) -> None:
    """Make `meds_subjects`, which gives each patient their subject_id."""
    db.execute(_SUBJECTS, {"shards": shards})
    if first(db, "SELECT count(*) - count(DISTINCT subject_id) FROM meds_subjects")[0]:
        raise InputError(f"{folder}: two patients would have one subject_id; give all patients whole numbers as ids")


def write_meds(db: Database, folder: Path) -> None:
    """`db` holds what `read_claims` made."""
    shards = 1 + first(db, "SELECT count(*) FROM events")[0] // SHARD_ROWS
    number_subjects(db, folder, shards)
    db.execute(_MEASUREMENTS)
    (data := folder / "data").mkdir(parents=True)
    (metadata := folder / "metadata").mkdir()
    for shard in range(shards):
        db.sql(_SHARD, params=[shard]).write_parquet(str(data / f"{shard}.parquet"), compression="zstd")
    codes = db.sql(_CODES).to_arrow_table()
    pq.write_table(codes.cast(codes.schema.set(2, pa.field("parent_codes", _STRINGS))), metadata / "codes.parquet")
    if first(db, "SELECT count(*) FROM marks")[0]:
        db.sql("FROM marks ORDER BY ALL").write_parquet(str(metadata / "marks.parquet"))
    dataset = {
        "dataset_name": folder.resolve().name,
        "etl_name": "prism",
        "etl_version": version("prism-screening"),
        "meds_version": MEDS_VERSION,
        "other_extension_columns": list(OWN_COLUMNS),
    }
    (metadata / "dataset.json").write_text(json.dumps(dataset, indent=2) + "\n")
    # Last, since the reader refuses an export without it: an interrupted one cannot pass for whole.
    db.sql(_MEMBERS).write_parquet(str(metadata / "subjects.parquet"))
