"""A forecast's file: which primary, which outcomes, and what it takes to be released."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from prism_core.errors import InputError
from prism_core.resources.base import Model, Name
from prism_core.resources.checks import explain
from prism_core.resources.condition import MAX_CODES, Test
from prism_core.resources.documents import documents, entries
from prism_core.resources.values import value_of
from prism_jobs.forecast.guardrail import check_topic

MAX_OUTCOMES, MAX_HORIZONS, MAX_DAYS, MAX_FUTURES, MAX_PATIENTS = 50, 6, 365, 4096, 50_000

Estimator = Literal["counting", "scope", "reach"]
Days = Annotated[int, Field(ge=1, le=MAX_DAYS)]


class Outcome(Model):
    name: Name
    codes: list[Test] = Field(min_length=1, max_length=MAX_CODES)
    topic: Annotated[str, AfterValidator(check_topic)] | None = None
    within_days: list[Days] = Field([30, 90, 365], min_length=1, max_length=MAX_HORIZONS)
    recurring: bool = False


class Sampling(Model):
    estimator: Estimator = "reach"
    min_futures: int = Field(8, ge=2, le=MAX_FUTURES)
    max_futures: int = Field(64, ge=2, le=MAX_FUTURES)
    max_error: float = Field(0.05, gt=0, le=1)
    max_unfinished: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min_futures > self.max_futures:
            raise ValueError(f"minFutures is over maxFutures, which is {self.max_futures}; raise maxFutures")
        return self


class Release(Model):
    min_auroc: float = Field(0.7, gt=0.5, le=1)
    max_shortfall: float = Field(0.1, ge=0, le=0.2)
    max_abstained: float = Field(0.5, ge=0, lt=1)


class Task(NamedTuple):
    """One outcome within one horizon."""

    outcome: int
    days: int
    name: str


class Settings(Model):
    manifest: str = Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")
    ensemble: Name | None = None
    pool: int = Field(0, ge=0)
    outcomes: list[Outcome] = Field(min_length=1, max_length=MAX_OUTCOMES)
    coverage: float = Field(0.9, ge=0.5, le=0.999)
    min_history_rows: int = Field(5, ge=1)
    max_patients: int = Field(5000, ge=100, le=MAX_PATIENTS)
    sampling: Sampling = Sampling()
    release: Release = Release()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [outcome.name for outcome in self.outcomes]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two outcomes are named {twice[0]}; rename one")
        return self

    @property
    def tasks(self) -> list[Task]:
        return [
            Task(place, days, f"{outcome.name}-{days}")
            for place, outcome in enumerate(self.outcomes)
            for days in sorted(set(outcome.within_days))
        ]


def load_settings(path: Path) -> Settings:
    found = documents(path)
    if len(found) != 1 or "kind" in entries(found[0].node):
        raise InputError(f"{path}: not a forecast's file; give one that has the fields manifest and outcomes")
    try:
        return Settings.model_validate(value_of(found[0], found[0].node, Settings), by_name=False)
    except ValidationError as invalid:
        raise found[0].error(*explain(invalid, Settings)) from None
