"""A toy model, small enough that every future can be listed, through the real sampler."""

from collections import defaultdict
from datetime import date
from functools import cache

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models

from prism_core.errors import Fault
from prism_jobs.claims.table import HEADER, ROW_END, Row, codes_in
from prism_jobs.examples.marking import holds_test
from prism_jobs.forecast.leads import Lead, find_leads
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.sampling import Loaded, Question, Sampler
from prism_jobs.forecast.settings import Sampling, Task
from prism_jobs.model.encoding import Encoder

AS_OF, PERSON, STRANGER, CELLS = date(2024, 1, 10), "| 50 female | ", "| 77 male | ", " |  |  | "
ESTIMATORS = ("counting", "scope", "reach", "scope with leads", "reach with leads")
EVENTS = {
    "one token": (CELLS, "CPT-1: a test | ", ROW_END),
    "spelled": (CELLS, "CPT-", "1", " |", " ", ROW_END),
    "a longer code": (CELLS, "CPT-", "1", "2", " | ", ROW_END),
    "a descendant": (CELLS, "CPT-9 | ", "ICD-I10", ";", "ICD-N18", ".3", ROW_END),
    "a drug": (CELLS, "ATC-C03DA01-7", " [#30] | ", ROW_END),
    "rare": (CELLS, "CPT-5: a rare test | ", ROW_END),
    "endless": (CELLS, *["and on "] * 70),
}
OUTCOMES = {
    "one code, however it is written": ["CPT-1"],
    "several codes": ["CPT-12", "ICD-N18", "ICD-I10"],
    "the descendant of a code": ["ICD-N18"],
    "two codes on one day": ["CPT-1+CPT-9"],
    "a class that the row does not show": ["ATC-L02"],
    "rare": ["CPT-5"],
}
# Among them one within another, one that passes an outcome on its way, and one that the model never takes.
LEADS = {
    (CELLS, "CPT-", "1"): 1,
    (CELLS, "CPT-", "1", " |"): 1,
    (CELLS, "CPT-9 | ", "ICD-I10", ";", "ICD-N18", ".3"): 3,
    (CELLS, "CPT-", "1", "2"): 2,
    (CELLS, "ATC-C03DA01-7", " | "): 1,
}
CLASSES = {"ATC-C03DA01-7": ["ATC-L02BX01-7"]}
TASKS = [Task(outcome, days, "") for outcome in range(len(OUTCOMES)) for days in (30, 90)]
DAYS = ("01-05", "01-10", "01-20", "02-30", "03-01", "12-01")  # before the forecast, its day, and no day at all
TEXTS = [HEADER, PERSON, STRANGER, "2024-", *DAYS, *sorted({text for event in EVENTS.values() for text in event})]


def frames_after(rows):
    if len(rows) == 3:
        return {(PERSON, "2024-", "01-05" if rows[-1][1] == "a drug" else "12-01"): 1.0}
    weights = zip(DAYS, (0.1, 0.1, 0.3, 0.05, 0.2, 0.15), strict=True)
    return {(PERSON, "2024-", day): weight for day, weight in weights} | {(STRANGER, "2024-", "01-20"): 0.1}


def events_after(rows):
    if rows and rows[-1][1] == "a longer code":
        return {"one token": 1.0}  # so that REACH finds nothing else to write
    weights = (0.3, 0.1, 0.1, 0.35) if rows and rows[-1][1] == "a descendant" else (0.1, 0.1, 0.3, 0.35)
    return dict(zip(EVENTS, (*weights, 0.1, 0.01, 0.04), strict=True))


@cache
def logits_after(written, rows=()):
    """The model of whole rows above, one token at a time."""
    chances = np.zeros(len(TEXTS))
    for frame, first in frames_after(rows).items():
        for name, second in events_after(rows).items():
            row = (*frame, *EVENTS[name])
            if written[: len(row)] == row:
                return logits_after(written[len(row) :], (*rows, (frame[2], name)))
            if row[: len(written)] == written:
                chances[TEXTS.index(row[len(written)])] += first * second
    chances += not chances.any()  # after what it would never write, it may write anything
    chances[TEXTS.index(HEADER)] = 0.5  # which is banned
    return np.log(chances + 1e-300).astype(np.float32) * np.where(chances > 0, 1, np.inf)


def every_future(rows=(), chance=1.0):
    """Its rows, the day that it reached, and its chance."""
    day = rows[-1][0] if rows else "01-11"
    frames = {f[2]: p for f, p in frames_after(rows).items() if f[0] == PERSON and day <= f[2] != "02-30"}
    if not frames:
        yield rows, day, chance
    for when, first in frames.items():
        for name, second in events_after(rows).items():
            share = chance * first / sum(frames.values()) * second
            if when == "12-01" or name == "endless":
                yield rows, when, share
            else:
                yield from every_future((*rows, (when, name)), share)


