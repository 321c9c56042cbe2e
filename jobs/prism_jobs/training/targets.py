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
NO_HINT = (IGNORED, IGNORED)
WHOLE_ROW_SHARE, DATED_SHARE = 0.25, 0.01  # in the primary, and in the adapter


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


def continuation_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    """A test must be learned to its last letter, however rare it is. An adapter soon forgets what has no loss."""
    targets: list[int] = []
    for row in rows:
        *frame, day = encoder.frame(row)
        targets += [*frame, day if rng.random() < DATED_SHARE else IGNORED, *encoder.event(row.event)]
    return targets


def hints(rows: Sequence[Row], encoder: Encoder) -> list[tuple[int, int]]:
    """For each token of the table: at a date, the days since the row before, and at a code, whether it is new."""
    found, seen = [NO_HINT] * len(encoder.header), set[int]()
    for place, row in enumerate(rows):
        found += [NO_HINT] * (len(encoder.frame(row)) - 1)
        found.append(((row.day - rows[place - 1].day).days, IGNORED) if place else NO_HINT)
        for token in encoder.event(row.event):
            found.append((IGNORED, token not in seen) if token in encoder.codes else NO_HINT)
            seen.add(token)
    return found
