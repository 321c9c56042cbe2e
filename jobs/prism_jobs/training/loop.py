"""The training loop of both rounds, fed by update number, with checkpoints in the store."""

import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from prism_core.steps import digest_of
from prism_core.workspace import Workspace
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.training import tiny, update
from prism_jobs.training.batches import Batch
from prism_jobs.training.checkpoints import OPTIMIZERS, Checkpoints, mark, updates_in
from prism_jobs.training.targets import IGNORED


def seed_of(*parts: object) -> int:
    return int(digest_of(parts)[:7], 16)


def train(
    work: Workspace,
    model: Any,
    checkpoint: Path | None,
    batches: Callable[[int], list[Batch]],
    *,
    pretrained: bool,
    updates: int,
    learning_rate: float,
    seed: int,
    noise: float | None = None,
) -> None:
    """`model` has the checkpoint's weights, and `batches` depends only on the number, so a resume goes on exactly.

    With `noise` the training is differentially private, and each batch is one patient's.
    """
    place, checkpoints = device(), Checkpoints(work)
    model.to(place).train()
    weights = update.trained_weights(model)
    optimizers = [update.adam(weights, learning_rate)] if pretrained else tiny.optimizers_of(model, learning_rate)
    loss_of = update.loss_of if pretrained else tiny.loss_of
    if pretrained and place.type == "cuda":
        model.activation_checkpointing_enable({"use_reentrant": False})
    if checkpoint:
        states = torch.load(checkpoint / OPTIMIZERS, map_location="cpu", weights_only=True)
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state)

    def backward(*parts: Batch) -> None:
        targets = sum(int((part.targets != IGNORED).sum()) for part in parts)
        for part in parts:
            with torch.autocast(place.type, torch.bfloat16, enabled=has_bfloat16()):
                loss = loss_of(model, part.to(place))
            (loss / max(targets, 1)).backward()

    for done in range(updates_in(checkpoint), updates):
        torch.manual_seed(seed + done if noise is None else secrets.randbits(63))  # for a base with dropout
        if noise is None:
            backward(*batches(done))
        else:
            from prism_jobs.training.private import noisy_gradient  # few runs need Opacus

            noisy_gradient(weights, (partial(backward, patient) for patient in batches(done)), noise)
        if not torch.nn.utils.clip_grad_norm_(weights, update.MAX_GRAD_NORM, foreach=True).isfinite():
            raise update.divergence(work.step)
        for optimizer in optimizers:
            update.apply(optimizer, done, updates)
        work.progress((done + 1) / updates)
        if checkpoints.due_after(done + 1, updates):
            save(model, folder := work.scratch / "checkpoint")
            mark(folder, done + 1, [optimizer.state_dict() for optimizer in optimizers])
            checkpoints.store(folder)


def save(model: Any, folder: Path) -> None:
    # For an adapter, peft would ask the hub whether the embeddings have changed.
    model.save_pretrained(str(folder), **({"save_embedding_layers": False} if hasattr(model, "peft_config") else {}))
