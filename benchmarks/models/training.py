"""Patients a second in the first round: PRISM's primary step, and stock SFTTrainer on the subword text."""

import time
from pathlib import Path
from typing import Any

from datasets import Dataset, disable_progress_bars
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer  # type: ignore[attr-defined]

from benchmarks.models.bodies import Body
from benchmarks.models.pool import HISTORY_ROWS, Histories, Pool, of_length
from benchmarks.runs import Figures
from prism_core.steps import Step
from prism_jobs.claims.table import render
from prism_jobs.model.devices import device, has_bfloat16

STOCK_BATCH_TOKENS = {"cpu": 3072, "cuda": 32_768}


class _Clock(TrainerCallback):
    """It runs from the end of the first update to the end of the last, which leaves out loading and saving."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, float]] = []

    def mark(self, share: float) -> None:
        self._marks.append((share, time.perf_counter()))

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.mark(state.global_step / state.max_steps)

    def rate(self, patients: float) -> float:
        (first, started), *_, (last, ended) = self._marks
        return patients * (last - first) / (ended - started)


def measure(folder: Path, body: Body) -> Figures:
    pool = Pool(folder, body.recipe._replace(primary={}))
    step = pool.reach("primary")
    subword_model, others, cases = pool.subword_primary(step), pool.others(), {}
    for name, rows in HISTORY_ROWS.items():
        histories = of_length(others, rows)
        own = _primary(pool, step, histories, body.trained[name])
        stock = _stock(subword_model, histories[: body.subword_trained[name]], folder / "stock")
        ratio = own["patientsPerSecond"] / stock["patientsPerSecond"]
        cases[name] = {"trainingVsSubword": ratio, "cell": own, "subword": stock}
    return {"cases": cases, "notRun": {}}


def _primary(pool: Pool, step: Step, histories: Histories, patients: int) -> Figures:
    """The vocabulary comes from all the histories, as in a pool, however few of them there is time to train on."""
    clock = _Clock()
    manifest = pool.run(pool.primary_on(step, histories, {"epochs": patients / len(histories)}), clock.mark)
    return {
        "patients": patients,
        "tokensEach": manifest.facts["tokens"] / len(histories),
        "patientsPerSecond": clock.rate(patients),
        "wholeStepSeconds": manifest.seconds,
    }


def _stock(model: Path, histories: Histories, scratch: Path) -> Figures:
    """The defaults, but for those that would cut histories short or slow it down."""
    disable_progress_bars()
    tokenizer, texts, clock = AutoTokenizer.from_pretrained(model), sorted(map(render, histories), key=len), _Clock()
    tokens = sum(map(len, tokenizer(texts).input_ids)) / len(texts)
    size = max(1, min(int(STOCK_BATCH_TOKENS[device().type] / tokens), len(texts)))
    texts = [render(histories[0][:1])] * size + texts  # the first update is not timed, so it may be cheap
    config = SFTConfig(
        output_dir=str(scratch),
        num_train_epochs=1,
        per_device_train_batch_size=size,
        train_sampling_strategy="sequential",
        max_length=None,
        activation_checkpointing=False,
        bf16=has_bfloat16(),
        use_cpu=device().type == "cpu",
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(model),
        config,
        train_dataset=Dataset.from_dict({"text": texts}),
        processing_class=tokenizer,
        callbacks=[clock],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return {"patients": len(histories), "tokensEach": tokens, "patientsPerSecond": clock.rate(len(texts))}
