"""The shortlist step: each suggestion's ticket goes to one pool that fired on it, to be explained."""

import json
from collections import Counter, defaultdict

from prism_core.workspace import Facts, Workspace
from prism_jobs.voting.ballots import Suggestion, open_ballots, suggestions


def run(work: Workspace) -> Facts:
    voters = work.params["voters"]
    with open_ballots(work, work.fetch("cohort"), "fires", voters) as db:
        wanted = assign(suggestions(db, voters, work.params["minAgreement"]))
        for pool, tickets in wanted.items():
            # Its own fires go back to it here, since a search's policy has no room for another path.
            fired = [ticket for (ticket,) in db.execute("SELECT ticket FROM fires WHERE model = ?", [pool]).fetchall()]
            errand = {"wanted": sorted(tickets), "fired": sorted(fired)}
            work.output(f"{pool}.json", export="wanted").write_text(json.dumps(errand))
    return {"searchers": sorted(wanted)}


def assign(suggested: list[Suggestion]) -> dict[int, list[int]]:
    """To few pools, since each takes a Job and a server: to the one that fired most often, wherever it did."""
    fires = Counter(pool for suggestion in suggested for pool in suggestion.fired)
    wanted = defaultdict(list)
    for suggestion in suggested:
        wanted[max(suggestion.fired, key=fires.__getitem__)].append(suggestion.ticket)
    return wanted
