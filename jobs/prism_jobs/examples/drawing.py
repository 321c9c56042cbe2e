"""Fresh training material for each update, in which nothing but the pattern predicts the label.

A pool has few cases, and a model soon knows each by its ordinary rows. So a history keeps only its clues, on their
own days. The rest of each such row is somebody else's, and so, mostly, is the background.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from prism_jobs.claims.table import Event, Row, codes_of, moved, on_day
from prism_jobs.claims.timelines import last_day_of
from prism_jobs.examples.clues import clues_of
from prism_jobs.examples.continuations import Histories, template
from prism_jobs.examples.extraction import CASES, Example, cut_near, day_start
from prism_jobs.examples.marking import Marker, Marks

# Prompts are moved to any date this close to the data's last, so that no year comes to mean silence.
HORIZON = timedelta(days=5 * 365)
AGE_SPREAD = 5
UNTESTED_SHARE = 0.15  # of the controls. NOPE patients are the ones who resemble cases
FURTHEST_SHARE = 0.2  # of cuts are where the stored example is. The rest fall between there and the test
BORROWED_SHARE = 0.75
# In most updates the histories are thinned to a few dozen rows, which costs less and is mostly clues.
THINNED_SHARE, THINNED_ROWS = 0.9, (12, 30)
# Most grafts lose their last row. Were EARLY as common as TEST, a model unsure of its place would skip the test.
EARLY_SHARE = 0.08
# In some updates a history goes on with the rows that a silent model writes, and its label holds after them too.
# Were that so of controls alone, a record that ends on such a row or day would come to mean silence.
LONG_SHARE, LONG_ROWS = 0.3, 9
SURVEYED = 2000  # patients, for what is usual


class Branch(NamedTuple):
    cut: int
    rows: list[Row]


class Sample(NamedTuple):
    """One history, with its label's continuation at each of several cuts."""

    history: list[Row]
    branches: list[Branch]
    control: bool
    clues: frozenset[str] | None = None


