"""Which tokens of a row carry a loss.

Ages, dates and the letters of a spelled-out code are hard to predict and say little about the next event. With
a loss on all of them, they drown what matters. A few rows keep theirs, so that the model still writes whole rows.
"""

import random
from collections.abc import Sequence
from itertools import pairwise

from prism_jobs.claims.table import Row
from prism_jobs.model.encoding import Encoder

IGNORED = -100
WHOLE_ROW_SHARE = {"primary": 0.25, "adapter": 0.01}


def primary_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    """The rows' tokens, with IGNORED in place of those that carry no loss."""
    targets: list[int] = []
    for row in rows:
        frame, event = encoder.frame(row), encoder.event(row.event)
        if rng.random() >= WHOLE_ROW_SHARE["primary"]:
            frame = [IGNORED] * len(frame)
            if encoder.spells(event):
                later = (IGNORED if encoder.spells([a]) and encoder.spells([b]) else b for a, b in pairwise(event))
                event = [event[0], *later]
        targets += frame + event
    return targets


def continuation_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    """A test must be learned to its last letter, however rare it is."""
    targets: list[int] = []
    for row in rows:
        frame = encoder.frame(row)
        targets += frame if rng.random() < WHOLE_ROW_SHARE["adapter"] else [IGNORED] * len(frame)
        targets += encoder.event(row.event)
    return targets


def gap_targets(rows: Sequence[Row], encoder: Encoder) -> list[int]:
    """At the last token of each date but the first, the days since the row before."""
    targets: list[int] = []
    for place, row in enumerate(rows):
        targets += [IGNORED] * (len(encoder.frame(row)) - 1)
        targets.append((row.day - rows[place - 1].day).days if place else IGNORED)
        targets += [IGNORED] * len(encoder.event(row.event))
    return targets
