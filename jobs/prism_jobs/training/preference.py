"""The `dpo` and `bco` objectives, on trl's DPOTrainer. The reference is always the primary."""

import random
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from datasets import Dataset
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from transformers import AutoTokenizer, PrinterCallback, TrainerCallback
from trl import DPOConfig, DPOTrainer  # type: ignore[attr-defined]
from trl.trainer.dpo_trainer import DataCollatorForPreference

from prism_core.resources.condition import AdapterRecipe
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.table import Row
from prism_jobs.examples.pairs import Pair
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.model.encoding import Encoder
from prism_jobs.training.checkpoints import DONE, Checkpoints
from prism_jobs.training.update import MAX_GRAD_NORM, WARMUP_SHARE, divergence

LOSSES = {"dpo": "sigmoid", "bco": "bco_pair"}
DENSITY_RATIOS = (0.5, 10.0)
LAST_SHARE = 0.2  # of the updates, for the figures in the manifest


class _Trainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """trl would tokenise text, append an end token and cut long prompts."""
        return dataset


class _Saving(TrainerCallback):
    def __init__(self, work: Workspace) -> None:
        self._progress, self._checkpoints = work.progress, Checkpoints(work)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._progress(state.global_step / state.max_steps)
        control.should_save = self._checkpoints.due_after(state.global_step, state.max_steps)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        (folder / DONE).write_text(str(state.global_step))
        self._checkpoints.store(folder)


def density_ratios(cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Underlying distribution matching: how much likelier each control's prompt is among cases than among controls."""
    prompts, labels = (
        scale(np.vstack([cases, controls], dtype=float)),
        np.arange(len(cases) + len(controls)) < len(cases),
    )
    classifier = LogisticRegression(class_weight="balanced", max_iter=1000).fit(prompts, labels)
    log_odds: np.ndarray = classifier.decision_function(prompts[len(cases) :])
    return np.asarray(np.exp(log_odds.clip(*np.log(DENSITY_RATIOS))))


def _drawing(
    pairs: list[Pair], recipe: AdapterRecipe, embed: Callable[[list[Row]], np.ndarray], seed: int
) -> Callable[[int], list[Pair]]:
    """Half cases and half controls. Drawing controls by their ratio is, on average, weighting their loss by it."""
    cases, controls = ([pair for pair in pairs if pair.control is side] for side in (False, True))
    weights = np.ones(len(controls))
    if recipe.objective == "bco":
        weights = density_ratios(*(np.array([embed(pair.prompt) for pair in side]) for side in (cases, controls)))
    totals, half = list(accumulate(weights.tolist())), recipe.batch_size // 2

    def draw(update: int) -> list[Pair]:
        rng = random.Random(seed + update)
        return rng.choices(cases, k=half) + rng.choices(controls, cum_weights=totals, k=recipe.batch_size - half)

    return draw


def prefer(
    work: Workspace,
    model: Any,
    checkpoint: Path | None,
    primary: Path,
    pairs: list[Pair],
    recipe: AdapterRecipe,
    *,
    updates: int,
    learning_rate: float,
    seed: int,
) -> Facts:
    encoder, budget = Encoder.load(primary), work.params["budgetRows"]
    table = model.get_input_embeddings().weight.detach().numpy()
    draw = _drawing(pairs, recipe, lambda rows: table[encoder.prompt(rows, budget)].mean(0), seed)
    collate, room = DataCollatorForPreference(pad_token_id=0), budget * encoder.row_limit

    def encoded(pair: Pair) -> dict[str, list[int]]:
        endings = {"chosen_ids": encoder.rows(pair.chosen)[:room], "rejected_ids": encoder.rows(pair.rejected)[:room]}
        return {"prompt_ids": encoder.prompt(pair.prompt, budget)} | endings

    on_gpu = device().type == "cuda"
    config = DPOConfig(
        output_dir=str(work.scratch / "trainer"),
        loss_type=[LOSSES[recipe.objective]],
        max_steps=updates,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        learning_rate=learning_rate,
        warmup_steps=round(updates * WARMUP_SHARE),
        max_grad_norm=MAX_GRAD_NORM,
        seed=seed,
        use_cpu=not on_gpu,
        bf16=on_gpu and has_bfloat16(),
        activation_checkpointing=on_gpu,
        dataloader_pin_memory=on_gpu,
        max_length=None,
        remove_unused_columns=False,
        save_strategy="no",
        logging_steps=1,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = _Trainer(
        model,
        args=config,
        data_collator=lambda rows: collate([encoded(pair) for pair in draw(rows[0]["update"])]),
        train_dataset=Dataset.from_dict({"update": range(updates)}),
        processing_class=AutoTokenizer.from_pretrained(primary),
        callbacks=[_Saving(work)],
    )
    if "ref" in model.peft_config:  # trl would make the last try's adapter the reference
        model.delete_adapter("ref")
    trainer.remove_callback(PrinterCallback)
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise divergence(work.step)
    last = [line for line in trainer.state.log_history if "loss" in line][-max(round(updates * LAST_SHARE), 1) :]
    names = {"loss": "loss", "pairsRanked": "rewards/accuracies"}
    return {name: round(fmean(line[logged] for line in last), 4) for name, logged in names.items()}
