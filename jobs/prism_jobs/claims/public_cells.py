"""The codes of a differentially private vocabulary. Which of them the claims use has no say in it."""

from pathlib import Path

from prism_jobs.claims.code_tables import CODE_SETS
from prism_jobs.claims.database import Database
from prism_jobs.claims.public_codes import diagnosis_categories, load_public_text

MAX_CODES = 16_384

_BY_SYSTEM = """
SELECT map(list(code), list(description)) FROM read_parquet(?) WHERE description NOTNULL
GROUP BY split_part(code, '-', 1) HAVING count(*) <= ? ORDER BY count(*), min(code)
"""


def public_cells(db: Database, snapshot: Path, tables: str) -> dict[str, str]:
    """Places of service and diagnosis categories. With `brought` tables, their systems too, while whole ones fit."""
    categories = diagnosis_categories()
    load_public_text(db, categories)
    texts = dict.fromkeys(categories) | dict(db.execute("SELECT code, description FROM public").fetchall())
    if tables == "brought":
        for (system,) in db.execute(_BY_SYSTEM, [str(snapshot / CODE_SETS), MAX_CODES]).fetchall():
            if len(texts.keys() | system.keys()) <= MAX_CODES:
                texts |= system
    return {code: f"{code}: {text}" if text else code for code, text in sorted(texts.items())}
