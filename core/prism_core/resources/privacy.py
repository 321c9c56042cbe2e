"""What an Ensemble's models may keep of any one patient."""

from typing import Any

from pydantic import Field

from prism_core.resources.base import Model
from prism_core.resources.condition import CodeSet


class Differential(Model):
    epsilon: float = Field(ge=0.5, le=100)
    """The budget of one patient, for the primary and one Condition's adapter together."""
    delta: float = Field(1e-6, ge=1e-12, le=1e-3)
    """The chance that the bound fails. Keep it well under one in a pool's patients."""
    sample_rate: float = Field(0.05, ge=0.001, le=1)
    """The chance that a patient is in any one update."""


class Privacy(Model):
    min_patients: int = Field(2, ge=2, le=10_000)
    """A code that fewer of a pool's training patients have never becomes a token."""
    generalise: bool = False
    """Show models such a code's nearest parent that enough patients have, or nothing. Otherwise it is spelled out."""
    keep: CodeSet = []
    """Codes that become tokens however few patients have them. ICD and ATC codes match their descendants."""
    differential: Differential | None = None
    """Train both rounds with DP-SGD, on a vocabulary from public code tables. Other codes are generalised."""

    @property
    def as_params(self) -> dict[str, Any]:
        """Nothing where it is all defaults, so that its absence changes no step's id."""
        return {"privacy": self.plain()} if self != Privacy() else {}
