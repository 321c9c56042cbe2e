"""`tiny`: a stock Llama, with a start, a loss and optimizers that let one so small learn order and timing."""

import math
from typing import Any

import torch
from tokenizers import Tokenizer
from torch.nn import functional
from transformers import AutoModelForCausalLM, LlamaConfig

from prism_jobs.model.vocabulary import DAYS, EOS
from prism_jobs.training.batches import Batch
from prism_jobs.training.muon import Muon
from prism_jobs.training.network import hidden_states
from prism_jobs.training.targets import IGNORED
from prism_jobs.training.update import adam, trained_weights

# Two layers do not learn timing: one finds the gap between rows, one ties it to a code, and one adds up.
SHAPE: dict[str, Any] = {
    "num_hidden_layers": 3,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,  # vLLM serves heads of 32 and up
    "num_key_value_heads": 2,
    "tie_word_embeddings": False,
    "initializer_range": 0.08,  # the usual 0.02 suits models many times as wide
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},  # half of a head hardly turns over a history
}
PRIMARY_RATE, ADAPTER_RATE = 6e-3, 3e-3
# A rare code's embedding is updated only when the code occurs. An adapter cannot change embeddings, so unless they
# move fast in the primary, it has nothing to tell the codes of a lead-up apart by.
EMBEDDING_BOOST = 4.5
WAVES_A_YEAR, WAVE_SIZE = (1, 2, 4, 8), 0.3
GAP_DAYS, SHARPNESS = (0, 7, 14, 30, 60, 120), 4
GAP_WEIGHT, NEW_WEIGHT = 7, 4  # against a target's 1
STEERING_HINTS = 0.07  # an adapter has far fewer targets. With no hints at all, it would overwrite what they taught


def untrained(tokenizer: Tokenizer, context: int) -> Any:
    config = LlamaConfig(
        **SHAPE,
        vocab_size=tokenizer.get_vocab_size(),
        max_position_embeddings=context,
        bos_token_id=None,
        eos_token_id=tokenizer.token_to_id(EOS),
    )
    model: Any = AutoModelForCausalLM.from_config(config)
    if days := _day_tokens(tokenizer):
        angles = torch.linspace(0, 2 * math.pi, len(days) + 1)[:-1, None] * torch.tensor(WAVES_A_YEAR)
        waves = torch.cat([angles.cos(), angles.sin(), torch.full((len(days), 1), 1.5)], dim=1)
        calendar = waves @ torch.linalg.qr(torch.randn(config.hidden_size, waves.shape[1])).Q.T
        calendar = functional.rms_norm(calendar, calendar.shape[1:])
        with torch.no_grad():
            model.get_input_embeddings().weight[days] = calendar * WAVE_SIZE
            model.get_output_embeddings().weight[days] = calendar * config.initializer_range
    return model


def fix_calendar(model: Any, tokenizer: Tokenizer) -> None:
    """Days of the year stay on their circle. Each is too rare to learn by itself which others are near."""
    table, days = model.get_input_embeddings().weight, torch.tensor(_day_tokens(tokenizer), dtype=torch.long)
    table.register_hook(lambda gradient: gradient.index_fill(0, days.to(gradient.device), 0))


def _day_tokens(tokenizer: Tokenizer) -> list[int]:
    return [token for day in DAYS if (token := tokenizer.token_to_id(day)) is not None]


def loss_of(model: Any, batch: Batch) -> torch.Tensor:
    """Summed over the targets, with the loss on hints if the batch has them."""
    kind = batch.tokens.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
    targets = batch.targets[:, batch.first :]
    scored = targets != IGNORED
    with torch.autocast(kind, enabled=False):
        first, second, last = hidden_states(model, batch, dtype)
        spare = -int(scored.sum()) % 32  # each new shape of a product costs a compilation
        logits = functional.pad(last[scored], (0, 0, 0, spare)) @ model.get_output_embeddings().weight.to(dtype).T
        losses = functional.cross_entropy(
            logits, functional.pad(targets[scored], (0, spare), value=IGNORED), reduction="none"
        )
        hinted = 0 if batch.hints is None else _hint_loss(first, second, batch.hints)
        return losses.float().sum() + hinted * (STEERING_HINTS if batch.first else 1)


def _hint_loss(first: torch.Tensor, second: torch.Tensor, hints: torch.Tensor) -> torch.Tensor:
    """The first layer must show the gap at a date, and the second whether a code is new. Next tokens teach neither.

    A few of the state's own coordinates stand for the answers, so the model gains no weights.
    """

    def loss(states: torch.Tensor, values: torch.Tensor, start: int, thresholds: tuple[int, ...]) -> torch.Tensor:
        known = values != IGNORED
        normal = functional.rms_norm(states[:, : known.shape[1]][known].float(), states.shape[2:])
        shown, over = normal[:, start : start + len(thresholds)], values[known][:, None] > values.new_tensor(thresholds)
        total = functional.binary_cross_entropy_with_logits(shown * SHARPNESS, over.float(), reduction="sum")
        return total / len(thresholds)

    gaps, new = hints.unbind(2)
    return GAP_WEIGHT * loss(first, gaps, 0, GAP_DAYS) + NEW_WEIGHT * loss(second, new, len(GAP_DAYS), (0,))


def optimizers_of(model: Any, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, with which both rounds learn far more from an update. Adam for the rest."""
    tables = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    trained = trained_weights(model)
    matrices = [weights for weights in trained if weights.ndim == 2 and weights not in tables]
    groups = [
        {"params": [weights for weights in trained if weights.ndim == 1]},
        {"params": [weights for weights in trained if weights in tables], "lr": learning_rate * EMBEDDING_BOOST},
    ]
    return [Muon(matrices, learning_rate), adam(groups, learning_rate)]
