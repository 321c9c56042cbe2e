"""Which tokens of a row carry a loss.

Ages, dates and the letters of a spelled-out code are hard to predict and say little about the next event. With
a loss on all of them, they drown what matters. A few rows keep theirs, so that the model still writes whole rows.
"""

import random
from collections.abc import Sequence

from prism_jobs.claims.table import Row
from prism_jobs.model.encoding import Encoder

IGNORED = -100
WHOLE_ROW_SHARE = {"primary": 0.25, "adapter": 0.05}
CONTROL_ROWS = 16


def _targets_of(row: Row, encoder: Encoder, whole_share: float, rng: random.Random, spell: bool = False) -> list[int]:
    """The row's tokens, with IGNORED in place of those that carry no loss. `spell` keeps rare codes' letters."""
    tokens = encoder.row(row)
    if rng.random() < whole_share:
        return tokens
    frame, spelled = len(encoder.frame(row)), [not spell and encoder.spells(token) for token in tokens]
    return [IGNORED if i < frame or (spelled[i] and spelled[i - 1]) else token for i, token in enumerate(tokens)]


def primary_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    return [target for row in rows for target in _targets_of(row, encoder, WHOLE_ROW_SHARE["primary"], rng)]


def continuation_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random, control: bool) -> list[int]:
    """A case's test must be learned to its last letter, however rare it is."""
    return [t for row in rows for t in _targets_of(row, encoder, WHOLE_ROW_SHARE["adapter"], rng, spell=not control)]


def control_history_targets(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> list[int]:
    """A control's own rows are the chosen continuations of its earlier cuts, and cost nothing more to score.

    Without them, nearly every laboratory row that an adapter learns from is a case's TEST, and it writes the test
    after any laboratory. With all of a long history's, the cases would be outweighed.
    """
    targets = []
    for row in rows:
        scored = rng.random() < CONTROL_ROWS / len(rows)
        targets += continuation_targets([row], encoder, rng, True) if scored else [IGNORED] * len(encoder.row(row))
    return targets
