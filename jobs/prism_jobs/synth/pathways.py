"""Illnesses that move between stages at known rates, so that everyone's true risk can be worked out.

The codes are real, and the rates are invented.
"""

import math
import random
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from prism_jobs.synth import services as s
from prism_jobs.synth.background import LAST_DAY, Person
from prism_jobs.synth.services import Service, drug, imaging, lab

HORIZONS = (30, 90, 365)
YEAR = 365.25
AGE_SCALE = 50  # an outcome's rate grows by a factor of e in this many years of age

# Neither bears on any risk. They are there so that records differ in provenance.
HOME_READING = Service("CPT-99454", "Home monitor readings", "12")
OWN_ACCOUNT = Service("CPT-96160", "Health questionnaire", "12")
PROVENANCE = {HOME_READING.code: "device", OWN_ACCOUNT.code: "self"}
KEEPS_THEM, TIMES_A_YEAR = 0.2, 1.5


class Stage(NamedTuple):
    """Rates are for a year."""

    share: float
    """Of people, when their records begin."""
    worse: float
    better: float
    outcome: float
    seen: float = 0
    signs: tuple[Service, ...] = ()
    """One is billed on entering the stage, and each time that the patient is seen in it."""


class Pathway(NamedTuple):
    name: str
    outcomes: tuple[Service, ...]
    stages: tuple[Stage, ...]


class Risk(NamedTuple):
    """It holds from `since` until the same patient's next."""

    outcome: str
    since: date
    within: tuple[float, ...]


_STABLE_LUNGS = (s.VISIT.because("J44.9"), drug("R03BB04-485032", "tiotropium 0.018 MG Inhalation Powder"))
_FAILING_LUNGS = (s.LONG_VISIT.by(s.LUNGS).because("R06.02"), drug("H02AB07-312615", "prednisone 20 MG Oral Tablet", 5))
_MILD_KIDNEYS = (s.VISIT.because("N18.2"), lab("82043", "Urine albumin").because("N18.2"))
_POOR_KIDNEYS = (s.LONG_VISIT.by(s.NEPHROLOGY).because("N18.4"), s.BASIC_PANEL.because("N18.4"))
_THIN_BONES = (s.VISIT.because("M85.80"), imaging("77080", "Bone density scan").because("M85.80"))
_BRITTLE_BONES = (s.VISIT.because("M81.0"), drug("M05BA04-904431", "alendronic acid 70 MG Oral Tablet"))

PATHWAYS = (
    Pathway(
        "breathing",
        (s.EMERGENCY_VISIT.because("J44.1"), s.URGENT_VISIT.because("J44.1"), s.EMERGENCY_VISIT.because("J96.01")),
        (
            Stage(0.80, worse=0.015, better=0, outcome=0.004),
            Stage(0.09, worse=0.4, better=0, outcome=0.15, seen=3, signs=_STABLE_LUNGS),
            Stage(0.11, worse=0, better=0.3, outcome=1.2, seen=5, signs=_FAILING_LUNGS),
        ),
    ),
    Pathway(
        "kidneys",
        (s.EMERGENCY_VISIT.because("N17.9"), s.VISIT.because("N17.9")),
        (
            Stage(0.85, worse=0.01, better=0, outcome=0.003),
            Stage(0.08, worse=0.25, better=0, outcome=0.08, seen=2, signs=_MILD_KIDNEYS),
            Stage(0.07, worse=0, better=0.2, outcome=0.7, seen=4, signs=_POOR_KIDNEYS),
        ),
    ),
    Pathway(
        "fracture",
        (s.EMERGENCY_VISIT.because("S72.001A"), s.EMERGENCY_VISIT.because("S72.002A")),
        (
            Stage(0.89, worse=0.005, better=0, outcome=0.0007),
            Stage(0.06, worse=0.1, better=0, outcome=0.04, seen=2, signs=_THIN_BONES),
            Stage(0.05, worse=0, better=0.05, outcome=0.22, seen=3, signs=_BRITTLE_BONES),
        ),
    ),
)


def live(who: Person, rng: random.Random) -> tuple[list[tuple[date, Service]], list[Risk]]:
    """The lines that the pathways add to a record, and the risks that the patient ran."""
    frailty = who.region.risk * math.exp((LAST_DAY.year - who.birth_year - 60) / AGE_SCALE)
    lines, risks = list[tuple[date, Service]](), list[Risk]()
    for pathway in PATHWAYS:
        for stage, start, end in _stays(pathway, who, rng):
            rates = pathway.stages[stage]
            if rates.signs:
                lines += [(day, rng.choice(rates.signs)) for day in (start, *_days(rates.seen, start, end, rng))]
            lines += [(day, rng.choice(pathway.outcomes)) for day in _days(rates.outcome * frailty, start, end, rng)]
            risks.append(Risk(pathway.name, start, true_risks(pathway, stage, frailty)))
    for service in (HOME_READING, OWN_ACCOUNT):
        if rng.random() < KEEPS_THEM:
            lines += [(day, service) for day in _days(TIMES_A_YEAR, who.first_day, who.last_day, rng)]
    return lines, risks


@cache
def true_risks(pathway: Pathway, stage: int, frailty: float) -> tuple[float, ...]:
    """Within each horizon, whatever stages the patient goes through meanwhile."""
    worse, better, outcome = np.array([(each.worse, each.better, each.outcome) for each in pathway.stages]).T
    spared = np.diag(worse[:-1], 1) + np.diag(better[1:], -1) - np.diag(worse + better + outcome * frailty)
    return tuple(round(float(1 - expm(spared * days / YEAR)[stage].sum()), 6) for days in HORIZONS)


def _stays(pathway: Pathway, who: Person, rng: random.Random) -> Iterator[tuple[int, date, date]]:
    """Each stage that the patient is in, from one day to another."""
    [stage] = rng.choices(range(len(pathway.stages)), [each.share for each in pathway.stages])
    start = who.first_day
    while start < who.last_day:
        worse, better = pathway.stages[stage].worse, pathway.stages[stage].better
        end = next(_days(worse + better, start, who.last_day, rng), who.last_day)
        yield stage, start, end
        stage, start = stage + (1 if rng.random() * (worse + better) < worse else -1), end


def _days(rate: float, start: date, end: date, rng: random.Random) -> Iterator[date]:
    """A Poisson process, after `start` and up to `end`."""
    elapsed = 0.0
    while (elapsed := elapsed + rng.expovariate(rate / YEAR)) <= (end - start).days:
        yield start + timedelta(math.ceil(elapsed))
