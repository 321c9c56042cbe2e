"""The codes of a differentially private vocabulary. Which of them the claims use has no say in it."""

from pathlib import Path

from prism_jobs.claims.code_tables import CODE_SETS
from prism_jobs.claims.database import Database
from prism_jobs.claims.public_codes import diagnosis_categories, load_public_text


def public_cells(db: Database, snapshot: Path) -> dict[str, str]:
    """The cell of each place of service, diagnosis category, and code in a table that came with the claims."""
    categories = diagnosis_categories()
    load_public_text(db, categories)
    brought = db.read_parquet(str(snapshot / CODE_SETS)).filter("description NOTNULL").select("code", "description")
    described = dict([*db.execute("SELECT code, description FROM public").fetchall(), *brought.fetchall()])
    cells = {code: code for code in categories} | {code: f"{code}: {text}" for code, text in described.items()}
    return dict(sorted(cells.items()))
