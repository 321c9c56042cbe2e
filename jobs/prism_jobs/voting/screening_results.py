"""A screening's results: the list, with when each member was first on one, and what the notes say."""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from prism_core.results import NOTES, SUGGESTIONS
from prism_core.workspace import Workspace
from prism_jobs.claims.admission import ON_THE_LIST, find_listed, listed_for
from prism_jobs.claims.database import Database
from prism_jobs.evidence.subgroups import by_group, provenance_groups
from prism_jobs.report.cells import as_text
from prism_jobs.voting.ballots import Suggestion, open_ballots, suggestions
from prism_jobs.voting.tickets import REMOVED

COLUMNS = ("patient_id", "condition", "test", "votes", "eligible", "as_of", "route_to", "first_suggested")


def write(work: Workspace, db: Database, voters: list[int], results: dict[str, Any]) -> dict[str, Any]:
    remaining = _drop_newly_listed(work, db, results)
    suggested, as_of = suggestions(db, voters, results["minAgreement"]), results["claims"]["lastDate"]
    since = first_suggested((as_text(each.patient_id) for each in suggested), as_of, work.consult())
    removals = _verified_removals(work, voters, suggested) if "redacted" in work.step.reads else {}
    notes = {}
    with work.output(SUGGESTIONS).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for ticket, patient_id, route_to, age, sex, fired, eligible, needed in suggested:
            cell, test = as_text(patient_id), ";".join(results["test"])
            route = as_text(route_to or "")
            writer.writerow((cell, results["condition"], test, len(fired), eligible, as_of, route, since[cell]))
            notes[patient_id] = {
                "age": age,
                "sex": sex,
                "routeTo": route_to,
                "firstSuggested": since[cell],
                "votes": len(fired),
                "eligible": eligible,
                "needed": needed,
                "removal": removals.get(ticket),
            }
    about = {"run": results["run"], "tests": results["testNames"], "asOf": as_of, "searched": work.params["explain"]}
    work.output(NOTES).write_text(json.dumps(about | {"notes": notes}) + "\n")
    levels = Counter((len(each.fired), each.eligible) for each in suggested)
    return remaining | {
        "subgroups": {"provenance": _by_provenance(db, suggested)},
        "suggested": len(suggested),
        "new": sum(since[as_text(each.patient_id)] == as_of for each in suggested),
        "explained": len(removals),
        "levels": [{"votes": v, "eligible": e, "members": n} for (v, e), n in sorted(levels.items(), reverse=True)],
    }


def _drop_newly_listed(work: Workspace, db: Database, results: dict[str, Any]) -> dict[str, Any]:
    late = find_listed(db, listed_for(work), "tickets")
    db.execute("DELETE FROM tickets WHERE patient_id IN (FROM listed)")
    left_out = Counter(results["leftOut"]) + Counter({ON_THE_LIST: late})
    return {"screened": results["screened"] - late, "leftOut": dict(sorted(left_out.items()))}


def _by_provenance(db: Database, suggested: list[Suggestion]) -> dict[str, Any]:
    asked = db.execute("SELECT ticket, provenance FROM tickets").fetchnumpy()
    chosen = np.isin(asked["ticket"], np.array([each.ticket for each in suggested], np.int64))
    return by_group(provenance_groups(np.asarray(asked["provenance"])), chosen)


def first_suggested(patients: Iterable[str], as_of: str, lists: Iterable[Path]) -> dict[str, str]:
    """By the claims' dates and not by the order of the runs, so a month that is run again comes out the same."""
    since = dict.fromkeys(patients, as_of)
    for path in lists:
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if (patient := row["patient_id"]) in since:
                    since[patient] = min(since[patient], row["as_of"])
    return since


def _verified_removals(work: Workspace, voters: list[int], suggested: list[Suggestion]) -> dict[int, dict[str, Any]]:
    redacted = work.fetch("redacted")
    with open_ballots(work, redacted, "recount", voters) as db:
        votes = dict(db.execute("SELECT ticket, count(*) FROM fires GROUP BY ticket").fetchall())
    tried = [
        each | {"votes": votes.get(int(new), 0)} for new, each in json.loads((redacted / REMOVED).read_text()).items()
    ]
    return smallest_below_bar(tried, {each.ticket: each.needed for each in suggested})


def smallest_below_bar(tried: list[dict[str, Any]], needed: dict[int, int]) -> dict[int, dict[str, Any]]:
    """For each ticket, the fewest rows without which too few models fired."""
    found: dict[int, dict[str, Any]] = {}
    for removal in sorted(tried, key=lambda removal: len(removal["rows"])):
        if removal["votes"] < needed.get(removal["ticket"], 0):
            found.setdefault(removal["ticket"], {name: removal[name] for name in ("rows", "historyRows", "votes")})
    return found
