"""A Llama in as few operations as it takes. transformers is not imported, which alone saves seconds."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad, scaled_dot_product_attention, silu

from prism_jobs.voting.decoding.decoder import padded_length, prefill_groups, shrunk
from prism_jobs.voting.decoding.products import batched
from prism_jobs.voting.decoding.weights import Layer, Shape, load_weights
from prism_jobs.voting.engine import Prompt

SPARE_SLOTS = 32  # the cache grows by this many at a time: products are fastest on one that has no gaps
QUERY_BLOCK = 64
SCORES_AT_ONCE = 1 << 19  # on a CPU, so that they stay in its cache
TABLE_NUMBERS = 1 << 21  # the first layer's projections are looked up if those of all tokens take no more


class LlamaDecoder:
    def __init__(
        self, config: dict[str, Any], primary: Path, adapter: Path | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._shape = shape = Shape.of(config)
        self.cached_per_token = 2 * shape.layers * shape.key_heads * shape.head_size
        self._device, self._dtype = device, dtype
        self._embeddings, self._layers, self._head = load_weights(primary, adapter, shape, device, dtype)
        self._epsilon = torch.tensor((shape.width * config["rms_norm_eps"]) ** 0.5, device=device)
        pairs = torch.arange(0, shape.head_size, 2, device=device) / shape.head_size
        self._frequencies = 1 / config["rope_parameters"]["rope_theta"] ** pairs
        self._table = None
        if len(self._embeddings) * (shape.heads + 2 * shape.key_heads) * shape.head_size <= TABLE_NUMBERS:
            self._table = self._layers[0].qkv(self._normed(self._embeddings))

    def start(self, prompts: list[Prompt], room: int) -> None:
        _, _, _, key_heads, head_size = self._shape
        size, device = len(prompts), self._device
        angles = torch.arange(padded_length(prompts[0]) + room + 1, device=device)[:, None, None] * self._frequencies
        self._turns = torch.polar(torch.ones_like(angles), angles)
        slots = padded_length(prompts[0]) + SPARE_SLOTS
        empty = torch.empty(0, device=device, dtype=self._dtype)
        self._keys = [empty.new_zeros(size, key_heads, head_size, slots) for _ in self._layers]
        self._values = [empty.new_zeros(size, key_heads, slots, head_size) for _ in self._layers]
        for rows, tokens in prefill_groups(prompts, device):
            self._prefill(rows, tokens)

    def step(self, tokens: Tensor, positions: Tensor) -> Tensor:
        (size, width), (_, _, _, key_heads, head_size) = tokens.shape, self._shape
        if (lacking := int(positions.max()) + 1 - self._keys[0].shape[3]) > 0:
            self._widen(math.ceil(lacking / SPARE_SLOTS) * SPARE_SLOTS)
        first, slots = int(positions.min()), self._keys[0].shape[3]
        ahead = torch.arange(first, slots, device=self._device) > positions[:, None, :, None, None]
        mask = torch.zeros_like(ahead, dtype=self._dtype).masked_fill_(ahead, -torch.inf)
        rows, turns = torch.arange(size, device=self._device)[:, None], self._turns[positions]
        together = max(SCORES_AT_ONCE // (self._shape.heads * width * slots), 1) if tokens.is_cpu else size

        def attend(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
            scores = batched(query.flatten(0, 1), keys.flatten(0, 1))
            scores.view(len(query), key_heads, width, -1, slots)[..., first:].add_(mask)
            return (
                batched(scores.softmax(2), values.flatten(0, 1)).view(len(query), key_heads, width, -1).transpose(1, 2)
            )

        state = embedding(tokens, self._embeddings)
        for layer, keys, values in zip(self._layers, self._keys, self._values, strict=True):
            query, keys[rows, :, :, positions], values[rows, :, positions] = self._project(layer, tokens, state, turns)
            query = query.unflatten(2, (key_heads, -1)).transpose(1, 2).reshape(size, key_heads, -1, head_size)
            attended = map(attend, *(part.split(together) for part in (query, keys, values, mask)))
            self._absorb(layer, state, torch.cat(list(attended)).flatten(2))
        return self._head(self._normed(state))

    def keep(self, size: int, holes: Tensor, fillers: Tensor) -> None:
        for cache in (self._keys, self._values):
            cache[:] = [shrunk(layer, size, holes, fillers) for layer in cache]

    def _prefill(self, rows: slice, tokens: Tensor) -> None:
        length, state = tokens.shape[1], embedding(tokens, self._embeddings)
        for layer, keys, values in zip(self._layers, self._keys, self._values, strict=True):
            projected = self._project(layer, tokens, state, self._turns[:length])
            query, key, value = (part.transpose(1, 2) for part in projected)
            keys[rows, :, :, :length], values[rows, :, :length] = key.mT, value
            if layer is not self._layers[-1]:  # nothing reads what the last makes of a prompt
                self._absorb(layer, state, _attend_causally(query, key, value))

    def _widen(self, slots: int) -> None:
        for index in range(len(self._layers)):
            self._keys[index] = pad(self._keys[index], (0, slots))
            self._values[index] = pad(self._values[index], (0, 0, 0, slots))

    def _normed(self, state: Tensor) -> Tensor:
        length: Tensor = torch.linalg.vector_norm(state, dim=-1, keepdim=True)
        return (state / length.hypot_(self._epsilon)).to(self._dtype)

    def _project(self, layer: Layer, tokens: Tensor, state: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, by head."""
        _, _, heads, key_heads, _ = self._shape
        if layer is self._layers[0] and self._table is not None:
            parts = embedding(tokens, self._table)
        else:
            parts = layer.qkv(self._normed(state))
        parts = parts.float().view(*tokens.shape, heads + 2 * key_heads, -1)
        parts.view(torch.complex64).narrow(-2, 0, heads + key_heads).mul_(turns)
        return parts.to(self._dtype).split_with_sizes((heads, key_heads, key_heads), -2)

    def _absorb(self, layer: Layer, state: Tensor, attended: Tensor) -> None:
        state += layer.out(attended)
        gate, up = layer.gate_up(self._normed(state)).chunk(2, -1)
        state += layer.down(silu(gate).mul_(up))


def _attend_causally(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if not query.is_cpu:
        attended = scaled_dot_product_attention(query, key, value, is_causal=True, scale=1, enable_gqa=True)
        return attended.transpose(1, 2).flatten(2)
    # torch's fused kernel computes much of the masked half on a CPU, and gains nothing from bfloat16.
    size, heads, length, head_size = query.shape
    key_heads = key.shape[1]
    query = query.unflatten(1, (key_heads, -1))
    key, value = key.flatten(0, 1).contiguous(), value.flatten(0, 1).contiguous()
    attended = query.new_empty(size, length, key_heads, heads // key_heads, head_size)
    future = query.new_full((QUERY_BLOCK, QUERY_BLOCK), -torch.inf).triu_(1)
    for start in range(0, length, QUERY_BLOCK):
        count = (end := min(start + QUERY_BLOCK, length)) - start
        block = query[:, :, :, start:end]
        scores = torch.bmm(block.reshape(len(key), -1, head_size), key[:, :end].mT)
        scores.view(-1, count, end)[:, :, start:].add_(future[:count, :count])
        attended[:, start:end] = torch.bmm(scores.softmax(2), value[:, :end]).view(block.shape).permute(0, 3, 1, 2, 4)
    return attended.flatten(2)
