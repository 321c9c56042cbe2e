"""A run's prompts go to the pools under random tickets. What each ticket stands for stays in intake."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from prism_core.workspace import Workspace
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import Timeline, write_timelines

STEERED, UNSTEERED = "steered", "unsteered"
TICKETS, FIRES, FACTS = "tickets", "fires.json", "cohort.json"

_SCHEMA = pa.schema(
    {"ticket": pa.int64(), "pool": pa.int32()} | dict.fromkeys(("trial", "kind", "patient_id", "route_to"), pa.string())
)


class Question(NamedTuple):
    rows: list[Row]
    trial: str = "main"
    """`main`, or the ablation that the prompt is part of."""
    kind: str | None = None
    patient_id: str | None = None
    route_to: str | None = None


def issue(work: Workspace, group: str, pool: int, questions: Iterable[Question]) -> int:
    """Write the prompts of one pool's patients, and their tickets. Returns how many there are."""
    stubs = []

    def prompts() -> Iterator[Timeline]:
        for question in questions:
            ticket = secrets.randbits(63)
            stubs.append(dict(zip(_SCHEMA.names, (ticket, pool, *question[1:]), strict=True)))
            yield Timeline(ticket, question.rows)

    count = write_timelines(work.output(f"{group}/{pool}.parquet", export="prompts"), prompts())
    pq.write_table(pa.Table.from_pylist(stubs, _SCHEMA), work.output(f"{TICKETS}/{group}-{pool}.parquet"))
    return count
