"""Pool, PrimaryTraining and SteeringAdapter, which PRISM derives from the kinds that people write."""

from typing import Literal

from pydantic import Field

from prism_core.resources.base import API_VERSION, DerivedMetadata, Model, Name
from prism_core.resources.condition import AdapterRecipe, Condition, Definition, Gate
from prism_core.resources.ensemble import Ensemble, LanguageModel, PrimaryRecipe
from prism_core.resources.privacy import Privacy


class PoolSpec(Model):
    ensemble: Name
    """The Ensemble that the pool belongs to."""
    partition: str = Field(pattern=r"^p[1-9][0-9]*$", max_length=5)
    """The division of patients that it is part of: `p` and the number of pools."""
    index: int = Field(ge=0)
    """Its place in the partition, from 0."""

    @property
    def path(self) -> str:
        return f"{self.ensemble}/{self.partition}/{self.index}"

    @property
    def name(self) -> str:
        return self.path.replace("/", "-")

    @property
    def namespace(self) -> str:
        return f"prism-{self.name}"


class Pool(Model):
    """One pool: a namespace behind NetworkPolicies, and a prefix of the store. The operator writes it."""

    api_version: Literal["prism.health/v1alpha1"] = API_VERSION
    kind: Literal["Pool"] = "Pool"
    metadata: DerivedMetadata
    spec: PoolSpec


class PrimaryTrainingSpec(Model):
    pool: PoolSpec
    """The only pool that it learns from."""
    model: LanguageModel
    """The Ensemble's model."""
    training: PrimaryRecipe
    """The Ensemble's recipe."""
    privacy: Privacy = Privacy()
    """The Ensemble's."""


class PrimaryTraining(Model):
    """A pool's first round of training, on whole histories. The operator writes it."""

    api_version: Literal["prism.health/v1alpha1"] = API_VERSION
    kind: Literal["PrimaryTraining"] = "PrimaryTraining"
    metadata: DerivedMetadata
    spec: PrimaryTrainingSpec


class SteeringAdapterSpec(Model):
    pool: PoolSpec
    """The only pool that it learns from."""
    definition: Definition
    """The Condition's code sets."""
    budget_rows: int
    """The Condition's budget."""
    training: AdapterRecipe
    """The Condition's recipe."""
    gate: Gate
    """The Condition's gate."""


class SteeringAdapter(Model):
    """A pool's adapter for one Condition, and its gate. The operator writes it."""

    api_version: Literal["prism.health/v1alpha1"] = API_VERSION
    kind: Literal["SteeringAdapter"] = "SteeringAdapter"
    metadata: DerivedMetadata
    spec: SteeringAdapterSpec


def partition_of(ensemble: Ensemble) -> str:
    return f"p{ensemble.spec.pools}"


def pools_in(ensemble: str, partition: str) -> list[Pool]:
    specs = [PoolSpec(ensemble=ensemble, partition=partition, index=index) for index in range(int(partition[1:]))]
    return [Pool(metadata=DerivedMetadata(name=spec.name), spec=spec) for spec in specs]


def pools_of(ensemble: Ensemble) -> list[Pool]:
    return pools_in(ensemble.metadata.name, partition_of(ensemble))


def primary_training(ensemble: Ensemble, pool: Pool) -> PrimaryTraining:
    spec = ensemble.spec
    return PrimaryTraining(
        metadata=_inside(pool, "primary"),
        spec=PrimaryTrainingSpec(pool=pool.spec, model=spec.model, training=spec.training, privacy=spec.privacy),
    )


def steering_adapter(condition: Condition, pool: Pool) -> SteeringAdapter:
    spec = condition.spec
    return SteeringAdapter(
        metadata=_inside(pool, condition.metadata.name),
        spec=SteeringAdapterSpec(
            pool=pool.spec,
            definition=spec.definition,
            budget_rows=spec.budget_rows,
            training=spec.training,
            gate=spec.gate,
        ),
    )


def _inside(pool: Pool, name: str) -> DerivedMetadata:
    return DerivedMetadata(name=name, namespace=pool.spec.namespace)
