"""Prompts for an evaluation: every pool's examples, samples of them for the ablations, and the reserve's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from prism_core.errors import InputError
from prism_core.resources.condition import Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import Strata, listed_for, provenance_facts, strata, trained_on_machine_rows
from prism_jobs.claims.database import Database, first
from prism_jobs.claims.drug_classes import other_classes
from prism_jobs.claims.partition import has_reserve, pooled_snapshot
from prism_jobs.claims.timelines import IN_RESERVE, select_timelines
from prism_jobs.examples.extraction import CASES, day_start, extract
from prism_jobs.examples.marking import Marker
from prism_jobs.synth.lead_ups import LEAD_UP
from prism_jobs.voting.standing import PRESENT, judge_standing
from prism_jobs.voting.tickets import REGION, RESERVE, STEERED, UNSTEERED, Question, issue

_WITHOUT_LEAD_UP = f"""pool = ? AND patient_id IN (SELECT patient_id FROM marks) AND NOT EXISTS (
    FROM marks m WHERE mark IN {LEAD_UP}
    AND (m.patient_id, m.service_date, m.code) = (e.patient_id, e.service_date, e.code))"""


def build(work: Workspace) -> Facts:
    params, pools = work.params, work.params["pools"]
    untested, ablations = (math.ceil(params[name] / pools) for name in ("untestedSample", "ablationSample"))
    members = Counter({"all": 0, "screenable": 0})
    with pooled_snapshot(work.fetch("snapshot"), params, work.scratch, listed_for(work)) as db:
        if problem := trained_on_machine_rows(db, params, "source_events"):
            raise InputError(problem)
        judge_standing(db)
        weakest = strata(db)
        marker = Marker(Definition.model_validate(params["definition"]), other_classes(db))
        for pool in range(pools):
            questions = list(_questions(db, pool, marker, untested, members, weakest))
            main = [question for question in questions if question.trial == "main"]
            stripped = _sample((question for question in questions if question.trial != "main"), ablations)
            issue(work, STEERED, pool, [*main, *stripped])
            issue(work, UNSTEERED, pool, (q._replace(trial="adapterOff") for q in _sample(main, ablations)))
            if has_reserve(params):
                issue(work, RESERVE, pool, _reserve(db, pool, marker, untested, weakest))
            work.progress((pool + 1) / pools)
        patients, last_date = first(db, "SELECT count(DISTINCT patient_id), max(service_date) FROM events")
        excluded, in_region = first(db, "SELECT (SELECT count(*) FROM listed), count(*) FROM patients WHERE in_region")
        provenance = provenance_facts(db, params)
    return {
        "claims": {
            "digest": work.step.reads["snapshot"].digest,
            "lastDate": str(last_date),
            "patients": patients,
        },
        "members": dict(members),
        "reserveShare": params.get("reserveShare", 0),
        "region": {"name": params["reserveRegion"], "patients": in_region} if "reserveRegion" in params else None,
        "excluded": excluded,
        "provenance": provenance,
    }


def _questions(
    db: Database, pool: int, marker: Marker, untested: int, members: Counter[str], weakest: Strata
) -> Iterator[Question]:
    present = {patient for (patient,) in db.execute(f"SELECT patient FROM patients WHERE {PRESENT}", [pool]).fetchall()}
    members["all"] += len(present)
    # Marks exist for synthetic worlds only, and serve this one ablation.
    without_lead_up = dict(select_timelines(db, _WITHOUT_LEAD_UP, pool))
    for timeline in select_timelines(db, "pool = ?", pool):
        for example in extract(timeline, marker).examples:
            if example.kind == "UNTESTED":
                members["screenable"] += timeline.patient in present
                if (untested := untested - 1) < 0:
                    continue
            provenance, is_member = weakest[pool, timeline.patient], timeline.patient in present
            yield Question(timeline.rows[: example.cut], kind=example.kind, provenance=provenance, is_member=is_member)
            if example.kind in CASES and (rows := without_lead_up.get(timeline.patient)):
                cut = day_start(rows, timeline.rows[example.cut].day)
                if cut >= marker.definition.min_history_rows:
                    yield Question(rows[:cut], "leadUpStripped", example.kind)


def _reserve(db: Database, home: int, marker: Marker, untested: int, weakest: Strata) -> Iterator[Question]:
    """One example for each patient whose test tells what the answer should be, and a sample of the region's members."""
    query = "SELECT patient, reason ISNULL FROM patients JOIN standing USING (patient_id) WHERE in_region AND home = ?"
    region = dict(db.execute(query, [home]).fetchall())
    for timeline in select_timelines(db, IN_RESERVE, home):
        tested, examples, _ = extract(timeline, marker)
        if examples and (tested or (region.get(timeline.patient) and (untested := untested - 1) >= 0)):
            trial, provenance = REGION if timeline.patient in region else RESERVE, weakest[None, timeline.patient]
            yield Question(timeline.rows[: examples[0].cut], trial, examples[0].kind, provenance=provenance)


def _sample(questions: Iterable[Question], each: int) -> Iterator[Question]:
    """The first few of each kind, which is a fair sample: patients come in the order of a hash."""
    seen = Counter[str | None]()
    for question in questions:
        seen[question.kind] += 1
        if seen[question.kind] <= each:
            yield question
