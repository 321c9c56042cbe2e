"""The course of an invented condition, laid over one patient's record."""

import random
from datetime import date, timedelta

from prism_jobs.synth import services as s
from prism_jobs.synth.diseases import Disease
from prism_jobs.synth.lead_ups import Course, Planted, on
from prism_jobs.synth.worlds import Arc, World

MIN_ROWS, MIN_DAYS = 12, 600  # a thinner record has no room for an arc
MISSED_SHARE = 0.3  # of the lead-ups that end a record


def has_room(days: list[date]) -> bool:
    return len(days) >= MIN_ROWS and (days[-1] - days[0]).days >= MIN_DAYS


def plant(arc: Arc, world: World, days: list[date], rng: random.Random) -> list[Planted]:
    """The lines to add to a record whose rows fall on `days`, which are sorted."""
    disease, first, last = world.disease, days[0], days[-1]

    def suspected(end: date, missed_share: float) -> list[Planted]:
        return world.suspected(Course(disease, days, end, rng.random() < missed_share, rng)) if world.suspected else []

    if arc == "CARRIER":
        return world.carrier(Course(disease, days, last, rng.random() < MISSED_SHARE, rng))
    if arc == "LOOKALIKE":
        return suspected(last, MISSED_SHARE)
    if arc == "NOPE":
        tested = _between(first + (last - first) * 0.38, last - timedelta(370), rng)
        return suspected(tested, 0.5) + _test(disease, tested)
    tested = _between(first + (last - first) * (0.45 if arc == "GOOD" else 0.65), last - timedelta(70), rng)
    lines = world.carrier(Course(disease, days, tested, arc == "BAD", rng)) + _test(disease, tested)
    if arc == "GOOD":
        service, mark, interval, count = disease.early, "EARLY", 90, 20
    else:
        service, mark, interval, count = disease.late.because(disease.suspicion), "LATE", 30, 12
    start = tested + timedelta(rng.randint(5, 45))
    treated = (start + timedelta(interval * turn + rng.randint(0, 4)) for turn in range(count))
    return lines + [Planted(day, service, mark) for day in treated if day <= last]


def _between(start: date, end: date, rng: random.Random) -> date:
    return start + (end - start) * rng.random()


def _test(disease: Disease, day: date) -> list[Planted]:
    companions = (s.VISIT.because(disease.suspicion), s.BLOOD_DRAW.because(disease.suspicion))
    test = tuple(service.because(disease.suspicion) for service in disease.test)
    return on(day, companions, "COMPANION") + on(day, test, "TEST")
