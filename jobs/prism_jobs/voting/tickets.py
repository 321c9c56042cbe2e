"""A run's prompts go to the pools under random tickets. What each ticket stands for stays in intake."""

import secrets
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from prism_core.workspace import Workspace
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import Timeline, read_timelines, write_timelines

STEERED, UNSTEERED, RESERVE = "steered", "unsteered", "reserve"
REGION = "region"
TICKETS, FIRES, FACTS = "tickets", "fires.json", "cohort.json"
FOUND, REMOVED, SCORES = "removals.json", "removed.json", "scores.npz"

_SCHEMA = pa.schema(
    {"ticket": pa.int64(), "pool": pa.int32(), "age": pa.int16()}
    | dict.fromkeys(("sex", "trial", "kind", "patient_id", "route_to", "provenance"), pa.string())
    | {"is_member": pa.bool_()}
)


class Question(NamedTuple):
    rows: list[Row]
    trial: str = "main"
    """`main`, `reserve`, `region` for the part of the reserve that is one, or the ablation that it is part of."""
    kind: str | None = None
    patient_id: str | None = None
    route_to: str | None = None
    provenance: str = "clinician"
    """The least attested in the patient's record."""
    is_member: bool = True
    """Neither dead nor departed."""


def issue(work: Workspace, group: str, pool: int, questions: Iterable[Question]) -> list[int]:
    """Write the prompts of one pool's patients, and their tickets. Returns the tickets, in order."""
    stubs: list[dict[str, Any]] = []

    def prompts() -> Iterator[Timeline]:
        for question in questions:
            ticket, newest = secrets.randbits(63), question.rows[-1]
            stubs.append(dict(zip(_SCHEMA.names, (ticket, pool, newest.age, newest.sex, *question[1:]), strict=True)))
            yield Timeline(ticket, question.rows)

    write_timelines(work.output(f"{group}/{pool}.parquet", export="prompts"), prompts())
    pq.write_table(pa.Table.from_pylist(stubs, _SCHEMA), work.output(f"{TICKETS}/{group}-{pool}.parquet"))
    return [stub["ticket"] for stub in stubs]


def read_prompts(folder: Path, *groups: str, only: Collection[int] | None = None) -> Iterator[Timeline]:
    for group in groups:
        for path in sorted(folder.glob(f"{group}/*")):
            yield from read_timelines(path, only)
