from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from prism_core.resources.screening_run import votes_needed
from prism_jobs.examples.extraction import CASES, KINDS
from prism_jobs.report.figures import agreement_levels, firing_grid


def write_report(path: Path, results: dict[str, Any], pinned: dict[str, Any]) -> None:
    """`results` and `pinned` hold aggregates only, so the report can name nobody."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    voters = results["pools"] - len(results["missingPools"])
    extras: dict[str, Any] = {"pinned": pinned, "kinds": KINDS, "voters": voters}
    if results["minAgreement"]:
        extras["needed"] = votes_needed(results["minAgreement"], voters - 1)
    if results["mode"] == "Evaluate":
        extras["grid_svg"] = firing_grid(results["grid"])
        extras["agreement_svg"] = agreement_levels(results["agreement"], CASES)
    page = environment.get_template(f"{results['mode'].lower()}.html")
    path.write_text(page.render(**results, **extras), encoding="utf-8")
