from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prism_core.resources.condition import Definition
from prism_jobs.claims.timelines import Timeline
from prism_jobs.examples.census import Tested as Usable
from prism_jobs.examples.census import too_few
from prism_jobs.examples.continuations import chosen, rejected
from prism_jobs.examples.extraction import extract
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.step import with_grafts
from support import history

TEST, EARLY, LATE, VISIT = "CPT-1", "ATC-C03DZ01-7: pill [#90 DS:90]", "CPT-3", "CPT-99213"
BEFORE, AFTER = [VISIT] * 40, [VISIT] * 40


def marker(**changes):
    return Marker(Definition(**{"test": [TEST], "early": ["ATC-C03"], "late": [LATE]} | changes))


def outcome(codes, gap=10, **changes):
    _, examples, reason = extract(Timeline(0, history(*codes, gap=gap)), marker(**changes))
    return reason or [(example.kind, example.cut) for example in examples]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([*BEFORE, TEST, EARLY], [("GOOD", 38)]),
        ([*BEFORE, (TEST, EARLY)], [("GOOD", 38)]),
        ([*BEFORE, TEST, EARLY, *AFTER, LATE], [("GOOD", 38)]),
        ([*BEFORE, TEST, EARLY, LATE], [("BAD", 29), ("FAKE", 9)]),
        ([*BEFORE[:20], TEST, LATE], [("BAD", 9)]),
        ([*BEFORE, TEST, *AFTER], [("NOPE", 38)]),
        ([*BEFORE, "CPT-12", EARLY], "treated without a test"),
        (BEFORE, [("UNTESTED", 40)]),
        ([*BEFORE, TEST, *AFTER[:30]], "too little follow-up"),
        ([*BEFORE, TEST, *AFTER, EARLY], "treated only outside the window"),
        ([*BEFORE, TEST, *AFTER, TEST, EARLY], "treated only outside the window"),
        ([EARLY, *BEFORE, TEST, EARLY], "an excluded code before the test"),
        ([VISIT, TEST, EARLY], "too little history"),
        ([VISIT], "too little history"),
    ],
)
def test_what_follows_the_first_test_decides_the_kind(codes, expected):
    assert outcome(codes) == expected


def test_the_window_includes_its_last_day():
    assert outcome([*BEFORE, TEST, EARLY], gap=365) == [("GOOD", 38)]
    assert outcome([*BEFORE, TEST, EARLY], gap=366) == "treated only outside the window"


def test_a_test_of_two_codes_needs_both_on_one_day():
    both = {"test": ["CPT-1+CPT-2"]}
    assert outcome([*BEFORE, ("CPT-1", "CPT-2"), EARLY], **both) == [("GOOD", 38)]
    assert outcome([*BEFORE, "CPT-1", "CPT-2", EARLY], **both) == "treated without a test"


def test_exclude_replaces_the_default():
    assert outcome([EARLY, *BEFORE, TEST, EARLY], exclude=[]) == [("GOOD", 39)]
    assert outcome(["CPT-9", *BEFORE], exclude=["CPT-9"]) == "an excluded code"


@given(
    st.lists(
        st.lists(st.sampled_from([VISIT] * 30 + [TEST, EARLY, LATE]), min_size=1, max_size=4), min_size=1, max_size=60
    )
)
def test_a_prompt_ends_between_days_and_holds_no_code_of_the_condition(days):
    rows = history(*BEFORE[:8], *map(tuple, days), gap=30)
    _, examples, reason = extract(Timeline(len(days), rows), marker())
    assert bool(examples) != bool(reason)
    for example in examples:
        assert {row.event[2] for row in rows[: example.cut]} == {VISIT}
        assert example.cut == len(rows) or rows[example.cut - 1].day < rows[example.cut].day


def test_the_test_is_chosen_for_cases_and_rejected_for_controls():
    histories = {
        0: history(*BEFORE, ("CPT-0", TEST), VISIT, EARLY),
        1: history(*BEFORE, TEST, LATE, start=date(2010, 1, 1), age=70, sex="male"),
        3: history(*BEFORE[:39], "CPT-7", ("CPT-0", TEST), *AFTER),
    }
    examples = with_grafts([e for item in histories.items() for e in extract(Timeline(*item), marker()).examples])
    good, bad, fake, nope = examples

    def codes(continuation, example):
        return [row.event[2] for row in continuation(example, histories, marker())]

    assert [codes(chosen, case) for case in (good, bad, fake)] == [[TEST, EARLY]] * 3
    assert [codes(rejected, case) for case in (good, bad, fake)] == [[VISIT, VISIT], [VISIT, LATE], [VISIT, LATE]]
    assert codes(chosen, nope._replace(cut=39)) == ["CPT-7", VISIT], "neither the test nor its companion"
    assert codes(rejected, nope) == [TEST]
    test, early = chosen(bad, histories, marker())
    assert test[:3] == histories[1][bad.cut][:3]
    assert (early.sex, (early.day - test.day).days) == ("male", 20)


def test_too_few_examples_name_the_largest_count_that_works():
    usable = [Usable(draw, side, kind) for draw in range(60) for side in (False, True) for kind in ("GOOD", "NOPE")]
    assert too_few(usable, 6, 10, 10) is None
    assert "The largest number of pools that would work is 6" in too_few(usable, 50, 10, 10)
    assert "Not even one pool" in too_few(usable, 2, 61, 10)
