"""The search step: for each ticket that it is given, a pool finds rows without which it would not have fired."""

import json
from itertools import islice

from prism_core.errors import Fault
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.table import Row
from prism_jobs.evidence.removal import find_removals, telling_codes
from prism_jobs.voting.tickets import FOUND, STEERED, read_prompts
from prism_jobs.voting.vote import vouched_engine

COMPARED = 2000  # histories on each side, to see which codes are telling
AT_ONCE = 512


def run(work: Workspace) -> Facts:
    [path], folder = work.fetch("wanted").iterdir(), work.fetch("prompts")
    errand = json.loads(path.read_text())
    wanted, fired = set(errand["wanted"]), set(errand["fired"])
    weights = telling_codes(
        islice((rows for _, rows in read_prompts(folder, STEERED, only=fired)), COMPARED),
        islice((rows for ticket, rows in read_prompts(folder, STEERED) if ticket not in fired), COMPARED),
    )
    timelines, found, asked = read_prompts(folder, STEERED, only=wanted), dict[int, list[list[int]]](), 0
    with vouched_engine(work) as engine:

        def fires(histories: list[list[Row]]) -> list[bool]:
            nonlocal asked
            asked += len(histories)
            return engine.fires([engine.prompt(rows) for rows in histories])

        while chunk := dict(islice(timelines, min(AT_ONCE, engine.prompts_at_once))):
            removals = find_removals(list(chunk.values()), weights, work.params["minHistoryRows"], fires)
            found |= dict(zip(chunk, removals, strict=True))
            work.progress(len(found) / len(wanted))
    if len(found) < len(wanted):
        raise Fault(f"pool {work.step.pool} was asked to explain a prompt that it was not shown")
    work.output(FOUND).write_text(json.dumps(found))
    return {"asked": asked}
