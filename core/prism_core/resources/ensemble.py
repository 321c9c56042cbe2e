"""Ensemble: which claims to learn from, in how many pools, with which model."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, PrivateAttr, ValidationInfo, WithJsonSchema, field_validator, model_validator

from prism_core.resources.base import INT_OR_STRING, Metadata, Model, admit
from prism_core.resources.mapping import ColumnMapping
from prism_core.resources.privacy import Privacy
from prism_core.resources.scheduling import Scheduling

TINY = "tiny"
BAD_POOL_OF = 5  # in the synthetic world `bad-pool`, the first of this many pools is the bad one
MAX_POOLS = 1000
MAX_SYNTHETIC_PATIENTS = 1_000_000

Revision = Annotated[str, WithJsonSchema(INT_OR_STRING)]
DeletionPolicy = Literal["Retain", "Delete"]
Provenance = Literal["clinician", "device", "self"]
MAY_TRAIN: tuple[Provenance, ...] = get_args(Provenance)

NOT_S3 = "a cluster reads only s3://, and no path on your machine; run `prism upload PATH` and use the URI it prints"
_ONE_SOURCE = "give exactly one of uri and synthetic"
_NO_TIME = "batchDays (14 by default) must be less than deadlineDays, with time between them to retrain; lower it"
_NO_MACHINE = "machine-generated rows never train; remove machine"
_NOTHING_TO_MAP = "synthetic claims need no mapping; remove it"


class Located(Model):
    """A spec that may hold a path, which is relative to the file that the spec was read from."""

    _folder: Path = PrivateAttr(default_factory=Path)

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        if info.context:
            self._folder = info.context["folder"]
        return self

    def _locate(self, uri: str) -> str:
        return uri if "://" in uri else str((self._folder / Path(uri).expanduser()).resolve())


class Synthetic(Model):
    world: Literal["pve", "tsd", "look-alikes", "order-tempo", "rare", "no-signal", "bad-pool", "risks"] = "pve"
    """What the patients may carry. All have the codes of `pve`, but `tsd` and the forecasts' `risks`."""
    patients_per_pool: int = Field(1000, ge=1, le=MAX_SYNTHETIC_PATIENTS)
    """How many patients to generate for each of the Ensemble's pools."""
    seed: int = Field(0, ge=0)
    """Another seed gives other people."""


class Claims(Located):
    model_config = ConfigDict(
        json_schema_extra=admit(
            ("has(self.uri) != has(self.synthetic)", _ONE_SOURCE),
            ("!(has(self.synthetic) && has(self.mapping))", _NOTHING_TO_MAP),
        )
    )

    uri: str | None = Field(
        None, min_length=1, max_length=4096, json_schema_extra=admit(("self.startsWith('s3://')", NOT_S3))
    )
    """`s3://bucket/prefix`, or for `prism run` a file or folder relative to the manifest."""
    synthetic: Synthetic | None = None
    """Generate the claims instead."""
    mapping: ColumnMapping | None = None
    """For flat files in no layout that PRISM knows: what their columns are."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.uri is None) == (self.synthetic is None):
            raise ValueError(_ONE_SOURCE)
        if self.synthetic and self.mapping:
            raise ValueError(_NOTHING_TO_MAP)
        return self

    def synthetic_patients(self, pools: int, reserve_share: float = 0) -> int:
        """Enough for each pool to have its number after the reserve is taken."""
        return round(self.synthetic.patients_per_pool * pools / (1 - reserve_share)) if self.synthetic else 0

    @property
    def location(self) -> str | None:
        return self._locate(self.uri) if self.uri else None


class TrainingClaims(Claims):
    revision: Revision = ""
    """Change it to take a new snapshot and retrain. Refreshed files alone retrain nothing."""


class LanguageModel(Located):
    base: str = Field(TINY, min_length=1, max_length=4096, json_schema_extra=admit(("!self.matches('^[./~]')", NOT_S3)))
    """`tiny` (built in, trained from nothing), a hub name, `s3://bucket/prefix`, or for `prism run` a folder."""
    revision: Revision = "main"
    """The hub revision. For a folder or S3, change it to stage the base again."""
    vocabulary: Literal["cell", "subword"] = "cell"
    """`cell` gives each frequent cell one token. `subword` spells everything out."""
    context_tokens: int | None = Field(None, ge=256, le=131_072)
    """Room for a history and its continuation. Default: 4096 (`cell`) or 8192, if the base allows."""

    @property
    def location(self) -> str:
        """Where the base is. A name that is no folder is taken to be on the hub."""
        located = self._locate(self.base)
        return located if self.base.startswith((".", "/", "~")) or Path(located).is_dir() else self.base


class PrimaryRecipe(Model):
    epochs: float | None = Field(None, gt=0, le=1000)
    """Passes over the pool's histories. Default: one, or up to four for a pool too small for 500 updates."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """Default: 0.006 for `tiny`, 0.0003 for a pretrained base."""
    batch_tokens: int | None = Field(None, ge=1)
    """Tokens in one update; a longer history makes a batch of its own. Default: 1,024 to 4,096, by the pool's size."""
    seed: int = Field(0, ge=0)
    """Each pool derives a seed of its own from this one."""


