"""The forward pass of `tiny` in training. It is Llama's, arranged for a model so small that multiplying is cheap.

The time goes into every other operation. So each norm's gain and each LoRA is folded into the weights, and the
rotary embedding's swap of halves is one more product.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from prism_jobs.training.batches import Batch

QUERIES_AT_ONCE = 128
MAX_PLAIN_ATTENTION = 4096  # tokens; beyond it, keeping every score for the backward pass takes too much memory


def hidden_states(model: Any, batch: Batch, dtype: torch.dtype) -> list[Tensor]:
    """What each layer gives. The last gives only the columns from `batch.first` on, normalised for the output layer."""
    body, size, tokens = model.get_decoder(), model.config.head_dim, batch.tokens
    state = body.embed_tokens(tokens).to(dtype)
    positions = (
        torch.arange(tokens.shape[1], device=tokens.device)[None] if batch.positions is None else batch.positions
    )
    cos, sin = (part[:, :, None] for part in body.rotary_emb(state, positions))
    attend = _attention(batch, dtype)

    def project(state: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(state, weight.to(dtype))

    def rotated(state: Tensor, weight: Tensor, start: int) -> Tensor:
        low, high = weight.unflatten(0, (-1, 2, size // 2)).unbind(1)
        swapped = torch.stack([-high, low], 1).flatten(0, 2)
        plain, turned = (project(state, part).unflatten(2, (-1, size)) for part in (weight, swapped))
        return torch.addcmul(plain * cos[:, start:], turned, sin[:, start:]).transpose(1, 2)

    states = []
    for layer in body.layers:
        start, attention, mlp = batch.first if layer is body.layers[-1] else 0, layer.self_attn, layer.mlp
        gain, normal = layer.input_layernorm.weight, _normal(state, model)
        queries = rotated(normal[:, start:].contiguous(), _weight(attention.q_proj) * gain * size**-0.5, start)
        keys = rotated(normal, _weight(attention.k_proj) * gain, 0)
        values = project(normal, _weight(attention.v_proj) * gain).unflatten(2, (-1, size)).transpose(1, 2)
        state = state[:, start:] + project(attend(queries, keys, values), _weight(attention.o_proj))
        gain, normal = layer.post_attention_layernorm.weight, _normal(state, model)
        gate, up = (project(normal, _weight(part) * gain) for part in (mlp.gate_proj, mlp.up_proj))
        state = state + project(functional.silu(gate) * up, _weight(mlp.down_proj))
        states.append(state)
    return [*states[:-1], _normal(state, model) * body.norm.weight.to(dtype)]


def _weight(layer: Any) -> Tensor:
    weight: Tensor = layer.weight
    return weight + layer.get_delta_weight("default") if hasattr(layer, "lora_A") else weight


def _normal(state: Tensor, model: Any) -> Tensor:
    return functional.rms_norm(state, state.shape[-1:], eps=model.config.rms_norm_eps)


def _attention(batch: Batch, dtype: torch.dtype) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """On a CPU in bfloat16, plain products are three times as fast as torch's fused attention."""
    visible, length = batch.visible, batch.tokens.shape[1]

    def fused(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        mask = None if visible is None else visible[:, :, length - queries.shape[2] :]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, is_causal=mask is None, scale=1)
        return mixed.transpose(1, 2).flatten(2)

    if not batch.tokens.is_cpu or dtype != torch.bfloat16 or length > MAX_PLAIN_ATTENTION:
        return fused
    # Among a block of queries, only the keys of that block may be hidden, unless they are of continuations.
    ahead = torch.full((QUERIES_AT_ONCE,) * 2, -torch.inf, dtype=dtype).triu_(1)
    first = length if visible is None else batch.first
    apart = None if visible is None else torch.where(visible[:, :, first:], 0, -torch.inf).to(dtype)

    def plain(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        skipped, parts = length - queries.shape[2], []
        for start, end in pairwise(sorted({*range(skipped, first, QUERIES_AT_ONCE), first, length})):
            scores = queries[:, :, start - skipped : end - skipped] @ keys[:, :, :end].mT
            with torch.no_grad():  # a constant changes no gradient
                if apart is not None and start == first:
                    scores += apart
                else:
                    scores[..., start:] += ahead[: end - start, : end - start]
            parts.append((scores.softmax(-1) @ values[:, :, :end]).transpose(1, 2))
        return torch.cat(parts, 1).flatten(2)

    return plain
