"""The local runner: asks the planner what can run, and runs it in worker processes until nothing can."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from prism_cli.display import Display
from prism_cli.erasures import begin_erasures, end_erasures, read_lists, runnable
from prism_cli.workers import Workers
from prism_core.errors import InputError, PrismError
from prism_core.manifests import Manifest, read_manifests
from prism_core.planner import Plan, plan
from prism_core.resources.ensemble import TINY
from prism_core.resources.loading import Resources
from prism_core.results import after_tally, before_tally, forget_runs, is_whole
from prism_core.steps import Kind, Step
from prism_core.store import Store, open_store
from prism_jobs.claims.sources import edition

MAX_WORKERS = 8  # each takes up to 2 GB
# These find bad input, and none trains, so all of them finish before anything else starts.
CHECKS: tuple[Kind, ...] = ("claims", "census", "base", "cohort")
# Long steps first, so that the short ones fill the gaps at the end.
ORDER: tuple[Kind, ...] = (
    *(*CHECKS, "partition", "examples", "primary", "adapter", "gate"),
    *("tally", "shortlist", "redact", "search", "vote", "baseline", "recount"),
)


def run(resources: Resources, location: str, scratch: Path, display: Display, workers: int | None = None) -> Plan:
    """Returns the last plan. The caller sees to it that nobody else writes to the store."""
    store = open_store(location)
    manifests, registers = _finished(store), read_lists(store, resources)
    editions = editions_of(resources, scratch)
    try:
        with Workers(*_capacity(resources, workers), location, scratch) as crew:
            while True:
                begin_erasures(store, resources, manifests, registers, display)
                current = plan(resources, manifests, editions, registers)
                if refusal := next((f for f in current.failures if isinstance(f, InputError)), None):
                    raise refusal
                display.planned(current)
                if not (ready := runnable(current)):
                    if not end_erasures(store, registers, display):
                        break
                    manifests = _finished(store)
                    continue
                for step in _next_steps(ready, list(crew.running.values())):
                    if crew.has_room:
                        if step.kind == "tally" and (aside := before_tally(store, step.folder)):
                            display.moved_aside(step, aside)
                        display.started(step)
                        crew.start(step)
                _await_one(crew, store, manifests, display)
    except PrismError:
        forget_runs(store)
        raise
    forget_runs(store)  # not after Ctrl-C: an interrupted run has not ended, and keeps its votes
    return current


def _finished(store: Store) -> dict[str, Manifest]:
    found = read_manifests(store).items()
    return {folder: manifest for folder, manifest in found if manifest.kind != "tally" or is_whole(store, manifest)}


def _next_steps(ready: list[Step], running: list[Step]) -> list[Step]:
    ready = sorted(ready, key=lambda step: ORDER.index(step.kind))
    checks = [step for step in ready if step.kind in CHECKS]
    busy = {step.folder for step in running}
    return [step for step in checks or ready if step.folder not in busy]


def _await_one(crew: Workers, store: Store, manifests: dict[str, Manifest], display: Display) -> None:
    busy = len(crew.running)
    while len(crew.running) == busy:
        for step, update in crew.updates():
            if not isinstance(update, Manifest):
                display.advanced(step, update)
                continue
            manifests[step.folder] = update
            display.finished(step, update)
            if step.kind == "tally":
                after_tally(store, step.owner)


def editions_of(resources: Resources, scratch: Path) -> dict[str, str]:
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as folder:
        return {
            name: edition(location, Path(folder))
            for name, run in resources.runs.items()
            if run.spec.mode == "Screen" and (location := resources.claims_of(run).location)
        }


def _capacity(resources: Resources, workers: int | None) -> tuple[int, int]:
    """Workers, and threads for each. Tiny models gain most from a core each; a large one needs all the memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    specs = [ensemble.spec for ensemble in resources.ensembles.values()]
    pretrained = any(spec.model.base != TINY for spec in specs)
    workers = workers or (1 if pretrained else min(cores, MAX_WORKERS, sum(spec.pools for spec in specs)))
    return workers, max(1, cores // workers)
