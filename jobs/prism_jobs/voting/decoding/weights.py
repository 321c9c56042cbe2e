"""A Llama's weights, with the adapter and every constant factor multiplied in."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from prism_core.errors import Fault
from prism_jobs.voting.decoding.products import Linear, linear


class Shape(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    head_size: int

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Shape":
        width, heads = config["hidden_size"], config["num_attention_heads"]
        key_heads, head_size = config.get("num_key_value_heads") or heads, config.get("head_dim") or width // heads
        return cls(config["num_hidden_layers"], width, heads, key_heads, head_size)


class Layer(NamedTuple):
    qkv: Linear
    out: Linear
    gate_up: Linear
    down: Linear


class Weights(NamedTuple):
    embeddings: Tensor
    layers: list[Layer]
    head: Linear


def is_plain_llama(config: dict[str, Any]) -> bool:
    return (
        config["model_type"] == "llama"
        and config["hidden_act"] == "silu"
        and config.get("rope_parameters", {}).get("rope_type") == "default"
        and not (config.get("attention_bias") or config.get("mlp_bias"))
    )


def load_weights(
    primary: Path, adapter: Path | None, shape: Shape, device: torch.device, dtype: torch.dtype
) -> Weights:
    """A matrix that follows a norm expects vectors of length 1."""
    stored = {name: tensor for path in primary.glob("model*.safetensors") for name, tensor in load_file(path).items()}
    stored.setdefault("lm_head.weight", stored["model.embed_tokens.weight"])
    lora, scale = _read_lora(adapter) if adapter else ({}, 0.0)

    def merged(name: str) -> Tensor:
        matrix = stored[f"{name}.weight"].to(device, torch.float32)
        names = [f"base_model.model.{name}.lora_{half}.weight" for half in "BA"]
        if not all(name in lora for name in names):
            return matrix
        return torch.addmm(matrix, *(lora.pop(name).to(matrix) for name in names), alpha=scale)

    def paired(matrix: Tensor) -> Tensor:
        """Puts the two numbers that are rotated together side by side, as the parts of a complex number."""
        return matrix.view(-1, 2, shape.head_size // 2, shape.width).transpose(1, 2).flatten(0, 2)

    def after(norm: str, *matrices: Tensor) -> Linear:
        return linear((torch.cat(matrices) * (merged(norm) * shape.width**0.5)).to(dtype))

    def layer(at: str) -> Layer:
        query, key, value, out = (merged(f"{at}.self_attn.{name}_proj") for name in "qkvo")
        gate, up, down = (merged(f"{at}.mlp.{name}_proj") for name in ("gate", "up", "down"))
        return Layer(
            after(f"{at}.input_layernorm", paired(query) * shape.head_size**-0.5, paired(key), value),
            linear(out.to(dtype)),
            after(f"{at}.post_attention_layernorm", gate, up),
            linear(down.to(dtype)),
        )

    layers = [layer(f"model.layers.{index}") for index in range(shape.layers)]
    weights = Weights(merged("model.embed_tokens"), layers, after("model.norm", merged("lm_head")))
    if lora:
        raise Fault(f"the adapter did not load: its primary has no place for {min(lora)}")
    return weights


def _read_lora(adapter: Path) -> tuple[dict[str, Tensor], float]:
    config = json.loads((adapter / "adapter_config.json").read_text())
    if config["use_rslora"] or config["rank_pattern"] or config["alpha_pattern"]:
        raise Fault("the adapter did not load: it is not a plain LoRA")
    return load_file(adapter / "adapter_model.safetensors"), config["lora_alpha"] / config["r"]
