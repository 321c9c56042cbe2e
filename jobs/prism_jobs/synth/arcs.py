"""The course of an invented condition, laid over one patient's record."""

import random
from bisect import bisect_left
from datetime import date, timedelta
from typing import Literal, NamedTuple

from prism_jobs.synth import services as s
from prism_jobs.synth.diseases import Disease
from prism_jobs.synth.services import Episode, Service

Arc = Literal["GOOD", "BAD", "NOPE", "CARRIER"]
LEAD_UP = ("SIGNAL", "IMPACT")

MIN_ROWS, MIN_DAYS = 12, 600  # a thinner record has no room for an arc
MISSED_FOR_ROWS = 45  # how long a BAD patient's condition goes unrecognised, where the record allows


class Planted(NamedTuple):
    day: date
    service: Service
    mark: str


def has_room(days: list[date]) -> bool:
    return len(days) >= MIN_ROWS and (days[-1] - days[0]).days >= MIN_DAYS


def plant(arc: Arc, disease: Disease, days: list[date], rng: random.Random) -> list[Planted]:
    """The lines to add to a record whose rows fall on `days`, which are sorted."""
    first, last = days[0], days[-1]
    if arc == "CARRIER":
        return _lead_up(disease, days, last, rng, missed=rng.random() < 0.3)
    if arc == "NOPE":
        return _test(disease, _between(first + (last - first) * 0.38, last - timedelta(370), rng))
    tested = _between(first + (last - first) * (0.45 if arc == "GOOD" else 0.65), last - timedelta(70), rng)
    lines = _lead_up(disease, days, tested, rng, missed=arc == "BAD") + _test(disease, tested)
    if arc == "GOOD":
        service, mark, interval, count = disease.early, "EARLY", 90, 20
    else:
        service, mark, interval, count = disease.late.because(disease.suspicion), "LATE", 30, 12
    start = tested + timedelta(rng.randint(5, 45))
    treated = (start + timedelta(interval * turn + rng.randint(0, 4)) for turn in range(count))
    return lines + [Planted(day, service, mark) for day in treated if day <= last]


def _between(start: date, end: date, rng: random.Random) -> date:
    return start + (end - start) * rng.random()


def _on(day: date, episode: Episode, mark: str) -> list[Planted]:
    return [Planted(day, service, mark) for service in episode]


def _test(disease: Disease, day: date) -> list[Planted]:
    companions = (s.VISIT.because(disease.suspicion), s.BLOOD_DRAW.because(disease.suspicion))
    test = tuple(service.because(disease.suspicion) for service in disease.test)
    return _on(day, companions, "COMPANION") + _on(day, test, "TEST")


def _lead_up(disease: Disease, days: list[date], end: date, rng: random.Random, missed: bool) -> list[Planted]:
    """Episodes going back from `end`. A missed condition has gone on for longer, and lately done damage."""
    lines: list[Planted] = []
    day, episodes = end - timedelta(rng.randint(3, 25)), rng.randint(5, 8)
    for count in range(1000):
        rows_since = len(lines) + bisect_left(days, end) - bisect_left(days, day)
        enough = count >= episodes * (1 + missed) and (not missed or rows_since >= MISSED_FOR_ROWS)
        if enough or day < days[0]:
            break
        damage = missed and count < episodes and rng.random() < 0.5
        lines += _on(day, rng.choice(disease.impact if damage else disease.signal), LEAD_UP[damage])
        day -= timedelta(rng.randint(12, 55))
    return lines
