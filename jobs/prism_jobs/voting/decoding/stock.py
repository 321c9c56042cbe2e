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
        self.rows, self.length = slice(None), 0

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        size, room = self._shape
        new = key_states, value_states
        self.stores = self.stores or [part.new_zeros(size, part.shape[1], room, part.shape[3]) for part in new]
        start, self.length = self.length, self.length + key_states.shape[2]
        for store, part in zip(self.stores, new, strict=True):
            store[self.rows, :, start : self.length] = part
        return tuple(store[self.rows, :, : self.length] for store in self.stores)

    def get_seq_length(self) -> int:
        return self.length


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
        self._layers = [_PreallocatedLayer(len(prompts), longest + room) for _ in range(depth)]
        self._cache = Cache(layers=list(self._layers))
        for rows, tokens in prefill_groups(prompts, self._device):
            self._point_at(rows, 0)
            self._model(input_ids=tokens, cache=self._cache, logits_to_keep=1)
        self._point_at(slice(None), longest)
        self._positions = torch.tensor([[len(prompt) - 1] for prompt in prompts], device=self._device)
        slots = torch.arange(longest + room, device=self._device)
        self._visible = (slots < self._positions) | (slots >= longest)

    def step(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self._model(
            input_ids=tokens[:, None],
            position_ids=self._positions,
            attention_mask=self._visible[:, None, None, : self._layers[0].length + 1],
            cache=self._cache,
        ).logits
        self._positions += 1
        return logits[:, -1]

    def keep(self, size: int, holes: Tensor, fillers: Tensor) -> None:
        self._positions = shrunk(self._positions, size, holes, fillers)
        self._visible = shrunk(self._visible, size, holes, fillers)
        for layer in self._layers:
            layer.stores = [shrunk(store, size, holes, fillers) for store in layer.stores]

    def _point_at(self, rows: slice, length: int) -> None:
        for layer in self._layers:
            layer.rows, layer.length = rows, length
