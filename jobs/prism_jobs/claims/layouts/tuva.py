"""The Tuva input layer: eligibility, medical_claim and pharmacy_claim."""

from dataclasses import replace

from prism_core.errors import InputError
from prism_jobs.claims import columns as c
from prism_jobs.claims.database import Database
from prism_jobs.claims.files import File

NAME = "tuva"
TELLING_COLUMNS = {"claim_start_date", "dispensing_date", "enrollment_start_date", "hcpcs_code", "ndc_code"}

DIAGNOSES = c.numbered("diagnosis_code_", 25)
PROCEDURES = c.numbered("procedure_code_", 25)
PROCEDURE_DATES = c.numbered("procedure_date_", 25)
LINE = {"person_id": c.ID, "claim_id": c.ID, "claim_line_number": c.AMOUNT, "data_source": c.TEXT}
MEDICAL = {
    **LINE,
    **dict.fromkeys(["claim_start_date", "claim_line_start_date", "admission_date", *PROCEDURE_DATES], c.DATE),
    **dict.fromkeys(["hcpcs_code", "bill_type_code", "diagnosis_code_type", "procedure_code_type"], c.TEXT),
    **dict.fromkeys([*DIAGNOSES, *PROCEDURES], c.TEXT),
    "place_of_service_code": c.PLACE,
}
PHARMACY = {
    **LINE,
    "dispensing_date": c.DATE,
    "ndc_code": c.NDC,
    "quantity": c.AMOUNT,
    "days_supply": c.AMOUNT,
}
ELIGIBILITY = {
    "person_id": c.ID,
    "gender": c.SEX,
    "birth_date": c.PRIVATE_DATE,
    "death_date": c.PRIVATE_DATE,
    "death_flag": c.TEXT,
    "enrollment_start_date": c.DATE,
    "enrollment_end_date": c.DATE,
    "state": c.TEXT,
}

SQL = f"""
INSERT INTO members BY NAME
SELECT person_id AS patient_id, enrollment_start_date AS coverage_start, enrollment_end_date AS coverage_end,
       death_date, lower(death_flag) IN ('1', 'true') AS died, state AS region
FROM eligibility;

CREATE TABLE people AS
SELECT person_id, year(min(birth_date)) AS birth_year, max(gender) AS sex FROM eligibility GROUP BY person_id;

-- Only an ICD-9 label is believed: extracts are known to label ICD-10-CM diagnoses as PCS.
CREATE VIEW coded AS
SELECT *, concat(data_source, ' medical ') || claim_id AS claim,
       coalesce(claim_line_start_date, claim_start_date, admission_date) AS service_date,
       CASE WHEN length(bill_type_code) >= 3 AND bill_type_code LIKE '%8' THEN 'voided' END AS skipped,
       joined(list_transform(list_filter([{", ".join(DIAGNOSES)}], lambda code: code NOTNULL), lambda code:
           CASE WHEN diagnosis_code_type ILIKE 'icd%9%' THEN icd9(code) ELSE icd10(code) END)) AS diagnoses
FROM medical;

-- A claim's procedures stand again on each of its lines.
CREATE VIEW procedures AS
SELECT person_id, claim, code, min(coalesce(done, claim_start_date, service_date)) AS service_date,
       min(diagnoses) AS diagnoses, min(place_of_service_code) AS place_of_service, min(skipped) AS skipped
FROM (SELECT *, CASE WHEN procedure_code_type ILIKE 'icd%9%' THEN icd9_procedure(written)
                     ELSE 'PCS-' || plain_code(written) END AS code
      FROM (SELECT *, unnest([{", ".join(PROCEDURES)}]) AS written, unnest([{", ".join(PROCEDURE_DATES)}]) AS done
            FROM coded WHERE coalesce({", ".join(PROCEDURES)}) NOTNULL))
WHERE code NOTNULL GROUP BY person_id, claim, code, done;

INSERT INTO lines BY NAME
SELECT person_id AS patient_id, * EXCLUDE (person_id) FROM (
    SELECT person_id, claim, claim_line_number AS line, service_date, hcpcs(hcpcs_code) AS code,
           place_of_service_code AS place_of_service, diagnoses, skipped
    FROM coded
    UNION ALL BY NAME FROM procedures
    UNION ALL BY NAME
    SELECT person_id, concat(data_source, ' pharmacy ') || claim_id AS claim, claim_line_number AS line,
           dispensing_date AS service_date, ndc_code AS code, quantity, days_supply
    FROM pharmacy
) LEFT JOIN people USING (person_id);
"""


def convert(db: Database, files: list[File]) -> list[File]:
    files = [_with_person_id(file) for file in files]
    eligibility = [file for file in files if {"enrollment_start_date", "birth_date"} & set(file.columns)]
    medical = [file for file in files if {"claim_start_date", "hcpcs_code"} & set(file.columns)]
    pharmacy = [file for file in files if {"dispensing_date", "ndc_code"} & set(file.columns)]
    if not eligibility:
        raise InputError(
            f"{(medical + pharmacy)[0].name}: Tuva claims hold no age or sex; "
            "name a folder that holds the eligibility file too"
        )
    line = ["person_id", "claim_id", "claim_line_number"]
    c.load(db, "eligibility", eligibility, ELIGIBILITY, ["person_id", "gender", "birth_date"])
    c.load(db, "medical", medical, MEDICAL, [*line, "claim_start_date", "hcpcs_code"])
    c.load(db, "pharmacy", pharmacy, PHARMACY, [*line, "dispensing_date", "ndc_code"])
    db.execute(SQL)
    return eligibility + medical + pharmacy


def _with_person_id(file: File) -> File:
    """Earlier Tuva releases call it patient_id."""
    if "person_id" in file.columns:
        return file
    return replace(file, columns=["person_id" if name == "patient_id" else name for name in file.columns])
