"""Which of a Condition's code sets a row is in."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from prism_core.codes import covers, parts
from prism_core.resources.condition import Definition
from prism_jobs.claims.table import Event, codes_in, event_text


class Marks(NamedTuple):
    test: frozenset[str]
    early: bool
    late: bool
    excluded: bool


def matched(patterns: Iterable[str], codes: Collection[str]) -> frozenset[str]:
    return frozenset(pattern for pattern in patterns if any(covers(pattern, code) for code in codes))


def holds_test(tests: Iterable[str], codes: Collection[str]) -> bool:
    """Whether `codes` hold every part of at least one of the tests."""
    return any(len(matched(needed, codes)) == len(needed) for needed in map(parts, tests))


class Marker:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._sets = definition.test_codes, definition.early, definition.late, definition.excluded_codes
        self._patterns = cache(lambda code: [matched(patterns, [code]) for patterns in self._sets])
        self.of = cache(self._marks)

    def _marks(self, event: Event) -> Marks | None:
        """None for the great majority of rows, which are in no set."""
        found = [self._patterns(code) for code in codes_in(event_text(event))]
        test, early, late, excluded = (frozenset().union(*(sets[i] for sets in found)) for i in range(4))
        return Marks(test, bool(early), bool(late), bool(excluded)) if test or early or late or excluded else None
