"""`prism forecast`. As in `main`, each subcommand imports what it needs when it runs."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from prism_core.errors import InputError

app = typer.Typer(
    help="Forecast named outcomes from one pool's primary. It is no part of screening.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

File = Annotated[Path, typer.Argument(help="The forecast's YAML file.", metavar="FILE")]
Out = Annotated[Path, typer.Option(help="The --out of `prism run`.", metavar="DIR")]
To = Annotated[Path, typer.Option(help="A new folder to write.", metavar="DIR")]
Claims = Annotated[str, typer.Argument(help="Claims in any layout: a file, a folder or s3://bucket/prefix.")]
MappingFile = Annotated[Path | None, typer.Option(help="The column mapping of those claims.", metavar="FILE")]
DAY = ["%Y-%m-%d"]


class Precision(StrEnum):
    Q8_0 = "Q8_0"
    Q4_0 = "Q4_0"
    F16 = "F16"


@app.command()
def calibrate(file: File, out: Out) -> None:
    """Calibrate, and judge on the held-out region."""
    from prism_cli.forecast_display import bars, show_release
    from prism_jobs.forecast.calibrate import calibrate
    from prism_jobs.forecast.primary import Primary

    with TemporaryDirectory(prefix="prism-") as scratch, bars() as watch:
        primary = Primary(file, out, Path(scratch))
        calibration, report, _ = calibrate(primary, watch)
    show_release(calibration, report, out / primary.folder)
    print(f"The calibration is in {out / primary.folder}.")
    calibration.check_released()


@app.command()
def cohort(
    file: File,
    claims: Claims,
    out: Out,
    to: To,
    as_of: Annotated[
        datetime | None, typer.Option(formats=DAY, help="One day for all. Default: a day for each.", metavar="DAY")
    ] = None,
    mapping: MappingFile = None,
) -> None:
    """Write predictions for meds-evaluation, and a report."""
    from prism_cli.forecast_display import bars, show_report
    from prism_core.resources.loading import load_mapping
    from prism_jobs.forecast.forecaster import Records
    from prism_jobs.forecast.predictions import predict
    from prism_jobs.forecast.primary import Primary

    _check_new(to, out, Path(claims))
    records = Records(claims, load_mapping(mapping) if mapping else None)
    with TemporaryDirectory(prefix="prism-") as scratch, bars() as watch:
        report = predict(Primary(file, out, Path(scratch)), records, as_of.date() if as_of else None, to, watch)
    show_report(report, to)


@app.command()
def person(
    model: Annotated[Path, typer.Argument(help="The forecast's YAML file, or an export.", metavar="FILE_OR_EXPORT")],
    record: Claims,
    out: Annotated[
        Path | None, typer.Option(help="The --out of `prism run`. An export needs none.", metavar="DIR")
    ] = None,
    patient: Annotated[str | None, typer.Option(help="Whose, if it holds several.", metavar="ID")] = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(formats=DAY, help="The record is whole up to this day. Default: its last.", metavar="DAY"),
    ] = None,
    mapping: MappingFile = None,
) -> None:
    """Print topics to discuss with a clinician, if any."""
    from prism_core.resources.loading import load_mapping
    from prism_jobs.forecast.export import check_current, open_export
    from prism_jobs.forecast.forecaster import Records
    from prism_jobs.forecast.person import advise
    from prism_jobs.forecast.primary import Primary

    records = Records(record, load_mapping(mapping) if mapping else None)
    with TemporaryDirectory(prefix="prism-") as scratch:
        if model.is_dir():
            forecaster = open_export(model)
            if out:
                check_current(forecaster.calibration, out)
        elif out:
            forecaster = Primary(model, out, Path(scratch)).forecaster()
        else:
            raise InputError(f"{model} is no export's folder; with a forecast's file, give the --out of `prism run`")
        print(advise(forecaster, records, patient, as_of.date() if as_of else None, Path(scratch)))


@app.command()
def export(
    file: File,
    out: Out,
    to: To,
    precision: Annotated[Precision, typer.Option(case_sensitive=False, help="Of the weights.")] = Precision.Q8_0,
) -> None:
    """Write a quantised model that forecasts offline. It too must pass on the held-out region."""
    from prism_cli.forecast_display import bars, show_release
    from prism_jobs.forecast.exporting import export
    from prism_jobs.forecast.primary import Primary

    _check_new(to, out)
    with TemporaryDirectory(prefix="prism-") as scratch, bars() as watch:
        calibration, report, _ = export(Primary(file, out, Path(scratch)), to, precision.value, watch)
    show_release(calibration, report, to)


@app.command()
def words() -> None:
    """List the words that a topic may be made of."""
    from textwrap import fill

    from prism_jobs.forecast.guardrail import WORDS

    print(fill(" ".join(sorted(WORDS)), break_on_hyphens=False))


def _check_new(to: Path, *inputs: Path) -> None:
    if to.parts[:1] == ("s3:",) or to.is_file() or any(to.glob("*")):
        raise InputError(f"{to} is not a new or empty folder on this machine; choose another --to")
    # In the claims it would be read with them, and in a run's folder it would outlast an erasure unseen.
    if inside := [path for path in inputs if to.resolve().is_relative_to(path.resolve())]:
        raise InputError(f"{to} is inside {inside[0]}; choose another --to")
