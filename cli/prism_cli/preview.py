"""`prism plan`: the steps that read and count, run in a scratch folder, with nothing trained."""

from pathlib import Path
from typing import Any

from rich.table import Table

from prism_cli.erasures import read_lists
from prism_cli.summary import console, show_known
from prism_core.codes import listed
from prism_core.consent.register import Register
from prism_core.errors import InputError, printable
from prism_core.manifests import Manifest
from prism_core.planner import TRAIN, Plan, plan, split_of
from prism_core.resources.ensemble import TINY, Ensemble
from prism_core.resources.loading import Resources
from prism_core.store.folder import FolderStore
from prism_jobs.claims.admission import shown_by
from prism_jobs.claims.database import first
from prism_jobs.claims.partition import pooled_snapshot, slice_of
from prism_jobs.evidence.rates import controls_needed
from prism_jobs.examples.extraction import KINDS
from prism_jobs.execute import execute
from prism_jobs.model.base import DESCRIPTION, fetch_base
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.vocabulary import build_tokenizer


def preview(resources: Resources, editions: dict[str, str], scratch: Path) -> None:
    store, manifests, screen = FolderStore(scratch), dict[str, Manifest](), console()
    registers = read_lists(store, resources)

    def run_all(kind: str) -> Plan:
        for step in plan(resources, manifests, editions, registers).ready.values():
            if step.kind == kind:
                manifests[step.folder] = execute(step, store, store.scratch)
        return plan(resources, manifests, editions, registers)

    for step, snapshot in run_all("claims").results("claims"):
        _show_ensemble(resources.ensembles[step.owner], snapshot, registers.get(step.owner), scratch)
    counted = run_all("census")
    for step, census in counted.results("census"):
        _show_condition(step.owner, census.facts)
    if counted.failures:
        raise InputError("\n".join(map(str, counted.failures)))
    for name, run in resources.runs.items():
        if run.spec.mode == "Evaluate" and (done := counted.result_of("census", run.spec.condition)):
            _show_reserve(name, run.spec.tolerated_false_rate, done.facts["reserve"])
    for step, cohort in run_all("cohort").results("cohort"):
        if "screened" in cohort.facts:
            screen.print(f"\nScreeningRun {step.owner}: {cohort.facts['screened']:,} members to screen", style="bold")
            _show_counts("left out", cohort.facts["leftOut"])
            show_known(cohort.facts)
    screen.print("\nReady to run.")


def _show_ensemble(ensemble: Ensemble, snapshot: Manifest, register: Register | None, scratch: Path) -> None:
    screen, spec, facts = console(), ensemble.spec, snapshot.facts
    reserve = [f"{spec.reserve_share * 100:g}%"] if spec.reserve_share else []
    reserve += [f"the region {printable(spec.reserve_region)}"] if spec.reserve_region else []
    screen.print(
        f"Ensemble {ensemble.metadata.name}: {facts['patients']:,} patients in {spec.pools} pools"
        + (f" and a reserve of {' and '.join(reserve)}" if reserve else ""),
        style="bold",
    )
    screen.print(f"  {facts['rows']:,} rows ({facts['layout']}), from {facts['firstDate']} to {facts['lastDate']}")
    _show_counts("lines skipped", facts["skipped"])
    if register:
        found = facts.get("excluded", 0)
        screen.print(f"  {register.listed:,} on the exclusion list, {found:,} of them in these claims and left out")
    if hidden := {name: rows for name, rows in facts["provenance"].items() if name not in shown_by(split_of(ensemble))}:
        _show_counts("rows that no model will see, by provenance", hidden)
    if facts["ignoredFiles"]:
        screen.print(f"  files not read: {printable(', '.join(facts['ignoredFiles']))}")
    base = None
    if spec.model.base != TINY:
        fetch_base(spec.model.location, spec.model.revision, DESCRIPTION, base := scratch / "base")
    with pooled_snapshot(scratch / snapshot.folder, split_of(ensemble, snapshot), scratch) as db:
        pool, rows = first(
            db, "SELECT min(pool), count(pool) FROM events JOIN patients USING (patient_id) WHERE NOT in_gate"
        )
        histories = [timeline.rows for timeline in slice_of(db, pool, TRAIN)]
    if histories:
        encoder = Encoder(build_tokenizer(histories, spec.model.vocabulary, base), context=0)
        per_row = sum(len(encoder.rows(history)) for history in histories) / sum(map(len, histories))
        tokens = rows * per_row
        screen.print(
            f"  about {round(tokens, -3):,.0f} tokens to train the primaries, {round(tokens / spec.pools, -3):,.0f} a "
            f"pool, for each pass ({per_row:.1f} a row in the {spec.model.vocabulary} vocabulary of pool {pool})"
        )


def _show_condition(name: str, facts: dict[str, Any]) -> None:
    screen = console()
    screen.print(f"\nCondition {name}", style="bold")
    table = Table(box=None, padding=(0, 0, 0, 2), show_footer=True, footer_style="")
    columns, reserve = ("patients", *KINDS), facts["reserve"]
    rows = {str(index): pool for index, pool in enumerate(facts["pools"])} | ({"reserve": reserve} if reserve else {})
    table.add_column("pool", "all")
    for column in columns:
        table.add_column(column, f"{sum(pool[column] for pool in rows.values()):,}", justify="right")
    for label, pool in rows.items():
        table.add_row(label, *(f"{pool[column]:,}" for column in columns))
    screen.print(table)
    if region := facts["region"]:
        screen.print(f"  of the reserve, the region has {', '.join(f'{region[name]:,} {name}' for name in columns)}")
    _show_counts("people tested" + " in the pools" * bool(reserve), facts["tested"])
    _show_counts("people never tested" + " in the pools" * bool(reserve), facts["untested"])
    if facts["absentCodes"]:
        screen.print(f"  warning: never in the claims: {listed(facts['absentCodes'], most=40)}", style="yellow")
    if facts["shortfall"] and facts["shortfall"] not in facts["refusal"]:  # the refusal ends the plan
        screen.print(f"  {facts['shortfall']}", style="yellow")


def _show_reserve(run: str, tolerated: float, reserve: dict[str, int] | None) -> None:
    console().print(
        f"\nScreeningRun {run}: certifying a false rate of {tolerated * 100:g}% takes at least "
        f"{controls_needed(0, tolerated):,} controls (NOPE) in the reserve, "
        + (f"which has {reserve['NOPE']:,}" if reserve else "and the Ensemble has no reserveShare or reserveRegion")
    )


def _show_counts(title: str, counts: dict[str, int]) -> None:
    if counts:
        screen = console()
        screen.print(f"  {sum(counts.values()):,} {title}")
        for reason, count in counts.items():
            screen.print(f"  {count:>9,}  {reason}")
