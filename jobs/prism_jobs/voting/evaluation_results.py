"""An evaluation's results: how single models voted, and what their consensus would give."""

import json
from collections import Counter
from typing import Any

import numpy as np

from prism_core.errors import Fault
from prism_core.workspace import Workspace
from prism_jobs.claims.database import Database
from prism_jobs.evidence.consensus import Patients, weigh
from prism_jobs.examples.extraction import KINDS
from prism_jobs.voting.tickets import REGION, SCORES

# One example a patient. A FAKE is a BAD patient again, and those who have left would not be screened.
_PATIENTS = """
CREATE TABLE patients AS
SELECT row_number() OVER (ORDER BY ticket) - 1 AS place, * FROM tickets
WHERE trial IN ('main', 'reserve', 'region') AND kind <> 'FAKE' AND (kind <> 'UNTESTED' OR is_member)
"""


def write(work: Workspace, db: Database, voters: list[int], results: dict[str, Any]) -> dict[str, Any]:
    db.execute(_PATIENTS)
    asked = db.execute(
        "SELECT ticket, pool, kind, trial, age, sex, provenance FROM patients ORDER BY place"
    ).fetchnumpy()
    patients = Patients(
        kind=np.asarray(asked["kind"]),
        in_reserve=np.asarray(asked["trial"] != "main"),
        in_region=np.asarray(asked["trial"] == REGION),
        age=np.asarray(asked["age"]),
        sex=np.asarray(asked["sex"]),
        provenance=np.asarray(asked["provenance"]),
        eligible=np.asarray(asked["pool"])[:, None] != np.array(voters),
    )
    fires = db.execute("SELECT place, model FROM patients JOIN fires USING (ticket)").fetchnumpy()
    fired = np.zeros(patients.eligible.shape, bool)
    fired[fires["place"], np.searchsorted(voters, fires["model"])] = True
    baselines = _baselines(work, np.asarray(asked["ticket"]))
    found = _votes(db, voters, results["pools"]) | {"models": work.params["models"]}
    found |= weigh(patients, fired, baselines, voters, results | work.params)
    work.output("evaluation.json").write_text(json.dumps(results | found, indent=1, allow_nan=False) + "\n")
    return found


def _baselines(work: Workspace, tickets: np.ndarray) -> dict[str, np.ndarray]:
    with np.load(work.fetch("baseline") / SCORES) as scored:
        _, own, theirs = np.intersect1d(tickets, scored["tickets"], return_indices=True)
        if len(own) < len(tickets):
            raise Fault("the baseline did not score every prompt; no result is made from it")
        return {method: scored[method][theirs] for method in scored.files if method != "tickets"}


def _votes(db: Database, voters: list[int], pools: int) -> dict[str, Any]:
    asked = db.execute(
        "SELECT trial, kind, pool, count(*) FROM tickets WHERE trial NOT IN ('reserve', 'region') GROUP BY ALL"
    ).fetchall()
    counted = db.execute(
        "SELECT trial, kind, pool, model, count(*) FROM tickets JOIN fires USING (ticket) GROUP BY ALL"
    )
    fired = Counter({tuple(row[:-1]): row[-1] for row in counted.fetchall()})

    def nothing() -> dict[str, int]:
        return {"fired": 0, "asked": 0}

    groups = ["outOfPool", "inPool", "adapterOff", *{"leadUpStripped"} & {trial for trial, *_ in asked}]
    votes = {group: {kind: nothing() for kind in KINDS} for group in groups}
    grid = {kind: [[nothing() for _ in range(pools)] for _ in range(pools)] for kind in KINDS}
    for trial, kind, pool, count in asked:
        for model in voters:
            if trial == "main":
                cells = [votes["inPool" if model == pool else "outOfPool"][kind], grid[kind][model][pool]]
            else:
                cells = [] if model == pool else [votes[trial][kind]]
            for cell in cells:
                cell["fired"] += fired[trial, kind, pool, model]
                cell["asked"] += count

    agreement = {kind: [0] * pools for kind in KINDS}
    for kind, level, count in db.execute("""
        SELECT kind, level, count(*) FROM (
            SELECT kind, count(model) FILTER (model <> pool) AS level
            FROM tickets LEFT JOIN fires USING (ticket) WHERE trial = 'main' GROUP BY ticket, kind)
        GROUP BY ALL""").fetchall():
        agreement[kind][level] = count
    return {"votes": votes, "agreement": agreement, "grid": grid}
