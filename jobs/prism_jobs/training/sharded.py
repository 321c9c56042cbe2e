"""Training a primary in several processes. The step's own process leads them, and alone touches the store."""

import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from prism_core.errors import Fault, InputError
from prism_core.workspace import Workspace
from prism_jobs.model.devices import has_bfloat16
from prism_jobs.training.batches import Window
from prism_jobs.training.checkpoints import Checkpoints, updates_in
from prism_jobs.training.processes import processes
from prism_jobs.training.shard import Setup, Shard
from prism_jobs.training.update import divergence


def process_count() -> int:
    asked, gpus = os.environ.get("PRISM_PROCESSES") or "1", torch.cuda.device_count()
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"PRISM_PROCESSES is {asked!r}; give a number of processes, 1 or more")
    if 0 < gpus < int(asked):
        raise Fault(f"PRISM_PROCESSES is {asked}, and each process needs a GPU of its own, but this step sees {gpus}")
    return int(asked)


def train_sharded(
    work: Workspace,
    model: Any,
    checkpoint: Path | None,
    batches: Sequence[list[Window]],
    count: int,
    *,
    learning_rate: float,
    seed: int,
) -> None:
    """Writes the trained model to the step's output, and leaves `model` empty."""
    start, updates, resumed = checkpoint or work.scratch / "untrained", len(batches), updates_in(checkpoint)
    if not checkpoint:
        model.save_pretrained(start)
    model.to("meta")
    rendezvous, saved = work.scratch.resolve() / "rendezvous", work.scratch / "checkpoint"
    setup = Setup(count, rendezvous, start, updates, learning_rate, seed, has_bfloat16())
    with processes(count, partial(Shard, setup)) as call:
        shutil.rmtree(start)
        checkpoints = Checkpoints(work)
        for done in range(resumed + 1, updates + 1):
            call(Shard.update, done - 1, batches[done - 1])
            work.progress(done / updates)
            if checkpoints.due_after(done, updates):
                call(Shard.save_checkpoint, saved, done)
                checkpoints.store(saved)
        if not all(call(Shard.is_finite)):
            raise divergence(work.step)
        call(Shard.save_model, work.output())
