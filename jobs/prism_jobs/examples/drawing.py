"""Fresh training material for each update, in which nothing but the pattern predicts the label."""

import random
from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

from prism_jobs.claims.table import Row, moved
from prism_jobs.examples.continuations import Histories, chosen
from prism_jobs.examples.extraction import CASES, Example, cut_near
from prism_jobs.examples.marking import Marker

# Prompts are moved to any date this close to the data's last, so that no year comes to mean silence.
HORIZON = timedelta(days=5 * 365)
CUT_SPREAD_ROWS = 5
CONTROL_CANDIDATES = 12
# Most histories are cropped to a few dozen rows before their first cut. A lead-up is a larger share of a short
# history, which is where an adapter first finds it.
CROP_SHARE, CROPPED_ROWS = 0.7, (15, 40)
# Most continuations lose their last row. Were EARLY as common as TEST, a model unsure of its place would skip the test.
WHOLE_SHARE = 0.08
SWAP_SHARE = 0.15  # of a history's events, replaced by controls' so that no patient can be learned by heart


class Branch(NamedTuple):
    cut: int
    rows: list[Row]


class Sample(NamedTuple):
    """One history, with the chosen continuation at each of several cuts."""

    history: list[Row]
    branches: list[Branch]
    control: bool


def _shortened(rows: list[Row], rng: random.Random) -> list[Row]:
    return rows if rng.random() < WHOLE_SHARE else rows[: max(len(rows) - 1, 1)]


class Drawer:
    def __init__(self, histories: Histories, examples: list[Example], marker: Marker, seed: str) -> None:
        self._histories, self._marker, self._seed = histories, marker, seed
        self._last_day = max(rows[-1].day for rows in histories.values())
        cases, controls = defaultdict[int, list[Example]](list), defaultdict[str, list[Example]](list)
        for example in examples:
            (cases[example.patient] if example.kind in CASES else controls[example.kind]).append(example)
        self._cases, self._controls = list(cases.values()), list(controls.values())

    def batch(self, update: int, size: int, cuts: int) -> list[Sample]:
        """Depends on nothing but its arguments, so that a resumed run draws what an unbroken one would."""
        rng = random.Random(f"{self._seed} {update}")
        cases = [self._case(update * (size // 2) + place) for place in range(size // 2)]
        distances = [self._distances(case, cuts, rng) for case in cases]
        samples = [self._sample(case[0], 0, away, rng) for case, away in zip(cases, distances, strict=True)]
        for place in range(size - len(cases)):
            length = cases[place % len(cases)][0].pivot
            control = self._control(self._controls[(update + place) % len(self._controls)], length, rng)
            samples.append(self._sample(control, max(control.pivot - length, 0), distances[place % len(cases)], rng))
        return [sample for sample in samples if sample]

    def _case(self, turn: int) -> list[Example]:
        epoch, place = divmod(turn, len(self._cases))
        return random.Random(f"{self._seed} epoch {epoch}").sample(self._cases, len(self._cases))[place]

    def _distances(self, case: list[Example], cuts: int, rng: random.Random) -> list[int]:
        """How many rows before the pivot to cut: near where the patient's stored examples are cut."""
        stored = [case[turn % len(case)] for turn in range(cuts)]
        return [max(e.pivot - e.cut + rng.randint(-CUT_SPREAD_ROWS, CUT_SPREAD_ROWS), 0) for e in stored]

    def _control(self, controls: list[Example], length: int, rng: random.Random) -> Example:
        """A control with a history as long as the case's, if a few draws find one."""
        control = max(rng.choices(controls, k=CONTROL_CANDIDATES), key=lambda e: min(e.pivot, length))
        if control.kind == "NOPE":
            return control
        pivot = rng.randint(min(length, control.pivot - 1), control.pivot - 1)
        return control._replace(pivot=pivot)

    def _sample(self, example: Example, start: int, distances: list[int], rng: random.Random) -> Sample | None:
        rows = self._histories[example.patient]
        cuts = sorted({cut_near(rows, example.pivot - away) for away in distances})
        shortest = start + self._marker.definition.min_history_rows
        cuts = [cut for cut in cuts if cut >= shortest] or [cut_near(rows, example.pivot)]
        continuations = {cut: chosen(example._replace(cut=cut), self._histories, self._marker) for cut in cuts}
        cuts = [cut for cut in cuts if cut > start and continuations[cut]]
        if not cuts:
            return None
        if rng.random() < CROP_SHARE:
            start = max(start, cuts[0] - rng.randint(*CROPPED_ROWS))
        anchor = rows[cuts[-1] - 1]
        days = (self._last_day + HORIZON * rng.uniform(-1, 1) - anchor.day).days
        history = [self._maybe_swapped(row, rng) for row in rows[start : cuts[-1]]]
        branches = [Branch(cut - start, moved(_shortened(continuations[cut], rng), days, anchor)) for cut in cuts]
        return Sample(moved(history, days, anchor), branches, example.kind not in CASES)

    def _maybe_swapped(self, row: Row, rng: random.Random) -> Row:
        if rng.random() >= SWAP_SHARE:
            return row
        donor = rng.choice(rng.choice(self._controls))
        return row._replace(event=self._histories[donor.patient][rng.randrange(donor.pivot)].event)
