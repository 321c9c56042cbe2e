"""What an evaluation says of each bar, from made-up votes."""

from itertools import product

import numpy as np
import pytest

from prism_core.resources.screening_run import votes_needed
from prism_jobs.evidence.certification import advise, certify
from prism_jobs.evidence.consensus import Patients, share_for, weigh
from prism_jobs.evidence.correlation import correlate
from prism_jobs.evidence.rates import controls_needed, rate
from prism_jobs.evidence.subgroups import MIN_CELL, Cell, suppress

RUN = {
    "minAgreement": None,
    "toleratedFalseRate": 0.01,
    "reserveShare": 0.1,
    "members": {"all": 1000, "screenable": 500},
}


def weighed(people, voters=(0, 1, 2, 3), scores=None, region=False):
    """Each of `people` is a kind, a home pool, the models that fired, and whether they are in the reserve."""
    kinds, homes, fired, reserve = zip(*people, strict=True)
    count, eligible = len(people), np.array(homes)[:, None] != np.array(voters)
    alike = (np.full(count, value) for value in (50, "male", "clinician"))
    patients = Patients(np.array(kinds), np.array(reserve), np.array(reserve) & region, *alike, eligible)
    fires = np.array([[voter in own for voter in voters] for own in fired])
    baselines = {"logistic": np.array(scores, np.float32)[:, None].repeat(len(voters), 1)} if scores else {}
    return weigh(patients, fires, baselines, list(voters), RUN | {"region": region})


@pytest.mark.parametrize(
    ("count", "of", "low", "high"), [(0, 10, 0, 0.3085), (5, 20, 0.0866, 0.4910), (10, 10, 0.6915, 1), (0, 0, 0, 1)]
)
def test_intervals_are_clopper_and_pearson_s(count, of, low, high):
    assert rate(count, of) == pytest.approx({"count": count, "of": of, "low": low, "high": high}, abs=1e-4)


def test_the_controls_that_a_rate_takes():
    assert [controls_needed(*asked) for asked in ((0, 0.01), (0, 0.001), (1, 0.01))] == [299, 2995, 473]


@pytest.mark.parametrize(
    ("false", "controls", "lowest", "more", "said"),
    [
        ({4: 0, 3: 0, 2: 1}, 299, 3, 174, "certify is 3 of 4"),
        ({4: 0, 3: 0, 2: 0}, 298, None, 1, "It takes 1 more"),
        ({4: 0, 3: 0, 2: 0}, 299, 2, None, "certify is 2 of 4"),
        ({4: 1, 3: 0}, 299, None, 174, "suggested 1 of"),
        ({4: 9, 3: 9}, 300, None, 1268, "over the tolerated 1%"),
        ({}, 300, None, None, "no bar to certify"),
    ],
)
def test_bars_are_certified_from_the_strictest_down_to_the_first_that_fails(false, controls, lowest, more, said):
    found = certify(false, controls, 0.01)
    assert (found["lowestBar"], found["moreControls"]) == (lowest, more)
    assert said in advise(found, 4, has_reserve=True)


def test_each_bar_s_share_asks_for_exactly_its_votes():
    for eligible in (2, 3, 7, 99, 100, 101, 999):
        assert all(votes_needed(share_for(k, eligible), eligible) == k for k in range(2, eligible + 1))


def test_a_patient_s_own_pool_is_not_counted_and_a_missing_one_adds_an_eligible_vote():
    bars = weighed([("GOOD", 0, {0, 1, 2}, False), ("BAD", 9, {0, 1, 2}, False), ("FAKE", 0, {1, 2, 3}, False)])["bars"]
    assert [(bar["votes"], bar["carriers"]["count"], bar["carriers"]["of"]) for bar in bars] == [(3, 0, 2), (2, 2, 2)]


def test_the_untested_sample_stands_for_the_members_who_would_be_screened():
    people = [("UNTESTED", 0, {1, 2, 3} if turn < 2 else set(), False) for turn in range(20)]
    assert weighed([*people, *[("GOOD", 0, {1, 2, 3}, False)] * 50])["bars"][0]["perThousand"]["estimate"] == 50


