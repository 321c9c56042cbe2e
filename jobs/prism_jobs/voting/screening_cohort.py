"""Prompts for a screening: each eligible member's whole history, once it is clear that the models can read it."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from prism_core.errors import InputError
from prism_core.resources.condition import Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import (
    ON_THE_LIST,
    Strata,
    admit,
    listed_for,
    provenance_facts,
    shown_by,
    strata,
    trained_on_machine_rows,
)
from prism_jobs.claims.database import Database, connect, first
from prism_jobs.claims.drug_classes import other_classes
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.sources import edition
from prism_jobs.claims.timelines import END_QUANTILE, assign_pools, select_timelines
from prism_jobs.examples.coverage import drug_rows, missed_codes, planted_codes, unmapped_drugs
from prism_jobs.examples.drawing import HORIZON
from prism_jobs.examples.extraction import SHORT_HISTORY, marked_rows
from prism_jobs.examples.marking import Marker
from prism_jobs.snapshot import locate, mapping_of
from prism_jobs.voting.standing import DEPARTED, PRESENT, judge_standing
from prism_jobs.voting.tickets import STEERED, Question, issue

SHORT_SHARE = 0.25  # of the snapshot's median history, or of two years if that is less
COMMON_SHARE, LOST_SHARE = (
    0.2,
    0.1,
)  # a column that fills a fifth of the snapshot must keep a tenth of its fill
MAX_UNMAPPED_SHIFT = 0.25  # between the snapshot and the members, in the share of drug rows that have no class
MAX_DEPARTED_SHARE = 0.9

_PROFILE = """
SELECT (SELECT median(days) FROM (SELECT max(service_date) - min(service_date) AS days FROM {0} GROUP BY patient_id)),
       max(service_date),
       {{'place_of_service': count(place_of_service) / count(*), 'taxonomy': count(taxonomy) / count(*),
         'diagnoses': count(diagnoses) / count(*), 'days_supply': count(days_supply) / count(*)}}