@cache
def exact(task):
    """The chances that the outcome happens in time, and that a future breaks off before it can tell."""

    def in_time(day):
        return (date.fromisoformat(f"2024-{day}") - AS_OF).days <= task.days

    happens = breaks_off = 0
    for rows, reached, chance in every_future():
        days = defaultdict(list)
        for day, name in rows:
            days[day] += [each for code in codes_in("".join(EVENTS[name])) for each in (code, *CLASSES.get(code, ()))]
        if any(in_time(day) and holds_test([*OUTCOMES.values()][task.outcome], codes) for day, codes in days.items()):
            happens += chance
        elif in_time(reached):
            breaks_off += chance
    return happens, breaks_off


class Toy:
    vocabulary, at_once = len(TEXTS), 50

    def start(self, prompts, room):
        self.read = [[TEXTS[token] for token in prompt[:-1]] for prompt in prompts]

    def step(self, tokens, positions):
        for read, token, position in zip(self.read, tokens, positions, strict=True):
            assert position <= len(read)
            read[position:] = [TEXTS[token]]
        return np.array([logits_after(tuple(read[read.index(ROW_END) + 1 :])) for read in self.read])

    def keep(self, places):
        assert all(place == at or place >= len(places) for at, place in enumerate(places))
        self.read = [self.read[place] for place in places]


def encoder():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in TEXTS])
    return Encoder(tokenizer, 120, 10)


def sampler(scorer=None, estimator="reach", leads=LEADS, **settings):
    name, _, with_leads = estimator.partition(" ")
    leads = [Lead(tokens=map(TEXTS.index, texts), weight=weight) for texts, weight in leads.items() if with_leads]
    settings = Sampling(estimator=name, max_unfinished=0.9, **settings)
    outcomes = Outcomes(list(OUTCOMES.values()), CLASSES)
    return Sampler(Loaded(scorer or Toy(), encoder()), outcomes, leads, TASKS, settings)


def question(day="01-05", outcome=None):
    asked = [outcome in (None, task.outcome) for task in TASKS]
    return Question([Row(50, "female", date.fromisoformat(f"2024-{day}"), ("", "", "CPT-9", ""))], AS_OF, asked)


@pytest.fixture(scope="module")
def estimates():
    found = {name: sampler(estimator=name, min_futures=1200, max_futures=1200) for name in ESTIMATORS}
    return {name: own.estimate([question()]) for name, own in found.items()}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_estimator_agrees_with_exact_enumeration(estimates, estimator, outcome):
    [chance], [error], [unfinished], [futures] = estimates[estimator]
    for place, task in enumerate(TASKS):
        if task.outcome == list(OUTCOMES).index(outcome):
            happens, breaks_off = exact(task)
            assert happens > 0.005 and breaks_off > 0.01
            assert unfinished[place] == pytest.approx(breaks_off, abs=3.5 * (breaks_off / futures[place]) ** 0.5)
            assert chance[place] * (1 - unfinished[place]) == pytest.approx(happens, abs=3.5 * error[place])


def test_reach_never_varies_more_than_counting_and_far_less_for_a_rare_outcome(estimates):
    ratios = (estimates["counting"].error[0] / estimates["reach"].error[0]) ** 2
    assert ratios.min() > 0.99
    assert ratios[-1] > 20


def test_leads_cut_the_variance_of_an_outcome_at_the_end_of_a_row(estimates):
    place = TASKS.index(Task(list(OUTCOMES).index("the descendant of a code"), 90, ""))
    lead = {EVENTS["a descendant"][:-1]: 1}
    found = sampler(estimator="reach with leads", leads=lead, min_futures=300, max_futures=300).estimate([question()])
    assert found.error[0, place] < estimates["reach"].error[0, place] * 1.6  # from a quarter of the futures


def test_a_lead_is_kept_only_if_enough_patients_have_it_and_futures_would_seldom_take_it():
    def histories(count, what, why):
        return [[Row(50, "female", AS_OF, ("", "", what, why))]] * count

    found = histories(11, "CPT-9", "ICD-N18") + histories(10, "CPT-12", "ICD-N18") + histories(500, "CPT-1: a test", "")
    [lead] = find_leads(found, encoder(), Outcomes([["ICD-N18"], ["CPT-1"]], {}))
    assert encoder().decode(lead.tokens) == CELLS + "CPT-9 | ICD-N18"


def test_only_futures_that_disagree_on_what_is_asked_get_more():
    both = [question(outcome=outcome) for outcome in (0, len(OUTCOMES) - 1)]
    common, rare = sampler(min_futures=8, max_futures=500, max_error=0.03).estimate(both).futures[:, 0]
    assert rare == 8
    assert 64 <= common < 500


def test_a_forecast_does_not_depend_on_who_else_is_asked():
    together = sampler().estimate([question("01-10"), question(), question("01-20")])
    np.testing.assert_array_equal(together.chance[1], sampler().estimate([question()]).chance[0])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_futures_that_never_get_a_date_give_no_chance_and_not_a_chance_of_zero(estimator):
    late = question()._replace(as_of=date(2024, 12, 2))
    found = sampler(estimator=estimator, min_futures=2, max_futures=2).estimate([late])
    assert np.isnan(found.chance).all()
    assert (found.unfinished == 1).all()


def test_damaged_weights_are_a_fault():
    class Damaged(Toy):
        def step(self, tokens, positions):
            return super().step(tokens, positions) * np.nan

    with pytest.raises(Fault, match="not a number"):
        sampler(Damaged()).estimate([question()])
