"""What each possible bar would give, for PRISM and for the baselines, on one example a patient."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from prism_core.resources.screening_run import MIN_VOTES, votes_needed
from prism_jobs.evidence.certification import advise, certify
from prism_jobs.evidence.correlation import correlate
from prism_jobs.evidence.rates import rate, upper_bound
from prism_jobs.evidence.subgroups import MIN_CELL, by_subgroup


class Patients(NamedTuple):
    kind: np.ndarray
    in_reserve: np.ndarray
    in_region: np.ndarray
    age: np.ndarray
    sex: np.ndarray
    provenance: np.ndarray
    eligible: np.ndarray
    """A row for each patient: which models may vote on them."""


def weigh(
    patients: Patients,
    fired: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    voters: list[int],
    run: Mapping[str, Any],
) -> dict[str, Any]:
    """`fired` and each baseline's scores have a row for each patient and a column for each voter."""
    kinds = {
        "carriers": np.isin(patients.kind, ("GOOD", "BAD")),
        "controls": patients.kind == "NOPE",
        "untested": (patients.kind == "UNTESTED") & ~patients.in_region,  # the region's sample is a denser one
    }
    eligible, reserve = len(voters) - 1, kinds["controls"] & patients.in_reserve
    shown = votes_needed(run["minAgreement"], eligible) if run["minAgreement"] else max(eligible // 2 + 1, MIN_VOTES)
    own = _ranked(fired.astype(np.float32), patients.eligible)
    others = {method: _ranked(scores, patients.eligible) for method, scores in baselines.items()}
    bars, subgroups, has_all = [], None, patients.eligible.all(axis=1)
    for votes in range(eligible, MIN_VOTES - 1, -1):
        share = share_for(votes, eligible)
        # A patient whose own pool failed its gate has one more eligible vote, as in a screening.
        deciding = np.arange(len(fired)), np.where(has_all, votes_needed(share, eligible + 1), votes) - 1
        suggested = own[deciding] > 0
        bar: dict[str, Any] = {"votes": votes, "eligible": eligible, "minAgreement": share}
        bar |= _outcome(suggested, kinds, run["members"])
        false, controls = int(suggested[reserve].sum()), int(reserve.sum())
        bar["reserve"] = {"count": false, "of": controls, "atMost": round(upper_bound(false, controls), 7)}
        bar["baselines"] = {
            method: _outcome(ranked[deciding] > 0, kinds, run["members"])
            | {"carriersAtEqualFalse": _at_equal_false(ranked[deciding], kinds, bar["falseSuggestions"]["count"])}
            for method, ranked in others.items()
        }
        if run.get("region"):
            bar |= _by_region(suggested, patients, kinds)
        bars.append(bar)
        if votes == shown:  # at one bar only: the difference between two would be a small count
            subgroups = {
                "votes": votes,
                **by_subgroup(patients.age, patients.sex, patients.provenance, kinds, suggested),
            }
    false_by_bar = {bar["votes"]: bar["reserve"]["count"] for bar in bars}
    certified = certify(false_by_bar, int(reserve.sum()), run["toleratedFalseRate"])
    errors = {"falseFires": (fired, kinds["controls"]), "misses": (~fired, kinds["carriers"])}
    return {
        "bars": bars,
        "certification": certified
        | {"advice": advise(certified, eligible, bool(run["reserveShare"] or run.get("region")))},
        "errorCorrelation": {
            name: correlate(wrong[among], patients.eligible[among], voters) for name, (wrong, among) in errors.items()
        },
        "subgroups": subgroups,
    }


def share_for(votes: int, eligible: int) -> float:
    """A short minAgreement that asks for exactly this many votes."""
    scale = 100 if eligible <= 100 else 1000
    return votes * scale // eligible / scale


def _ranked(scores: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Highest first. A patient reaches a bar of k votes when the k-th score is over the threshold."""
    return -np.sort(np.where(eligible, -scores, np.inf), axis=1)


def _outcome(suggested: np.ndarray, kinds: Mapping[str, np.ndarray], members: Mapping[str, int]) -> dict[str, Any]:
    carriers, controls, untested = (rate(int(suggested[among].sum()), int(among.sum())) for among in kinds.values())
    per_thousand = None
    if untested["of"]:
        # The sample stands for all members who would be screened. The others are never suggested.
        weight = 1000 * members["screenable"] / members["all"]
        shares = {"estimate": untested["count"] / untested["of"], "low": untested["low"], "high": untested["high"]}
        per_thousand = {name: round(weight * share, 2) for name, share in shares.items()}
    return {"carriers": carriers, "falseSuggestions": controls, "untested": untested, "perThousand": per_thousand}


def _by_region(suggested: np.ndarray, patients: Patients, kinds: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Where one side has too few people both are None, since the total would give it away."""
    found: dict[str, Any] = {"region": {}, "elsewhere": {}}
    rates = {
        "carriers": kinds["carriers"],
        "falseSuggestions": kinds["controls"],
        "untested": patients.kind == "UNTESTED",
    }
    for name, among in rates.items():
        sides = {"region": suggested[among & patients.in_region], "elsewhere": suggested[among & ~patients.in_region]}
        small = any(0 < len(side) < MIN_CELL for side in sides.values())
        for place, side in sides.items():
            found[place][name] = None if small else rate(int(side.sum()), len(side))
    return found


def _at_equal_false(scores: np.ndarray, kinds: Mapping[str, np.ndarray], false: int) -> Any:
    """With every pool's threshold moved together, as low as it goes without more false suggestions than `false`."""
    controls = np.sort(scores[kinds["controls"]])[::-1]
    found = scores[kinds["carriers"]] > (controls[false] if false < len(controls) else -np.inf)
    return rate(int(found.sum()), len(found))
