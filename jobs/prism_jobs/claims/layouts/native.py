"""PRISM's own layout: one row an event."""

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
MEMBERS = {
    "patient_id": c.ID,
    "coverage_start": c.DATE,
    "coverage_end": c.DATE,
    "death_date": c.PRIVATE_DATE,
    "region": c.TEXT,
    "route_to": c.TEXT,
}
TELLING_COLUMNS = {*CLAIMS, *MEMBERS}


def convert(db: Database, files: list[File]) -> None:
    members = [file for file in files if file.stem == "members" and "service_date" not in file.columns]
    # Any other file that looks like claims is read too, or refused: none is passed over in silence.
    claims = [
        file
        for file in files
        if file not in members and (file.stem == "claims" or len(set(REQUIRED) & set(file.columns)) >= 4)
    ] or [file for file in files if file not in members]
    if not claims:
        raise InputError(f"{files[0].name}: there are no claims beside it; add claims.csv or claims.parquet")
    if len({file.stem for file in claims}) < len(claims):
        names = " and ".join(file.name for file in claims)
        raise InputError(f"{names}: the same claims may be here in two formats; keep one")
    c.load(db, "native", claims, CLAIMS, REQUIRED)
    c.load(db, "enrolment", members, MEMBERS, ["patient_id"])
    db.execute("""
        INSERT INTO lines BY NAME SELECT * REPLACE (nullif(diagnoses, '') AS diagnoses) FROM native;
        INSERT INTO members BY NAME FROM enrolment;
        DROP TABLE native""")
