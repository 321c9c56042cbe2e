"""A file of members, which can stand beside claims in any layout."""

from prism_core.errors import InputError
from prism_jobs.claims import columns as c
from prism_jobs.claims.database import Database
from prism_jobs.claims.files import File

DETAILS = {
    "coverage_start": c.DATE,
    "coverage_end": c.DATE,
    "death_date": c.PRIVATE_DATE,
    "region": c.TEXT,
    "route_to": c.TEXT,
}


def holds_members(file: File) -> bool:
    columns = set(file.columns)
    if columns & {"service_date", "birth_date", "claim_id", "desynpuf_id"}:  # claims, or another layout's own file
        return False
    return file.stem.startswith("members") or bool("patient_id" in columns and columns & set(DETAILS))


def load_members(db: Database, files: list[File]) -> None:
    for file in files:
        # Passed over, such a column would leave the dead and the departed in a screening.
        for column in sorted(set(file.columns) - set(DETAILS)):
            for words, name in ((("death", "died", "deceased"), "death_date"), (("end", "term"), "coverage_end")):
                if name not in file.columns and set(words) & set(column.split("_")):
                    raise InputError(f"{file.name}: there is {column} but no {name}; rename the column")
    c.load(db, "enrolment", files, {"patient_id": c.ID, **DETAILS}, ["patient_id"])
    db.execute("INSERT INTO members BY NAME FROM enrolment")
