"""How near the builtin engine comes to what this machine can multiply and read."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from benchmarks.models.timing import Case
from prism_jobs.model.devices import device
from prism_jobs.voting.builtin import MAX_BATCH
from prism_jobs.voting.decoding.products import linear
from prism_jobs.voting.decoding.weights import Shape

SIDE = {"cpu": 1024, "cuda": 8192}
STREAMED_BYTES = 1 << 30  # far more than any processor's cache


class Work(NamedTuple):
    operations: float
    bytes: float


def _fastest(action: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(8):
        started = time.perf_counter()
        action().flatten()[0].item()  # waits for a GPU
        times.append(time.perf_counter() - started)
    return min(times)


def peak(dtype: torch.dtype) -> Work:
    """In one second."""
    side = SIDE[device().type]
    square = torch.randn(side, side, device=device(), dtype=dtype)
    product, stream = linear(square), torch.ones(STREAMED_BYTES // 4, device=device())
    return Work(2 * side**3 / _fastest(lambda: product(square)), STREAMED_BYTES / _fastest(stream.sum))


def needed(config: dict[str, Any], dtype: torch.dtype, case: Case) -> Work:
    """Without padding or anything that the engine leaves out. Bytes are the weights, keys and values of each step."""
    layers, width, heads, key_heads, head_size = Shape.of(config)
    qkv = width * (heads + 2 * key_heads) * head_size
    layer = qkv + width * (heads * head_size + 3 * config["intermediate_size"])
    weights = layers * layer + width * config["vocab_size"]
    products = attended = 0.0
    for prompt, count in zip(case.prompts, case.counts, strict=True):
        read = len(prompt) - 1
        products += read * ((layers - 1) * (layer + heads * head_size * read) + qkv) + count * weights
        attended += layers * count * (read + count / 2) * 2 * head_size
    steps = math.ceil(len(case.prompts) / MAX_BATCH[device().type]) * sum(case.counts) / len(case.counts)
    return Work(2 * (products + heads * attended), dtype.itemsize * (steps * weights + key_heads * attended))
