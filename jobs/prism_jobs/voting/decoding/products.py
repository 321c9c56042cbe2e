"""Matrix products, each by the kernel of torch that does it fastest."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

FEW_ROWS = 4

Linear = Callable[[Tensor], Tensor]


def linear(matrix: Tensor) -> Linear:
    """On x86 by oneDNN, with the matrix packed once. torch's default, MKL, has under half its speed on AMD."""
    if matrix.is_cpu and torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability():
        packed, product = torch.ops.mkldnn._reorder_linear_weight(matrix), torch.ops.mkldnn._linear_pointwise.default
        return lambda vectors: product(vectors, packed, None, "none", [], "")
    return lambda vectors: torch.nn.functional.linear(vectors, matrix)


def batched(left: Tensor, right: Tensor) -> Tensor:
    """`torch.bmm`. On a CPU and for a left side of very few rows, an embedding bag is twice as fast."""
    if not left.is_cpu or left.shape[1] > FEW_ROWS:
        return torch.bmm(left, right)
    size, rows, inner = left.shape
    picks, starts = _bags(size, rows, inner)
    sums, *_ = torch.embedding_bag(right.flatten(0, 1), picks, starts, per_sample_weights=left.flatten())
    return sums.view(size, rows, -1)


@lru_cache(4)
def _bags(size: int, rows: int, inner: int) -> tuple[Tensor, Tensor]:
    picks = torch.arange(size * inner, dtype=torch.int32).view(size, 1, inner).expand(-1, rows, -1).flatten()
    return picks, torch.arange(0, len(picks), inner, dtype=torch.int32)
