"""The census step: what a Condition would give in each pool, and whether that is enough to train on."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from prism_core.codes import listed
from prism_core.resources.condition import Definition
from prism_core.workspace import Facts, Workspace
from prism_jobs.claims.admission import trained_on_machine_rows
from prism_jobs.claims.database import Database
from prism_jobs.claims.drug_classes import other_classes
from prism_jobs.claims.partition import has_reserve, pooled_snapshot
from prism_jobs.claims.timelines import IN_RESERVE, select_timelines
from prism_jobs.examples.coverage import absent_codes, missed_codes, planted_codes, unmapped_drugs
from prism_jobs.examples.extraction import KINDS, Kind, extract
from prism_jobs.examples.marking import Marker
from prism_jobs.examples.suppression import suppressed_need


class Tested(NamedTuple):
    """A patient who gives a GOOD, BAD or NOPE example."""

    draw: int
    in_gate: bool
    kind: Kind


def run(work: Workspace) -> Facts:
    params, definition = work.params, Definition.model_validate(work.params["definition"])
    usable, pools = list[Tested](), []
    outcomes = {"tested": Counter[str](), "untested": Counter[str]()}
    with pooled_snapshot(snapshot := work.fetch("snapshot"), params, work.scratch) as db:
        marker = Marker(definition, other_classes(db))
        for pool in range(params["pools"]):
            counts, draws = Counter[str](), _draws(db, pool)
            for timeline in select_timelines(db, "pool = ?", pool):
                tested, examples, reason = extract(timeline, marker)
                draw, in_gate = draws[timeline.patient]
                counts.update([example.kind for example in examples] + ["patients"])
                outcomes["tested" if tested else "untested"][reason or examples[0].kind] += 1
                if tested and examples:
                    usable.append(Tested(draw, in_gate, examples[0].kind))
            pools.append({name: counts[name] for name in ("patients", *KINDS)})
            work.progress((pool + 1) / params["pools"])
        reserve = _reserve(db, params["pools"], marker, IN_RESERVE) if has_reserve(params) else None
        region = (
            _reserve(db, params["pools"], marker, f"in_region AND {IN_RESERVE}") if "reserveRegion" in params else None
        )
        absent = absent_codes(db, definition)
        refusal = (
            trained_on_machine_rows(db, params, "all_events")
            or missed_codes(db, definition)
            or unmapped_drugs(db, definition, params["maxUnmappedDrugs"], planted_codes(db))
        )
        if "privacy" in params:
            refusal = refusal or suppressed_need(db, snapshot, definition, params)
    if not refusal and not outcomes["tested"]:
        refusal = f"nobody in the claims has had the test ({' or '.join(definition.test)}); check spec.test"
    for name, codes in (("early", definition.early), ("late", definition.late)):
        if not refusal and codes and set(codes) <= set(absent):
            refusal = (
                f"no code of spec.{name} ({listed(codes)}) is in the claims, so people who had that "
                "treatment would be taken for untreated; correct the codes" + " or remove them" * (name == "late")
            )
    shortfall = too_few(usable, params["pools"], params["minCases"], params["minControls"])
    refusal = refusal or shortfall
    return {
        "pools": pools,
        "reserve": reserve,
        "region": region,
        **{name: dict(counts.most_common()) for name, counts in outcomes.items()},
        "absentCodes": absent,
        "shortfall": shortfall,
        "refusal": refusal and f"Condition {params['condition']}: {refusal}",
    }


def _reserve(db: Database, pools: int, marker: Marker, among: str) -> dict[str, int]:
    """Counted to be shown. It has no say in whether the pools are large enough."""
    counts = Counter[str]()
    for home in range(pools):
        for timeline in select_timelines(db, among, home):
            counts.update([example.kind for example in extract(timeline, marker).examples] + ["patients"])
    return {name: counts[name] for name in ("patients", *KINDS)}


def _draws(db: Database, pool: int) -> dict[int, tuple[int, bool]]:
    rows = db.execute("SELECT patient, pool_draw(patient_id), in_gate FROM patients WHERE pool = ?", [pool])
    return {patient: (draw, in_gate) for patient, draw, in_gate in rows.fetchall()}


def too_few(usable: list[Tested], pools: int, min_cases: int, min_controls: int) -> str | None:
    short = list(_shortfalls(usable, pools, min_cases, min_controls))
    if not short:
        return None
    most = min(pools - 1, len(usable) // (2 * (min_cases + min_controls)))
    works = next((n for n in range(most, 0, -1) if not any(_shortfalls(usable, n, min_cases, min_controls))), 0)
    advice = f"The largest number of pools that would work is {works}" if works else "Not even one pool would do"
    return (
        f"{len(short)} of {pools} pools {'has' if len(short) == 1 else 'have'} too few examples to train. "
        f"{short[0]}; each side needs {min_cases} cases and {min_controls} controls, and training at least one "
        f"GOOD. {advice}. Otherwise add claims, or lower gate.minCases and gate.minControls"
    )


def _shortfalls(usable: list[Tested], pools: int, min_cases: int, min_controls: int) -> Iterable[str]:
    counts = Counter((draw % pools, in_gate, kind) for draw, in_gate, kind in usable)
    for pool in range(pools):
        cases = [counts[pool, side, "GOOD"] + counts[pool, side, "BAD"] for side in (False, True)]
        controls = [counts[pool, side, "NOPE"] for side in (False, True)]
        if min(cases) < min_cases or min(controls) < min_controls or not counts[pool, False, "GOOD"]:
            yield (
                f"Pool {pool} has {cases[0]} cases (GOOD or BAD) and {controls[0]} controls (NOPE) to train on, "
                f"and {cases[1]} and {controls[1]} for its gate"
            )
