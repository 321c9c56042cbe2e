"""The builtin engine: greedy decoding in this process, in batches of like length."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch

from prism_core.errors import Fault
from prism_core.workspace import Progress
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.voting.continuation import Continuation
from prism_jobs.voting.decoding.decoder import Decoder
from prism_jobs.voting.decoding.llama import LlamaDecoder
from prism_jobs.voting.decoding.weights import is_plain_llama
from prism_jobs.voting.engine import CONFIG, NOT_A_NUMBER, Engine, Prompt

CACHE_BYTES = {"cpu": 1 << 30, "cuda": 8 << 30}
MAX_BATCH = {"cpu": 64, "cuda": 2048}
# A steered model mostly repeats a row, so one pass can check many guessed tokens. What is written is the same.
CHECKED_TOKENS, LEAST_KEPT = 8, 0.3
MOST_CHECKED, NEARLY_ALL = 64, 0.9
MOST_LOGITS = 1 << 26  # of one pass
SMALL_MODEL_BYTES = 1 << 26


def is_small(primary: Path) -> bool:
    return sum(path.stat().st_size for path in primary.glob("*.safetensors")) <= SMALL_MODEL_BYTES


def dtype_for(primary: Path) -> torch.dtype:
    """On a CPU a small model gains too little from bfloat16 to pay for the close calls that it changes."""
    return torch.bfloat16 if has_bfloat16() and (device().type == "cuda" or not is_small(primary)) else torch.float32


def load_decoder(primary: Path, adapter: Path | None) -> Decoder:
    if is_plain_llama(config := json.loads((primary / CONFIG).read_text())):
        return LlamaDecoder(config, primary, adapter, device(), dtype_for(primary))
    from prism_jobs.voting.decoding.stock import StockDecoder  # importing transformers takes seconds

    return StockDecoder(primary, adapter, device(), dtype_for(primary))


class BuiltinEngine(Engine):
    def __init__(self, primary: Path, adapter: Path, tests: list[str], budget_rows: int) -> None:
        super().__init__(primary, tests, budget_rows)
        self._primary, self._adapter, self._device = primary, adapter, device()
        self.dtype = dtype_for(primary)
        self._banned = torch.tensor(self.banned, device=self._device)
        self._loaded: dict[bool, Decoder] = {}

    def _write(self, prompts: list[Prompt], results: list[Continuation], steered: bool, progress: Progress) -> None:
        if steered not in self._loaded:
            self._loaded.clear()  # the adapter is merged in, and two copies of a large model might not fit
            self._loaded[steered] = load_decoder(self._primary, self._adapter if steered else None)
        decoder, finished = self._loaded[steered], 0
        with torch.inference_mode():
            for batch in self._batches(prompts, decoder.cached_per_token * self.dtype.itemsize):
                self._decode(decoder, [prompts[at] for at in batch], [results[at] for at in batch])
                finished += len(batch)
                progress(finished / len(prompts))

    def _batches(self, prompts: list[Prompt], token_bytes: int) -> Iterator[list[int]]:
        # Ordered by content, so that the order of asking cannot change the arithmetic.
        order = sorted(range(len(prompts)), key=lambda index: (-len(prompts[index]), prompts[index]))
        start = 0
        while start < len(order):
            fitting = CACHE_BYTES[self._device.type] // token_bytes // (len(prompts[order[start]]) + self._room)
            size = min(MAX_BATCH[self._device.type], max(1, fitting))
            yield order[start : start + size]
            start += size

    def _decode(self, decoder: Decoder, prompts: list[Prompt], active: list[Continuation]) -> None:
        decoder.start(prompts, self._room)
        tokens, places = [prompt[-1] for prompt in prompts], [len(prompt) - 1 for prompt in prompts]
        last = len(prompts[0]) + self._room - 1  # no token that counts is read at the last position
        kept = checked = 0
        while active:
            pays = kept >= LEAST_KEPT * checked and 2 * sum(bool(each.rows) for each in active) > len(active)
            width = CHECKED_TOKENS if pays else 1
            if pays and kept > NEARLY_ALL * checked:
                width = min(MOST_CHECKED, max(each.expected for each in active))
            width = max(min(width, MOST_LOGITS // (len(active) * self.config["vocab_size"])), 1)
            given = [[token, *written.guess(width - 1)] for token, written in zip(tokens, active, strict=True)]
            positions = (self._tensor(places)[:, None] + torch.arange(width, device=self._device)).clamp_(max=last)
            best, before = self._likeliest(decoder.step(self._tensor(given), positions)), sum(places)
            for index, written in enumerate(active):
                for chosen, guessed in zip_longest(best[index], given[index][1:]):
                    tokens[index] = written.add(chosen, self._has_newline[chosen])
                    places[index] += 1
                    if written.done or tokens[index] != guessed:
                        break
                if not written.done and len(written.tokens) >= self._room:
                    raise Fault("a continuation was cut before its whole budget")
            if pays:
                kept, checked = kept + sum(places) - before, checked + width * len(active)
            if done := [index for index, written in enumerate(active) if written.done]:
                size = len(active) - len(done)
                holes = [index for index in done if index < size]
                fillers = [index for index in range(size, len(active)) if not active[index].done]
                for hole, filler in zip(holes, fillers, strict=True):
                    active[hole], tokens[hole], places[hole] = active[filler], tokens[filler], places[filler]
                del active[size:], tokens[size:], places[size:]
                decoder.keep(size, self._tensor(holes), self._tensor(fillers))

    def _likeliest(self, logits: torch.Tensor) -> list[list[int]]:
        logits.index_fill_(2, self._banned, -torch.inf)
        if not logits.amax(2).isfinite().all():
            raise Fault(NOT_A_NUMBER)
        # On a CPU numpy finds it ten times as fast.
        best: list[list[int]] = (logits.float().numpy() if logits.is_cpu else logits).argmax(2).tolist()
        return best

    def _tensor(self, numbers: list[int] | list[list[int]]) -> torch.Tensor:
        return torch.from_numpy(np.array(numbers, np.int64)).to(self._device)
