"""The `prism` command. Each subcommand imports what it needs when it runs, which keeps `--help` quick."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from prism_cli import forecast
from prism_core.errors import InputError, PrismError

app = typer.Typer(
    help="Find people in insurance claims who may benefit from one diagnostic test.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(forecast.app, name="forecast")

DEMO = Path("prism-demo")

Files = Annotated[list[Path], typer.Argument(help="YAML manifests.", metavar="FILE...")]
Source = Annotated[str, typer.Argument(help="A claims file or folder, or s3://bucket/prefix.")]
Out = Annotated[Path, typer.Option(help="The folder for models and results.", metavar="DIR")]
MappingFile = Annotated[
    Path | None, typer.Option(help="YAML with a column mapping, or a manifest that has one.", metavar="FILE")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig's context. Default: the current one.")]


class World(StrEnum):
    PVE = "pve"
    TSD = "tsd"
    LOOK_ALIKES = "look-alikes"
    ORDER_TEMPO = "order-tempo"
    RARE = "rare"
    NO_SIGNAL = "no-signal"
    BAD_POOL = "bad-pool"
    RISKS = "risks"


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="prism-") as folder:
        yield Path(folder)


@app.command()
def demo(out: Out = DEMO) -> None:
    """Train five pools on a synthetic world, evaluate them and screen new members."""
    run([Path(__file__).with_name("condition-pve.yaml")], out)


@app.command()
def run(
    files: Files,
    out: Out,
    workers: Annotated[int | None, typer.Option(min=1, help="Steps at a time. Default: one a core.")] = None,
) -> None:
    """Run manifests on this machine. Run again, it resumes and reuses."""
    from prism_cli import runner
    from prism_cli.display import open_display
    from prism_cli.folder import exclusive
    from prism_cli.summary import summarise
    from prism_core.resources.loading import load

    started, resources = time.monotonic(), load(files)
    if out.parts[:1] == ("s3:",):
        raise InputError("--out must be a folder on this machine")
    with exclusive(out) as store, open_display(resources) as display:
        outcome = runner.run(resources, str(out), store.scratch, display, workers)
    summarise(outcome, display, out, time.monotonic() - started)
    if outcome.failures:
        raise PrismError("\n".join(map(str, outcome.failures)))


@app.command(context_settings={"ignore_unknown_options": True})  # an id may start with a hyphen
def explain(
    run: Annotated[str, typer.Argument(help="A ScreeningRun's name, or the folder of its results.")],
    patient: Annotated[str, typer.Argument(help="A patient_id from its suggestions.csv.")],
    out: Annotated[
        Path | None, typer.Option(help="The --out of `prism run` or `prism results`.", metavar="DIR")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write it as a page to print.", metavar="FILE")] = None,
) -> None:
    """Print a one-page note on one suggestion, for the physician."""
    from prism_cli.notes import find_note, write_page
    from prism_jobs.report.note import note_page, note_text

    note = find_note(run, patient, [out] if out else [Path(), DEMO])
    if html:
        write_page(html, note_page(note))
    sys.stdout.buffer.write(note_text(note).encode())


@app.command()
def plan(files: Files) -> None:
    """Check manifests and claims, and count examples and tokens, without training."""
    from prism_cli.preview import preview
    from prism_cli.runner import editions_of
    from prism_core.resources.loading import load

    resources = load(files)
    with _scratch() as scratch:
        preview(resources, editions_of(resources, scratch), scratch)


@app.command()
def claims(
    path: Source,
    mapping: MappingFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON on a terminal too.")] = False,
) -> None:
    """Say what PRISM reads in a set of claims, and what it skips. In a pipe, as JSON."""
    from prism_core.resources.loading import load_mapping
    from prism_jobs.claims.database import connect
    from prism_jobs.claims.intake import read_claims

    with _scratch() as scratch, connect(scratch) as db:
        summary = read_claims(db, path, scratch, mapping=load_mapping(mapping) if mapping else None)
    if as_json or not sys.stdout.isatty():
        print(json.dumps(summary, indent=2))
    else:
        from prism_cli.quality import show_quality

        show_quality(summary)


@app.command(context_settings={"ignore_unknown_options": True})  # an id may start with a hyphen
def timeline(
    path: Source, patient: Annotated[str, typer.Argument(help="A patient_id.")], mapping: MappingFile = None
) -> None:
    """Print one patient's table, exactly as a model sees it."""
    from prism_core.resources.loading import load_mapping
    from prism_jobs.claims.database import connect
    from prism_jobs.claims.intake import read_claims
    from prism_jobs.claims.table import render
    from prism_jobs.claims.timelines import assign_pools, select_timelines

    with _scratch() as scratch, connect(scratch) as db:
        read_claims(db, path, scratch, mapping=load_mapping(mapping) if mapping else None)
        assign_pools(db, pools=1, gate_share=0)
        found = list(select_timelines(db, "patient_id = ?", patient))
    if not found:
        raise InputError(f"{path}: no rows for that patient; give the patient_id exactly as the claims write it")
    sys.stdout.buffer.write(render(found[0].rows).encode())


