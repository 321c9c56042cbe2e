"""Whole jobs at the sizes that matter: the method's own prototype, and a screening ten times as large."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.runs import PRISM, Figures, example, prism, run, thinned_world

# The prototype's 3,250 examples are a GOOD, a BAD and its FAKE for every two NOPE.
PROTOTYPE = {"GOOD": 650, "BAD": 650, "NOPE": 1300, "": 22_400}
MEMBERS = (1500, 15_000)


def prototype(folder: Path) -> Figures:
    """Five pools of 5,000 patients, with every example through all five models."""
    thinned_world(folder / "claims", "pve", 36_000, 11, PROTOTYPE)
    ensemble, condition, evaluation, _ = example("condition-pve.yaml")
    ensemble["spec"] = {"pools": 5, "claims": {"uri": "claims"}}
    figures = run(folder, [ensemble, condition, evaluation])
    results = json.loads((folder / "out/results/evaluation/evaluation.json").read_text())
    return figures | {"inPool": results["votes"]["inPool"], "agreement": results["agreement"]}


def screening(folder: Path) -> Figures:
    """With the models trained already. Memory is the most that any one process held."""
    ensemble, condition, _, members = example("condition-pve.yaml")
    ensemble["spec"] = {"pools": 3, "claims": ensemble["spec"]["claims"]}
    run(folder, [ensemble, condition])
    figures: Figures = {}
    for count in MEMBERS:
        prism("synth", "--out", folder / str(count), "--patients", count, "--seed", 111)
        members["spec"]["claims"] = {"uri": str(count)}
        (folder / "prism.yaml").write_text(yaml.safe_dump_all([ensemble, condition, members]))
        figures[str(count)] = _measured("run", folder / "prism.yaml", "--out", folder / "out")
    small, large = figures.values()
    return figures | {f"{name}Ratio": round(large[name] / small[name], 2) for name in small}


def commands(folder: Path) -> Figures:
    """Every local command that trains nothing, on small claims and on large ones."""
    figures: Figures = {"--help": min(_measured("--help")["seconds"] for _ in range(5))}
    ensemble, condition, *_ = example("condition-pve.yaml")
    for count in (5000, 50_000):
        claims, manifest = folder / str(count), folder / f"{count}.yaml"
        ensemble["spec"] = {"pools": 5, "claims": {"uri": str(count)}}
        manifest.write_text(yaml.safe_dump_all([ensemble, condition]))
        calls: list[tuple[Any, ...]] = [
            ("synth", "--out", claims, "--patients", count, "--seed", 111),
            ("claims", claims),
            ("timeline", claims, "M111-0000007"),
            ("plan", manifest),
            ("meds", claims, "--out", folder / f"meds-{count}"),
        ]
        figures[str(count)] = {call[0]: _measured(*call) for call in calls}
    return figures


def _measured(*arguments: object) -> dict[str, float]:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([PRISM, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children())))
            process.wait(0.1)
    if process.wait():
        raise RuntimeError(f"prism {arguments} failed")
    return {"seconds": round(time.monotonic() - started, 2), "mebibytes": peak >> 20}
