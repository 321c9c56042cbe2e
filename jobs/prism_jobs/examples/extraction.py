"""What each timeline gives: its examples, or the reason why it gives none."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from operator import attrgetter
from typing import Literal, NamedTuple

from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import Timeline
from prism_jobs.examples.marking import Marker, Marks, holds_test

Kind = Literal["GOOD", "BAD", "FAKE", "NOPE", "UNTESTED"]
KINDS: tuple[Kind, ...] = ("GOOD", "BAD", "FAKE", "NOPE", "UNTESTED")
CASES: tuple[Kind, ...] = ("GOOD", "BAD", "FAKE")
ROWS_BEFORE_TEST: dict[Kind, int] = {"GOOD": 2, "BAD": 11, "FAKE": 31}

SHORT_HISTORY = "too little history"


class Example(NamedTuple):
    patient: int
    kind: Kind
    cut: int
    """The prompt is the rows before this one."""
    pivot: int
    """The first row of the test's day, or the record's end. No fresh cut goes beyond it."""
    graft: int | None = None
    """The GOOD patient whose test and treatment are borrowed."""


class Outcome(NamedTuple):
    tested: bool
    examples: list[Example]
    reason: str | None = None


def day_start(rows: Sequence[Row], day: date) -> int:
    return bisect_left(rows, day, key=attrgetter("day"))


def cut_near(rows: Sequence[Row], index: int) -> int:
    """Cuts fall between days, so that a test's companions cannot give it away."""
    return day_start(rows, rows[max(index, 0)].day) if index < len(rows) else len(rows)


def marked_rows(rows: Sequence[Row], marker: Marker) -> list[tuple[Row, Marks]]:
    return [(row, marks) for row in rows if (marks := marker.of(row.event))]


def first_test(marked: list[tuple[Row, Marks]], marker: Marker) -> date | None:
    by_day = defaultdict[date, set[str]](set)
    for row, marks in marked:
        by_day[row.day] |= marks.test
    return next((day for day, codes in by_day.items() if holds_test(marker.definition.test, codes)), None)


def extract(timeline: Timeline, marker: Marker) -> Outcome:
    (patient, rows), definition = timeline, marker.definition
    marked = marked_rows(rows, marker)
    tested = first_test(marked, marker)
    treated = [(row.day, marks) for row, marks in marked if marks.early or marks.late]

    def none(reason: str) -> Outcome:
        return Outcome(tested is not None, [], reason)

    if tested is None and treated:
        return none("treated without a test")
    if any(marks.excluded and (tested is None or row.day < tested) for row, marks in marked):
        return none("an excluded code before the test" if tested else "an excluded code")
    if tested is None:
        enough = len(rows) >= definition.min_history_rows
        return Outcome(False, [Example(patient, "UNTESTED", len(rows), len(rows))]) if enough else none(SHORT_HISTORY)

    window_end = tested + timedelta(definition.follow_up_days)
    in_window = [marks for day, marks in treated if tested <= day <= window_end]
    if treated and not in_window:
        return none("treated only outside the window")
    if not treated and rows[-1].day <= window_end:
        return none("too little follow-up")

    pivot = day_start(rows, tested)
    cuts = {kind: cut_near(rows, pivot - before) for kind, before in ROWS_BEFORE_TEST.items()}
    cuts = {kind: cut for kind, cut in cuts.items() if cut >= definition.min_history_rows}
    if not treated:
        # Controls take turns at the distances that cases are cut at.
        examples = [Example(patient, "NOPE", list(cuts.values())[patient % len(cuts)], pivot)] if cuts else []
    else:
        kinds: list[Kind] = ["BAD", "FAKE"] if any(marks.late for marks in in_window) else ["GOOD"]
        examples = [Example(patient, kind, cuts[kind], pivot) for kind in kinds if kind in cuts]
    return Outcome(True, examples) if examples else none(SHORT_HISTORY)
