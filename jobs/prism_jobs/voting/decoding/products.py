"""Matrix products, each by the kernel of torch that does it fastest."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Linear = Callable[[Tensor], Tensor]


def linear(matrix: Tensor) -> Linear:
    """On x86 by oneDNN, with the matrix packed once. torch's default, MKL, has under half its speed on AMD."""
    if matrix.is_cpu and torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability():
        packed, product = torch.ops.mkldnn._reorder_linear_weight(matrix), torch.ops.mkldnn._linear_pointwise.default
        return lambda vectors: product(vectors, packed, None, "none", [], "")
    return lambda vectors: torch.nn.functional.linear(vectors, matrix)


def batched(left: Tensor, right: Tensor) -> Tensor:
    """`torch.bmm`. One row times a matrix is a weighted sum of its rows, which an embedding bag streams faster."""
    size, rows, inner = left.shape
    if rows > 1 or not left.is_cpu or left.dtype != torch.float32:
        return torch.bmm(left, right)
    indices = _counting((size * inner).bit_length())[: size * inner]
    sums, *_ = torch.embedding_bag(right.flatten(0, 1), indices, indices[::inner], per_sample_weights=left.flatten())
    return sums.unsqueeze(1)


@cache
def _counting(bits: int) -> Tensor:
    return torch.arange(1 << bits, dtype=torch.int32)
