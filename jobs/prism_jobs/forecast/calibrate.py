"""Calibrating a primary on patients that it never trained on, and judging it on the held-out region."""

import json
from collections import Counter
from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from prism_core.errors import Fault, InputError
from prism_core.planner import GATE, TRAIN
from prism_jobs.claims.admission import shown_by
from prism_jobs.claims.database import Database
from prism_jobs.claims.drug_classes import other_classes
from prism_jobs.claims.partition import slice_of
from prism_jobs.forecast.calibration import CALIBRATION, REPORT, Calibration
from prism_jobs.forecast.cohort import Cohort, patients_in
from prism_jobs.forecast.conformal import Answers, fewest_of_each_label, fit_rule, scores_of
from prism_jobs.forecast.leads import find_leads
from prism_jobs.forecast.matching import Outcomes
from prism_jobs.forecast.primary import Primary
from prism_jobs.forecast.report import Figures, failures_of, report_on
from prism_jobs.forecast.sampling import Sampler
from prism_jobs.forecast.settings import MAX_PATIENTS

REGION = "in_region"
NO_REGION = "the Ensemble holds no region out; set its spec.reserveRegion, and run it again"

Watch = Callable[[str, int], Callable[[int], None]]
"""Told of a stage and how many patients it has, it gives what to call as they are finished."""


class Judged(NamedTuple):
    calibration: Calibration
    report: Figures | None
    answers: Answers | None


def calibrators(pool: int) -> tuple[str, str]:
    """The pool's own gate slice and the reserve. Nothing crosses a pool, so other pools' patients are not used."""
    return f"pool = {pool} AND in_gate", f"pool ISNULL AND NOT {REGION}"


def held_out(primary: Primary, db: Database, outcomes: Outcomes, *conditions: str) -> Cohort:
    settings, left_out = primary.settings, Counter[str]()
    found = (patients_in(db, condition, settings, outcomes, left_out) for condition in conditions)
    return Cohort(list(islice(chain.from_iterable(found), settings.max_patients)), left_out)


def calibrate(primary: Primary, watch: Watch) -> Judged:
    settings = primary.settings
    with primary.patients() as db:
        outcomes = Outcomes([outcome.codes for outcome in settings.outcomes], other_classes(db))
        cohort = held_out(primary, db, outcomes, *calibrators(settings.pool))
        region = held_out(primary, db, outcomes, REGION)
        _check(primary, cohort, outcomes)
        # Leads are counted without noise, so they must not come from patients whom differential privacy covers.
        timelines = slice_of(db, settings.pool, GATE if primary.is_private else TRAIN)
        leads = find_leads((rows for _, rows in islice(timelines, MAX_PATIENTS)), primary.encoder, outcomes)
    sampler, labels = Sampler(primary.load(), outcomes, leads, settings.tasks, settings.sampling), cohort.labels
    estimates = sampler.estimate(cohort.questions, watch("Calibrating", len(cohort.patients)))
    scores = scores_of(estimates.chance, settings.tasks)
    usable = cohort.labelled & ~np.isnan(scores)
    if task := _starved(primary, usable, labels):
        raise Fault(
            f"{task} cannot be calibrated: {estimates.unfinished.max(1).mean():.0%} of the primary's futures broke "
            "off before the horizon. Raise the Ensemble's training.epochs or model.contextTokens, or shorten withinDays"
        )
    calibration = Calibration(
        settings=settings,
        pool=primary.pool,
        primary=primary.digest,
        first_date=primary.first_date,
        last_date=primary.last_date,
        provenance=shown_by(primary.division),
        classes=outcomes.classes,
        leads=leads,
        rules=[
            fit_rule(own[chosen], truth[chosen], settings.coverage)
            for own, truth, chosen in zip(scores.T, labels.T, usable.T, strict=True)
        ],
        failures={task.name: [] for task in settings.tasks},
    )
    judged = judge(primary, calibration, sampler, region, watch)
    if judged.report:
        judged.report["calibratedOn"] = {"patients": len(cohort.patients), "leftOut": dict(cohort.left_out)}
        primary.store.write(primary.folder + REPORT, json.dumps(judged.report, indent=1).encode())
    primary.store.write(primary.folder + CALIBRATION, judged.calibration.model_dump_json(indent=1).encode())
    return judged


def judge(primary: Primary, calibration: Calibration, sampler: Sampler, region: Cohort, watch: Watch) -> Judged:
    """A task that has failed before stays failed."""
    settings, report, answers = calibration.settings, None, None
    if region.patients:
        answers = calibration.answer(sampler.estimate(region.questions, watch("Held-out region", len(region.patients))))
        report = report_on(region, answers, settings, calibration.primary)
        found = {name: list(failures_of(own["all"], settings)) for name, own in report["tasks"].items()}
    else:
        reason = f"the held-out region has {region.describe()}" if "reserveRegion" in primary.division else NO_REGION
        found = {name: [reason] for name in calibration.failures}
    failures = {name: calibration.failures[name] or own for name, own in found.items()}
    return Judged(calibration.model_copy(update={"failures": failures}), report, answers)


def _check(primary: Primary, cohort: Cohort, outcomes: Outcomes) -> None:
    settings, listed = primary.settings, primary.encoder.listed
    if not cohort.patients:
        raise InputError(
            f"{primary.file}: there is nobody to calibrate on: {cohort.describe()}; "
            "shorten withinDays, lower minHistoryRows, or train on longer histories"
        )
    if task := _starved(primary, cohort.labelled, cohort.labels):
        raise InputError(
            f"{primary.file}: {task} has fewer than {fewest_of_each_label(settings.coverage)} cases, or non-cases, "
            f"among the {len(cohort.patients):,} patients to calibrate on; check its codes, leave that horizon out of "
            "withinDays, or raise the Ensemble's gateShare or reserveShare"
        )
    if listed is not None:
        writable = outcomes.among(outcomes.named_in(listed))
        for place, outcome in enumerate(settings.outcomes):
            if place not in writable:
                raise InputError(
                    f"{primary.file}: the primary cannot write {outcome.name}, whose codes it generalises; "
                    "list them in the Ensemble's privacy.keep"
                )


def _starved(primary: Primary, chosen: np.ndarray, labels: np.ndarray) -> str | None:
    """The first task that has too few of one label."""
    counts = np.minimum((chosen & labels).sum(0), (chosen & ~labels).sum(0))
    fewest, tasks = fewest_of_each_label(primary.settings.coverage), primary.settings.tasks
    return next((task.name for task, count in zip(tasks, counts, strict=True) if count < fewest), None)
