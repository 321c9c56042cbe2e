"""What the layers of `tiny` must show beside the next token, which alone teaches neither timing nor counting.

A few of a state's own coordinates stand for each answer, so the model gains no weights.
"""

from collections.abc import Collection, Sequence

from torch import Tensor
from torch.nn import functional

from prism_jobs.claims.table import Row
from prism_jobs.model.encoding import Encoder
from prism_jobs.training.targets import IGNORED

Hint = tuple[int, int, int]
"""At a date, the days since the row before. At a code, whether it is new to the history, and whether it is a clue."""

NO_HINT: Hint = (IGNORED, IGNORED, IGNORED)
SHARPNESS = 4
YES, DAYS = (0,), (0, 7, 14, 30, 60, 120)
COUNTS, KINDS = (1, 2, 4, 6, 9, 13), (1, 2, 3, 4, 5, 6, 8, 10)
# Against a target's 1. An adapter has far fewer targets, but with no hints it would overwrite what they taught.
GAP_WEIGHT, NEW_WEIGHT, STEERING_SHARE = 7, 4, 0.07
CLUE_WEIGHT, COUNT_WEIGHT, TEMPO_WEIGHT, VARIETY_WEIGHT = 0.5, 0.5, 2, 1


def hints(rows: Sequence[Row], encoder: Encoder, clues: Collection[str] | None = None) -> list[Hint]:
    """For each token of the table."""
    found, seen = [NO_HINT] * len(encoder.header), set[int]()
    for place, row in enumerate(rows):
        found += [NO_HINT] * (len(encoder.frame(row)) - 1)
        found.append(((row.day - rows[place - 1].day).days, IGNORED, IGNORED) if place else NO_HINT)
        for token in encoder.event(row.event):
            code = encoder.codes.get(token)
            found.append((IGNORED, token not in seen, code in clues if clues else IGNORED) if code else NO_HINT)
            seen.add(token)
    return found


def table_loss(first: Tensor, second: Tensor, hinted: Tensor) -> Tensor:
    """The first layer shows the gap at a date, and the second whether a code is new."""
    gaps, new, _ = hinted.unbind(2)
    return GAP_WEIGHT * _shown(first, gaps, 0, DAYS) + NEW_WEIGHT * _shown(second, new, len(DAYS), YES)


def clue_loss(first: Tensor, second: Tensor, last: Tensor, hinted: Tensor, cuts: Tensor) -> Tensor:
    """Which codes are clues; then how many there have been, and how long since the last; then how many kinds.

    These hold for any history, so unlike labels they cannot be learned by heart. `cuts` are those of `last`'s columns.
    """
    gaps, new, flags = hinted.unbind(2)
    known, clue, day = flags != IGNORED, flags == 1, gaps.clamp(min=0).cumsum(1)
    before = functional.pad(day.where(clue, -1).cummax(1).values[:, :-1], (1, 0), value=-1)
    count = clue.cumsum(1).where(known, IGNORED)
    tempo = (day - before).where(clue & (before >= 0), IGNORED)
    kinds = (clue & (new == 1)).cumsum(1).gather(1, (cuts - 1).clamp(min=0)).where((cuts > 0) & known.any(), IGNORED)
    return (
        CLUE_WEIGHT * _shown(first, flags, 8, YES)
        + COUNT_WEIGHT * _shown(second, count, 8, COUNTS)
        + TEMPO_WEIGHT * _shown(second, tempo, 16, DAYS)
        + VARIETY_WEIGHT * _shown(last, kinds, 16, KINDS)
    )


def _shown(states: Tensor, values: Tensor, start: int, thresholds: tuple[int, ...]) -> Tensor:
    """From `start` on, each coordinate says whether the value is over one threshold."""
    known = values != IGNORED
    normal = functional.rms_norm(states[:, : known.shape[1]][known].float(), states.shape[2:])
    shown, over = normal[:, start : start + len(thresholds)], values[known][:, None] > values.new_tensor(thresholds)
    total = functional.binary_cross_entropy_with_logits(shown * SHARPNESS, over.float(), reduction="sum")
    return total / len(thresholds)
