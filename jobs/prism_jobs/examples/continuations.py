"""The rows that an example prefers after a cut, and those that it rejects."""

from collections.abc import Mapping, Sequence
from itertools import islice

from prism_core.codes import parts
from prism_jobs.claims.table import Row, on_day
from prism_jobs.examples.extraction import CASES, Example, first_test, marked_rows
from prism_jobs.examples.marking import Marker

Histories = Mapping[int, list[Row]]


def test_rows(rows: Sequence[Row], marker: Marker) -> list[Row]:
    """The patient's first test: one row for each of its codes."""
    marked = marked_rows(rows, marker)
    day = first_test(marked, marker)
    by_code = {code: row for row, marks in marked if row.day == day for code in marks.test}
    done = next(codes for codes in map(parts, marker.definition.test) if by_code.keys() >= set(codes))
    return list(dict.fromkeys(by_code[code] for code in done))


def template(rows: Sequence[Row], marker: Marker) -> list[Row]:
    """A GOOD patient's TEST, then the EARLY that followed it."""
    test = test_rows(rows, marker)
    early = (row for row, marks in marked_rows(rows, marker) if marks.early and row.day >= test[0].day)
    return [*test, next(early)]


def grafted(borrowed: Sequence[Row], rows: Sequence[Row], cut: int) -> list[Row]:
    """Borrowed events with this patient's age and sex, from the day of the patient's own next row."""
    own = rows[min(cut, len(rows) - 1)]
    return [on_day(own, own.day + (row.day - borrowed[0].day), row.event) for row in borrowed]


def ordinary(rows: Sequence[Row], cut: int, count: int, marker: Marker) -> list[Row]:
    """What really came next, without any EARLY, or any day of a TEST: its companions would lead back to it."""
    marked = marked_rows(rows[cut:], marker)
    test_days, early = (
        {row.day for row, marks in marked if marks.test},
        {row for row, marks in marked if marks.early},
    )
    return list(islice((row for row in rows[cut:] if row.day not in test_days and row not in early), count))


def chosen(example: Example, histories: Histories, marker: Marker) -> list[Row]:
    rows, graft = histories[example.patient], _graft(example, histories, marker)
    if example.kind in CASES:
        return grafted(graft, rows, example.cut)
    return ordinary(rows, example.cut, len(graft), marker)


def rejected(example: Example, histories: Histories, marker: Marker) -> list[Row]:
    rows, graft = histories[example.patient], _graft(example, histories, marker)
    if example.kind not in CASES:
        return grafted(test_rows(rows, marker) if example.kind == "NOPE" else graft[:-1], rows, example.cut)
    if example.kind == "GOOD":
        return ordinary(rows, example.cut, len(graft), marker)
    late = next(row for row, marks in marked_rows(rows[example.pivot :], marker) if marks.late)
    return [*ordinary(rows[: example.pivot], example.cut, len(graft) - 1, marker), late]


def _graft(example: Example, histories: Histories, marker: Marker) -> list[Row]:
    assert example.graft is not None, "only training examples have continuations"
    return template(histories[example.graft], marker)