class Drawer:
    def __init__(self, histories: Histories, examples: list[Example], marker: Marker, seed: str) -> None:
        self._histories, self._fewest_rows, self._seed = histories, marker.definition.min_history_rows, seed
        self._last_day = last_day_of(histories.values())
        kinds = defaultdict[str, list[Example]](list)
        for example in examples:
            kinds[example.kind].append(example)
        # One example a patient: a FAKE stands in for its BAD, as it reaches further back.
        self._cases = list({example.patient: example for kind in CASES for example in kinds[kind]}.values())
        self._nope, self._untested = kinds["NOPE"], kinds["UNTESTED"]
        self._donors = self._untested if len(self._untested) >= len(self._nope) / 4 else self._nope
        groups = self._cases, self._nope, self._untested
        self.clues = clues_of(*([histories[e.patient][: e.pivot] for e in group[:SURVEYED]] for group in groups))
        self._split = cache(self._clues_and_background)
        self._with_clues = defaultdict[frozenset[str], list[Event]](list)
        for example in (*self._cases[:SURVEYED], *self._nope[:SURVEYED]) if self.clues else ():
            for row in self._split(example)[0]:
                self._with_clues[self._clues_in(row)].append(row.event)

        # One continuation for each label. Were they as varied as real rows, their noise would drown the decision.
        grafts = _alike([template(histories[e.patient], marker) for e in kinds["GOOD"][:SURVEYED]], marker)
        self._graft = [_commonest(rows) for rows in zip(*grafts, strict=True)]
        ordinary = [row for e in self._donors[:SURVEYED] for row in self._split(e)[1] or self._split(e)[0]]
        self._routine = _commonest([row for row in ordinary if not marker.of(row.event)] or ordinary)

    def batch(self, update: int, size: int, cuts: int) -> list[Sample]:
        """Depends on nothing but its arguments, so that a resumed run draws what an unbroken one would."""
        rng, samples = random.Random(f"{self._seed} {update}"), []
        length = rng.randint(*THINNED_ROWS) if rng.random() < THINNED_SHARE else None
        written = rng.randint(1, LONG_ROWS) if rng.random() < LONG_SHARE else 0
        for place in range(size):
            if place % 2 == 0:
                example = case = rng.choice(self._cases)
            else:
                example = rng.choice(self._untested if self._untested and rng.random() < UNTESTED_SHARE else self._nope)
            rows = self._histories[example.patient]
            days = cut_days(rows, example, case.pivot - case.cut, cuts, self._fewest_rows, rng)
            samples.append(self._sample(example, days, length, written, rng))
        return [sample for sample in samples if sample]

    def _clues_in(self, row: Row) -> frozenset[str]:
        return (self.clues or frozenset()).intersection(codes_of(row.event))

    def _clues_and_background(self, example: Example) -> tuple[list[Row], list[Row]]:
        clues, background = list[Row](), list[Row]()
        for row in self._histories[example.patient][: example.pivot]:
            (background if self.clues and self.clues.isdisjoint(codes_of(row.event)) else clues).append(row)
        return clues, background

    def _sample(
        self, example: Example, days: list[date], length: int | None, written: int, rng: random.Random
    ) -> Sample | None:
        if not (history := self._history(example, days[-1], length, rng)):
            return None
        rows = self._histories[example.patient]
        own = rows[day_start(rows, days[-1])]
        anchor = own._replace(age=max(own.age + rng.randint(-AGE_SPREAD, AGE_SPREAD), 0))
        cuts = sorted({day_start(history, day) for day in days} - {0})
        history = moved(history, (self._last_day + HORIZON * rng.uniform(-1, 1) - anchor.day).days, anchor)
        if written:
            history += dated([self._routine] * written, history[-1])
            cuts.append(len(history))
        control, branches = example.kind not in CASES, []
        for cut in cuts:
            graft = self._graft if rng.random() < EARLY_SHARE else self._graft[:-1]
            branches.append(Branch(cut, dated([self._routine] if control else graft, history[cut - 1])))
        return Sample(history, branches, control, self.clues)

    def _history(self, example: Example, end: date, length: int | None, rng: random.Random) -> list[Row]:
        clues, background = (rows[: day_start(rows, end)] for rows in self._split(example))
        shift = timedelta()
        if rng.random() < BORROWED_SHARE and (borrowed := self._split(rng.choice(self._donors))[1]):
            background, shift = borrowed, end - borrowed[-1].day - timedelta(rng.randint(1, 45))
        if length:
            clues = clues[-length:]
            room = min(length - len(clues), len(background))
            recent = background[max(len(background) - round(room * rng.uniform(1, 3)), 0) :]
            background = [recent[place] for place in sorted(rng.sample(range(len(recent)), room))]
        sex = self._histories[example.patient][0].sex
        clues = [Row(*row[:3], rng.choice(self._with_clues.get(self._clues_in(row), [row.event]))) for row in clues]
        rows = [*clues, *(Row(row.age, sex, row.day + shift, row.event) for row in background)]
        return sorted(rows, key=lambda row: (row.day, row.event[2]))


def cut_days(
    rows: list[Row], example: Example, reach: int, count: int, fewest_rows: int, rng: random.Random
) -> list[date]:
    """Never before a case's stored cut, where its lead-up may not have begun. Its control is cut as far back."""
    end = rng.randint(example.pivot // 2, example.pivot - 1) if example.kind == "UNTESTED" else example.pivot
    distances = (reach if rng.random() < FURTHEST_SHARE else rng.randint(0, reach) for _ in range(count))
    cuts = [cut for away in distances if (cut := cut_near(rows, end - away)) >= fewest_rows]
    return sorted({rows[cut].day for cut in cuts or [end]})


def _alike(grafts: list[list[Row]], marker: Marker) -> list[list[Row]]:
    """Those with the commonest test, where a Condition has several."""
    by_test = defaultdict[tuple[Marks | None, ...], list[list[Row]]](list)
    for graft in grafts:
        by_test[tuple(marker.of(row.event) for row in graft[:-1])].append(graft)
    return max(by_test.values(), key=len)


def _commonest(rows: Iterable[Row]) -> Event:
    return Counter(row.event for row in rows).most_common(1)[0][0]


def dated(events: list[Event], last: Row) -> list[Row]:
    """On the last day of the year. The loss on a real date would drown the decision, and with none it is forgotten."""
    return [on_day(last, date(last.day.year, 12, 31), event) for event in events]
