"""A labelled cohort's forecasts, in the form that `meds-evaluation` reads, and the report on them."""

import json
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prism_core.errors import InputError
from prism_jobs.claims.admission import ON_THE_LIST
from prism_jobs.claims.database import connect, first
from prism_jobs.claims.meds_export import number_subjects
from prism_jobs.forecast.calibrate import Watch, calibrators
from prism_jobs.forecast.calibration import REPORT
from prism_jobs.forecast.cohort import Cohort, patients_in
from prism_jobs.forecast.conformal import Answers
from prism_jobs.forecast.forecaster import Records
from prism_jobs.forecast.primary import Primary
from prism_jobs.forecast.report import Figures, report_on
from prism_jobs.forecast.sampling import Estimates
from prism_jobs.forecast.settings import MAX_PATIENTS, Task

PREDICTIONS, DETAILS = "predictions", "details"


def predict(primary: Primary, records: Records, as_of: date | None, folder: Path, watch: Watch) -> Figures:
    settings, forecaster = primary.settings, primary.forecaster()
    calibration = forecaster.calibration
    if as_of:
        forecaster.check_day(as_of)
    with primary.patients() as db:
        met = " OR ".join((f"pool = {settings.pool}", *calibrators(settings.pool)))
        used = {name for [name] in db.execute(f"SELECT patient_id FROM patients WHERE {met}").fetchall()}
    with connect(primary.scratch) as db:
        if (count := forecaster.read(db, records, primary.scratch)) > MAX_PATIENTS:
            raise InputError(f"{records.location}: {count:,} patients, where {MAX_PATIENTS:,} is the most; split them")
        number_subjects(db, folder)
        subjects = dict(db.execute("SELECT patient_id, subject_id FROM meds_subjects").fetchall())
        left_out = +Counter({ON_THE_LIST: first(db, "SELECT count(*) FROM listed")[0]})
        cohort = Cohort(list(patients_in(db, "true", settings, calibration.outcomes, left_out, as_of, used)), left_out)
    if not cohort.patients:
        raise InputError(
            f"{records.location}: the cohort has {cohort.describe()}; give other patients, with their claims from "
            "both before and after the day of the forecast"
        )
    for question in cohort.questions:
        forecaster.check_day(question.as_of)
    sampler = calibration.sampler(forecaster.load())
    estimates = sampler.estimate(cohort.questions, watch("Forecasting", len(cohort.patients)))
    answers = calibration.answer(estimates)
    _write(folder, settings.tasks, cohort, [subjects[patient.id] for patient in cohort.patients], estimates, answers)
    report = report_on(cohort, answers, settings, calibration.primary)
    (folder / REPORT).write_text(json.dumps(report, indent=1))
    return report


def _write(
    folder: Path, tasks: list[Task], cohort: Cohort, subjects: list[int], estimates: Estimates, answers: Answers
) -> None:
    """The schema of predictions is closed and allows no abstention, so all else goes in a file of its own."""
    keys = {
        "subject_id": pa.array(subjects, pa.int64()),
        "prediction_time": pa.array([question.as_of for question in cohort.questions]).cast(pa.timestamp("us")),
    }
    ids, labelled, labels = [patient.id for patient in cohort.patients], cohort.labelled, cohort.labels
    said = np.where(answers.abstained, "abstained", np.where(answers.raised, "yes", "no"))
    for place, task in enumerate(tasks):
        predictions = {
            "boolean_value": labels[:, place],
            "predicted_boolean_value": answers.raised[:, place],
            "predicted_boolean_probability": answers.probability[:, place].astype(np.float32),
        }
        details = {"patient_id": ids, "answer": said[:, place]}
        details |= {name: pa.array(part[:, place], from_pandas=True) for name, part in estimates._asdict().items()}
        for kind, columns, chosen in (
            (PREDICTIONS, predictions, labelled & ~answers.unfinished),
            (DETAILS, details, labelled),
        ):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(keys | columns).filter(chosen[:, place]), folder / kind / f"{task.name}.parquet")
