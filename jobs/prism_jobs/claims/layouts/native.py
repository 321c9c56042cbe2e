"""PRISM's own layout: one row an event."""

from filecmp import cmp
from itertools import combinations

from prism_core.errors import InputError
from prism_jobs.claims import columns as c
from prism_jobs.claims.database import Database
from prism_jobs.claims.files import File

NAME = "native"
REQUIRED = ("patient_id", "birth_year", "sex", "service_date", "code")
CLAIMS = {
    "patient_id": c.ID,
    "birth_year": c.BIRTH_YEAR,
    "sex": c.SEX,
    "service_date": c.DATE,
    "code": c.CODE,
    "place_of_service": c.PLACE,
    "taxonomy": c.Type("taxonomy(value)", "write a NUCC code, as in 207Q00000X"),
    "diagnoses": c.Type("diagnosis_list(value)", "write ICD-10-CM codes joined by ;, and ICD-9 as ICD9-401.9"),
    "quantity": c.AMOUNT,
    "days_supply": c.AMOUNT,
    "provenance": c.Type("provenance(value)", "write clinician, device, self or machine"),
}
TELLING_COLUMNS = set(CLAIMS)


def convert(db: Database, files: list[File]) -> list[File]:
    # A file that looks like claims is read, or refused for what it lacks: none is passed over.
    claims = [
        file
        for file in files
        if file.stem.startswith("claims")
        or len(set(REQUIRED) & set(file.columns)) >= 4
        or {"service_date", "code"} <= set(file.columns)
    ] or files
    for one, other in combinations(claims, 2):
        if one.stem == other.stem or cmp(one.path, other.path, shallow=False):
            raise InputError(f"{one.name} and {other.name} look like the same claims twice; keep one")
    c.load(db, "native", claims, CLAIMS, REQUIRED)
    db.execute("""
        INSERT INTO lines BY NAME SELECT * REPLACE (nullif(diagnoses, '') AS diagnoses) FROM native;
        DROP TABLE native""")
    return claims
