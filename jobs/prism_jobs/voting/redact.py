"""The redact step: suggested members' prompts again, without the rows that a search found, under new tickets."""

import json

from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.evidence.removal import without
from prism_jobs.voting.tickets import FOUND, REMOVED, STEERED, Question, issue


def run(work: Workspace) -> Facts:
    found = {
        int(ticket): removals
        for role in work.step.reads
        if role.startswith("removals-")
        for ticket, removals in json.loads((work.fetch(role) / FOUND).read_text()).items()
    }
    removed = {}
    for path in (work.fetch("prompts") / STEERED).iterdir():
        tried = [(ticket, rows, places) for ticket, rows in read_timelines(path, found) for places in found[ticket]]
        tickets = issue(work, STEERED, int(path.stem), (Question(without(rows, places)) for _, rows, places in tried))
        for new, (ticket, rows, places) in zip(tickets, tried, strict=True):
            shown = [[str(rows[place].day), *rows[place].event] for place in places]
            removed[new] = {"ticket": ticket, "historyRows": len(rows), "rows": shown}
    work.output(REMOVED).write_text(json.dumps(removed))
    return {"prompts": len(removed)}
