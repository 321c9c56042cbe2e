"""MEDS-EIC-AR on the same patients, through its own preprocessing, with a model of the same shape."""

from datetime import datetime, time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.models.peers import ask, python_of, run_in
from benchmarks.models.pool import BUDGET_ROWS, Histories
from benchmarks.models.timing import Case, Timed
from prism_jobs.claims.table import codes_in, event_text
from prism_jobs.model.devices import has_bfloat16

SHAPE = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")


def sample(folder: Path, config: dict[str, Any], histories: dict[str, Histories]) -> dict[str, tuple[Case, Timed]]:
    """It writes as many of its own tokens as the budget's rows take, at each patient's rate."""
    python, subjects, cases = python_of("meds"), Histories(), dict[str, dict[int, float]]()
    for name, some in histories.items():
        cases[name] = {subject: BUDGET_ROWS / len(rows) for subject, rows in enumerate(some, len(subjects))}
        subjects += some
    _write_dataset(folder / "raw", subjects)
    places = (
        f"{role}_dir={folder / name}" for role, name in (("input", "raw"), ("intermediate", "mid"), ("output", "out"))
    )
    run_in(
        python, python.with_name("MEICAR_process_data"), *places, MIN_SUBJECTS_PER_CODE="1", MIN_EVENTS_PER_SUBJECT="1"
    )
    arguments = {
        "cohort": folder / "out",
        "body": {name: config[name] for name in SHAPE},
        "precisions": ["32-true", "bf16-true"] if has_bfloat16() else ["32-true"],
        "cases": cases,
    }
    return {name: (Case(*case), Timed(*run)) for name, (case, run) in ask(python, "meds_eic_ar", arguments).items()}


def _write_dataset(folder: Path, subjects: Histories) -> None:
    """Services, and each day's diagnoses once. Place and provider are no codes in MEDS, so it is spared them."""
    events = dict.fromkeys(
        (subject, datetime.combine(row.day, time()), code)
        for subject, rows in enumerate(subjects)
        for row in rows
        for code in codes_in(event_text(("", "", *row.event[2:])))
    )
    table = pa.table(list(zip(*events, strict=True)), ["subject_id", "time", "code"])
    table = table.append_column("numeric_value", pa.nulls(len(table), pa.float32()))
    splits = pa.table({"subject_id": range(len(subjects)), "split": ["train"] * len(subjects)})
    for name, content in (("data/train/0", table), ("metadata/subject_splits", splits)):
        (path := folder / f"{name}.parquet").parent.mkdir(parents=True)
        pq.write_table(content, path)
    (folder / "metadata/dataset.json").write_text("{}")
