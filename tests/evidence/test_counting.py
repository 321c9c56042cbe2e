import random

import numpy as np

from prism_core.resources.condition import Definition
from prism_jobs.claims.timelines import Timeline
from prism_jobs.evidence.counting import fit, score, training_set
from prism_jobs.examples.marking import Marker
from support import PVE, history

NOISE = [f"CPT-{number}" for number in range(10000, 10010)]


def test_both_baselines_find_a_rare_class_by_its_counts_and_are_blind_to_order():
    rng = random.Random(0)
    labels = [turn % 10 == 0 for turn in range(200)]
    histories = [
        history(*rng.choices(NOISE, k=10), *["CPT-55555"] * (4 if case else rng.randrange(2))) for case in labels
    ]
    baselines = fit(histories, labels)
    codes = ["CPT-99999", *NOISE, *["CPT-55555"] * 4]
    case, backwards, control = score(list(baselines.values()), [history(*c) for c in (codes, codes[::-1], NOISE)])
    assert list(baselines) == ["logistic", "boosting"]
    assert case.min() > 0 > control.max()
    assert np.array_equal(case, backwards)


def test_a_pool_too_small_to_tune_on_still_gets_baselines():
    baselines = fit([history("CPT-1"), history("CPT-2"), history("CPT-2")], [True, False, False])
    assert score([baselines["logistic"]], [history("CPT-1")]) > 0


def test_controls_are_cut_as_cases_are_and_no_history_holds_the_test():
    good = history(*NOISE * 2, "CPT-82197", "ATC-C03DZ01")
    nope = history(*NOISE * 2, "CPT-82197", *NOISE * 5)
    timelines = [Timeline(1, good), Timeline(2, nope), Timeline(3, history(*NOISE * 9))]
    histories, labels, patients = training_set(timelines, Marker(Definition(**PVE)))
    assert (list(map(len, histories)), labels, patients) == ([18, 9, 18, 18], [True, False, False, False], [1, 2, 2, 3])
