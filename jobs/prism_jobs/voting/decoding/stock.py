"""Any decoder that transformers can run."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor
from transformers import AutoModelForCausalLM
from transformers.cache_utils import Cache, DynamicLayer

from prism_jobs.voting.decoding.decoder import padded_length, prefill_groups, shrunk
from prism_jobs.voting.engine import Prompt


class _PreallocatedLayer(DynamicLayer):
    """Keys and values written in place. The stock layer copies all of them for each new token."""

    def __init__(self, size: int, room: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shape, self.stores = (size, room), list[Tensor]()
        self.rows, self.positions = torch.empty(0), torch.empty(0)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        size, room = self._shape
        new = key_states, value_states
        self.stores = self.stores or [part.new_zeros(size, part.shape[1], room, part.shape[3]) for part in new]
        for store, part in zip(self.stores, new, strict=True):
            store[self.rows, :, self.positions] = part.transpose(1, 2)
        first, last = int(self.rows[0]), int(self.rows[-1])
        return tuple(store[first : last + 1, :, : int(self.positions.max()) + 1] for store in self.stores)

    def get_seq_length(self) -> int:
        return 0


class StockDecoder:
    def __init__(self, primary: Path, adapter: Path | None, device: torch.device, dtype: torch.dtype) -> None:
        model: Any = AutoModelForCausalLM.from_pretrained(primary, dtype=torch.float32, attn_implementation="sdpa")
        if adapter:
            model = PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
        for weights in model.parameters():  # not the buffers: rotary frequencies need float32
            weights.data = weights.data.to(dtype)
        self._model, self._device = model.to(device).eval(), device
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self.cached_per_token: int = 2 * config.num_hidden_layers * heads * head_size

    def start(self, prompts: list[Prompt], room: int) -> None:
        longest, depth = padded_length(prompts[0]), self._model.config.num_hidden_layers
        self._layers = [_PreallocatedLayer(len(prompts), longest + room + 1) for _ in range(depth)]
        self._cache = Cache(layers=list(self._layers))
        for rows, tokens in prefill_groups(prompts, self._device):
            self._point_at(rows.start, torch.arange(tokens.shape[1], device=self._device).expand_as(tokens))
            self._model(input_ids=tokens, cache=self._cache, logits_to_keep=1)

    def step(self, tokens: Tensor, positions: Tensor) -> Tensor:
        self._point_at(0, positions)
        visible = torch.arange(int(positions.max()) + 1, device=self._device) <= positions[:, None, :, None]
        logits: Tensor = self._model(tokens, position_ids=positions, attention_mask=visible, cache=self._cache).logits
        return logits

    def keep(self, size: int, holes: Tensor, fillers: Tensor) -> None:
        for layer in self._layers:
            layer.stores = [shrunk(store, size, holes, fillers) for store in layer.stores]

    def _point_at(self, first: int, positions: Tensor) -> None:
        rows = torch.arange(first, first + len(positions), device=self._device)[:, None]
        for layer in self._layers:
            layer.rows, layer.positions = rows, positions
