"""What the decode loop asks of a model."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from prism_jobs.voting.engine import Prompt

PREFILL_TOKENS = {"cpu": 1024, "cuda": 32_768}  # at a time; on a CPU, so that activations stay in its cache
LENGTH_STEP = 16  # each new shape costs the compiling of a kernel


class Decoder(Protocol):
    """It holds one batch at a time."""

    cached_per_token: int
    """How many numbers its keys and values take."""

    def start(self, prompts: list[Prompt], room: int) -> None:
        """Read all but the last token of each prompt. They come longest first, and at most `room` tokens follow."""

    def step(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Read a few tokens of each sequence, in place of any from those positions on, and score what follows each."""

    def keep(self, size: int, holes: Tensor, fillers: Tensor) -> None:
        """Shrink the batch, as `shrunk` does."""


def shrunk(batch: Tensor, size: int, holes: Tensor, fillers: Tensor) -> Tensor:
    """Sequences from the end take the places of those that have finished, so that the rest need not move."""
    if len(holes):
        batch.index_copy_(0, holes, batch.index_select(0, fillers))
    return batch[:size]


def padded_length(prompt: Prompt) -> int:
    return math.ceil((len(prompt) - 1) / LENGTH_STEP) * LENGTH_STEP


def prefill_groups(prompts: list[Prompt], device: torch.device) -> Iterator[tuple[slice, Tensor]]:
    """A few prompts at a time, less their last tokens. Padding comes last, where no real token attends to it."""
    start = 0
    while start < len(prompts):
        longest = padded_length(prompts[start])
        group = prompts[start : start + max(1, PREFILL_TOKENS[device.type] // longest)]
        tokens = np.zeros((len(group), longest), np.int64)
        for padded, prompt in zip(tokens, group, strict=True):
            padded[: len(prompt) - 1] = prompt[:-1]
        yield slice(start, start + len(group)), torch.from_numpy(tokens).to(device)
        start += len(group)
