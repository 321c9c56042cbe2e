"""Which rows a model may meet: those of a provenance that trains, of people who are on no exclusion list."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from prism_core.consent.register import LISTED, People, people_in
from prism_core.resources.ensemble import MAY_TRAIN
from prism_core.workspace import Workspace
from prism_jobs.claims.database import Database, first

ON_THE_LIST = "on the exclusion list"
PROVENANCES = (*MAY_TRAIN, "machine")
"""From the best attested to the least."""
Strata = Mapping[tuple[int | None, int], str]
"""By a patient's pool and number, the least attested provenance in their record."""

_ADMIT = """
ALTER VIEW events RENAME TO source_events;
CREATE VIEW all_events AS FROM source_events ANTI JOIN listed USING (patient_id);
CREATE VIEW events AS FROM all_events WHERE provenance IN {shown};
"""
_STRATA = f"""
SELECT pool, patient, arg_max(provenance, list_position({list(PROVENANCES)}, provenance))
FROM all_events JOIN patients USING (patient_id) WHERE provenance <> 'clinician' GROUP BY ALL
"""


def listed_for(work: Workspace) -> People | None:
    return people_in(work.fetch(LISTED)) if LISTED in work.step.reads else None


def find_listed(db: Database, people: People | None, *tables: str) -> int:
    """Make `listed`, of the ids in these tables that are on the list, and count them."""
    query = " UNION ".join(f"SELECT DISTINCT patient_id FROM {table} WHERE patient_id NOTNULL" for table in tables)
    found = [patient for (patient,) in db.execute(query).fetchall() if patient in people] if people else []
    db.from_arrow(pa.table({"patient_id": pa.array(found, pa.string())})).create("listed")
    return len(found)


def shown_by(params: Mapping[str, Any]) -> list[str]:
    return [name for name in MAY_TRAIN if name in params.get("provenance", MAY_TRAIN)]


def admit(db: Database, params: Mapping[str, Any], people: People | None = None) -> None:
    """Narrow `events`. `all_events` keeps every provenance, and `listed` has those who were taken out."""
    find_listed(db, people, "events")
    db.execute(_ADMIT.format(shown=shown_by(params)))


def rows_by_provenance(db: Database, events: str = "events") -> dict[str, int]:
    counts = dict(db.execute(f"SELECT provenance, count(*) FROM {events} GROUP BY 1").fetchall())
    return {name: counts[name] for name in PROVENANCES if name in counts}


def provenance_facts(db: Database, params: Mapping[str, Any]) -> dict[str, Any]:
    return {"rows": rows_by_provenance(db, "all_events"), "shown": shown_by(params)}


def strata(db: Database) -> Strata:
    found = {(pool, patient): name for pool, patient, name in db.execute(_STRATA).fetchall()}
    return defaultdict(lambda: "clinician", found)


def trained_on_machine_rows(db: Database, params: Mapping[str, Any], events: str) -> str | None:
    """The planner names `provenance` for any snapshot that counts such rows. An earlier PRISM's counted none."""
    if "provenance" in params or not first(db, f"SELECT EXISTS (FROM {events} WHERE provenance = 'machine')")[0]:
        return None
    return (
        "the Ensemble's snapshot has machine-generated rows, and was taken by an earlier PRISM, which trained on them; "
        f"set the Ensemble's provenance to [{', '.join(MAY_TRAIN)}], which retrains the pools that had any"
    )
