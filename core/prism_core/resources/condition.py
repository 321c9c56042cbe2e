"""Condition: three code sets, and how each pool's adapter for them is trained and gated."""

from itertools import permutations
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from prism_core import codes
from prism_core.resources.base import Metadata, Model, Name

MAX_CODES = 10_000


def _normalise_test(test: str) -> str:
    return codes.TOGETHER.join(sorted({codes.normalise(part) for part in codes.parts(test)}))


def _as_set(values: list[str]) -> list[str]:
    return sorted(set(values))


# An API server can check only the form of a code: its system comes first.
_PREFIXED = WithJsonSchema({"type": "string", "pattern": r"^\s*[A-Za-z][A-Za-z0-9]*-[A-Za-z0-9]"})

Test = Annotated[str, AfterValidator(_normalise_test), _PREFIXED]
Code = Annotated[str, AfterValidator(codes.normalise), _PREFIXED]
CodeSet = Annotated[list[Code], Field(max_length=MAX_CODES), AfterValidator(_as_set)]


class Definition(Model):
    """The part of a Condition that decides who gives which example."""

    test: Annotated[list[Test], Field(min_length=1, max_length=100), AfterValidator(_as_set)]
    """The test: any one of these. `A+B` requires both codes on one day."""
    early: Annotated[CodeSet, Field(min_length=1)]
    """Treatment that shows the condition was caught in time."""
    late: CodeSet = []
    """Treatment that shows it was caught late."""
    exclude: CodeSet | None = None
    """A row with one of these keeps a patient out of prompts and screening. Default: the three sets."""
    follow_up_days: int = Field(365, ge=1, le=3650)
    """How long after the first test a treatment still counts as its result."""
    min_history_rows: int = Field(5, ge=1)
    """The shortest history that makes a prompt."""

    @property
    def test_codes(self) -> list[str]:
        return sorted({code for test in self.test for code in codes.parts(test)})

    @property
    def excluded_codes(self) -> list[str]:
        return [*self.test_codes, *self.early, *self.late] if self.exclude is None else self.exclude

    @property
    def named_codes(self) -> list[str]:
        return sorted({*self.test_codes, *self.early, *self.late, *self.excluded_codes})


class AdapterRecipe(Model):
    objective: Literal["sft", "dpo", "bco"] = "sft"
    """`sft` learns to write the test, or a routine row. `dpo` and `bco` learn to prefer one ending to another."""
    steps: int | None = Field(None, ge=1)
    """Updates in the first try. Try k has k times as many. Default: 300, and up to 1,200 a try where cases are few."""
    batch_size: int = Field(8, ge=2, le=1024)
    """Histories in one update: half of them cases, the rest controls."""
    cuts: int = Field(2, ge=1, le=64)
    """For `sft`: fresh cuts of a history that share one forward pass."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """Default: 0.003 for `tiny` (0.015 with differential privacy), and 0.0003 for a pretrained base."""
    rank: int = Field(16, ge=1, le=256)
    """The LoRA rank. Alpha is twice the rank."""


class Gate(Model):
    min_fire_rate: float = Field(0.9, gt=0, le=1)
    """The adapter must fire on this share of GOOD, BAD and FAKE prompts."""
    max_false_rate: float = Field(0.02, ge=0, lt=1)
    """It may fire on this share of NOPE prompts."""
    min_cases: int = Field(10, ge=1)
    """GOOD and BAD patients that a pool needs in its gate slice, and again outside it."""
    min_controls: int = Field(10, ge=1)
    """NOPE patients that a pool needs in its gate slice, and again outside it."""
    max_tries: int = Field(6, ge=1, le=50)
    """Training goes on after a failed gate, this many tries in all."""


class ConditionSpec(Definition):
    ensemble: Name
    """The Ensemble whose primaries the adapters steer."""
    budget_rows: int = Field(10, ge=1, le=100)
    """How many rows a model must write, unless it has fired."""
    training: AdapterRecipe = AdapterRecipe()
    """The second round: a LoRA adapter."""
    gate: Gate = Gate()
    """What an adapter must do, by generating, before it may vote."""
    min_pools: int | None = Field(None, ge=1)
    """Go on if this many adapters pass their gates. Default: all."""
    max_unmapped_drugs: float = Field(0.05, ge=0, le=1)
    """The share of drug rows that may have no ATC class when the Condition names an ATC code."""
    suspend: bool = False
    """On a cluster: stop training its adapters. Training goes on from its checkpoint afterwards."""

    @model_validator(mode="after")
    def _sets_are_disjoint(self) -> Self:
        sets = {"test": set(self.test_codes), "early": set(self.early), "late": set(self.late)}
        for (one, these), (other, those) in permutations(sets.items(), 2):
            for this in sorted(these):
                if overlap := those & codes.patterns_for([this]):
                    raise ValueError(
                        f"{this} in {one} overlaps {min(overlap)} in {other}; a code may be in one set only"
                    )
        return self

    @model_validator(mode="after")
    def _budget_holds_the_test(self) -> Self:
        if self.budget_rows < (rows := max(len(codes.parts(test)) for test in self.test)):
            raise ValueError(f"the test takes {rows} rows to write; raise budgetRows to at least that")
        return self

    @property
    def definition(self) -> Definition:
        return Definition.model_construct(**{name: getattr(self, name) for name in Definition.model_fields})


class Condition(Model):
    """A diagnostic test and the treatments that follow it. Each pool trains an adapter for it."""

    api_version: Literal["prism.health/v1alpha1"]
    kind: Literal["Condition"]
    metadata: Metadata
    spec: ConditionSpec
