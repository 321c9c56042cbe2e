"""The forecast example on a seed of its own, judged on its held-out region against the risks that the world knows."""

import json
import os
import shutil
import sys
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.runs import EXAMPLES, Figures, example, prism, read_csv, run
from prism_jobs.claims.table import codes_of
from prism_jobs.forecast.calibrate import REGION, calibrate, held_out
from prism_jobs.forecast.calibration import Calibration
from prism_jobs.forecast.cohort import Cohort
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.primary import Primary
from prism_jobs.forecast.sampling import Question, Sampler
from prism_jobs.forecast.settings import Estimator, Sampling, Task

SEED = 41  # it was developed on others
HEADLINES = ("coverage", "caseCoverage", "coverageWhenAnswered", "abstained", "setSize")
COMPARED_PATIENTS = 192
# Without leads, the variance comes from the few futures that near the outcome, so it takes more to measure.
COMPARED: dict[str, tuple[Estimator, int]] = {
    "counting": ("counting", 16),
    "reachWithoutLeads": ("reach", 16),
    "scope": ("scope", 8),
    "reach": ("reach", 8),
}
TREES = {"max_iter": 150, "learning_rate": 0.04, "max_depth": 3, "l2_regularization": 5, "random_state": 0}


def forecast(folder: Path) -> Figures:
    """PRISM_SEED gives another world. Each headline is the mean over the tasks."""
    [ensemble], seed = example("forecast/ensemble.yaml"), int(os.environ.get("PRISM_SEED", SEED))
    world = ensemble["spec"]["claims"]["synthetic"]
    prism(
        "synth", "--out", folder / "world", "--world", "risks", "--patients", world["patientsPerPool"], "--seed", seed
    )
    ensemble["spec"]["claims"] = {"uri": "world"}
    trained = run(folder, [ensemble])
    (folder / "prism.yaml").rename(folder / "ensemble.yaml")
    primary = Primary(Path(shutil.copy(EXAMPLES / "forecast/outcomes.yaml", folder)), folder / "out", folder / "tmp")
    started = time.monotonic()
    calibration, report, answers = calibrate(primary, lambda stage, total: lambda done: None)
    seconds = {"training": trained["seconds"], "calibrating": round(time.monotonic() - started)}
    assert report and answers
    with primary.patients() as db:
        region = held_out(primary, db, calibration.outcomes, REGION)
        training = held_out(primary, db, calibration.outcomes, "pool = 0 AND NOT in_gate")

    settings, tasks = primary.settings, {}
    names = [settings.outcomes[task.outcome].name for task in settings.tasks]
    rivals = {
        "boosting": _boosted(training, region),
        "ceiling": _true_risks(folder / "world/truth.csv", region, names, settings.tasks),
    }
    for place, task in enumerate(settings.tasks):
        chosen = region.labelled[:, place] & ~answers.unfinished[:, place]
        tasks[task.name] = own = report["tasks"][task.name]["all"] | {"failures": calibration.failures[task.name]}
        for name, chances in rivals.items():
            pair = region.labels[chosen, place], chances[chosen, place]
            own[name] = {"auroc": round(roc_auc_score(*pair), 4), "brier": round(brier_score_loss(*pair), 5)}
        print(task.name, json.dumps(own), file=sys.stderr, flush=True)

    rarest = min(settings.tasks, key=lambda task: (-task.days, tasks[task.name]["cases"]))
    estimators = _compare(primary, calibration, region.questions[:COMPARED_PATIENTS], rarest)
    figures = {name: round(float(np.mean([own[name] for own in tasks.values()])), 4) for name in HEADLINES}
    aurocs = {name: [own.get(name, own)["auroc"] for own in tasks.values()] for name in ("forecast", *rivals)}
    return figures | {
        "nominalCoverage": settings.coverage,
        "reachTokenSaving": estimators["reach"]["tokenSaving"],
        "auroc": {name: round(float(np.mean(own)), 4) for name, own in aurocs.items()},
        "rareOutcome": {"task": rarest.name, **estimators},
        "patients": {"calibration": report["calibratedOn"]["patients"], "region": report["patients"]},
        "seconds": seconds,
        "tasks": tasks,
    }


def _compare(primary: Primary, calibration: Calibration, questions: list[Question], task: Task) -> Figures:
    """What each estimator takes for one precision: a future's variance about its patient's mean, times its tokens."""
    model, found = primary.load(), {}
    outcomes = Outcomes([primary.settings.outcomes[task.outcome].codes], {})
    for name, (estimator, futures) in COMPARED.items():
        settings = Sampling(estimator=estimator, min_futures=futures, max_futures=futures)
        leads = calibration.leads if name in ("scope", "reach") else []
        sampler = Sampler(model, outcomes, leads, [task._replace(outcome=0)], settings)
        estimates = sampler.estimate([question._replace(asked=[True]) for question in questions])
        found[name] = {
            "chance": float(np.nanmean(estimates.chance)),
            "variance": float(np.nanmean(estimates.error**2 * estimates.futures)),
            "tokens": sampler.tokens / float(estimates.futures.sum()),
        }
    costs = {name: own["variance"] * own["tokens"] for name, own in found.items()}
    return {
        name: {key: round(value, 6) for key, value in own.items()}
        | {"tokenSaving": round(costs["counting"] / costs[name], 2)}
        for name, own in found.items()
    }


def _boosted(training: Cohort, region: Cohort) -> np.ndarray:
    """A model for each task, fitted to the labels of the patients that the primary trained on."""
    table = DictVectorizer(sparse=False)
    known, new = (
        table.fit_transform(map(_features, training.questions)),
        table.transform(map(_features, region.questions)),
    )
    models = (
        HistGradientBoostingClassifier(**TREES).fit(known[chosen], labels[chosen])
        for labels, chosen in zip(training.labels.T, training.labelled.T, strict=True)
    )
    return np.column_stack([model.predict_proba(new)[:, 1] for model in models])


def _features(question: Question) -> dict[str, float]:
    """Age, sex, and of each code its count and how lately it occurred."""
    rows = question.history
    ago = {f"last {code}": (question.as_of - row.day).days for row in rows for code in codes_of(row.event)}
    counts = Counter(code for row in rows for code in codes_of(row.event))
    return {"age": rows[-1].age, rows[-1].sex: 1, **counts} | {name: 1 / (1 + days) for name, days in ago.items()}


def _true_risks(truth: Path, region: Cohort, names: list[str], tasks: list[Task]) -> np.ndarray:
    stays = defaultdict[tuple[str, str], list[dict[str, str]]](list)
    for line in read_csv(truth):
        stays[line["patient_id"], line["outcome"]].append(line)

    def risk(own: list[dict[str, str]], day: str, task: Task) -> float:
        return float(own[bisect_right(own, day, key=lambda line: line["since"]) - 1][f"within_{task.days}"])

    return np.array(
        [
            [
                risk(stays[each.id, name], str(each.question.as_of), task)
                for name, task in zip(names, tasks, strict=True)
            ]
            for each in region.patients
        ]
    )
