"""Pool, PrimaryTraining and SteeringAdapter, which PRISM derives from the kinds that people write."""

from typing import Literal

from prism_core.resources.base import API_VERSION, DerivedMetadata, Model, Name
from prism_core.resources.condition import AdapterRecipe, Condition, Definition, Gate
from prism_core.resources.ensemble import Ensemble, LanguageModel, PrimaryRecipe


class PoolSpec(Model):
    ensemble: Name
    """The Ensemble that the pool belongs to."""
    partition: str
    """The division of patients that it is part of: `p` and the number of pools."""
    index: int
    """Its place in the partition, from 0."""

    @property
    def path(self) -> str:
        return f"{self.ensemble}/{self.partition}/{self.index}"


class Pool(Model):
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


class PrimaryTraining(Model):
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
    api_version: Literal["prism.health/v1alpha1"] = API_VERSION
    kind: Literal["SteeringAdapter"] = "SteeringAdapter"
    metadata: DerivedMetadata
    spec: SteeringAdapterSpec


def pools_of(ensemble: Ensemble) -> list[Pool]:
    name, count = ensemble.metadata.name, ensemble.spec.pools
    specs = [PoolSpec(ensemble=name, partition=f"p{count}", index=index) for index in range(count)]
    return [Pool(metadata=DerivedMetadata(name=spec.path.replace("/", "-")), spec=spec) for spec in specs]


def primary_training(ensemble: Ensemble, pool: Pool) -> PrimaryTraining:
    return PrimaryTraining(
        metadata=_inside(pool, "primary"),
        spec=PrimaryTrainingSpec(pool=pool.spec, model=ensemble.spec.model, training=ensemble.spec.training),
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
    return DerivedMetadata(name=name, namespace=f"prism-{pool.metadata.name}")
