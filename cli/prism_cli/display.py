"""What a run shows while it works: bars on a terminal, and JSON lines anywhere else."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

from prism_core.consent.register import Register
from prism_core.gate import describe
from prism_core.manifests import Manifest
from prism_core.planner import Plan
from prism_core.resources.loading import Resources
from prism_core.steps import Kind, Step

LOG_PROGRESS_SECONDS = 30
STAGES: dict[str, tuple[Kind, ...]] = {
    "Reading claims": ("claims", "census", "base", "cohort", "partition", "examples"),
    "Training primaries": ("primary",),
    "Training adapters": ("adapter",),
    "Gating": ("gate",),
    "Voting": ("vote", "baseline"),
    "Explaining": ("shortlist", "search", "redact", "recount"),
    "Writing results": ("tally",),
}


class Display:
    """Logs each event as a line of JSON on standard error."""

    def __init__(self) -> None:
        self._log = structlog.wrap_logger(
            structlog.PrintLogger(sys.stderr),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper("iso"),
                structlog.processors.JSONRenderer(),
            ],
        )
        self._logged: dict[str, float] = {}
        self._verdicts: set[tuple[str, str]] = set()
        self.done = Counter[Kind]()
        self.aside: dict[str, str] = {}
        self.erased = False

    def planned(self, plan: Plan) -> None:
        for condition, pools in plan.steered.items():
            for pool in pools:
                if (condition, pool.pool) not in self._verdicts and pool.gate.folder in self._logged:
                    self._verdicts.add((condition, pool.pool))
                    outcome = "gate passed" if pool.passed else "gate failed"
                    self._say(
                        outcome,
                        condition=condition,
                        pool=pool.pool,
                        tries=pool.tries,
                        result=describe(pool.counts),
                    )

    def started(self, step: Step) -> None:
        self._logged[step.folder] = time.monotonic()
        self._say("step started", step)

    def advanced(self, step: Step, share: float) -> None:
        if time.monotonic() - self._logged[step.folder] >= LOG_PROGRESS_SECONDS:
            self._logged[step.folder] = time.monotonic()
            self._say("step progress", step, percent=round(100 * share))

    def finished(self, step: Step, manifest: Manifest) -> None:
        self.done[step.kind] += 1
        self._say("step finished", step, seconds=manifest.seconds)

    def moved_aside(self, step: Step, folder: str) -> None:
        self.aside[step.owner] = folder
        self._say("earlier results moved aside", step, folder=folder)

    def erasure(self, event: str, register: Register) -> None:
        self.erased = True
        self._say(event, ensemble=register.ensemble, erasure=register.begun)

    def _say(self, event: str, step: Step | None = None, **details: object) -> None:
        about = {"kind": step.kind, "owner": step.owner, "pool": step.pool, "step": step.id} if step else {}
        self._log.info(event, **about, **details)


class Bars(Display):
    """A bar for each stage that has work to do, with the time it has left."""

    def __init__(self, progress: Progress, resources: Resources) -> None:
        super().__init__()
        self._progress, self._expected = progress, _expected_steps(resources)
        self._tasks = {stage: progress.add_task(stage, visible=False, start=False, count="") for stage in STAGES}
        self._shares: dict[str, tuple[Kind, float]] = {}
        self._totals = Counter[Kind]()

    def planned(self, plan: Plan) -> None:
        reused = Counter(step.kind for folder, step in plan.finished.items() if folder not in self._shares)
        self._totals = (self._expected - reused) | (self.done + Counter(step.kind for step in plan.ready.values()))
        for step in plan.finished.values():
            if step.kind == "tally" and step.folder not in self._shares:  # its votes are gone, and not needed
                pools, mode = len(step.params["models"]), step.params["mode"]
                self._totals -= _steps_of_run(pools, mode)
        self._draw()

    def started(self, step: Step) -> None:
        self.advanced(step, 0)

    def advanced(self, step: Step, share: float) -> None:
        self._shares[step.folder] = step.kind, min(share, 0.99)
        self._draw()

    def finished(self, step: Step, manifest: Manifest) -> None:
        super().finished(step, manifest)
        self._shares[step.folder] = step.kind, 1
        self._draw()

    def _say(self, event: str, step: Step | None = None, **details: object) -> None:
        """The bars say it."""

    def _draw(self) -> None:
        for stage, kinds in STAGES.items():
            if shares := [share for kind, share in self._shares.values() if kind in kinds]:
                total = max(sum(self._totals[kind] for kind in kinds), len(shares))
                count = f"{sum(self.done[kind] for kind in kinds)}/{total}"
                self._progress.start_task(self._tasks[stage])
                self._progress.update(self._tasks[stage], completed=sum(shares), total=total, count=count, visible=True)


def _expected_steps(resources: Resources) -> Counter[Kind]:
    """The steps of a first run in which every gate passes at once."""
    expected = Counter[Kind]()
    for ensemble in resources.ensembles.values():
        expected.update({"claims": 1, "partition": 1, "primary": ensemble.spec.pools})
    for condition in resources.conditions.values():
        pools = resources.ensembles[condition.spec.ensemble].spec.pools
        expected.update({"census": 1, "examples": pools, "adapter": pools, "gate": pools})
    for run in resources.runs.values():
        expected.update(_steps_of_run(resources.ensemble_of(run).spec.pools, run.spec.mode), tally=1)
    return expected


def _steps_of_run(pools: int, mode: str) -> Counter[Kind]:
    """Before its tally. The steps that explain are counted as they come, since a run may suggest nobody."""
    return Counter[Kind]({"cohort": 1, "vote": pools, "baseline": int(mode == "Evaluate")})


@contextmanager
def open_display(resources: Resources) -> Iterator[Display]:
    if not sys.stderr.isatty():
        yield Display()
        return
    with Progress(
        SpinnerColumn(finished_text="[green]✓"),
        TextColumn("{task.description:<19}"),
        BarColumn(),
        TextColumn("{task.fields[count]:>7}"),
        TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
    ) as progress:
        yield Bars(progress, resources)
