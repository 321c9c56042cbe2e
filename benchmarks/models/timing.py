"""What every contender is asked, and how it is timed. The peers' environments import this too."""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ENOUGH_SECONDS, MOST_PASSES = 3, 3

Tokens = list[list[int]]


class Case(NamedTuple):
    prompts: Tokens
    counts: list[int]
    """How many tokens to write after each. A peer is told, so that it spends nothing on finding where to stop."""
    limit: float = math.inf
    """The seconds that a rival took. A contender that is sure to take longer may give up."""


class Timed(NamedTuple):
    seconds: float
    written: Tokens | None
    """None if it gave up, and `seconds` is then a lower bound."""


class Hopeless(Exception):
    """Its argument is the least time that finishing would have taken."""


def timed(write: Callable[[Case], Tokens], case: Case, most_passes: int = MOST_PASSES) -> Timed:
    """After a warm-up. A short run is repeated, and its fastest pass counts."""
    write(Case([prompt[:64] for prompt in case.prompts[:2]], [4] * len(case.prompts[:2])))
    passes = list[float]()
    while sum(passes) < ENOUGH_SECONDS and len(passes) < most_passes:
        started = time.perf_counter()
        try:
            written = write(case)
        except Hopeless as bound:
            return Timed(min([*passes, bound.args[0]]), None)
        passes.append(time.perf_counter() - started)
    return Timed(min(passes), written)


def answer(measure: Callable[..., dict[str, Any]]) -> None:
    """The body of a script: arguments come from one JSON file, and the result goes to another."""
    asked, result = map(Path, sys.argv[1:])
    result.write_text(json.dumps(measure(**json.loads(asked.read_text()))))
