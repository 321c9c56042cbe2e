"""A step: one unit of work, named by everything that decides its result."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, Literal

from prism_core import zones
from prism_core.resources.base import Model

Kind = Literal[
    "base",
    "claims",
    "census",
    "partition",
    "examples",
    "cohort",
    "primary",
    "adapter",
    "gate",
    "vote",
    "baseline",
    "shortlist",
    "search",
    "redact",
    "recount",
    "tally",
]
VOTING: tuple[Kind, ...] = ("vote", "search", "recount")
"""A pool's steps that meet prompts. They write to the run's zone, and nothing learns from them."""

# Raise a number when that kind of step would now write something else from the same inputs.
RECIPES: dict[Kind, int] = {
    "base": 1,
    "claims": 2,
    "census": 2,
    "partition": 1,
    "examples": 1,
    "cohort": 3,
    "primary": 4,
    "adapter": 4,
    "gate": 2,
    "vote": 2,
    "baseline": 1,
    "shortlist": 1,
    "search": 1,
    "redact": 1,
    "recount": 1,
    "tally": 3,
}


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Artifact(Model):
    """Files under one prefix, each with its SHA-256."""

    folder: str
    files: dict[str, str]
    origin: str = ""
    """The folder of the step that made them."""
    withheld: list[str] = []
    """Files under the same prefix that are not part of it."""

    @property
    def digest(self) -> str:
        return digest_of(self.files)

    def where(self, keep: Callable[[str], bool]) -> "Artifact":
        files = {name: sha for name, sha in self.files.items() if keep(name)}
        withheld = [*self.withheld, *(name for name in self.files if name not in files)]
        return self.model_copy(update={"files": files, "withheld": withheld})

    def only(self, *names: str) -> "Artifact":
        return self.where(names.__contains__)


class Step(Model):
    kind: Kind
    id: str
    owner: str
    """The name of the resource that it works for."""
    pool: str | None = None
    params: dict[str, Any] = {}
    reads: dict[str, Artifact] = {}
    folder: str
    """Where its outputs and its manifest go."""
    exports: dict[str, str] = {}
    """Further prefixes that it writes, by name."""
    consults: str | None = None
    """A prefix that it may list and read. It is not in the id, so that it can grow and redo nothing."""
    source: str | None = None
    """Where it finds input from outside the store. Moving that input changes nothing, so it is not in the id."""
    server: str | None = None
    """The URL of the vLLM server that writes a vote's continuations. Without one, the builtin engine does."""

    @property
    def writes(self) -> list[str]:
        return [self.folder, *self.exports.values()]

    @property
    def inputs(self) -> dict[str, str]:
        return {read.folder + name: sha for read in self.reads.values() for name, sha in read.files.items()}

    @property
    def title(self) -> str:
        return f"{self.kind} of {self.owner}" + (f" in pool {self.pool}" if self.pool else "")


def make_step(
    kind: Kind,
    owner: str,
    under: str,
    params: dict[str, Any],
    reads: dict[str, Artifact] | None = None,
    *,
    pool: str | None = None,
    source: str | None = None,
) -> Step:
    """The id covers what the inputs hold and not where they lie, so unchanged content is never redone."""
    reads = reads or {}
    contents = {role: read.files for role, read in reads.items()}
    step_id = digest_of([kind, RECIPES[kind], pool, params, contents])[:16]
    return Step(
        kind=kind,
        id=step_id,
        owner=owner,
        pool=pool,
        params=params,
        reads=reads,
        folder=f"{under}{step_id}/",
        source=source,
    )


def may_read(kind: Kind, pool: str | None, key: str) -> bool:
    """A pool's steps read their own pool and public files. Only voting also meets prompts."""
    if pool is None:
        return not key.startswith(zones.POOLS)
    return key.startswith((zones.COMMON, zones.pool_prefix(pool))) or (kind in VOTING and key.startswith(zones.RUNS))
