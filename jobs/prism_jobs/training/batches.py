"""Tensors for both rounds. Each history is a sequence of its own, so patients never attend to each other."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import torch

from prism_jobs.claims.table import Row
from prism_jobs.examples.drawing import Sample
from prism_jobs.model.encoding import Encoder
from prism_jobs.training.hints import NO_HINT, Hint, hints
from prism_jobs.training.targets import IGNORED, primary_targets

WIDTH_STEP = 16  # each new shape of a product costs a compilation
PASS_TOKENS = 3072  # of an adapter's update, in one forward pass
MAX_SHARED_TOKENS = 8192  # the mask of a shared history grows with the square of its length

Window = npt.NDArray[np.int32]
"""On each line, a token, the target of its output, and its hints."""
T = TypeVar("T")


class Batch(NamedTuple):
    tokens: torch.Tensor
    targets: torch.Tensor
    hints: torch.Tensor | None = None
    """For the first columns."""
    positions: torch.Tensor | None = None
    visible: torch.Tensor | None = None
    """Without it, attention is causal. Padding comes last, where nothing sees it."""
    first: int = 0
    """No earlier column has a target."""

    def to(self, device: torch.device) -> "Batch":
        parts: Any = (part.to(device) if isinstance(part, torch.Tensor) else part for part in self)
        return Batch(*parts)


def window_of(rows: Sequence[Row], encoder: Encoder, rng: random.Random) -> Window:
    tokens = encoder.header + encoder.rows(rows)
    targets = [IGNORED] * len(encoder.header) + primary_targets(rows, encoder, rng)
    return np.column_stack([tokens[:-1], targets[1:], hints(rows, encoder)[:-1]]).astype(np.int32)


def epoch_of(windows: Sequence[Window], batch_tokens: int, rng: random.Random) -> list[list[Window]]:
    """Every window once, in batches of like length, in random order."""
    ordered = sorted(windows, key=lambda window: len(window) * rng.uniform(1, 1.1))
    batches = list(_filled([(len(window), window) for window in ordered], batch_tokens))
    rng.shuffle(batches)
    return batches


def _filled(shortest_first: list[tuple[int, T]], batch_tokens: int) -> Iterator[list[T]]:
    batch: list[T] = []
    for length, sequence in shortest_first:
        if batch and length * (len(batch) + 1) > batch_tokens:
            yield batch
            batch = []
        batch.append(sequence)
    if batch:
        yield batch


def _padded(sequences: Sequence[npt.ArrayLike]) -> torch.Tensor:
    arrays = list(map(np.asarray, sequences))
    width = -(max(map(len, arrays)) // -WIDTH_STEP) * WIDTH_STEP
    padded = np.full((len(arrays), width, *arrays[0].shape[1:]), IGNORED, np.int64)
    for line, array in zip(padded, arrays, strict=True):
        line[: len(array)] = array
    return torch.from_numpy(padded)


def whole_histories(windows: list[Window]) -> Batch:
    padded = _padded(windows)
    return Batch(padded[:, :, 0].clamp(min=0), padded[:, :, 1], padded[:, :, 2:])


def share_of(windows: list[Window], rank: int, processes: int) -> Batch:
    """One process's part of a batch. One with no window must still run the model, so it scores nothing of a stub."""
    return whole_histories(windows[rank::processes] or [np.array([[0, IGNORED, *NO_HINT]], np.int32)])


class _Written(NamedTuple):
    """One token of a continuation."""

    token: int
    position: int
    cut: int
    """It sees the history's tokens before this one."""
    target: int


class _Encoded(NamedTuple):
    history: list[int]
    written: list[_Written]
    hints: list[Hint]


def steering_batches(samples: list[Sample], encoder: Encoder, budget_rows: int) -> list[Batch]:
    """One update's samples, in passes of like length."""
    encoded = (_encoded(sample, encoder, budget_rows) for sample in samples)
    ordered = sorted(((len(each.history), each) for each in encoded if each.written), key=lambda pair: pair[0])
    return [
        _shared(together) if len(together[0].history) <= MAX_SHARED_TOKENS else _last_cut(together[0])
        for together in _filled(ordered, PASS_TOKENS)
    ]


def _shared(encoded: list[_Encoded]) -> Batch:
    """Each history once, followed by all of its continuations.

    A continuation has the positions that it would have after its cut, and attends only to the history before
    the cut and to itself.
    """
    past, written, hinted = (_padded(part) for part in zip(*encoded, strict=True))
    tokens, positions, cuts = written[:, :, :3].clamp(min=0).unbind(2)
    size, length = past.shape
    visible = torch.ones((length + tokens.shape[1],) * 2, dtype=torch.bool).tril_().repeat(size, 1, 1)
    visible[:, length:, :length] = torch.arange(length) < cuts[:, :, None]
    visible[:, length:, length:] &= cuts[:, :, None] == cuts[:, None, :]
    return Batch(
        tokens=torch.cat([past.clamp(min=0), tokens], dim=1),
        targets=torch.cat([torch.full_like(past, IGNORED), written[:, :, 3]], dim=1),
        hints=hinted,
        positions=torch.cat([torch.arange(length).expand(size, -1), positions], dim=1),
        visible=visible[:, None],
        first=length,
    )


def _last_cut(encoded: _Encoded) -> Batch:
    history, written, _ = encoded
    cut = max(each.cut for each in written)
    last = [(each.token, each.target) for each in written if each.cut == cut]
    tokens, targets = _padded([[*((token, IGNORED) for token in history[:cut]), *last]]).unbind(2)
    return Batch(tokens.clamp(min=0), targets)


def _encoded(sample: Sample, encoder: Encoder, budget_rows: int) -> _Encoded:
    kept = encoder.newest(sample.history, budget_rows)
    history = encoder.header + [token for row in kept for token in row]
    row_ends = list(accumulate(map(len, kept), initial=len(encoder.header)))
    dropped, written = len(sample.history) - len(kept), list[_Written]()
    for cut_row, rows in sample.branches:
        if cut_row > dropped:
            # It starts with the prompt's last token again, since that one's output predicts its first.
            cut = row_ends[cut_row - dropped] - 1
            tokens = [history[cut], *encoder.rows(rows)]
            targets = tokens[1 : encoder.context - cut]
            written += [_Written(tokens[i], cut + i, cut, target) for i, target in enumerate(targets)]
    return _Encoded(history, written, hints(sample.history[dropped:], encoder, sample.clues))
