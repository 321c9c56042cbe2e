"""Which tokens of a row carry a loss in the primary.

Ages, dates and the letters of a spelled-out code are hard to predict and say little about the next event. With
a loss on all of them, they drown what matters. A few rows keep theirs, so that the model still writes whole rows.
"""

import random
from collections.abc import Sequence
from itertools import pairwise

from prism_jobs.claims.table import Row
from prism_jobs.model.encoding import Encoder

IGNORED = -100
WHOLE_ROW_SHARE = 0.25


def primary_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    """The rows' tokens, with IGNORED in place of those that carry no loss."""
    targets: list[int] = []
    for row in rows:
        frame, event = encoder.frame(row), encoder.event(row.event)
        if rng.random() >= WHOLE_ROW_SHARE:
            frame = [IGNORED] * len(frame)
            if encoder.spells(event):
                later = (IGNORED if encoder.spells([a]) and encoder.spells([b]) else b for a, b in pairwise(event))
                event = [event[0], *later]
        targets += frame + event
    return targets
