"""Exact statements about a share of patients. None assumes that the models err independently."""

from bisect import bisect_left
from typing import TypedDict

from scipy.special import betaincinv

CONFIDENCE = 0.95


class Rate(TypedDict):
    count: int
    of: int
    low: float
    high: float


def rate(count: int, of: int) -> Rate:
    """With its two-sided Clopper-Pearson interval."""
    level = (1 + CONFIDENCE) / 2
    low, high = 1 - upper_bound(of - count, of, level), upper_bound(count, of, level)
    return Rate(count=count, of=of, low=round(low, 7), high=round(high, 7))


def upper_bound(count: int, of: int, confidence: float = CONFIDENCE) -> float:
    return float(betaincinv(count + 1, of - count, confidence)) if count < of else 1.0


def controls_needed(false: int, tolerated: float) -> int:
    """The fewest controls among which this many false suggestions certify the tolerated rate."""
    return bisect_left(range(1 << 40), True, key=lambda controls: upper_bound(false, controls) <= tolerated)
