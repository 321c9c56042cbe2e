"""One pool steered by each objective: how it ranks the test when shown it, and whether it writes it."""

import json
from pathlib import Path
from statistics import median
from typing import Any

import torch
from peft import PeftModel
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForCausalLM

from benchmarks.runs import Figures, example, run
from prism_core.manifests import Manifest, read_manifests
from prism_core.planner import GATE, TRAIN
from prism_core.resources.condition import Definition
from prism_core.store import open_store
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.examples.continuations import grafted, template
from prism_jobs.examples.extraction import CASES
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.step import read_examples
from prism_jobs.model.encoding import Encoder

OBJECTIVES = ("sft", "dpo", "bco")


def objectives(folder: Path) -> Figures:
    ensemble, condition, *_ = example("condition-pve.yaml")
    ensemble["spec"] = {"pools": 1, "claims": {"synthetic": {"patientsPerPool": 2000, "seed": 11}}}
    conditions = [
        condition
        | {"metadata": {"name": name}}
        | {"spec": condition["spec"] | {"training": {"objective": name, "steps": 150}, "gate": {"maxTries": 1}}}
        for name in OBJECTIVES
    ]
    failed = run(folder, [ensemble, *conditions]).get("failed", "")
    manifests, figures = read_manifests(open_store(str(folder / "out"))).values(), {}
    for adapter in (manifest for manifest in manifests if manifest.kind == "adapter"):
        name = adapter.params["training"]["objective"]
        [gate] = [m for m in manifests if m.kind == "gate" and m.inputs.keys() & adapter.outputs.keys()]
        passed = f"Condition {name} is not ready" not in failed
        figures[name] = adapter.facts | _ranking(folder / "out", adapter) | {"gate": gate.facts, "passed": passed}
        print(name, json.dumps(figures[name]), flush=True)
    return figures


def _ranking(out: Path, adapter: Manifest) -> Figures:
    """On the gate's patients, with the test's row forced after each prompt."""
    primary, rows, examples = (next(out.glob(f"pools/*/*/0/{kind}/*")) for kind in ("primary", "rows", "examples"))
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(primary), out / adapter.folder)
    encoder, marker = Encoder.load(primary), Marker(Definition.model_validate(adapter.params["definition"]))
    good = next(each for each in read_examples(examples / TRAIN) if each.kind == "GOOD")
    test = template(dict(read_timelines(rows / TRAIN))[good.patient], marker)[:1]
    histories, labels, scores, ranks = dict(read_timelines(rows / GATE)), [], [], []
    for each in read_examples(examples / GATE):
        if each.kind != "UNTESTED":
            history = histories[each.patient]
            [row] = grafted(test, history, each.cut)
            prompt = encoder.prompt(history[: each.cut], adapter.params["budgetRows"]) + encoder.frame(row)
            score, rank = _forced(model, prompt, encoder.event(row.event)[:3])
            labels.append(each.kind in CASES)
            scores.append(score)
            ranks += [rank] * labels[-1]
    return {"testAuroc": round(roc_auc_score(labels, scores), 4), "medianTestRank": median(ranks)}


def _forced(model: Any, prompt: list[int], cells: list[int]) -> tuple[float, int]:
    """The log likelihood of WHERE, WHO and WHAT, and the rank of WHAT's token in the vocabulary."""
    with torch.inference_mode():
        scores = model(torch.tensor([prompt + cells[:-1]])).logits[0, -len(cells) :].log_softmax(1)
    own = scores[range(len(cells)), cells]
    return float(own.sum()), int((scores[-1] >= own[-1]).sum())
