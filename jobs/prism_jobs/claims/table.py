"""The six-column table: all that a model ever reads or writes."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from prism_core.codes import CODE

COLUMNS = ("PERSON", "WHEN", "WHERE", "WHO", "WHAT", "WHY")
ROW_START, BETWEEN, ROW_END = "| ", " | ", " |\n"
DIAGNOSIS_SEPARATOR = ";"
CACHED_EVENTS = 1 << 18


def _line(cells: Iterable[str]) -> str:
    return ROW_START + BETWEEN.join(cells) + ROW_END


HEADER = _line(COLUMNS) + _line("-" * len(column) for column in COLUMNS)

# A code counts only at the start of a cell or of a diagnosis, and only once what follows shows that it is whole.
_WHOLE_CODE = re.compile(rf"(?:\| |;)({CODE})(?=[:;]| [\[|])")

Event = tuple[str, str, str, str]
"""The cells WHERE, WHO, WHAT and WHY."""


class Row(NamedTuple):
    age: int
    sex: str
    day: date
    event: Event


def person_text(age: int, sex: str) -> str:
    return f"{ROW_START}{age} {sex}".rstrip() + BETWEEN


def event_text(event: Event) -> str:
    return BETWEEN + BETWEEN.join(event) + ROW_END


def render(rows: Iterable[Row]) -> str:
    return HEADER + "".join(f"{person_text(r.age, r.sex)}{r.day}{event_text(r.event)}" for r in rows)


def codes_in(text: str) -> list[str]:
    return _WHOLE_CODE.findall(text)


@lru_cache(CACHED_EVENTS)
def codes_of(event: Event) -> tuple[str, ...]:
    return tuple(codes_in(event_text(event)))


def on_day(row: Row, day: date, event: Event) -> Row:
    """An event of the person of `row`, at the age that they have on `day`."""
    return Row(row.age + day.year - row.day.year, row.sex, day, event)


def moved(rows: Sequence[Row], days: int, anchor: Row) -> list[Row]:
    """The same history at another time. The person is as old at `anchor` as before."""
    shift = timedelta(days)
    born = (anchor.day + shift).year - anchor.age
    return [Row(max((day := row.day + shift).year - born, 0), row.sex, day, row.event) for row in rows]
