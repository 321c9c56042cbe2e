"""Training material under differential privacy. A sample depends on one patient, the Condition and nothing else."""

import random
from collections.abc import Iterator
from datetime import date

from prism_core.codes import parts
from prism_core.errors import InputError
from prism_core.resources.condition import Definition
from prism_jobs.claims.table import Event, Row, moved
from prism_jobs.examples.continuations import Histories
from prism_jobs.examples.drawing import HORIZON, LONG_ROWS, LONG_SHARE, Branch, Sample, cut_days
from prism_jobs.examples.extraction import CASES, ROWS_BEFORE_TEST, Example, day_start
from prism_jobs.model.rare_codes import Listed, event_of

UNTESTED_RATE = 0.05  # of the others' chance to be drawn
KEPT_ROWS = (12, 40)
NOTHING: Event = ("", "", "", "")
# A gradient is clipped as a whole, so copying the person and the year would take from the decision's share of it.
ANYBODY = Row(0, "", date(2000, 1, 1), NOTHING)


def public_test(definition: Definition, listed: Listed) -> list[Event]:
    for codes in map(parts, definition.test):
        if listed.keys() >= set(codes):
            return [event_of(listed[code]) for code in codes]
    raise InputError("no test of the Condition is in the vocabulary; add its codes to the Ensemble's privacy.keep")


def private_samples(
    histories: Histories, examples: list[Example], test: list[Event], rate: float, cuts: int, rng: random.Random
) -> Iterator[Sample]:
    """One update's. Each patient is drawn or not by themselves, as the account assumes."""
    for example in {example.patient: example for example in examples}.values():  # a FAKE stands in for its BAD
        if rng.random() >= rate * (UNTESTED_RATE if example.kind == "UNTESTED" else 1):
            continue
        rows, control = histories[example.patient], example.kind not in CASES
        reach = rng.choice(list(ROWS_BEFORE_TEST.values())) if control else example.pivot - example.cut
        ends = sorted({day_start(rows, day) for day in cut_days(rows, example, reach, cuts, 1, rng)} - {0})
        if not ends:
            continue
        start = max(ends[0] - rng.randint(*KEPT_ROWS), 0)
        history = moved(rows[start : ends[-1]], (HORIZON * rng.uniform(-1, 1)).days, rows[ends[-1] - 1])
        events = [NOTHING] * (LONG_ROWS if rng.random() < LONG_SHARE else 1) if control else test
        written = [ANYBODY._replace(event=event) for event in events]
        yield Sample(history, [Branch(end - start, written) for end in ends], control)
