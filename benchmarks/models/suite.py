"""The parts of the benchmark, and its headline: the lowest ratio of all cases."""

import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.models.bodies import ON_CPU, Body
from benchmarks.runs import Figures

PARTS = ("smol-votes", "tiny-votes", "smol-training", "tiny-training")  # the longest first
RATIOS = ("votesVsSubword", "trainingVsSubword", "builtinVsBestEngine", "vllmEngineVsSubword", "builtinVsMeds")
AT_ONCE = 2


def models(folder: Path, parts: tuple[str, ...] = PARTS) -> Figures:
    """A part has one core for all of its contenders, so every rate is that of one core."""
    context, cores = get_context("spawn"), sorted(os.sched_getaffinity(0))[:AT_ONCE]
    free = context.SimpleQueue()
    for core in cores:
        free.put(core)
    with ProcessPoolExecutor(len(cores), context, _take_a_core, (free,)) as workers:
        running = {part: workers.submit(run_part, part, folder, ON_CPU) for part in parts}
        return summary({part: future.result() for part, future in running.items()})


def _take_a_core(free: Any) -> None:
    os.sched_setaffinity(0, {free.get()})
    os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def run_part(part: str, folder: Path, bodies: dict[str, Body]) -> Figures:
    (body, subject), started = part.split("-"), time.monotonic()
    # Imported only now, since torch counts the cores as it loads.
    figures = import_module(f"benchmarks.models.{subject}").measure(folder / part, bodies[body])
    rounded: Figures = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.3g}"))
    rounded["seconds"] = round(time.monotonic() - started)
    print(part, json.dumps(rounded), flush=True)
    return rounded


def summary(parts: dict[str, Figures]) -> Figures:
    cases = [case for part in parts.values() for case in part["cases"].values()]
    lowest = {name: min((case[name] for case in cases if case.get(name)), default=None) for name in RATIOS}
    return lowest | {"notRun": {peer: why for part in parts.values() for peer, why in part["notRun"].items()}} | parts
