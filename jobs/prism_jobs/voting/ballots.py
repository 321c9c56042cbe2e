"""A round of votes, checked against its tickets."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from prism_core.errors import Fault
from prism_core.resources.screening_run import votes_needed
from prism_core.workspace import Workspace
from prism_jobs.claims.database import Database, connect, first
from prism_jobs.voting.tickets import FIRES, TICKETS


class Suggestion(NamedTuple):
    ticket: int
    patient_id: str
    route_to: str | None
    age: int
    sex: str
    fired: list[int]
    """The pools whose models wrote the test."""
    eligible: int
    needed: int


@contextmanager
def open_ballots(work: Workspace, issued: Path, role: str, voters: list[int]) -> Iterator[Database]:
    """The tables `tickets`, from the folder of the step that issued them, and `fires`."""
    with connect(work.scratch) as db:
        db.read_parquet([str(path) for path in (issued / TICKETS).iterdir()]).create("tickets")
        db.execute("ALTER TABLE tickets ADD COLUMN IF NOT EXISTS provenance VARCHAR")  # a run may span an upgrade
        db.execute("CREATE TABLE fires (ticket BIGINT, model INTEGER)")
        for voter in voters:
            _collect(db, work, f"{role}-{voter}", voter)
        yield db


def _collect(db: Database, work: Workspace, role: str, voter: int) -> None:
    if role not in work.step.reads:
        raise Fault(f"pool {voter} has not voted; no result is made without it")
    ballot = json.loads((work.fetch(role) / FIRES).read_text())
    fired = pa.array(sorted(set(ballot["fired"])), pa.int64())
    db.from_arrow(pa.table({"ticket": fired})).select(f"ticket, {voter}").insert_into("fires")
    owed, known = first(
        db,
        """SELECT count(*), count(model) FROM tickets LEFT JOIN (FROM fires WHERE model = $1) USING (ticket)
           WHERE pool <> $1 OR (kind NOTNULL AND trial IN ('main', 'leadUpStripped'))""",
        voter,
    )
    if (ballot["asked"], len(ballot["fired"])) != (owed, known):
        raise Fault(f"pool {voter}'s ballot does not match its {owed} prompts; no result is made from it")


def suggestions(db: Database, voters: list[int], min_agreement: float) -> list[Suggestion]:
    """Those who reach the bar, most votes first."""
    fired_on = db.execute("""
        SELECT pool, ticket, patient_id, route_to, age, sex, list(model ORDER BY model) AS fired
        FROM tickets JOIN fires USING (ticket) GROUP BY ALL ORDER BY length(fired) DESC, patient_id""")
    found = []
    for pool, ticket, patient_id, route_to, age, sex, fired in fired_on.fetchall():
        eligible = len(voters) - (pool in voters)
        if len(fired) >= (needed := votes_needed(min_agreement, eligible)):
            found.append(Suggestion(ticket, patient_id, route_to, age, sex, fired, eligible, needed))
    return found
