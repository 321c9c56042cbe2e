"""The default recipe on the harder worlds, beside models that count codes and the world's own rule."""

import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.runs import Figures, example, prism, read_csv, run, thinned_world
from prism_core.planner import TRAIN
from prism_core.resources.condition import Definition
from prism_core.resources.screening_run import votes_needed
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.table import Row
from prism_jobs.claims.timelines import assign_pools, read_timelines, select_timelines
from prism_jobs.evidence import counting
from prism_jobs.examples.extraction import extract
from prism_jobs.examples.marking import Marker
from prism_jobs.synth.worlds import WORLDS, signals_in
from prism_jobs.voting.standing import PRESENT, judge_standing

SEEDS = (41, 42, 43)  # the recipe was developed on others
LOOSER_GATE = {"maxFalseRate": 0.06}
CODE_SETS = ("test", "early", "late")
# Each rate is among carriers or among the others, so thinning the two apart changes neither.
MEMBERS = {"CARRIER": 150, "": 1000, "GOOD": 0, "BAD": 0, "NOPE": 0}


class Trial(NamedTuple):
    patients_per_pool: int
    members: int
    """To generate, before they are thinned."""
    settings: dict[str, Any] = {}
    """Of the Condition, where they are not the defaults."""
    pools: int = 5


TRIALS = {
    "look-alikes": Trial(2000, 4000),
    "order-tempo": Trial(2000, 4000),
    "rare": Trial(8000, 15_000, {"gate": {"minCases": 2}}),  # about 6 cases fall in a gate slice
    "bad-pool": Trial(1000, 4000),
    "no-signal": Trial(1000, 0, pools=2),
}


class Member(NamedTuple):
    id: str
    pool: int
    arc: str
    rows: list[Row]


def accuracy(folder: Path) -> Figures:
    """PRISM_WORLDS and PRISM_SEEDS, each with commas, run a part."""
    seeds = [int(seed) for seed in os.environ.get("PRISM_SEEDS", "").split(",") if seed] or SEEDS
    figures: Figures = {}
    for world in os.environ.get("PRISM_WORLDS", ",".join([*TRIALS, "desynpuf"])).split(","):
        if world == "desynpuf" and "PRISM_SAMPLES" not in os.environ:
            figures[world] = {"skipped": "PRISM_SAMPLES does not name the folder of public sample files"}
            continue
        each = {}
        for seed in seeds:
            each[seed] = _trial(folder / f"{world}-{seed}", world, seed)
            print(world, seed, json.dumps(each[seed]), file=sys.stderr, flush=True)
        figures[world] = _pooled(list(each.values())) | {"seeds": each}
    return figures


def _trial(folder: Path, world: str, seed: int) -> Figures:
    resources = (_planted if world == "desynpuf" else _synthetic)(folder, world, seed)
    ensemble, condition, *runs = resources
    figures: Figures = run(folder, resources) | {"gates": _gates(folder / "out")}
    if "failed" in figures and runs:
        # The refusal is the result. What the votes would have given is worth knowing too, and takes no training.
        condition["spec"]["gate"] = condition["spec"].get("gate", {}) | LOOSER_GATE
        figures["looserGate"] = run(folder, resources)
    if not (path := folder / "out/results/members/suggestions.csv").exists():
        return figures
    if (evaluated := folder / "out/results/evaluation/evaluation.json").exists():
        grid = json.loads(evaluated.read_text())["grid"]["NOPE"]
        others = ([cell for pool, cell in enumerate(row) if pool != model] for model, row in enumerate(grid))
        figures["nopeByModel"] = [[sum(cell[key] for cell in row) for key in ("fired", "asked")] for row in others]
    pools, marker = ensemble["spec"]["pools"], Marker(Definition(**{k: condition["spec"][k] for k in CODE_SETS}))
    members = list(_members(folder, pools, marker))
    assert len(members) == json.loads(path.with_name("manifest.json").read_text())["facts"]["screened"]
    needed = votes_needed(runs[0]["spec"]["minAgreement"], pools - 1)
    suggested = {row["patient_id"] for row in read_csv(path)}
    figures["prism"] = _outcome(members, [member.id in suggested for member in members])
    rule = WORLDS.get(world, WORLDS["pve"])
    figures["ceiling"] = _outcome(members, [rule.rule(signals_in(member.rows, rule.disease)) for member in members])

    files = (next(folder.glob(f"out/pools/*/*/{pool}/rows/*/{TRAIN}")) for pool in range(pools))
    models = [counting.fit(*counting.training_set(read_timelines(file), marker)) for file in files]
    unaffected = np.array([member.arc != "CARRIER" for member in members])
    for name in models[0]:
        scores = counting.score([each[name] for each in models], [member.rows for member in members])
        scores[np.arange(len(members)), [member.pool for member in members]] = -np.inf
        reached = np.sort(scores, axis=1)[:, -needed]  # over this threshold, too few models would fire
        equal = np.sort(reached[unaffected])[-1 - figures["prism"]["false"]]
        figures[name] = _outcome(members, list(reached > 0))
        figures[f"{name}AtEqualFalse"] = _outcome(members, list(reached > equal))
    return figures


