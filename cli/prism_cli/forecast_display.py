"""What `prism forecast` shows of its progress and its reports."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from prism_cli.summary import console
from prism_core.errors import printable
from prism_jobs.forecast.calibration import Calibration

TABLES = "report.txt"
COLUMNS = {
    "patients": "patients",
    "rate": "rate",
    "auroc": "AUROC",
    "averagePrecision": "AP",
    "brier": "Brier",
    "coverage": "coverage",
    "abstained": "abstained",
}


@contextmanager
def bars() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    with Progress(console=Console(stderr=True), disable=not sys.stderr.isatty()) as progress:
        yield lambda stage, total: partial(progress.advance, progress.add_task(stage, total=total))


def show_release(calibration: Calibration, report: dict[str, Any] | None, folder: Path) -> None:
    screen = console()
    if report:
        screen.print("On the held-out region:")
        show_report(report, folder)
    if released := [task for task, failures in calibration.failures.items() if not failures]:
        screen.print(f"Released for personal use: {', '.join(released)}.")
        for task, failures in calibration.failures.items():
            if failures:
                screen.print(f"Not released: {task}: {'; '.join(failures)}.", style="yellow")


def show_report(report: dict[str, Any], folder: Path) -> None:
    """The totals on the screen, and the subgroups in a file."""
    screen, tasks = console(), report["tasks"]
    screen.print(_table("task", {name: _totals(task) for name, task in tasks.items()}))
    left_out = "; ".join(f"{count:,} {reason}" for reason, count in sorted(report["leftOut"].items()))
    screen.print(f"Nominal coverage: {report['nominalCoverage']:g}. Left out: {left_out or 'nobody'}.")
    with (folder / TABLES).open("w", encoding="utf-8") as file:
        page = Console(file=file, width=160, markup=False, emoji=False)
        page.print("A range or a dash stands for a figure that would tell of too few people.")
        for name, task in tasks.items():
            groups = {f"{by}: {group}": own for by, division in task["by"].items() for group, own in division.items()}
            page.print("", _table(name, {"all": _totals(task)} | groups))
            page.print(f"Without a label: {task['censored']:,} censored, {task['hadItAlready']:,} had it already.")
    screen.print(f"By region, age, sex and provenance: {folder / TABLES}")


def _totals(task: dict[str, Any]) -> dict[str, Any]:
    totals = task["all"]
    return {"rate": totals["cases"] / totals["patients"] if totals["patients"] else None, **totals}


def _table(title: str, lines: dict[str, dict[str, Any] | None]) -> Table:
    table = Table(title, box=None, pad_edge=False)
    for heading in COLUMNS.values():
        table.add_column(heading, justify="right")
    for name, figures in lines.items():
        table.add_row(printable(name), *(_figure(figures and figures[key]) for key in COLUMNS))
    return table


def _figure(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_figure, value))
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
