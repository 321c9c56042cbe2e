"""The closing summary of a run: what was done, what came out, and where it is."""

from pathlib import Path
from shlex import quote
from typing import Any

from rich.console import Console
from rich.table import Table

from prism_cli.display import Display
from prism_cli.erasures import now
from prism_core.codes import listed
from prism_core.gate import Count
from prism_core.planner import Plan


def console() -> Console:
    """Names and paths are printed as they are: no markup is read in them, and no line is broken."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def summarise(plan: Plan, display: Display, out: Path, seconds: float) -> None:
    screen, done = console(), display.done
    if done:
        screen.print(
            f"\nFinished {done.total()} steps in {seconds // 60:.0f} min {seconds % 60:.0f} s. "
            f"Primaries trained: {done['primary']}. Adapter tries: {done['adapter']}."
        )
    elif not (plan.failures or display.erased):
        screen.print("Nothing to do: everything is up to date.")
    for step, snapshot in plan.results("claims"):
        facts = snapshot.facts
        screen.print(f"Ensemble {step.owner}: a snapshot of {facts['patients']:,} patients, up to {facts['lastDate']}.")
        if register := plan.registers.get(step.owner):
            screen.print(f"  Consent: {register.describe(now())}.")
            if register.pending:
                screen.print("  Run this again between those two times. Until then they are left out of every run.")
    for condition, pools in plan.steered.items():
        failed = ", ".join(str(pool.index) for pool in pools if not pool.passed)
        screen.print(
            f"Condition {condition}: {sum(pool.passed for pool in pools)} of {len(pools)} pools passed the gate."
            + (f" Missing: {failed}." if failed else "")
        )
        if (epsilon := plan.epsilon_of(condition)) is not None:
            screen.print(
                f"  With differential privacy: its adapters and their primaries have spent epsilon {epsilon:.2f}."
            )
    for step, census in plan.results("census"):
        if absent := census.facts["absentCodes"]:
            screen.print(f"Condition {step.owner} names codes that never occur: {listed(absent)}.", style="yellow")
    for step, manifest in plan.results("tally"):
        facts = manifest.facts
        if facts["mode"] == "Evaluate":
            screen.print(f"\n{step.owner}: how often one model fires, out of pool", style="bold")
            table = Table(*facts["votes"]["outOfPool"], box=None, padding=(0, 1, 0, 2), header_style="")
            table.add_row(*map(_rate, facts["votes"]["outOfPool"].values()))
            screen.print(table)
            screen.print(f"  {facts['certification']['advice']}")
        else:
            screen.print(
                f"\n{step.owner}: {' or '.join(facts['test'])} is suggested for {facts['suggested']:,} of "
                f"{facts['screened']:,} members screened, {facts['new']:,} of them new",
                style="bold",
            )
            if left_out := facts["leftOut"]:
                screen.print(f"  Left out: {'; '.join(f'{count:,} {reason}' for reason, count in left_out.items())}")
            show_known(facts)
        for key in manifest.outputs:
            screen.print(f"  {out / key}", style="cyan")
        if facts.get("suggested"):
            screen.print(f"  For a note to the physician: prism explain {quote(str(out / step.folder))} PATIENT_ID")
        if step.owner in display.aside:
            screen.print(f"  The earlier results are now in {out / display.aside[step.owner]}")


def show_known(facts: dict[str, Any]) -> None:
    known, people = facts["knownFromSnapshot"], facts["claims"]["patients"]
    console().print(f"  Known from the snapshot: {known:,} of {people:,} people.")
    if not known:
        console().print("  That is right for new members. If ids were re-keyed, a patient's own pool votes on them.")


def _rate(count: Count) -> str:
    return f"{count['fired'] / count['asked']:.1%}" if count["asked"] else "none"
