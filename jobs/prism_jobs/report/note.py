"""The note on one suggestion, for a physician. Its wording is fixed: only counts, dates and rows vary."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from prism_core.errors import printable
from prism_jobs.report.templating import render

WIDTH = 100
PAGE_LINES = 14  # of services, so that the page stays one
LIMITS = (
    "PRISM reads billing records only, and has not been clinically validated. This note suggests a test and makes no "
    "finding about the patient. Whether to order the test is your decision."
)


def note_page(note: Mapping[str, Any]) -> str:
    words = _worded(note)
    left_off = sum(len(row["days"]) for row in words["rows"][PAGE_LINES:])
    return render("note.html", words | {"rows": words["rows"][:PAGE_LINES], "left_off": left_off})


def note_text(note: Mapping[str, Any]) -> str:
    words = _worded(note)
    lines = [words["title"], "", *(f"{name + ':':<19}{value}" for name, value in words["facts"]), ""]
    lines += [*textwrap.wrap(words["votes"], WIDTH), "", *textwrap.wrap(words["basis"], WIDTH), ""]
    for row in words["rows"]:
        lines += textwrap.wrap(row["what"], WIDTH, initial_indent="* ", subsequent_indent="  ")
        for label, text in (("billed for", row["why"]), ("by", row["who"]), ("on", ", ".join(row["days"]))):
            if text:
                indents: Any = {"initial_indent": "    ", "subsequent_indent": "      "}
                lines += textwrap.wrap(f"{label} {text}", WIDTH, break_on_hyphens=False, **indents)
    return "\n".join([*lines, *[""] * bool(words["rows"]), *textwrap.wrap(LIMITS, WIDTH)]) + "\n"


def _worded(note: Mapping[str, Any]) -> dict[str, Any]:
    facts = {
        "Patient": note["patient"],
        "Age at last claim": str(note["age"]),
        "Sex": note["sex"],
        "Route to": note["routeTo"],
        "Claims up to": note["asOf"],
        "First suggested": note["firstSuggested"],
        "Screening": note["run"],
    }
    return {
        "title": _line(f"A test to consider: {' or '.join(note['tests'])}"),
        "facts": [(name, _line(value)) for name, value in facts.items() if value],
        "votes": (
            f"{note['votes']} of {note['eligible']} independent models, each trained on other patients, wrote this "
            f"test when they continued this patient's claims history. A suggestion takes at least {note['needed']}."
        ),
        "basis": _basis(note),
        "rows": _grouped(note["removal"]["rows"]) if note["removal"] else [],
        "limits": LIMITS,
    }


def _basis(note: Mapping[str, Any]) -> str:
    if not note["searched"]:
        return "This screening did not look for the rows of the history that the votes rest on."
    if not (removal := note["removal"]):
        return "No small set of rows was found whose removal makes the votes go away. The count above stands."
    return (
        f"The models were asked again without {len(removal['rows'])} of the history's {removal['historyRows']:,} "
        f"rows, listed below. Then {removal['votes']} of {note['eligible']} wrote the test, too few for a "
        "suggestion. The rows show what the models responded to, and other rows may matter too."
    )


def _grouped(rows: list[list[str]]) -> list[dict[str, Any]]:
    """Newest first. A service that recurs for one reason is one line with all its dates."""
    groups = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    for day, _, who, what, why in reversed(rows):
        groups[what or "No service coded", why.replace(";", "; ")].append((day, who.partition(": ")[2] or who))
    return [
        {
            "what": _line(what),
            "why": _line(why),
            "who": _line("; ".join(dict.fromkeys(who for _, who in events if who))),
            "days": [day for day, _ in events],
        }
        for (what, why), events in groups.items()
    ]


def _line(text: str) -> str:
    return printable(" ".join(text.split()))