@app.command()
def meds(
    path: Source,
    out: Annotated[Path, typer.Option(help="A new folder to write.", metavar="DIR")],
    mapping: MappingFile = None,
) -> None:
    """Write claims in any layout as a MEDS dataset."""
    from prism_core.resources.loading import load_mapping
    from prism_jobs.claims.database import connect
    from prism_jobs.claims.intake import read_claims
    from prism_jobs.claims.meds_export import check_target, write_meds

    check_target(out, path)
    with _scratch() as scratch, connect(scratch) as db:
        summary = read_claims(db, path, scratch, mapping=load_mapping(mapping) if mapping else None)
        write_meds(db, out)
    print(f"Wrote {summary['rows']:,} rows of {summary['patients']:,} patients to {out}.")


@app.command()
def synth(
    out: Annotated[Path, typer.Option(help="A new folder to write.", metavar="DIR")] = Path("claims"),
    patients: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many, without --background.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other people.")] = 0,
    world: Annotated[
        World, typer.Option(help="An invented condition, a harder world, or risks to forecast.")
    ] = World.PVE,
    background: Annotated[str | None, typer.Option(help="Plant it in these claims.", metavar="PATH")] = None,
) -> None:
    """Write synthetic claims in the native layout, with the truth about them."""
    from prism_jobs.synth.writing import plant_world, write_world

    if out.is_file() or any(out.glob("*.csv*")) or any(out.glob("*.parquet")):
        raise InputError(f"{out} already holds data, which would be overwritten or mixed in; choose another --out")
    with _scratch() as scratch:
        if background:
            arcs = plant_world(out, world.value, background, seed, scratch)
        else:
            arcs = write_world(out, world.value, patients, seed, scratch)
    if world is World.RISKS:
        print(f"Wrote {out}. truth.csv has each patient's true risk of each outcome, as it changes.")
        return
    planted = ", ".join(f"{count:,} {arc}" for arc, count in sorted(arcs.items()))
    print(f"Wrote {out}, with these arcs planted: {planted or 'none'}.")
    print("truth.csv says who has which. A CARRIER has the condition and was never tested.")


@app.command()
def audit(location: Annotated[str, typer.Argument(help="The --out of a run.", metavar="DIR_OR_URI")]) -> None:
    """Check digests and lineage, and that pools are disjoint."""
    from prism_cli.auditing import show_audit

    with _scratch() as scratch:
        show_audit(location, scratch)


@app.command()
def upload(
    path: Annotated[str, typer.Argument(help="A file or folder of claims, or a model's folder.")],
    remove: Annotated[bool, typer.Option("--remove", help="PATH is the URI of an earlier upload: delete it.")] = False,
    context: Context = None,
) -> None:
    """Copy files into a cluster's store, and print the URI to put in a manifest."""
    from prism_cli import transfer
    from prism_cli.tunnel import to_operator

    if remove:
        transfer.remove(to_operator(context), path)
    else:
        print(transfer.upload(to_operator(context), Path(path)))


@app.command()
def results(
    run: Annotated[str, typer.Argument(help="A ScreeningRun's name.")],
    out: Annotated[Path | None, typer.Option(help="A new folder. Default: results/RUN.", metavar="DIR")] = None,
    context: Context = None,
) -> None:
    """Fetch a ScreeningRun's results from a cluster."""
    from prism_cli import transfer
    from prism_cli.tunnel import check_finished, to_operator

    check_finished(context, transfer.run_name(run))
    for path in transfer.fetch_results(to_operator(context), run, out or Path("results", run)):
        print(path)


def main() -> None:
    try:
        app()
    except PrismError as error:
        print(f"prism: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"prism: {error}", file=sys.stderr)
        sys.exit(1)