class Consent(Located):
    model_config = ConfigDict(json_schema_extra=admit(("self.batchDays < self.deadlineDays", _NO_TIME)))

    exclusions: str = Field(
        min_length=1, max_length=4096, json_schema_extra=admit(("self.startsWith('s3://')", NOT_S3))
    )
    """A file of patient ids, one a line: `s3://bucket/key`, or for `prism run` a path relative to the manifest."""
    batch_days: float = Field(14, ge=0, le=3650)
    """How long after someone is first seen on the list their erasure begins, with all who have joined it since."""
    deadline_days: float = Field(30, gt=0, le=3650)
    """How long after that first sight it must have ended."""

    @model_validator(mode="after")
    def _leaves_time(self) -> Self:
        if self.batch_days >= self.deadline_days:
            raise ValueError(_NO_TIME)
        return self

    @property
    def location(self) -> str:
        return self._locate(self.exclusions)


class EnsembleSpec(Model):
    pools: int = Field(ge=1, le=MAX_POOLS, strict=True)
    """How many disjoint pools. Evaluation needs 2 and screening 3. Changing it retrains."""
    claims: TrainingClaims
    """The claims to train on."""
    model: LanguageModel = LanguageModel()
    """The model that each pool starts from."""
    training: PrimaryRecipe = PrimaryRecipe()
    """The first round: every parameter, on whole histories."""
    privacy: Privacy = Privacy()
    """Rare codes, and differential privacy. Changing it retrains."""
    consent: Consent | None = None
    """People to keep out of training and screening, and to erase."""
    provenance: list[Provenance] | None = Field(None, min_length=1, max_length=3)
    """Whose rows the models learn from and are shown. Default: `clinician`, `device` and `self`. Never `machine`."""
    gate_share: float = Field(0.2, ge=0.01, le=0.5)
    """The share of each pool's patients that is kept from all training, for the gate."""
    reserve_share: float = Field(0, ge=0, le=0.5)
    """The share of all patients that is kept out of every pool, so that an evaluation can certify a consensus bar."""
    reserve_region: str | None = Field(None, min_length=1, max_length=200)
    """A `region` of `members.csv` whose patients all join the reserve. An evaluation reports them separately."""
    scheduling: Scheduling = Scheduling()
    """On a cluster: resources and nodes for each sort of work. Changing it redoes nothing."""
    suspend: bool = False
    """On a cluster: stop all work in this Ensemble's pools. Training goes on from its checkpoint afterwards."""
    keep_snapshots: int | None = Field(None, ge=0)
    """On a cluster: how many superseded snapshots to keep, each with the pools' rows made from it. Default: all."""
    deletion_policy: DeletionPolicy = "Retain"
    """On a cluster: `Delete` removes its snapshots, rows, primaries and adapters from the store along with it."""

    @field_validator("provenance", mode="before")
    @classmethod
    def _never_machine(cls, value: Any) -> Any:
        if isinstance(value, list) and "machine" in value:
            raise ValueError(_NO_MACHINE)
        return value


class Ensemble(Model):
    """Claims, divided into disjoint pools that each train a model of their own."""

    api_version: Literal["prism.health/v1alpha1"]
    kind: Literal["Ensemble"]
    metadata: Metadata
    spec: EnsembleSpec
