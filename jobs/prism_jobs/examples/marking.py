"""Which of a Condition's code sets a row is in."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from prism_core.codes import parts, patterns_for
from prism_core.resources.condition import Definition
from prism_jobs.claims.drug_classes import Classes
from prism_jobs.claims.table import CACHED_EVENTS, Event, codes_of


class Marks(NamedTuple):
    test: frozenset[str]
    early: bool
    late: bool
    excluded: bool


def holds_test(tests: Iterable[str], codes: Iterable[str]) -> bool:
    """Whether `codes` hold every part of at least one of the tests."""
    present = patterns_for(codes)
    return any(present.issuperset(parts(test)) for test in tests)


class Marker:
    def __init__(self, definition: Definition, classes: Classes | None = None) -> None:
        self.definition, self._classes = definition, classes or {}
        sets = definition.test_codes, definition.early, definition.late, definition.excluded_codes
        self._sets = [frozenset(codes) for codes in sets]
        self.of = lru_cache(CACHED_EVENTS)(self._marks)

    def _marks(self, event: Event) -> Marks | None:
        """None for the great majority of rows, which are in no set."""
        present = patterns_for(name for code in codes_of(event) for name in (code, *self._classes.get(code, ())))
        test, early, late, excluded = found = [codes & present for codes in self._sets]
        return Marks(test, bool(early), bool(late), bool(excluded)) if any(found) else None
