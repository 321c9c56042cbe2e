"""Which codes may bear on a Condition, going by one pool's own examples. Any other row is background."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from prism_jobs.claims.table import Row, codes_of

RECENT_ROWS = 100
MIN_PATIENTS, MIN_RATIO, MIN_ERRORS = 3, 2, 3.5


class _Rate(NamedTuple):
    """A code's share of a patient's rows, over a group of patients."""

    having: int = 0
    mean: float = 0
    variance: float = 0
    """Of the mean."""


def clues_of(cases: list[list[Row]], nope: list[list[Row]], untested: list[list[Row]]) -> frozenset[str]:
    """Codes that are beyond doubt twice as common before a test as without one, or before one outcome as the other."""
    treated, cleared, others = (dict(_rates(histories)) for histories in (cases, nope, untested))
    pairs = [(treated, cleared), (cleared, treated)] + [(treated, others), (cleared, others)] * bool(untested)
    return frozenset(
        code for these, those in pairs for code, rate in these.items() if _exceeds(rate, those.get(code, _Rate()))
    )


def _exceeds(one: _Rate, other: _Rate) -> bool:
    sure = (one.mean - other.mean) ** 2 >= MIN_ERRORS**2 * (one.variance + other.variance)
    return one.having >= MIN_PATIENTS and one.mean >= MIN_RATIO * other.mean and sure


def _rates(histories: list[list[Row]]) -> Iterator[tuple[str, _Rate]]:
    shares = defaultdict[str, list[float]](list)
    for rows in histories:
        recent = rows[-RECENT_ROWS:]
        for code, count in Counter(code for row in recent for code in codes_of(row.event)).items():
            shares[code].append(count / len(recent))
    for code, own in shares.items():
        mean = sum(own) / len(histories)
        yield code, _Rate(len(own), mean, (sum(share**2 for share in own) / len(histories) - mean**2) / len(histories))
