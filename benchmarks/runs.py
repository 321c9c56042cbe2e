"""Whole runs, timed and checked against the truth of the world that they ran on."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import duckdb
import yaml

EXAMPLES = Path(__file__).parent.parent / "examples"
PRISM = Path(sys.executable).with_name("prism")
OTHER_CODES = {"test": ["CPT-84471+CPT-84473"], "early": ["ATC-A16AZ07"], "late": ["HCPCS-J3899"]}

Figures = dict[str, Any]


def demo(folder: Path) -> Figures:
    """The demo as it is, on two other seeds, and for a condition with other codes."""
    figures = {}
    for world, seed in (("pve", 0), ("pve", 2), ("pve", 3), ("tsd", 4)):
        ensemble, condition, _, members = resources = example("condition-pve.yaml")
        ensemble["spec"]["claims"]["synthetic"] |= {"world": world, "seed": seed}
        members["spec"]["claims"]["synthetic"] |= {"world": world, "seed": 100 + seed}
        condition["spec"] |= OTHER_CODES if world == "tsd" else {}
        place = folder / f"{world}-{seed}"
        prism("synth", "--out", place / "truth", "--world", world, "--patients", 1000, "--seed", 100 + seed)
        figures[place.name] = run(place, resources) | _against_truth(place, place / "truth")
        print(place.name, figures[place.name], flush=True)
    return figures


def pretrained(folder: Path) -> Figures:
    """One small pool on SmolLM2-135M, as far as its gate. A whole ensemble of these needs a GPU."""
    ensemble, condition, *_ = example("condition-pve.yaml")
    ensemble["spec"] |= {
        "pools": 1,
        "reserveShare": 0,
        "model": {"base": "HuggingFaceTB/SmolLM2-135M"},
        "training": {"epochs": 0.5},
    }
    ensemble["spec"]["claims"]["synthetic"]["patientsPerPool"] = 200
    condition["spec"] |= {
        "training": {"steps": 80, "batchSize": 2},
        "gate": {"minCases": 2, "minControls": 2, "maxTries": 1},
    }
    figures = run(folder, [ensemble, condition])
    gates = [json.loads(path.read_text()) for path in folder.glob("out/pools/*/*/*/gate/*/manifest.json")]
    return figures | {"gates": [gate["facts"] for gate in sorted(gates, key=lambda gate: gate["finished"])]}


def hundred(folder: Path) -> Figures:
    """100 pools, each too small to learn well. It shows that the machinery gets to counts out of 99."""
    ensemble, condition, _, members = example("condition-pve.yaml")
    ensemble["spec"] |= {"pools": 100, "gateShare": 0.4, "reserveShare": 0, "training": {"epochs": 2}}
    ensemble["spec"]["claims"]["synthetic"]["patientsPerPool"] = 120
    gate = {"minCases": 1, "minControls": 1, "minFireRate": 0.2, "maxFalseRate": 0.8, "maxTries": 20}
    condition["spec"] |= {"training": {"steps": 40, "batchSize": 4}, "gate": gate}
    members["spec"]["claims"]["synthetic"]["patientsPerPool"] = 1
    members["spec"]["minAgreement"] = 0.02  # such models seldom agree, and only a suggestion shows its count
    prism("synth", "--out", folder / "truth", "--patients", 100, "--seed", 100)
    figures = run(folder, [ensemble, condition, members]) | _against_truth(folder, folder / "truth")
    if (path := folder / "out/results/members/suggestions.csv").exists():
        figures["votes"] = [f"{row['votes']} of {row['eligible']}" for row in read_csv(path)]
    return figures


def example(name: str) -> list[Any]:
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def thinned_world(folder: Path, world: str, patients: int, seed: int, kept: dict[str, int]) -> None:
    """With the claims of at most so many people of each arc. Those of any other untested arc count under ""."""
    prism("synth", "--out", folder, "--world", world, "--patients", patients, "--seed", seed)
    arcs, room, chosen = {row["patient_id"]: row["arc"] for row in read_csv(folder / "truth.csv")}, dict(kept), []
    with duckdb.connect() as db:
        db.read_csv(str(folder / "claims.csv"), all_varchar=True).create("claims")
        for (patient,) in db.execute("SELECT DISTINCT patient_id FROM claims ORDER BY 1").fetchall():
            group = arcs[patient] if arcs.get(patient) in kept else ""
            room[group] -= 1
            chosen += [patient] * (room[group] >= 0)
        db.execute("DELETE FROM claims WHERE patient_id NOT IN (SELECT unnest(?))", [chosen])
        db.table("claims").write_csv(str(folder / "claims.csv"))


def read_csv(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def prism(*arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PRISM, *map(str, arguments)], check=check, capture_output=True, text=True)


def run(folder: Path, resources: list[Any]) -> Figures:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prism.yaml").write_text(yaml.safe_dump_all(resources))
    started = time.monotonic()
    done = prism("run", folder / "prism.yaml", "--out", folder / "out", check=False)
    figures: Figures = {"seconds": round(time.monotonic() - started)}
    if done.returncode:
        figures["failed"] = done.stderr.partition("prism: ")[2]
    if (path := folder / "out/results/evaluation/evaluation.json").exists():
        evaluation = json.loads(path.read_text())
        figures["tries"] = [model["tries"] for model in evaluation["models"]]
        figures["examples"] = {kind: sum(levels) for kind, levels in evaluation["agreement"].items()}
        votes = evaluation["votes"]["outOfPool"].items()
        figures["outOfPool"] = {
            kind: round(count["fired"] / count["asked"], 4) for kind, count in votes if count["asked"]
        }
    return figures


def _against_truth(folder: Path, world: Path) -> Figures:
    if not (path := folder / "out/results/members/suggestions.csv").exists():
        return {}
    suggested = {row["patient_id"] for row in read_csv(path)}
    truth = read_csv(world / "truth.csv")
    carriers = {row["patient_id"] for row in truth if row["arc"] == "CARRIER"}
    screened = json.loads(path.with_name("manifest.json").read_text())["facts"]["screened"]
    return {
        "screened": screened,
        "carriers": len(carriers),
        "carriersSuggested": len(suggested & carriers),
        "othersSuggested": len(suggested - carriers),
    }
