from pathlib import Path
from typing import Any

from prism_core.resources.screening_run import votes_needed
from prism_jobs.examples.extraction import CASES, KINDS
from prism_jobs.report.templating import render

MAX_BARS_SHOWN = 10


def write_report(path: Path, results: dict[str, Any], pinned: dict[str, Any]) -> None:
    """`results` and `pinned` hold aggregates only, so the report can name nobody."""
    voters = results["pools"] - len(results["missingPools"])
    extras: dict[str, Any] = {"pinned": pinned, "kinds": KINDS, "voters": voters}
    if results["minAgreement"]:
        extras["needed"] = votes_needed(results["minAgreement"], voters - 1)
    if results["mode"] == "Evaluate":
        from prism_jobs.report.figures import agreement_levels, firing_grid  # matplotlib is slow to import

        extras["grid_svg"] = firing_grid(results["grid"])
        extras["agreement_svg"] = agreement_levels(results["agreement"], CASES)
        extras["main_bars"] = _main_bars(results)
    absent = dict.fromkeys(("region", "excluded", "provenance"))  # from the cohort of a run that spans an upgrade
    path.write_text(render(f"{results['mode'].lower()}.html", absent | results | extras), encoding="utf-8")


def _main_bars(results: dict[str, Any]) -> list[dict[str, Any]]:
    """An even choice where there are many, with those that the text speaks of."""
    if len(bars := results["bars"]) <= MAX_BARS_SHOWN:
        return list(bars)
    named = (results["certification"]["lowestBar"], results["subgroups"]["votes"], bars[-1]["votes"])
    stride = -(-len(bars) // MAX_BARS_SHOWN)
    return [bar for place, bar in enumerate(bars) if place % stride == 0 or bar["votes"] in named]
