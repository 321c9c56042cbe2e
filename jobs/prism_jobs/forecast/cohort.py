"""Labelled patients: a history up to one day, and whether each outcome followed it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from datetime import date, timedelta
from random import Random
from typing import Any, NamedTuple

import numpy as np

from prism_jobs.claims.admission import strata
from prism_jobs.claims.database import Database, first
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import END_QUANTILE, select_timelines
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.sampling import Question
from prism_jobs.forecast.settings import Settings

YEAR = timedelta(365)
NOT_A_MEMBER, SHORT_HISTORY, NO_TASK = "not a member on the day", "too little history", "has had every outcome"
SHORT_FOLLOW_UP = "too little follow-up"
USED = "trained or calibrated on"

_PEOPLE = """
SELECT patient, patient_id, region, coalesce(spans, []), death, pool
FROM patients
LEFT JOIN (
    SELECT patient_id, min(death_date) AS death,
           last(region ORDER BY coverage_end NULLS LAST, region) FILTER (region NOTNULL) AS region,
           list([coverage_start, coverage_end] ORDER BY coverage_start NULLS FIRST)
               FILTER (coalesce(coverage_start, coverage_end) NOTNULL) AS spans
    FROM members GROUP BY patient_id) USING (patient_id)
WHERE {condition}
"""


class Patient(NamedTuple):
    id: str
    question: Question
    followed: list[bool]
    """By task: whether the record goes on to its horizon."""
    labels: list[bool]
    region: str | None
    provenance: str


class Cohort(NamedTuple):
    patients: list[Patient]
    left_out: Counter[str]

    @property
    def questions(self) -> list[Question]:
        return [patient.question for patient in self.patients]

    @property
    def asked(self) -> np.ndarray:
        return np.array([patient.question.asked for patient in self.patients], bool)

    @property
    def labelled(self) -> np.ndarray:
        """Someone who left before a horizon has no label for it even if they had the outcome, or cases would be
        overcounted."""
        return np.asarray(self.asked & np.array([patient.followed for patient in self.patients], bool))

    @property
    def labels(self) -> np.ndarray:
        return np.array([patient.labels for patient in self.patients], bool)

    def describe(self) -> str:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in sorted(self.left_out.items()))
        return f"{len(self.patients):,} patients" + (f" (left out: {reasons})" if reasons else "")


def question_of(rows: list[Row], as_of: date, settings: Settings, outcomes: Outcomes) -> Question:
    history = rows[: bisect_right(rows, as_of, key=lambda row: row.day)]
    had = outcomes.days_in(history)
    asked = [settings.outcomes[task.outcome].recurring or not had[task.outcome] for task in settings.tasks]
    return Question(history, as_of, asked)


def patients_in(
    db: Database,
    condition: str,
    settings: Settings,
    outcomes: Outcomes,
    left_out: Counter[str],
    as_of: date | None = None,
    used: Container[str] = (),
) -> Iterator[Patient]:
    """Those that an SQL condition picks from one pool, less those whom the model has `used`.

    Without `as_of` each has a day of their own, in the last year that leaves room for the longest horizon.
    """
    [end] = first(db, f"SELECT quantile_disc(service_date, {END_QUANTILE}) FROM events")
    people: dict[int, Any] = {row[0]: row[1:] for row in db.execute(_PEOPLE.format(condition=condition)).fetchall()}
    tasks, provenances = settings.tasks, strata(db)
    if end is None:
        return
    latest = end - timedelta(max(task.days for task in tasks))
    for number, rows in select_timelines(db, condition):
        name, region, spans, death, pool = people[number]
        day = as_of or latest - timedelta(Random(name).randrange(YEAR.days))
        question = question_of(rows, day, settings, outcomes)
        if name in used:
            left_out[USED] += 1
        elif len(question.history) < settings.min_history_rows:
            left_out[SHORT_HISTORY] += 1
        elif (until := followed_until(day, rows, spans, death, end)) is None:
            left_out[NOT_A_MEMBER] += 1
        elif not any(question.asked):
            left_out[NO_TASK] += 1
        elif not any(followed := [(until - day).days >= task.days for task in tasks]):
            left_out[SHORT_FOLLOW_UP] += 1
        else:
            later = outcomes.days_in(rows[len(question.history) :])
            labels = [any((when - day).days <= task.days for when in later[task.outcome]) for task in tasks]
            yield Patient(name, question, followed, labels, region, provenances[pool, number])


def followed_until(
    day: date, rows: Sequence[Row], spans: Sequence[Sequence[date | None]], death: date | None, end: date
) -> date | None:
    """The last day up to which an outcome would be in the claims. None for someone who is no member on `day`."""
    # As in a screening, without enrolment someone has left if they have no claim in the last year.
    spans = spans or [(None, None if rows[-1].day >= end - YEAR else rows[-1].day)]
    until = day - timedelta(1)
    for start, stop in spans:
        if start is None or start <= until + timedelta(1):
            until = max(until, min(stop or end, end))
    if until < day or (death and death <= day):
        return None
    return end if death and death <= until + timedelta(1) else until  # nothing can happen to the dead unseen