def _synthetic(folder: Path, world: str, seed: int) -> list[Any]:
    trial, (ensemble, condition, evaluation, screening) = TRIALS[world], example("condition-pve.yaml")
    claims = {"synthetic": {"world": world, "patientsPerPool": trial.patients_per_pool, "seed": seed}}
    ensemble["spec"] = {"pools": trial.pools, "claims": claims}
    condition["spec"] |= trial.settings
    if not trial.members:
        return [ensemble, condition]
    screening["spec"] |= {"claims": {"uri": "members"}, "explain": False}
    thinned_world(folder / "members", world, trial.members, 100 + seed, MEMBERS)
    evaluation["spec"] |= {"untestedSample": 0, "ablationSample": 0}
    return [ensemble, condition, screening] + [evaluation] * (world == "bad-pool")


def _planted(folder: Path, world: str, seed: int) -> list[Any]:
    """The sample is too small to spare members, so its own untested people are screened, by the other pools."""
    background = Path(os.environ["PRISM_SAMPLES"], "desynpuf/bfd-test-b")
    prism("synth", "--out", folder / "members", "--background", background, "--seed", seed)
    ensemble, condition, _, screening = example("desynpuf-pve.yaml")
    ensemble["spec"]["claims"], screening["spec"]["explain"] = {"uri": "members"}, False
    return [ensemble, condition, screening]


def _members(folder: Path, pools: int, marker: Marker) -> Iterator[Member]:
    """Those whom the screening asked about."""
    truth = {row["patient_id"]: row["arc"] for row in read_csv(folder / "members/truth.csv")}
    with connect(folder) as db:
        read_claims(db, str(folder / "members"), folder)
        judge_standing(db)
        assign_pools(db, pools, 0)
        for pool in range(pools):
            ids = dict(db.execute("SELECT patient, patient_id FROM patients WHERE pool = ?", [pool]).fetchall())
            for timeline in select_timelines(db, PRESENT, pool):
                if [example.kind for example in extract(timeline, marker).examples] == ["UNTESTED"]:
                    yield Member(ids[timeline.patient], pool, truth.get(ids[timeline.patient], ""), timeline.rows)


def _gates(out: Path) -> list[Figures]:
    """Each pool's last."""
    tries = defaultdict[str, list[Figures]](list)
    for path in out.glob("pools/*/*/*/gate/*/manifest.json"):
        tries[(gate := json.loads(path.read_text()))["pool"]].append(gate)
    last = ((len(own), max(own, key=lambda gate: gate["finished"])) for _, own in sorted(tries.items()))
    return [{"tries": count} | gate["facts"] for count, gate in last]


def _outcome(members: list[Member], suggested: list[bool]) -> dict[str, int]:
    counts = Counter((member.arc, bool(hit)) for member, hit in zip(members, suggested, strict=True))
    return {
        "found": counts["CARRIER", True],
        "carriers": counts["CARRIER", True] + counts["CARRIER", False],
        "false": sum(count for (arc, hit), count in counts.items() if hit and arc != "CARRIER"),
        "others": sum(count for (arc, _), count in counts.items() if arc != "CARRIER"),
        "falseLookAlikes": counts["LOOKALIKE", True],
        "lookAlikes": counts["LOOKALIKE", True] + counts["LOOKALIKE", False],
    }


def _pooled(trials: list[Figures]) -> Figures:
    """Over the seeds that gave suggestions, with those that needed the looser gate."""
    ready = [trial for trial in trials if "prism" in trial]
    figures: Figures = {"screened": len(ready), "refused": sum("failed" in trial for trial in trials)}
    for name in (
        name for name, value in (ready[0] if ready else {}).items() if isinstance(value, dict) and "found" in value
    ):
        total = {key: sum(trial[name][key] for trial in ready) for key in ready[0][name]}
        rates = {"foundRate": total["found"] / total["carriers"], "falseRate": total["false"] / total["others"]}
        figures[name] = total | {key: round(rate, 4) for key, rate in rates.items()}
    return figures
