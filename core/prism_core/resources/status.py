"""What the operator reports of each kind. Aggregates only: a status never names a patient."""

from typing import Literal

from pydantic import Field

from prism_core.resources.base import Model
from prism_core.resources.condition import Gate
from prism_core.resources.ensemble import Claims, Provenance


class StatusCondition(Model):
    type: str
    """`Ready`, `Reconciling` (work is under way or waiting), `Stalled` (it needs a person), or a Pool's `Isolated`."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as one word for programs."""
    message: str
    """The cause, for people."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When `status` last changed."""
    observed_generation: int
    """The generation that it describes."""


class Status(Model):
    observed_generation: int = 0
    """The generation that this status describes."""
    conditions: list[StatusCondition] = Field(
        [], json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """The standard conditions."""


class Snapshot(Model):
    patients: int
    """Patients with at least one row."""
    rows: int
    """Rows of the table."""
    last_date: str
    """The last date in the claims."""


class Erasure(Model):
    listed: int
    """People on the exclusion list."""
    pending: int
    """Those of them whose erasure has not ended."""
    deadline: str | None = None
    """When the next erasure must have ended."""
    overdue: bool
    """Whether that time has passed."""
    erased: str | None = None
    """When the last erasure ended."""
    missed: str | None = None
    """The last deadline that an erasure ended after."""


class EnsembleStatus(Status):
    pools: int = 0
    """Pools of the wanted partition whose primary is trained."""
    partition: str | None = None
    """The partition that new runs use. It lags behind `spec.pools` until every Condition is ready on the new one."""
    snapshot: Snapshot | None = None
    """The claims that it trains on."""
    epsilon: float | None = None
    """With differential privacy: what the current primaries have spent or, with Conditions, the sum of theirs."""
    erasure: Erasure | None = None
    """With `spec.consent`: where erasure stands."""


class Proof(Model):
    breaches: list[str] = []
    """What the probe could do and should not have: `get`, `list`, `put`, `delete`, `copy`, `partCopy`, `connect`."""
    probed: str
    """When."""
    setting: str
    """A digest of the namespace, store and network rules that were probed. When they change it is probed again."""


class PoolStatus(Status):
    namespace: str | None = None
    """Where its pods run."""
    primary: str | None = None
    """Where its PrimaryTraining stands."""
    proof: Proof | None = None
    """What the isolation probe found."""


class TrainingStatus(Status):
    progress: str | None = None
    """How much of the running step is done."""
    time_left: str | None = None
    """Of the running step, at its pace so far."""


class Fires(Model):
    fired: int
    """Prompts on which the adapter wrote the test."""
    asked: int
    """Prompts in all."""


class GateResult(Model):
    cases: Fires
    """GOOD, BAD and FAKE prompts."""
    controls: Fires
    """NOPE prompts."""


class SteeringAdapterStatus(TrainingStatus):
    tries: int | None = None
    """Tries so far, the running one included."""
    gate: GateResult | None = None
    """The latest gate's counts."""


class Lineup(Model):
    """The models that a run votes with, and how they were judged."""

    ensemble: str
    """The Ensemble that they belong to."""
    partition: str
    """Its partition."""
    snapshot: str
    """The folder of the snapshot that they learned from."""
    gate_share: float
    """The Ensemble's `gateShare` at the time."""
    reserve_share: float = 0
    """The Ensemble's `reserveShare` at the time."""
    reserve_region: str | None = None
    """The Ensemble's `reserveRegion` at the time."""
    provenance: list[Provenance] | None = None
    """Whose rows they learned from, where the Ensemble says or its claims have machine-generated ones."""
    erasure: int | None = None
    """How many erasures had begun when the snapshot was made."""
    gate: Gate
    """The Condition's `gate` at the time."""
    max_unmapped_drugs: float
    """The Condition's `maxUnmappedDrugs` at the time."""
    passed: int
    """How many of the adapters passed it."""
    gates: list[str]
    """For each pool, the id of its gate step, whose manifest names the primary and the adapter."""


class ConditionStatus(Status):
    passed: str | None = None
    """Adapters that have passed their gates, of all in the wanted partition."""
    failed_pools: list[str] | None = None
    """The Pools whose adapter failed its gate on its last try."""
    epsilon: float | None = None
    """With differential privacy: what its adapters and their primaries have spent together."""
    serving: Lineup | None = None
    """What a run that starts now votes with."""
    serving_for: str | None = None
    """A digest of the spec that `serving` answers. Models trained for other codes never serve."""


class ScreeningRunStatus(Status):
    pinned: Lineup | None = None
    """What it votes with, fixed when it starts."""
    claims: Claims | None = None
    """What it screens, fixed when it starts."""
    exclusions: str | None = None
    """A digest of the exclusion list when it started. Whoever joins the list later is dropped from its suggestions."""
    voted: str | None = None
    """Pools that have voted, of those that will."""
    missing_pools: list[int] | None = None
    """Pools that do not vote, since they failed their gate under `minPools`."""
    suggested: int | None = None
    """Screen: how many members are suggested."""
    results: str | None = None
    """Where the results are. `prism results` fetches them."""
    finished: str | None = None
    """When it succeeded or failed. It never runs again after that."""
    cleaned: bool | None = None
    """Whether its prompts, tickets and fires have been deleted from the store."""
