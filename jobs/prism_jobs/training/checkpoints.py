"""When a training step saves its state to the store. A checkpoint is a saved model and two more files."""

import os
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from prism_core.workspace import Workspace

CHECKPOINT_SECONDS = 60  # the most work that a killed step loses, unless saving itself is slow
OPTIMIZERS, DONE = "optimizers.pt", "updates.txt"


class Checkpoints:
    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._interval = float(os.environ.get("PRISM_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS))
        self._due = time.monotonic() + self._interval

    def due_after(self, done: int, updates: int) -> bool:
        return time.monotonic() >= self._due and done < updates

    def store(self, folder: Path) -> None:
        self._work.save_checkpoint(folder)
        shutil.rmtree(folder)
        now = time.monotonic()
        self._due = now + max(self._interval, 10 * (now - self._due))


def mark(folder: Path, done: int, optimizers: list[dict[str, Any]]) -> None:
    torch.save(optimizers, folder / OPTIMIZERS)
    (folder / DONE).write_text(str(done))


def updates_in(checkpoint: Path | None) -> int:
    return int((checkpoint / DONE).read_text()) if checkpoint else 0
