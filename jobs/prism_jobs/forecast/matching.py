"""When an outcome has happened: in a record's rows, and token by token in rows that a model is writing."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from prism_core.codes import parts, patterns_for
from prism_jobs.claims.drug_classes import Classes
from prism_jobs.claims.table import Row, codes_in, codes_of
from prism_jobs.examples.marking import holds_test
from prism_jobs.model.encoding import Encoder

CACHED_STATES, CACHED_MOVES = 1 << 12, 1 << 18
# The end of a text, where it could be the start of what `codes_in` finds.
_OPEN = re.compile(r"(?:\||(?:\| |;)([A-Z0-9.\-]*) ?)\Z")
_COMPLETES = re.compile(r"[:;\[|]")


class Outcomes:
    """Each is a list of codes, any one of which will do. `A+B` takes both on one day."""

    def __init__(self, codes: Sequence[Sequence[str]], classes: Classes) -> None:
        self.codes = codes
        self.named = frozenset(part for own in codes for code in own for part in parts(code))
        self.paired = frozenset(part for own in codes for code in own for part in parts(code) if part != code)
        self.classes = {code: others for code, others in classes.items() if self.named & patterns_for(others)}
        self.among = lru_cache(CACHED_STATES)(self._among)

    def named_in(self, codes: Iterable[str]) -> frozenset[str]:
        return self.named & patterns_for(name for code in codes for name in (code, *self.classes.get(code, ())))

    def _among(self, named: frozenset[str]) -> frozenset[int]:
        return frozenset(place for place, own in enumerate(self.codes) if holds_test(own, named))

    def days_in(self, rows: Sequence[Row]) -> list[list[date]]:
        """The days on which each happened."""
        found: list[list[date]] = [[] for _ in self.codes]
        for day, together in groupby(rows, key=lambda row: row.day):
            for outcome in self.among(self.named_in(code for row in together for code in codes_of(row.event))):
                found[outcome].append(day)
        return found


class State(NamedTuple):
    """All of what has been written that bears on what the next token completes."""

    tail: str = ""
    today: frozenset[str] = frozenset()
    """The parts of an `A+B` that this day has had."""


class Matcher:
    """It works on text, so a code is found whether it is one token or is spelled in any number of ways."""

    def __init__(self, outcomes: Outcomes, encoder: Encoder, vocabulary: int) -> None:
        self.outcomes, self.texts = outcomes, encoder.tokenizer.decode_batch([[token] for token in range(vocabulary)])
        self._closers = [token for token, text in enumerate(self.texts) if _COMPLETES.search(text)]
        self._beginnings = {code[:end] for code in (*outcomes.named, *outcomes.classes) for end in range(len(code) + 1)}
        self.after = lru_cache(CACHED_MOVES)(self._after)
        self.completing = lru_cache(CACHED_STATES)(self._completing)

    def _after(self, state: State, token: int) -> tuple[State, frozenset[int]]:
        """With the outcomes that the token completes."""
        text = state.tail + self.texts[token]
        named, left = self.outcomes.named_in(codes_in(text)), _OPEN.search(text)
        tail = left[0] if left and self._could_match(left[1] or "") else ""
        among = self.outcomes.among
        happened = among(named | state.today) - among(state.today - named)
        return State(tail, state.today | named & self.outcomes.paired), happened

    def _could_match(self, begun: str) -> bool:
        return begun in self._beginnings or ("-" in begun and bool(self.outcomes.named_in([begun])))

    def _completing(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that would complete an outcome, and for each of them a 1 under those outcomes."""
        found = {token: happened for token in self._closers if (happened := self._after(state, token)[1])}
        table = np.zeros((len(found), len(self.outcomes.codes)))
        for line, happened in zip(table, found.values(), strict=True):
            line[list(happened)] = 1
        return np.fromiter(found, int), table
