"""What the planner has found so far: the steps that are finished, and those that can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from prism_core.consent.register import Register
from prism_core.errors import PrismError
from prism_core.gate import GateCounts
from prism_core.manifests import Manifest
from prism_core.steps import Kind, Step


@dataclass(frozen=True)
class Steered:
    """A pool whose adapter has passed its gate or used its last try."""

    pool: str
    index: int
    primary: Manifest
    adapter: Manifest
    gate: Manifest
    tries: int
    passed: bool

    @property
    def counts(self) -> GateCounts:
        return GateCounts(cases=self.gate.facts["cases"], controls=self.gate.facts["controls"])

    @property
    def advice(self) -> str:
        """For a failed gate. With differential privacy there is only one try."""
        if "spent" in self.primary.facts:
            return "use fewer and larger pools, raise privacy.differential.epsilon, or set minPools"
        return "raise gate.maxTries or training.steps, use fewer and larger pools, or set minPools"


@dataclass
class Plan:
    manifests: Mapping[str, Manifest]
    registers: Mapping[str, Register] = field(default_factory=dict)
    """By Ensemble."""
    ready: dict[str, Step] = field(default_factory=dict)
    finished: dict[str, Step] = field(default_factory=dict)
    failures: list[PrismError] = field(default_factory=list)
    steered: dict[str, list[Steered]] = field(default_factory=dict)
    lineups: dict[str, list[Steered]] = field(default_factory=dict)
    """The same, for Conditions that are ready."""
    latest: dict[tuple[Kind, str, str | None], Step] = field(default_factory=dict)
    """The furthest step of each kind, owner and pool. A step that two owners share is here under both."""

    def need(self, step: Step) -> Manifest | None:
        """The step's manifest if it is finished. Otherwise it becomes one of the steps to run."""
        manifest = self.manifest_of(step)
        self.latest[step.kind, step.owner, step.pool] = step
        (self.finished if manifest else self.ready).setdefault(step.folder, step)
        return manifest

    def manifest_of(self, step: Step) -> Manifest | None:
        manifest = self.manifests.get(step.folder)
        return manifest if manifest and manifest.id == step.id else None

    def result_of(self, kind: Kind, owner: str, pool: str | None = None) -> Manifest | None:
        step = self.latest.get((kind, owner, pool))
        return self.manifest_of(step) if step else None

    def epsilon_of(self, condition: str) -> float | None:
        """Pools share no patient, so their budgets do not add up."""
        return (
            max((pool.adapter.facts.get("epsilon", 0) for pool in self.steered.get(condition, [])), default=0) or None
        )

    def epsilon(self) -> float | None:
        """An upper bound, for a plan of one Ensemble. It counts the primaries once for each Condition."""
        primaries = max((manifest.facts.get("epsilon", 0) for _, manifest in self.results("primary")), default=0)
        return round(max(primaries, sum(self.epsilon_of(name) or 0 for name in self.steered)), 2) or None

    def results(self, kind: Kind) -> list[tuple[Step, Manifest]]:
        return [(step, self.manifests[step.folder]) for step in self.finished.values() if step.kind == kind]
