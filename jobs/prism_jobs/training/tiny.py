"""`tiny`: a stock Llama, with a start, a loss and optimizers that let one so small learn order and timing."""

import math
from typing import Any

import torch
from tokenizers import Tokenizer
from torch.nn import functional
from transformers import AutoModelForCausalLM, LlamaConfig

from prism_jobs.model.vocabulary import DAYS, EOS
from prism_jobs.training.batches import Batch
from prism_jobs.training.hints import STEERING_SHARE, clue_loss, table_loss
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
PRIVATE_ADAPTER_RATE = 1.5e-2  # most of a private step is noise, which cancels
# A rare code's embedding is updated only when the code occurs. An adapter cannot change embeddings, so unless they
# move fast in the primary, it has nothing to tell the codes of a lead-up apart by.
EMBEDDING_BOOST = 4.5
WAVES_A_YEAR, WAVE_SIZE = (1, 2, 4, 8), 0.3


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
        padded = functional.pad(targets[scored], (0, spare), value=IGNORED)
        loss = functional.cross_entropy(logits, padded, reduction="none").float().sum()
        if batch.hints is None:
            return loss
        if batch.visible is None:
            return loss + table_loss(first, second, batch.hints)
        cuts = batch.visible[:, 0, batch.first :, : batch.first].sum(2) * scored
        return (
            loss
            + STEERING_SHARE * table_loss(first, second, batch.hints)
            + clue_loss(first, second, last, batch.hints, cuts)
        )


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
