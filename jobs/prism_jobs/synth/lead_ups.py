"""What goes before a test: the lead-ups of carriers, and those of the unaffected people who resemble them."""

import random
from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import count, cycle
from typing import NamedTuple

from prism_jobs.synth.diseases import Disease
from prism_jobs.synth.services import Episode, Service

LEAD_UP = ("SIGNAL", "IMPACT")
MISSED_FOR_ROWS = 45  # how long a BAD patient's condition goes unrecognised, where the record allows
LONG_MISSED_FOR_ROWS = 60  # where it takes several episodes to tell a carrier, a FAKE cut must still show them
STAGE_DAYS, BOUT_DAYS = (3, 10), (75, 120)
HABIT = Service("CPT-94760", "Blood oxygen reading")


class Planted(NamedTuple):
    day: date
    service: Service
    mark: str


class Course(NamedTuple):
    disease: Disease
    days: list[date]
    """Of the record's rows, in order."""
    end: date
    missed: bool
    """It has gone on for longer."""
    rng: random.Random


LeadUp = Callable[[Course], list[Planted]]


def on(day: date, episode: Episode, mark: str) -> list[Planted]:
    return [Planted(day, service, mark) for service in episode]


def nothing(course: Course) -> list[Planted]:
    return []


def scattered(course: Course) -> list[Planted]:
    """Signals at random. A missed condition has lately done damage."""
    return _episodes(course, _drawn(course), MISSED_FOR_ROWS, damaging=True)


def varied(course: Course) -> list[Planted]:
    return _episodes(course, _in_turn(course, course.rng.randint(4, 6)), LONG_MISSED_FOR_ROWS)


def monotonous(course: Course) -> list[Planted]:
    """As many episodes as `varied`, as far apart, and with the same signals overall."""
    return _episodes(course, _in_turn(course, course.rng.randint(1, 2)), LONG_MISSED_FOR_ROWS)


def passing(course: Course) -> list[Planted]:
    """Just enough to raise a suspicion."""
    return _episodes(course._replace(missed=False), _drawn(course), 0, episodes=(1, 2))


def habit(course: Course) -> list[Planted]:
    """One clinic's way of billing, which has nothing to do with the condition."""
    return _episodes(course, cycle([(HABIT,)]), MISSED_FOR_ROWS)


def escalating(course: Course) -> list[Planted]:
    return _bouts(course, backwards=False, slow=False)


def reordered_or_slow(course: Course) -> list[Planted]:
    """The episodes of `escalating`, either in the other order or evenly spread."""
    slow = course.rng.random() < 0.5
    return _bouts(course, backwards=not slow, slow=slow)


def _drawn(course: Course) -> Iterator[Episode]:
    return (course.rng.choice(course.disease.signal) for _ in count())


def _in_turn(course: Course, kinds: int) -> Iterator[Episode]:
    return cycle(course.rng.sample(course.disease.signal, kinds))


def _rows_since(day: date, course: Course, lines: list[Planted]) -> int:
    return len(lines) + bisect_left(course.days, course.end) - bisect_left(course.days, day)


def _episodes(
    course: Course,
    signals: Iterator[Episode],
    missed_rows: int,
    damaging: bool = False,
    episodes: tuple[int, int] = (5, 8),
) -> list[Planted]:
    """Going back from the end."""
    disease, days, end, missed, rng = course
    lines: list[Planted] = []
    day, fewest = end - timedelta(rng.randint(3, 25)), rng.randint(*episodes)
    for turn in count():
        enough = turn >= fewest * (1 + missed) and (not missed or _rows_since(day, course, lines) >= missed_rows)
        if enough or day < days[0]:
            break
        damage = damaging and missed and turn < fewest and rng.random() < 0.5
        lines += on(day, rng.choice(disease.impact) if damage else next(signals), LEAD_UP[damage])
        day -= timedelta(rng.randint(12, 55))
    return lines


def _bouts(course: Course, backwards: bool, slow: bool) -> list[Planted]:
    """Bouts of the first three signals, going back from the end. Only a whole bout is planted."""
    disease, days, end, missed, rng = course
    lines: list[Planted] = []
    day, fewest = end - timedelta(rng.randint(3, 25)), rng.randint(3, 4)
    for turn in count():
        enough = turn >= fewest and (not missed or _rows_since(day, course, lines) >= LONG_MISSED_FOR_ROWS)
        if enough or day - timedelta(BOUT_DAYS[1]) < days[0]:
            break
        period, stage_day = rng.randint(*BOUT_DAYS), day
        for episode in disease.signal[:3] if backwards else disease.signal[2::-1]:
            lines += on(stage_day, episode, LEAD_UP[0])
            stage_day -= timedelta(period // 3 if slow else rng.randint(*STAGE_DAYS))
        day -= timedelta(period)
    return lines
