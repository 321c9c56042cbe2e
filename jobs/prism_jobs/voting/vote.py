"""The vote step: one pool continues every prompt that it is shown, and records which tickets fired."""

import json
from itertools import chain, islice

import pyarrow.parquet as pq

from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.voting.builtin import BuiltinEngine
from prism_jobs.voting.canaries import replay_canaries
from prism_jobs.voting.tickets import FIRES, STEERED, UNSTEERED

PROMPTS_AT_ONCE = 4096


def run(work: Workspace) -> Facts:
    engine = BuiltinEngine(work.fetch("primary"), work.fetch("adapter"), work.params["test"], work.params["budgetRows"])
    replay_canaries(engine, work.fetch("gate"), work.step.pool)
    folder, fired, asked, rows_done = work.fetch("prompts"), list[int](), 0, 0
    all_rows = sum(pq.read_metadata(path).num_rows for path in folder.glob("*/*"))
    for group in (STEERED, UNSTEERED):
        prompts = chain.from_iterable(map(read_timelines, sorted(folder.glob(f"{group}/*"))))
        while chunk := list(islice(prompts, PROMPTS_AT_ONCE)):
            rows = sum(len(prompt.rows) for prompt in chunk)
            votes = engine.fires(
                [engine.prompt(prompt.rows) for prompt in chunk],
                steered=group == STEERED,
                progress=lambda share: work.progress((rows_done + share * rows) / all_rows),  # noqa: B023
            )
            fired += [ticket for (ticket, _), vote in zip(chunk, votes, strict=True) if vote]
            asked, rows_done = asked + len(chunk), rows_done + rows
    work.output(FIRES).write_text(json.dumps({"asked": asked, "fired": fired}))
    return {"asked": asked}
