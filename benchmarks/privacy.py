"""One pool trained with and without differential privacy: what it gives away, and whom it finds."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score, roc_curve
from transformers import AutoModelForCausalLM

from benchmarks.runs import Figures, example, run, thinned_world
from prism_core.manifests import read_manifests
from prism_core.planner import GATE, TRAIN
from prism_core.store import open_store
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.extraction import CASES
from prism_jobs.examples.step import read_examples
from prism_jobs.model.encoding import Encoder
from prism_jobs.voting.builtin import BuiltinEngine

SEED, EPSILON = 41, 8
KEPT = {"GOOD": 450, "BAD": 450, "NOPE": 900, "": 600}
ATTACKED, ATTACKED_ROWS = 600, 100
OLDER = 60


def privacy(folder: Path) -> Figures:
    """A third of the pool is its gate slice. Those are the attack's non-members, and the subgroups' patients."""
    thinned_world(folder / "claims", "pve", 7500, SEED, KEPT)
    ensemble, condition, *_ = example("condition-pve.yaml")
    figures: Figures = {}
    for name, settings in {"plain": {}, "private": {"differential": {"epsilon": EPSILON}}}.items():
        ensemble["spec"] = {"pools": 1, "gateShare": 0.33, "claims": {"uri": "../claims"}, "privacy": settings}
        outcome, out = run(folder / name, [ensemble, condition]), folder / name / "out"
        steps = sorted(read_manifests(open_store(str(out))).values(), key=lambda step: step.finished)
        last = {step.kind: step for step in steps}
        primary, adapter, examples = (out / last[kind].folder for kind in ("primary", "adapter", "examples"))
        rows = next(out.glob("pools/*/*/0/rows/*"))
        figures[name] = {
            "seconds": outcome["seconds"],
            "epsilon": last["adapter"].facts.get("epsilon"),
            "gate": last["gate"].facts | {"passed": "failed" not in outcome},
            "membership": _membership(primary, rows),
            "subgroups": _subgroups(BuiltinEngine(primary, adapter, condition["spec"]["test"], 10), rows, examples),
        }
        print(name, json.dumps(figures[name]), file=sys.stderr, flush=True)
    return figures


def _membership(primary: Path, rows: Path) -> Figures:
    """Two attacks on the primary: a record's mean loss, and that of its least likely fifth, where memory shows most."""
    model, encoder = AutoModelForCausalLM.from_pretrained(primary), Encoder.load(primary)
    members, scores = [], defaultdict[str, list[float]](list)
    for file in (TRAIN, GATE):
        for _, history in list(read_timelines(rows / file))[:ATTACKED]:
            tokens = torch.tensor(encoder.prompt(history[:ATTACKED_ROWS], 0))
            with torch.inference_mode():
                logits = model(tokens[None, :-1]).logits[0]
            losses = torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none").sort().values
            members.append(file == TRAIN)
            scores["loss"].append(-float(losses.mean()))
            scores["leastLikely"].append(-float(losses[-len(losses) // 5 :].mean()))

    def success(score: list[float]) -> Figures:
        false, true, _ = roc_curve(members, score)
        return {
            "auroc": round(roc_auc_score(members, score), 3),
            "foundAt1PercentFalse": round(true[false <= 0.01].max(), 3),
        }

    return {"records": len(members)} | {attack: success(score) for attack, score in scores.items()}


def _subgroups(engine: BuiltinEngine, rows: Path, examples: Path) -> Figures:
    histories = dict(read_timelines(rows / GATE))
    asked = [each for each in read_examples(examples / GATE) if each.kind != "UNTESTED"]
    prompts = [histories[each.patient][: each.cut] for each in asked]
    fired, cases = np.array(engine.fires(list(map(engine.prompt, prompts)))), np.array([e.kind in CASES for e in asked])
    figures: Figures = {}
    for group in sorted({group for prompt in prompts for group in _groups(prompt[-1])}):
        within = np.array([group in _groups(prompt[-1]) for prompt in prompts])
        sides = {"cases": fired[within & cases], "controls": fired[within & ~cases]}
        figures[group] = {side: [int(fires.sum()), len(fires)] for side, fires in sides.items()}
    return figures


def _groups(last: Row) -> tuple[str, str]:
    return last.sex, f"{OLDER} and over" if last.age >= OLDER else f"under {OLDER}"
