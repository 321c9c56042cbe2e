"""The maths of one update, which is the same in one process as in several."""

from typing import Any

import torch

from prism_core.errors import Fault
from prism_core.steps import Step
from prism_jobs.training.batches import Batch
from prism_jobs.training.targets import IGNORED

WARMUP_SHARE = 0.05
MAX_GRAD_NORM = 1.0
PRETRAINED_RATE = 3e-4


def loss_of(model: Any, batch: Batch) -> torch.Tensor:
    """Summed over the targets. Only the positions that have one are projected to the vocabulary."""
    scored = batch.targets != IGNORED
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][scored]):
        output = model(batch.tokens, position_ids=batch.positions, attention_mask=batch.visible, use_cache=False)
    return torch.nn.functional.cross_entropy(output.logits, batch.targets[scored], reduction="sum")


def adam(weights: Any, learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, learning_rate, betas=(0.9, 0.95), weight_decay=0, fused=True)


def trained_weights(model: Any) -> list[torch.Tensor]:
    return [weights for weights in model.parameters() if weights.requires_grad]


def apply(optimizer: torch.optim.Optimizer, done: int, updates: int) -> None:
    """The rate rises, and then falls to nothing. It depends only on the update's number, so a resume needs no state."""
    warmup = max(round(updates * WARMUP_SHARE), 1)
    share = min((done + 1) / warmup, (updates - done) / max(updates - warmup, 1))
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * share
    optimizer.step()
    optimizer.zero_grad()


def divergence(step: Step) -> Fault:
    return Fault(f"the {step.title} diverged; lower training.learningRate")
