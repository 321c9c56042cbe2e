"""Borrowing a background must never take a lead-up from a case, or give one to a control."""

import random
from collections import Counter
from datetime import date

import pytest

from prism_core.resources.condition import Definition
from prism_jobs.claims.timelines import Timeline, last_day_of
from prism_jobs.examples.drawing import Drawer
from prism_jobs.examples.extraction import extract
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.step import with_grafts
from support import history


@pytest.mark.parametrize(("cases", "codes", "untested"), [(40, 1, 200), (40, 5, 200), (40, 20, 200), (40, 5, 0)])
def test_a_lead_up_stays_with_its_case_however_many_codes_it_goes_by(cases, codes, untested):
    rng, marker = random.Random(0), Marker(Definition(test=["CPT-1"], early=["CPT-2"]))

    def ordinary():
        return [f"CPT-5{rng.randrange(60):02}" for _ in range(40)]

    records = [[*ordinary(), *[f"CPT-7{turn % codes:02}"] * 5, "CPT-1", "CPT-2"] for turn in range(cases)]
    records += [[*ordinary(), "CPT-1", *ordinary()] for _ in range(cases)] + [ordinary() for _ in range(untested)]
    timelines = [Timeline(patient, history(*record)) for patient, record in enumerate(records)]
    examples = with_grafts([example for timeline in timelines for example in extract(timeline, marker).examples])
    drawer = Drawer(dict(timelines), examples, marker, "seed")
    samples = [sample for update in range(40) for sample in drawer.batch(update, 8, 2)]
    assert {(sample.control, "CPT-7" in str(sample.history)) for sample in samples} == {(False, True), (True, False)}
    # Nor may it say anything that a prompt ends on the day that a model writes.
    ends = Counter(s.control for s in samples for cut, _ in s.branches if str(s.history[cut - 1].day).endswith("12-31"))
    assert ends[False] == pytest.approx(ends[True], rel=0.2) and ends[False] > 20


def test_a_mistyped_year_is_not_a_pools_last_day():
    histories = [history(*["CPT-1"] * 50, start=date(2020, 1, 1 + patient)) for patient in range(30)]
    assert last_day_of([*histories, history("CPT-1", start=date(2035, 1, 1))]) == histories[-1][-1].day
