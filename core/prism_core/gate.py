"""The gate's verdict. The gate step only counts, so that new thresholds are applied without retraining."""

from fractions import Fraction
from typing import TypedDict

from prism_core.resources.condition import Gate


class Count(TypedDict):
    fired: int
    asked: int


class GateCounts(TypedDict):
    cases: Count
    controls: Count


def passes(counts: GateCounts, gate: Gate) -> bool:
    cases, controls = counts["cases"], counts["controls"]
    return (
        min(cases["asked"], controls["asked"]) > 0
        and Fraction(cases["fired"], cases["asked"]) >= Fraction(str(gate.min_fire_rate))
        and Fraction(controls["fired"], controls["asked"]) <= Fraction(str(gate.max_false_rate))
    )


def describe(counts: GateCounts) -> str:
    cases, controls = counts["cases"], counts["controls"]
    return (
        f"fired on {cases['fired']} of {cases['asked']} case prompts "
        f"and {controls['fired']} of {controls['asked']} control prompts"
    )
