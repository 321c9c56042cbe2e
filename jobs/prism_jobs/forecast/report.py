"""How well a cohort was forecast, in all and by subgroup, and whether that is well enough to be released."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from prism_jobs.claims.admission import PROVENANCES
from prism_jobs.claims.table import on_day
from prism_jobs.evidence.subgroups import AGE_BANDS, MIN_CELL, OTHER, SEXES, Cell, suppress
from prism_jobs.forecast.cohort import Cohort
from prism_jobs.forecast.conformal import Answers
from prism_jobs.forecast.settings import Settings

DIGITS = 5
NO_REGION = "not given"

Figures = dict[str, Any]


def report_on(cohort: Cohort, answers: Answers, settings: Settings, primary: str) -> Figures:
    divisions, tasks = _divisions(cohort), {}
    asked, labelled, labels = cohort.asked, cohort.labelled, cohort.labels
    for place, task in enumerate(settings.tasks):
        chosen = labelled[:, place]
        own, truth = Answers(*(part[chosen, place] for part in answers)), labels[chosen, place]
        tasks[task.name] = {
            "hadItAlready": int((~asked[:, place]).sum()),
            "censored": int((asked[:, place] & ~chosen).sum()),
            "all": _in_all(own, truth),
            "by": {name: _by_group(own, truth, groups[chosen]) for name, groups in divisions.items()},
        }
    return {
        "primary": primary,
        "nominalCoverage": settings.coverage,
        "patients": len(cohort.patients),
        "leftOut": dict(cohort.left_out),
        "tasks": tasks,
    }


def failures_of(figures: Figures, settings: Settings) -> Iterator[str]:
    """What keeps a task from personal use, given its figures for the held-out region."""
    release = settings.release
    if min(figures["cases"], figures["patients"] - figures["cases"]) < MIN_CELL or figures["auroc"] is None:
        yield f"the region has fewer than {MIN_CELL} cases, or non-cases, to judge by"
        return
    if figures["auroc"] < release.min_auroc:
        yield f"its AUROC is {figures['auroc']:.3f}, under {release.min_auroc:g}"
    least = round(settings.coverage - release.max_shortfall, DIGITS)
    for key, label in (("caseCoverage", "cases"), ("nonCaseCoverage", "non-cases")):
        if figures[key] < least:
            yield f"it covers {figures[key]:.1%} of {label}, under {least:.1%}"
    if figures["abstained"] > release.max_abstained:
        yield f"it abstains on {figures['abstained']:.1%}, over {release.max_abstained:.1%}"
    if not figures["casesAmongRaised"]:  # an abstention covers its label, and futures disagree most where risk is high
        yield "it answers yes for no case, so it could only be silent"


def _divisions(cohort: Cohort) -> dict[str, np.ndarray]:
    """The name of each patient's group."""
    people = [on_day(rows[-1], day, rows[-1].event) for rows, day, _ in cohort.questions]
    bands = np.digitize([person.age for person in people], list(AGE_BANDS.values())[1:])
    return {
        "region": np.array([patient.region or NO_REGION for patient in cohort.patients]),
        "age": np.array(list(AGE_BANDS))[bands],
        "sex": np.array([person.sex if person.sex in SEXES else OTHER for person in people]),
        "provenance": np.array([patient.provenance for patient in cohort.patients]),
    }


def _covered(answers: Answers, truth: np.ndarray) -> np.ndarray:
    return np.where(truth, answers.holds_yes, answers.holds_no)


def _in_all(answers: Answers, truth: np.ndarray) -> Figures:
    covered = _covered(answers, truth)
    shares = {
        "coverage": covered,
        "caseCoverage": covered[truth],
        "nonCaseCoverage": covered[~truth],
        "coverageWhenAnswered": covered[~answers.abstained],
        "setSize": 1 + (answers.holds_yes & answers.holds_no),
        "abstained": answers.abstained,
        "disagreed": answers.disagreed,
        "unfinished": answers.unfinished,
        "raised": answers.raised,
        "casesAmongRaised": truth[answers.raised],
    }
    means = {name: round(float(each.mean()), DIGITS) if len(each) else None for name, each in shares.items()}
    return {"patients": len(truth), "cases": int(truth.sum())} | _scores(answers.probability, truth, 1) | means


def _by_group(answers: Answers, truth: np.ndarray, groups: np.ndarray) -> dict[str, Figures | None]:
    """A share that would tell of fewer than MIN_CELL people is given as a range, or not at all."""
    known = [*AGE_BANDS, *PROVENANCES]
    names = sorted(set(groups.tolist()), key=lambda name: (known.index(name) if name in known else len(known), name))
    members = {name: groups == name for name in names}
    shown = {
        key: suppress({name: Cell(int(own.sum()), int(flags[own].sum())) for name, own in members.items()})
        for key, flags in (("rate", truth), ("coverage", _covered(answers, truth)), ("abstained", answers.abstained))
    }
    found: dict[str, Figures | None] = {}
    for name, own in members.items():
        shares = {key: _share(cells[name]) for key, cells in shown.items()}
        if any(share is not None for share in shares.values()):
            scored = own & isinstance(shares["rate"], float)
            found[name] = {"patients": int(own.sum())} | _scores(answers.probability[scored], truth[scored]) | shares
    # A region is named only if it is shown: one person's may be a shifted column.
    return found | ({"others": None} if len(found) < len(members) else {})


def _share(cell: dict[str, Any] | None) -> float | list[float] | None:
    if cell is None:
        return None
    if cell["suggested"] is None:
        return [round(bound / cell["patients"], DIGITS) for bound in cell["between"]]
    return float(round(cell["suggested"] / cell["patients"], DIGITS))


def _scores(probability: np.ndarray, truth: np.ndarray, fewest: int = MIN_CELL) -> Figures:
    """Over everyone who has a probability, abstained on or not."""
    known = ~np.isnan(probability)
    enough = min(truth[known].sum(), (~truth[known]).sum()) >= fewest
    metrics = {"auroc": roc_auc_score, "averagePrecision": average_precision_score, "brier": brier_score_loss}
    return {
        name: round(float(metric(truth[known], probability[known])), DIGITS) if enough else None
        for name, metric in metrics.items()
    }
