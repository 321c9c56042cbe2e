"""A primary as it was trained, through the builtin engine's decoders."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from prism_jobs.model.devices import device
from prism_jobs.voting.builtin import CACHE_BYTES, dtype_for, load_decoder
from prism_jobs.voting.engine import CONFIG

MAX_BATCH = {"cpu": 96, "cuda": 1024}


class Original:
    def __init__(self, primary: Path, context: int) -> None:
        self._decoder, self._device = load_decoder(primary, None), device()
        self.vocabulary: int = json.loads((primary / CONFIG).read_text())["vocab_size"]
        each = context * self._decoder.cached_per_token * dtype_for(primary).itemsize
        self.at_once = int(np.clip(CACHE_BYTES[self._device.type] // each, 1, MAX_BATCH[self._device.type]))

    @torch.inference_mode()
    def start(self, prompts: list[list[int]], room: int) -> None:
        self._decoder.start(prompts, room)

    @torch.inference_mode()
    def step(self, tokens: Sequence[int], positions: Sequence[int]) -> np.ndarray:
        logits = self._decoder.step(self._tensor(tokens)[:, None], self._tensor(positions)[:, None])
        return logits[:, 0].float().cpu().numpy()

    @torch.inference_mode()
    def keep(self, places: Sequence[int]) -> None:
        holes = [hole for hole, place in enumerate(places) if hole != place]
        self._decoder.keep(len(places), self._tensor(holes), self._tensor([places[hole] for hole in holes]))

    def _tensor(self, numbers: Sequence[int]) -> torch.Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self._device)
