"""The ATC classes that a drug is in and that its row does not show. A Condition matches them too."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from prism_core.planner import CLASSES
from prism_core.workspace import Workspace
from prism_jobs.claims.database import Database

Classes = Mapping[str, Sequence[str]]
"""From a drug's code as it is shown to its code in each other class."""

# A snapshot of the first recipe has neither list.
CODES = """(FROM codes UNION ALL BY NAME
            SELECT NULL::VARCHAR[] AS mapped_from, NULL::VARCHAR[] AS also WHERE false)"""


def other_classes(db: Database) -> Classes:
    return dict(db.execute(f"SELECT code, also FROM {CODES} WHERE length(also) > 0").fetchall())


def export_classes(db: Database, work: Workspace) -> None:
    """Give each pool the classes of its own drugs, beside its rows."""
    if classes := other_classes(db):
        held = db.execute("""
            SELECT pool, list(DISTINCT code) FROM events JOIN patients USING (patient_id)
            WHERE pool NOTNULL AND code IN (SELECT code FROM codes WHERE length(also) > 0) GROUP BY pool""")
        for pool, codes in held.fetchall():
            work.output(CLASSES, export=str(pool)).write_text(json.dumps({c: classes[c] for c in sorted(codes)}))


def read_classes(rows: Path) -> Classes:
    return json.loads((rows / CLASSES).read_text()) if (rows / CLASSES).exists() else {}