FROM {0}
"""


def build(work: Workspace) -> Facts:
    params, definition = work.params, Definition.model_validate(work.params["definition"])
    location = locate(work.step.source, params["edition"], work.scratch)
    name = work.step.source or "the synthetic claims"
    left_out, screened = Counter[str](), 0
    with connect(work.scratch) as db:
        snapshot = work.fetch("snapshot")
        summary = read_claims(db, location, work.scratch, snapshot, mapping_of(work))
        digest = edition(location, work.scratch)
        if isinstance(params["edition"], str) and digest != params["edition"]:
            raise InputError(f"{name}: the files changed while they were being read; run again when they are complete")
        admit(db, params, listed_for(work))
        left_out.update(_not_admitted(db, summary["patients"]))
        if left_out.total() == summary["patients"]:
            raise InputError(f"{name}: the cohort is empty, as everyone is left out ({_reasons(left_out)})")
        _open_trained(db, snapshot, params)
        other_drugs = _drugs_unlike_snapshot(db)
        planted = set() if other_drugs else planted_codes(db, "trained_marks", "trained_events")
        if problem := (
            _unlike_snapshot(db, params["acceptShortHistories"])
            or missed_codes(db, definition)
            or unmapped_drugs(db, definition, params["maxUnmappedDrugs"], planted)
            or other_drugs
        ):
            raise InputError(f"{name}: {problem}")
        judge_standing(db)
        assign_pools(db, params["pools"], params["gateShare"])  # the reserve is screened like anyone else
        left_out.update(
            dict(db.execute("SELECT reason, count(*) FROM standing WHERE reason NOTNULL GROUP BY 1").fetchall())
        )
        [known] = first(db, "SELECT count(*) FROM patients WHERE patient_id IN (SELECT patient_id FROM trained_events)")
        marker, weakest = Marker(definition, other_classes(db)), strata(db)
        for pool in range(params["pools"]):
            screened += len(issue(work, STEERED, pool, _questions(db, pool, marker, left_out, weakest)))
            work.progress((pool + 1) / params["pools"])
        provenance, [last_date] = provenance_facts(db, params), first(db, "SELECT max(service_date) FROM events")
    summary["lastDate"], reasons = str(last_date), _reasons(left_out)  # a machine may well date its rows ahead
    if not screened:
        raise InputError(f"{name}: the cohort is empty, as everyone is left out ({reasons}); check the claims")
    if left_out[DEPARTED] > MAX_DEPARTED_SHARE * summary["patients"]:
        raise InputError(
            f"{name}: nearly everyone had left by the last claim, on {summary['lastDate']} ({reasons}); "
            "correct that date if it is mistyped, or bring the coverage dates up to it"
        )
    return {
        "claims": {"digest": digest, **summary},
        "knownFromSnapshot": known,
        "screened": screened,
        "leftOut": dict(sorted(left_out.items())),
        "provenance": provenance,
    }


def _reasons(left_out: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(left_out.items()))


def _not_admitted(db: Database, people: int) -> Counter[str]:
    listed, shown = first(db, "SELECT (SELECT count(*) FROM listed), count(DISTINCT patient_id) FROM events")
    return +Counter({ON_THE_LIST: listed, "no row of a provenance that the models read": people - listed - shown})


def _open_trained(db: Database, snapshot: Path, params: dict[str, Any]) -> None:
    db.read_parquet(str(snapshot / "marks.parquet")).create_view("trained_marks")
    db.read_parquet(str(snapshot / "events.parquet")).create_view("snapshot_events")
    db.execute(f"CREATE VIEW trained_events AS FROM snapshot_events WHERE provenance IN {shown_by(params)}")
    if problem := trained_on_machine_rows(db, params, "snapshot_events"):
        raise InputError(problem)


def _unlike_snapshot(db: Database, accept_short: bool) -> str | None:
    """Claims unlike those that the models learned from would be met with silence."""
    days, last_day, filled = first(db, _PROFILE.format("events"))
    trained_days, trained_last_day, trained_filled = first(db, _PROFILE.format("trained_events"))
    [trained_end] = first(db, f"SELECT quantile_disc(service_date, {END_QUANTILE}) FROM trained_events")
    trained_last_day = min(trained_last_day, trained_end + timedelta(365))  # training passes over a mistyped year
    if days < SHORT_SHARE * min(trained_days, 730) and not accept_short:
        return (
            f"the histories are far shorter than the snapshot's (a median of {days:.0f} days against "
            f"{trained_days:.0f}), as in a monthly delta. Give each member's whole history, or set "
            "acceptShortHistories: true"
        )
    if last_day > trained_last_day + HORIZON:
        return (
            f"the claims end on {last_day}, over five years after the snapshot ({trained_last_day}); correct "
            "that date if it is mistyped, or change claims.revision to retrain"
        )
    for column, share in trained_filled.items():
        if share >= COMMON_SHARE and filled[column] < LOST_SHARE * share:
            return (
                f"{column} is filled in {filled[column]:.0%} of rows, but in {share:.0%} of those that the models "
                "learned from; export that column too"
            )
    return None


def _drugs_unlike_snapshot(db: Database) -> str | None:
    """To a model, a drug under its NDC and the same drug under its class have nothing in common."""
    (unmapped, drugs), (trained_unmapped, trained_drugs) = drug_rows(db, "events"), drug_rows(db, "trained_events")
    if not (drugs and trained_drugs):
        return None
    share, trained_share = unmapped / drugs, trained_unmapped / trained_drugs
    if abs(share - trained_share) <= MAX_UNMAPPED_SHIFT:
        return None
    fix = "put a current Athena download beside them" if share > trained_share else "write drugs as the snapshot does"
    return (
        f"{share:.0%} of drug rows have no ATC class, against {trained_share:.0%} of those that the models learned "
        f"from; {fix}, or change claims.revision to retrain"
    )


def _questions(db: Database, pool: int, marker: Marker, left_out: Counter[str], weakest: Strata) -> Iterator[Question]:
    query = f"SELECT patient, patient_id, route_to FROM patients JOIN standing USING (patient_id) WHERE {PRESENT}"
    members = {patient: rest for patient, *rest in db.execute(query, [pool]).fetchall()}
    for patient, rows in select_timelines(db, PRESENT, pool):
        if any(marks.excluded for _, marks in marked_rows(rows, marker)):
            left_out["tested, treated or otherwise excluded"] += 1
        elif len(rows) < marker.definition.min_history_rows:
            left_out[SHORT_HISTORY] += 1
        else:
            patient_id, route_to = members[patient]
            yield Question(rows, patient_id=patient_id, route_to=route_to, provenance=weakest[pool, patient])
