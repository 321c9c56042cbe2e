"""ScreeningRun: one evaluation of a Condition's models, or one screening of members with them."""

import math
from fractions import Fraction
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from prism_core.resources.base import Metadata, Model, Name, admit, fixed
from prism_core.resources.ensemble import Claims, DeletionPolicy

MIN_VOTES = 2
MIN_POOLS = {"Evaluate": 2, "Screen": MIN_VOTES + 1}

_NO_BAR = "minAgreement has no default; set the share of eligible votes that a suggestion needs"
_OWN_CLAIMS = "Evaluate uses the Ensemble's snapshot; remove claims, or set mode: Screen"
_IMMUTABLE = (
    fixed(
        *("condition", "mode", "claims", "minAgreement", "acceptShortHistories", "explain"),
        *("untestedSample", "ablationSample", "toleratedFalseRate"),
    ),
    "a ScreeningRun is immutable, apart from engine, suspend and deletionPolicy; make one with another name",
)


class ScreeningRunSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=admit(
            ("self.mode != 'Screen' || has(self.minAgreement)", _NO_BAR),
            ("self.mode != 'Evaluate' || !has(self.claims)", _OWN_CLAIMS),
            _IMMUTABLE,
        )
    )

    condition: Name
    """The Condition whose adapters vote."""
    mode: Literal["Evaluate", "Screen"]
    """`Evaluate` measures the models on the snapshot's examples. `Screen` makes suggestions."""
    claims: Claims | None = None
    """Screen: the members' claims. Default: the Ensemble's source, as it is now."""
    min_agreement: float | None = Field(None, gt=0, le=1, strict=True)
    """Screen, required: the share of eligible votes that makes a suggestion. Never under 2 votes."""
    accept_short_histories: bool = False
    """Screen: go on although the histories are far shorter than those the models learned from."""
    explain: bool = True
    """Screen: vote again on each suggested member, to find the rows that `prism explain` shows."""
    untested_sample: int = Field(500, ge=0)
    """Evaluate: about how many UNTESTED patients to ask about."""
    ablation_sample: int = Field(100, ge=0)
    """Evaluate: about how many examples of a kind to repeat with the adapter off or no lead-up."""
    tolerated_false_rate: float = Field(0.01, ge=0.00001, le=0.5)
    """Evaluate: the share of controls that may be suggested. The report says which bar the reserve certifies for it."""
    engine: Literal["vllm", "builtin"] = "vllm"
    """On a cluster: whether a pool votes through a vLLM server or inside its Job. `prism run` uses `builtin`."""
    suspend: bool = False
    """On a cluster: stop its Jobs and servers. Pools that have voted do not vote again afterwards."""
    deletion_policy: DeletionPolicy = "Retain"
    """On a cluster: `Delete` removes its results from the store along with it."""

    @model_validator(mode="after")
    def _fits_the_mode(self) -> Self:
        if self.mode == "Screen" and self.min_agreement is None:
            raise ValueError(_NO_BAR)
        if self.mode == "Evaluate" and self.claims is not None:
            raise ValueError(_OWN_CLAIMS)
        return self


class ScreeningRun(Model):
    """One evaluation of a Condition's models, or one screening of members with them."""

    api_version: Literal["prism.health/v1alpha1"]
    kind: Literal["ScreeningRun"]
    metadata: Metadata
    spec: ScreeningRunSpec


def votes_needed(min_agreement: float, eligible: int) -> int:
    # Through the decimal that was written: 0.28 * 25 is a little over 7 in floating point.
    return max(MIN_VOTES, math.ceil(Fraction(str(min_agreement)) * eligible))
