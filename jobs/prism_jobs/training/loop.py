"""The training loop of both rounds: trl's SFTTrainer, fed by update number, with checkpoints in the store."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PreTrainedTokenizerBase, PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer  # type: ignore[attr-defined]

from prism_core.errors import Fault
from prism_core.steps import digest_of
from prism_core.workspace import Workspace
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.training.batches import Batch
from prism_jobs.training.targets import IGNORED

CHECKPOINT_SECONDS = 60  # the most work that a killed step loses, unless saving itself is slow
WARMUP_SHARE = 0.05


class _Trainer(SFTTrainer):
    model: Any

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """`labels` is shifted already, and only positions with a target are projected to the vocabulary."""
        labels = inputs.pop("labels")
        scored = labels != IGNORED
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][scored]):
            logits = model(**inputs, use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits, labels[scored])


class _Checkpoints(TrainerCallback):
    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._interval = float(os.environ.get("PRISM_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS))
        self._due = time.monotonic() + self._interval

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._work.progress(state.global_step / state.max_steps)
        control.should_save = time.monotonic() >= self._due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        self._work.save_checkpoint(folder)
        shutil.rmtree(folder)
        now = time.monotonic()
        self._due = now + max(self._interval, 10 * (now - self._due))


def seed_of(*parts: object) -> int:
    return int(digest_of(parts)[:7], 16)


def _optimizer(model: Any, learning_rate: float, embedding_boost: float) -> torch.optim.Optimizer:
    trained = [weights for weights in model.to(device()).parameters() if weights.requires_grad]
    tables = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    groups: list[dict[str, Any]] = [
        {"params": [weights for weights in trained if weights not in tables]},
        {
            "params": [weights for weights in trained if weights in tables],
            "lr": learning_rate * embedding_boost,
        },
    ]
    return torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.95), weight_decay=0, fused=True)


def train(
    work: Workspace,
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    batch: Callable[[int], Batch],
    *,
    updates: int,
    learning_rate: float,
    seed: int,
    embedding_boost: float = 1,
) -> int:
    """`batch` is a pure function of the update's number, so a resume goes on exactly. Returns where it resumed."""
    on_gpu = device().type == "cuda"
    config = SFTConfig(
        output_dir=str(work.scratch / "trainer"),
        max_steps=updates,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        learning_rate=learning_rate,
        warmup_steps=round(updates * WARMUP_SHARE),
        seed=seed,
        use_cpu=not on_gpu,
        bf16=has_bfloat16(),
        activation_checkpointing=on_gpu,
        dataloader_pin_memory=on_gpu,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        remove_unused_columns=False,
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = _Trainer(
        model,
        config,
        data_collator=lambda rows: batch(rows[0]["update"]),
        train_dataset=Dataset.from_dict({"update": range(updates)}),
        processing_class=tokenizer,
        optimizers=(_optimizer(model, learning_rate, embedding_boost), None),
        callbacks=[_Checkpoints(work)],
    )
    trainer.remove_callback(PrinterCallback)
    checkpoint = work.restore_checkpoint()
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise Fault(f"the {work.step.title} diverged; lower training.learningRate")
    return int(json.loads((checkpoint / "trainer_state.json").read_text())["global_step"]) if checkpoint else 0
