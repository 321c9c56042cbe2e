"""`prism claims` for a person at a terminal."""

from rich.table import Table

from prism_cli.summary import console
from prism_jobs.claims.quality import Summary


def show_quality(summary: Summary) -> None:
    screen, lines = console(), summary["lines"]
    screen.print(f"{summary['patients']:,} patients, {summary['firstDate']} to {summary['lastDate']}", style="bold")
    screen.print(f"Layout: {summary['layout']}")
    if ignored := summary["ignoredFiles"]:
        screen.print(f"Files not read: {', '.join(ignored)}", style="yellow")

    fates = _table("Lines", "count", "share")
    fates.add_row("read", f"{lines:,}")
    fates.add_row("rows", f"{summary['rows']:,}", _share(summary["rows"] / lines))
    for name, count in summary["provenance"].items() if set(summary["provenance"]) != {"clinician"} else ():
        fates.add_row(f"  of provenance {name}", f"{count:,}", _share(count / lines))
    for reason, count in sorted(summary["skipped"].items(), key=lambda item: -item[1]):
        fates.add_row(f"skipped: {reason}", f"{count:,}", _share(count / lines))

    filled = _table("Rows with", "share")
    for column, share in summary["filled"].items():
        filled.add_row(column, _share(share))

    codes = _table("Codes", "distinct", "without a description")
    for system, found in summary["codes"].items():
        codes.add_row(system, f"{found['distinct']:,}", _share(found["withoutDescription"] / found["distinct"]))
    total = sum(found["distinct"] for found in summary["codes"].values())
    codes.add_row("all", f"{total:,}", _share(summary["shareWithoutDescription"]))

    for table in (fates, filled, codes):
        screen.print("", table)
    if summary["shareWithoutDescription"]:
        screen.print("\nA code without a description stands bare. To add text, put a code set beside the claims.")


def _table(title: str, *figures: str) -> Table:
    table = Table(title, box=None, pad_edge=False, padding=(0, 2))
    for figure in figures:
        table.add_column(figure, justify="right")
    return table


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
