"""One person's record, to topics or to nothing. No number leaves this module."""

from datetime import date
from pathlib import Path

from prism_core.errors import Fault, InputError
from prism_jobs.claims.database import connect
from prism_jobs.claims.timelines import select_timelines
from prism_jobs.forecast import guardrail
from prism_jobs.forecast.cohort import question_of
from prism_jobs.forecast.forecaster import Forecaster, Records


def advise(forecaster: Forecaster, records: Records, patient: str | None, as_of: date | None, scratch: Path) -> str:
    calibration = forecaster.calibration
    topics, settings, name = calibration.topics(), calibration.settings, records.location
    with connect(scratch) as db:
        if forecaster.read(db, records, scratch) > 1 and patient is None:
            raise InputError(f"{name}: holds several people; say whose record it is with --patient")
        found = list(select_timelines(db, "patient_id = coalesce(?, patient_id)", patient))
    if not found:
        raise InputError(
            f"{name}: no rows of that patient may be shown to the model; give the patient_id exactly as the claims "
            "write it, and check the rows' provenance and the exclusion list"
        )
    question = question_of(found[0].rows, as_of or found[0].rows[-1].day, settings, calibration.outcomes)
    forecaster.check_day(question.as_of)
    if len(question.history) < settings.min_history_rows:
        raise InputError(f"{name}: a forecast takes {settings.min_history_rows} rows or more; give the whole record")
    model = forecaster.load()
    known, events = set(model.encoder.codes), [model.encoder.event(row.event) for row in question.history]
    if known and 2 * sum(map(known.isdisjoint, events)) > len(events):
        raise InputError(f"{name}: the model knows no code of most rows; give a record coded as its own claims were")
    answers = calibration.answer(calibration.sampler(model).estimate([question]))
    asked = [place for place in topics if question.asked[place]]
    if asked and answers.unfinished[0, asked].all():
        raise Fault(
            f"{name}: no forecast could be made, as the model could not continue this record. That says nothing about "
            "anyone's health. Check its sex and birth year, and that --as-of is not long after its last day"
        )
    return guardrail.message(topics[place] for place in asked if answers.raised[0, place])
