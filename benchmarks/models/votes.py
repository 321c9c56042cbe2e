"""Votes a second: PRISM's two engines, the other engines on the same model, and the subword recipe."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from benchmarks.models import meds, peers, throughput
from benchmarks.models.bodies import Body
from benchmarks.models.peers import Absent, Cases, Results
from benchmarks.models.pool import BUDGET_ROWS, HISTORY_ROWS, Histories, Pool, of_length
from benchmarks.models.serving import VLLM_SERVE, serving
from benchmarks.models.timing import MOST_PASSES, Case, Timed, Tokens, timed
from benchmarks.runs import Figures
from prism_core import pod
from prism_core.steps import Step
from prism_core.workspace import Workspace
from prism_jobs.model.encoding import Encoder
from prism_jobs.voting.builtin import BuiltinEngine
from prism_jobs.voting.client import Client
from prism_jobs.voting.engine import Engine
from prism_jobs.voting.server import stage
from prism_jobs.voting.vllm import VllmEngine

NEVER = ["CPT-0"]  # no model writes it, so every vote takes its whole budget, as nearly all do in a screening

Peer = Callable[[Path, Cases], Results]
ENGINES: dict[str, Peer] = {"vllm": peers.vllm, "llama.cpp": peers.llama_cpp, "generate": peers.generate}


def measure(folder: Path, body: Body) -> Figures:
    pool = Pool(folder, body.recipe)
    subword_model, gate = pool.subword_primary(pool.reach("primary")), pool.reach("gate")
    primary, adapter, others = pool.path(gate.reads["primary"]), pool.path(gate.reads["adapter"]), pool.others()
    histories = {name: of_length(others, rows)[: body.votes[name]] for name, rows in HISTORY_ROWS.items()}

    engine, absent = BuiltinEngine(primary, adapter, NEVER, BUDGET_ROWS), dict[str, str]()
    prompts = {name: list(map(engine.prompt, some)) for name, some in histories.items()}
    builtin = _own(engine, prompts)
    cell = {name: Case(prompts[name], list(map(len, run.written or []))) for name, run in builtin.items()}
    encoder = Encoder.load(subword_model)
    subword = {name: _in_subwords(encoder, some[: body.subword_votes[name]]) for name, some in histories.items()}

    rivals = _race(ENGINES, _merged(primary, adapter, folder / "merged"), cell, absent)
    recipe = _race({name: ENGINES[name] for name in ("vllm", "generate")}, subword_model, subword, absent)
    served = _unless_absent("vllm", partial(_served, pool, gate, prompts), absent)
    sampled = _unless_absent("MEDS-EIC-AR", partial(meds.sample, folder / "meds", engine.config, histories), absent)

    peak, cases = throughput.peak(engine.dtype), {}
    for name, run in builtin.items():
        own, needed = _rate(cell[name], run), throughput.needed(engine.config, engine.dtype, cell[name])
        best_subword = max(_rate(subword[name], runs[name]) for runs in recipe.values())
        cases[name] = {
            "votesVsSubword": own / best_subword,
            "builtinVsBestEngine": own / max(_rate(cell[name], runs[name]) for runs in rivals.values()),
            "vllmEngineVsSubword": _rate(cell[name], served[name]) / best_subword if served else None,
            "builtinVsMeds": own / _rate(*sampled[name]) if sampled else None,
            "matrixShare": needed.operations / run.seconds / peak.operations,
            "memoryShare": needed.bytes / run.seconds / peak.bytes,
            "cell": _described(cell[name], name, {"builtin": builtin, "vllmEngine": served} | rivals, run.written),
            "subword": _described(subword[name], name, recipe),
            "meds": _described(sampled[name][0], name, {"sample": {name: sampled[name][1]}}) if sampled else None,
        }
    machine = {"dtype": str(engine.dtype), "gflops": peak.operations / 1e9, "gigabytesPerSecond": peak.bytes / 1e9}
    return {"cases": cases, "machine": machine, "notRun": absent}


def _own(engine: Engine, prompts: dict[str, Tokens], most_passes: int = MOST_PASSES) -> Results:
    """PRISM's engines are not told where to stop."""

    def write(case: Case) -> Tokens:
        return [continuation.tokens for continuation in engine.continuations(case.prompts)]

    return {name: timed(write, Case(some, []), most_passes) for name, some in prompts.items()}


def _served(pool: Pool, step: Step, prompts: dict[str, Tokens]) -> Results:
    """The vllm engine, against the server that a pool would start."""
    python, models = peers.python_of("vllm"), pool.folder / "served"
    os.environ["PRISM_GPUS"] = str(int(torch.cuda.is_available()))
    stage(Workspace(step, pool.store, models), models)
    with serving([python, *VLLM_SERVE, "--config", models / pod.SERVER_CONFIG], models / "vllm.log") as url:
        client, primary = Client(step.model_copy(update={"server": url})), pool.path(step.reads["primary"])
        engine = VllmEngine(primary, client, NEVER, BUDGET_ROWS, vouch=lambda fires: None)
        return _own(engine, prompts, most_passes=1)  # a second would find its prompts cached


def _in_subwords(encoder: Encoder, histories: Histories) -> Case:
    """A written row is given the tokens of that patient's real ones, so a model that rambles costs no more."""
    counts = [round(BUDGET_ROWS * len(encoder.rows(rows)) / len(rows)) for rows in histories]
    return Case([encoder.header + encoder.rows(rows) for rows in histories], counts)


def _merged(primary: Path, adapter: Path, target: Path) -> Path:
    model: Any = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(primary), adapter, torch_device="cpu")
    model.merge_and_unload().save_pretrained(target)
    return target


def _unless_absent(peer: str, run: Callable[[], dict[str, Any]], absent: dict[str, str]) -> dict[str, Any]:
    try:
        return run()
    except Absent as reason:
        absent[peer] = str(reason)
        return {}


def _race(entrants: dict[str, Peer], model: Path, cases: Cases, absent: dict[str, str]) -> dict[str, Results]:
    finished: dict[str, Results] = {}
    for peer, run in entrants.items():
        limits = {name: min((runs[name].seconds for runs in finished.values()), default=math.inf) for name in cases}
        limited = {name: case._replace(limit=limits[name]) for name, case in cases.items()}
        if results := _unless_absent(peer, partial(run, model, limited), absent):
            if any(r.written and list(map(len, r.written)) != cases[name].counts for name, r in results.items()):
                raise RuntimeError(f"{peer} did not write the tokens that it was asked for")
            finished[peer] = results
    return finished


def _rate(case: Case, run: Timed) -> float:
    return len(case.prompts) / run.seconds


def _described(case: Case, name: str, contenders: dict[str, Results], reference: Tokens | None = None) -> Figures:
    figures: Figures = {
        "votes": len(case.prompts),
        "tokensRead": mean(map(len, case.prompts)),
        "tokensWritten": mean(case.counts),
    }
    for contender, runs in contenders.items():
        if run := runs.get(name):
            figures[contender] = {"votesPerSecond" if run.written else "votesPerSecondAtMost": _rate(case, run)}
            if reference and run.written:
                pairs = zip(run.written, reference, strict=True)
                figures[contender]["sameTokens"] = mean(_share_alike(*pair) for pair in pairs)
    return figures


def _share_alike(written: list[int], reference: list[int]) -> float:
    """Up to the first difference. Peers round otherwise, and close no row that runs on."""
    pairs = enumerate(zip(written, reference, strict=False))
    return next((at for at, (one, other) in pairs if one != other), len(reference)) / len(reference)
