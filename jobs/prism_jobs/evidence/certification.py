"""The lowest bar whose false rate the reserve can vouch for. It is advice, and no run acts on it."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from prism_jobs.evidence.rates import CONFIDENCE, controls_needed, upper_bound


def certify(false: Mapping[int, int], controls: int, tolerated: float) -> dict[str, Any]:
    """`false` is by bar. Bars are tested from the strictest down, up to the first that fails, so that testing many
    costs no confidence."""
    bars = sorted(false, reverse=True)
    passed = list(takewhile(lambda bar: upper_bound(false[bar], controls) <= tolerated, bars))
    failed = bars[len(passed)] if len(passed) < len(bars) else None
    return {
        "toleratedFalseRate": tolerated,
        "confidence": CONFIDENCE,
        "controls": controls,
        "lowestBar": passed[-1] if passed else None,
        "nextBar": failed,
        "nextBarFalse": failed and false[failed],
        "moreControls": failed and controls_needed(false[failed], tolerated) - controls,
    }


def advise(found: Mapping[str, Any], eligible: int, has_reserve: bool) -> str:
    controls, tolerated, false = found["controls"], found["toleratedFalseRate"], found["nextBarFalse"]
    claim = f"at most {tolerated * 100:g}% false suggestions, with {CONFIDENCE:.0%} confidence"
    if found["lowestBar"]:
        return (
            f"The lowest bar that the reserve's {controls:,} controls certify is {found['lowestBar']} of {eligible}: "
            f"{claim}."
        )
    if not found["nextBar"]:
        return "There is no bar to certify: a suggestion takes two votes from other pools, and so three pools."
    if not has_reserve:
        return (
            "No bar can be certified, since the Ensemble keeps no reserve (reserveShare or reserveRegion). "
            f"It takes {found['moreControls']:,} controls outside every pool to show {claim}."
        )
    strictest = (
        f"The strictest bar, {eligible} of {eligible}, suggested {false:,} of the reserve's {controls:,} controls"
    )
    if false > tolerated * controls:
        return (
            f"No bar can be certified. {strictest}, which is over the tolerated {tolerated * 100:g}%. Only "
            f"{found['moreControls']:,} more controls, none of them suggested, would outweigh that."
        )
    return (
        f"No bar can be certified yet. {strictest}. It takes {found['moreControls']:,} more, none of them suggested, "
        f"to show {claim}."
    )
