"""Which codes may bear on a Condition, going by one pool's own examples. Any other row is background."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from prism_jobs.claims.table import Row, codes_of

RECENT_ROWS = 100
MIN_PATIENTS, MIN_RATIO = 3, 2
STANDARD_ERRORS = (3.5, 2.5, 1.5)  # the strictest that leaves nothing in the background is taken
MAX_AUROC = 0.65

Group = list[list[Row]]


class _Rate(NamedTuple):
    """A code's share of a patient's rows, over a group of patients."""

    having: int = 0
    mean: float = 0
    variance: float = 0
    """Of the mean."""


def clues_of(cases: Group, nope: Group, untested: Group) -> frozenset[str] | None:
    """Codes that are twice as common before a test as without one, or before one outcome as before the other.

    None if there are none, or if the other rows would still tell cases apart. Then no row is known to be background.
    """
    treated, cleared, others = (dict(_rates(histories)) for histories in (cases, nope, untested))
    pairs = [(treated, cleared), (cleared, treated)] + [(treated, others), (cleared, others)] * bool(untested)
    for errors in STANDARD_ERRORS:
        rates = ((code, rate, those.get(code, _Rate())) for these, those in pairs for code, rate in these.items())
        clues = frozenset(code for code, one, other in rates if _exceeds(one, other, errors))
        if not _background_tells(cases, nope + untested, clues):
            return clues or None
    return None


def _exceeds(one: _Rate, other: _Rate, errors: float) -> bool:
    sure = (one.mean - other.mean) ** 2 >= errors**2 * (one.variance + other.variance)
    return one.having >= MIN_PATIENTS and one.mean >= MIN_RATIO * other.mean and sure


def _rates(histories: Group) -> Iterator[tuple[str, _Rate]]:
    shares = defaultdict[str, list[float]](list)
    for rows in histories:
        recent = rows[-RECENT_ROWS:]
        for code, count in Counter(code for row in recent for code in codes_of(row.event)).items():
            shares[code].append(count / len(recent))
    for code, own in shares.items():
        mean = sum(own) / len(histories)
        yield code, _Rate(len(own), mean, (sum(share**2 for share in own) / len(histories) - mean**2) / len(histories))


def _background_tells(cases: Group, controls: Group, clues: frozenset[str]) -> bool:
    """Each patient is scored by the background code that is most typical of the other cases."""
    plain = [
        [[codes for row in rows[-RECENT_ROWS:] if clues.isdisjoint(codes := codes_of(row.event))] for rows in group]
        for group in (cases, controls)
    ]
    lengths = [max(len(rows), 1) for rows in plain[0]]  # a longer history has more chances of a typical code
    held = [[set[str]().union(*rows[-most:]) for rows, most in zip(group, cycle(lengths))] for group in plain]
    among_cases, among_controls = (Counter(code for codes in group for code in codes) for group in held)

    def score(codes: set[str], case: bool) -> float:
        shares = (((among_cases[c] - case) / len(cases), (among_controls[c] + case) / len(controls)) for c in codes)
        return max((own * math.log(own / other) for own, other in shares if own > other), default=0)

    own, others = np.array([score(c, True) for c in held[0]]), np.array([score(c, False) for c in held[1]])
    auroc = (1 + np.sign(own[:, None] - others).mean()) / 2
    chance = math.sqrt((len(own) + len(others) + 1) / (12 * len(own) * len(others)))
    return bool(auroc > max(MAX_AUROC, 0.5 + STANDARD_ERRORS[0] * chance))
