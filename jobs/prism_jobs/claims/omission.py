"""A snapshot again, without the people on an exclusion list."""

import shutil
from pathlib import Path
from typing import Any

from prism_core.consent.register import People
from prism_core.errors import InputError
from prism_jobs.claims.admission import find_listed
from prism_jobs.claims.database import connect, first
from prism_jobs.claims.intake import IDENTIFIED, open_snapshot, save_tables
from prism_jobs.claims.quality import extent

# A code that only they had would tell of them.
_USED_CODES = """
CREATE VIEW codes AS FROM whole_codes WHERE code IN (
    SELECT unnest([code, place_of_service, taxonomy] || coalesce(string_split(diagnoses, ';'), []))
    FROM (SELECT DISTINCT code, place_of_service, taxonomy, diagnoses FROM events))
"""


def copy_without(people: People | None, source: Path, target: Path, scratch: Path) -> dict[str, Any]:
    """If none of them is there the bytes stay as they are, so that nothing is made again. Returns what is left."""
    shutil.copytree(source, target, dirs_exist_ok=True)
    with connect(scratch) as db:
        open_snapshot(db, source)
        if found := find_listed(db, people, *IDENTIFIED):
            for table in (*IDENTIFIED, "codes"):
                db.execute(f"ALTER VIEW {table} RENAME TO whole_{table}")
            for table in IDENTIFIED:
                db.execute(f"CREATE VIEW {table} AS FROM whole_{table} ANTI JOIN listed USING (patient_id)")
            db.execute(_USED_CODES)
            if not first(db, "SELECT EXISTS (FROM events)")[0]:
                raise InputError("every patient is on the exclusion list; check that spec.consent names the right file")
            save_tables(db, target)
        return {**extent(db), "excluded": found}
