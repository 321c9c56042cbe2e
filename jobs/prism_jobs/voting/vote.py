"""The vote and recount steps: one pool continues every prompt that it is shown, and records which tickets fired."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

import pyarrow.parquet as pq

from prism_core.workspace import Facts, Workspace
from prism_jobs.voting.canaries import Fires, replay_canaries
from prism_jobs.voting.client import Client
from prism_jobs.voting.engine import DESCRIPTION, Engine
from prism_jobs.voting.tickets import FIRES, RESERVE, STEERED, UNSTEERED, read_prompts
from prism_jobs.voting.vllm import VllmEngine


def run(work: Workspace) -> Facts:
    with vouched_engine(work) as engine:
        folder, fired, asked, rows_done = work.fetch("prompts"), list[int](), 0, 0
        all_rows = sum(pq.read_metadata(path).num_rows for path in folder.glob("*/*"))
        for groups in ((STEERED, RESERVE), (UNSTEERED,)):
            encoded = ((ticket, len(rows), engine.prompt(rows)) for ticket, rows in read_prompts(folder, *groups))
            while chunk := list(islice(encoded, engine.prompts_at_once)):
                rows = sum(length for _, length, _ in chunk)
                votes = engine.fires(
                    [prompt for _, _, prompt in chunk],
                    steered=STEERED in groups,
                    progress=lambda share: work.progress((rows_done + share * rows) / all_rows),  # noqa: B023
                )
                fired += [ticket for (ticket, _, _), vote in zip(chunk, votes, strict=True) if vote]
                asked, rows_done = asked + len(chunk), rows_done + rows
                chunk.clear()  # or two would be in memory while the next is read
    work.output(FIRES).write_text(json.dumps({"asked": asked, "fired": fired}))
    return {"asked": asked}


@contextmanager
def vouched_engine(work: Workspace) -> Iterator[Engine]:
    vouch = partial(replay_canaries, folder=work.fetch("gate"), pool=work.step.pool)
    engine = open_engine(work, vouch)
    vouch(engine.fires)
    yield engine
    vouch(engine.fires)  # a server may have been replaced between two requests


def open_engine(work: Workspace, vouch: Callable[[Fires], None]) -> Engine:
    tests, budget_rows = work.params["test"], work.params["budgetRows"]
    if work.step.server:
        return VllmEngine(work.fetch("primary", *DESCRIPTION), Client(work.step), tests, budget_rows, vouch)
    from prism_jobs.voting.builtin import BuiltinEngine  # torch would not fit in the pod that votes through a server

    return BuiltinEngine(work.fetch("primary"), work.fetch("adapter"), tests, budget_rows)