def test_only_the_reserve_certifies():
    found = weighed([("NOPE", 0, set(), False)] * 500 + [("NOPE", 0, set(), True)] * 99)
    assert found["bars"][0]["falseSuggestions"]["of"] == 599
    assert (found["certification"]["lowestBar"], found["certification"]["moreControls"]) == (None, 200)


def test_a_baseline_is_compared_at_its_own_threshold_and_at_equal_false_suggestions():
    people = [("NOPE", 0, {1, 2, 3}, False), *[("NOPE", 0, set(), False)] * 2, *[("GOOD", 0, set(), False)] * 3]
    [baseline] = weighed(people, scores=[5, 3, 1, 4, 3, 2])["bars"][0]["baselines"].values()
    assert [baseline[name]["count"] for name in ("falseSuggestions", "carriers", "carriersAtEqualFalse")] == [3, 3, 1]


def test_errors_correlate_as_far_as_they_are_shared():
    rng, voters = np.random.default_rng(0), list(range(100))
    eligible = rng.integers(100, size=(2000, 1)) != np.array(voters)
    apart, together = rng.random((2000, 100)) < 0.05, (rng.random((2000, 1)) < 0.05).repeat(100, 1)
    apart[:, 7] = apart[:, 3]
    found = correlate(apart, eligible, voters)
    assert found["correlation"] == pytest.approx(0, abs=0.01)
    assert (found["closestPairs"][0]["pools"], found["closestPairs"][0]["correlation"]) == ([3, 7], 1)
    assert correlate(together, eligible, voters)["correlation"] == 1
    assert correlate(np.zeros_like(apart), eligible, voters)["correlation"] is None


def test_a_small_group_is_hidden_with_the_next_smallest():
    cells = {"a": Cell(4, 2), "b": Cell(60, 30), "c": Cell(90, 40), "d": Cell(0, 0)}
    assert suppress(cells) == {"a": None, "b": None, "c": cells["c"]._asdict(), "d": cells["d"]._asdict()}


def test_rare_errors_are_shown_as_a_limit():
    shown = suppress({"a": Cell(100, 98), "b": Cell(200, 200)})
    assert [(cell["suggested"], cell["between"]) for cell in shown.values()] == [(None, [90, 100]), (None, [190, 200])]


def test_no_small_count_is_shown_or_follows_from_the_totals():
    choices = [Cell(n, k) for n in (0, 3, 9, 15, 22, 40) for k in {0, 1, 10, 11, 20, n - 1, n} if 0 <= k <= n]
    for cells in product(choices, repeat=3):
        shown = list(suppress(dict(enumerate(cells))).values())
        hidden = [cell for cell, seen in zip(cells, shown, strict=True) if seen is None]
        if len(hidden) == len(cells):
            continue
        rest = sum(cell.patients for cell in hidden)
        assert not hidden or (len(hidden) > 1 and rest >= MIN_CELL)
        known = [(s["patients"], *s.get("between", [s["suggested"]] * 2)) for s in shown if s] + [(rest, 0, rest)]
        total, least, most = sum(cell.suggested for cell in cells), *(sum(k[end] for k in known) for end in (1, 2))
        for patients, low, high in known:
            low, high = max(low, total - (most - high)), min(high, total - (least - low))
            assert not (low == high and any(0 < n < MIN_CELL for n in (low, patients - low))), cells
        for seen in filter(None, shown):
            assert not 0 < seen["patients"] < MIN_CELL


def test_a_region_is_counted_apart_and_its_denser_sample_is_in_no_workload():
    inside = (
        [("GOOD", 0, {1, 2, 3}, True)] * 4 + [("GOOD", 0, set(), True)] * 8 + [("UNTESTED", 0, {1, 2, 3}, True)] * 11
    )
    outside = [("GOOD", 0, {1, 2, 3}, False)] * 20 + [("UNTESTED", 0, set(), False)] * 30
    few = [("NOPE", 0, {1, 2, 3}, True)] * 10 + [("NOPE", 0, set(), False)] * 50
    bar = weighed(inside + outside + few, region=True)["bars"][0]
    assert bar["region"] == {"carriers": rate(4, 12), "falseSuggestions": None, "untested": rate(11, 11)}
    assert bar["elsewhere"] == {"carriers": rate(20, 20), "falseSuggestions": None, "untested": rate(0, 30)}
    assert (bar["carriers"], bar["untested"]) == (rate(24, 32), rate(0, 30))
