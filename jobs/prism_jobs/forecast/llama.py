"""A GGUF file through llama.cpp, in this process. It takes token ids, and needs neither torch nor a network."""

import logging
import os
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prism_core.errors import Fault, InputError

try:
    import llama_cpp as llama
except ImportError:
    raise InputError("llama.cpp is not installed; run `pip install '.[device]'` in PRISM's folder") from None

BATCH_TOKENS = 2048


class LlamaCpp:
    def __init__(self, path: Path, context: int, at_once: int = 8) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        llama.llama_backend_init()
        settings = llama.llama_context_default_params()
        settings.n_seq_max, settings.n_ctx, settings.n_batch = at_once, at_once * context, BATCH_TOKENS
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        settings.n_threads = settings.n_threads_batch = cores
        settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
        model = llama.llama_model_load_from_file(os.fsencode(path), llama.llama_model_default_params())
        self._context = model and llama.llama_init_from_model(model, settings)
        if not self._context:
            raise Fault(f"llama.cpp could not load {path}; free some memory, or export it again")
        self._batch, self._memory = llama.llama_batch_init(BATCH_TOKENS, 0, 1), llama.llama_get_memory(self._context)
        weakref.finalize(self, _free, self._batch, self._context, model)
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.at_once = at_once

    def start(self, prompts: list[list[int]], room: int) -> None:
        llama.llama_memory_clear(self._memory, False)
        self._slots, self._lengths = list(range(len(prompts))), [len(prompt) - 1 for prompt in prompts]
        for slot, prompt in enumerate(prompts):
            entries = [(slot, position, token) for position, token in enumerate(prompt[:-1])]
            for first in range(0, len(entries), BATCH_TOKENS):
                self._decode(entries[first : first + BATCH_TOKENS], scored=False)

    def step(self, tokens: Sequence[int], positions: Sequence[int]) -> np.ndarray:
        entries = list(zip(self._slots, positions, tokens, strict=True))
        for slot, position, _ in entries:
            if position < self._lengths[slot]:
                llama.llama_memory_seq_rm(self._memory, slot, position, -1)
            self._lengths[slot] = position + 1
        self._decode(entries, scored=True)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._context), (len(entries), self.vocabulary))

    def keep(self, places: Sequence[int]) -> None:
        self._slots = [self._slots[place] for place in places]

    def _decode(self, entries: list[tuple[int, int, int]], scored: bool) -> None:
        batch = self._batch
        batch.n_tokens = len(entries)
        for at, (slot, position, token) in enumerate(entries):
            batch.token[at], batch.pos[at], batch.logits[at] = token, position, scored
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, slot
        if status := llama.llama_decode(self._context, batch):
            raise Fault(f"llama.cpp failed to decode, with status {status}")


def _free(batch: object, context: object, model: object) -> None:
    llama.llama_batch_free(batch)
    llama.llama_free(context)
    llama.llama_model_free(model)
