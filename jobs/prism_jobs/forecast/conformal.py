"""From sampled chances to answers, by split conformal prediction with a threshold for each label.

One threshold for both would meet its coverage of a rare outcome by saying no to everyone.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from prism_core.resources.base import Model
from prism_jobs.evidence.subgroups import MIN_CELL
from prism_jobs.forecast.sampling import Estimates
from prism_jobs.forecast.settings import Task

LEAST_SCORE = 1e-5


class Rule(Model):
    """All that is kept of the calibration patients, for one task."""

    low: float
    """Under this score the set is {no}."""
    high: float
    """Over this one it is {yes}, and between them it holds both."""
    intercept: float
    slope: float


class Answers(NamedTuple):
    """Each is by patient and task."""

    probability: np.ndarray
    holds_yes: np.ndarray
    holds_no: np.ndarray
    disagreed: np.ndarray
    unfinished: np.ndarray

    @property
    def abstained(self) -> np.ndarray:
        return np.asarray(self.holds_yes & self.holds_no | self.disagreed)

    @property
    def raised(self) -> np.ndarray:
        return np.asarray(self.holds_yes & ~self.abstained)


def scores_of(chance: np.ndarray, tasks: Sequence[Task]) -> np.ndarray:
    """The mean of a task's chance and of what the same outcome's longest horizon implies at a steady rate.

    A few futures have only a row or two in a month, and all their later rows tell of the same risk.
    """
    longest = {task.outcome: place for place, task in enumerate(tasks)}
    places = [longest[task.outcome] for task in tasks]
    days = np.array([task.days for task in tasks])
    return np.asarray((chance + 1 - (1 - chance[:, places]) ** (days / days[places])) / 2)


def fewest_of_each_label(coverage: float) -> int:
    """With fewer, no threshold has that coverage, or a rule would tell of a handful of people."""
    return max(MIN_CELL, math.ceil(1 / _miss(coverage) - 1))


def fit_rule(scores: np.ndarray, labels: np.ndarray, coverage: float) -> Rule:
    from sklearn.linear_model import LogisticRegression  # a second to import, which one person's forecast is spared

    cases, others = np.sort(scores[labels]), np.sort(scores[~labels])[::-1]
    # Where the thresholds cross, the sets between them would be empty. They hold both labels instead.
    low, high = sorted(float(own[math.floor(_miss(coverage) * (len(own) + 1)) - 1]) for own in (cases, others))
    platt = LogisticRegression().fit(_log_odds(scores)[:, None], labels)
    return Rule(low=low, high=high, intercept=platt.intercept_[0], slope=platt.coef_[0, 0])


def answer(estimates: Estimates, tasks: Sequence[Task], rules: Sequence[Rule], max_error: float) -> Answers:
    """Where too many futures broke off, the set holds both labels and there is no probability."""
    scores = scores_of(estimates.chance, tasks)
    low, high, intercept, slope = np.array([(rule.low, rule.high, rule.intercept, rule.slope) for rule in rules]).T
    probability = expit(intercept + slope * _log_odds(scores))
    return Answers(probability, ~(scores < low), ~(scores > high), estimates.error > max_error, np.isnan(scores))


def _miss(coverage: float) -> Fraction:
    return 1 - Fraction(str(coverage))  # in floating point, a tenth of 20 is just under 2


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(scores, LEAST_SCORE, 1 - LEAST_SCORE)))
