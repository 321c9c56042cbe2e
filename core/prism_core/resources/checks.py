"""What is wrong with a resource, alone or beside the others, as a place in it and a fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from prism_core.resources.condition import Condition
from prism_core.resources.ensemble import BAD_POOL_OF, MAX_SYNTHETIC_PATIENTS, Claims, Ensemble
from prism_core.resources.screening_run import MIN_POOLS, ScreeningRun

Place = Sequence[str | int]


class Problem(NamedTuple):
    place: Place
    text: str

    def __str__(self) -> str:
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.place).lstrip(".")
        return f"{dotted}: {self.text}" if dotted else self.text


def explain(invalid: ValidationError, model: type[BaseModel]) -> Problem:
    # A mistyped name also shows as a missing field. The typo is the cause, so it goes first.
    error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place, text = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        known = _fields_at(model, place[:-1])
        close = get_close_matches(str(place[-1]), known, n=1)
        text = f"unknown field; did you mean {close[0]}?" if close else f"unknown field; use {', '.join(known)}"
    elif error["type"] == "missing":
        text = "this field is required; add it"
    elif error["type"] == "string_pattern_mismatch":
        is_quantity = "resources" in place
        text = (
            "write a quantity, such as 2, 500m or 8Gi" if is_quantity else "use lower-case letters, digits and hyphens"
        )
    elif error["type"] == "model_type":
        text = f"should be a mapping with the fields {', '.join(_fields_at(model, place))}"
    elif error["type"] == "list_type":
        text = "should be a list; put it in [brackets]"
    return Problem(place, text)


def _fields_at(model: type[BaseModel], place: Place) -> list[str]:
    fields = {info.alias or name: info.annotation for name, info in model.model_fields.items()}
    if not (names := [part for part in place if isinstance(part, str)]):
        return list(fields)
    inner: Any = fields[names[0]]
    while arguments := get_args(inner):  # through `list[...]` and `... | None`
        inner = arguments[0]
    return _fields_at(inner, names[1:])


def check_ensemble(ensemble: Ensemble) -> Problem | None:
    synthetic = ensemble.spec.claims.synthetic
    if synthetic and synthetic.world == "bad-pool" and ensemble.spec.pools != BAD_POOL_OF:
        return Problem(("spec", "pools"), f"the world bad-pool spoils one pool of {BAD_POOL_OF}; use that many")
    return _check_synthetic(ensemble.spec.claims, ensemble.spec.pools, ensemble.spec.reserve_share)


def check_condition(condition: Condition, ensemble: Ensemble) -> Problem | None:
    if (condition.spec.min_pools or 0) > ensemble.spec.pools:
        return Problem(("spec", "minPools"), f"the Ensemble has only {ensemble.spec.pools} pools; lower this")
    if ensemble.spec.privacy.differential and condition.spec.training.objective != "sft":
        return Problem(
            ("spec", "training", "objective"),
            "the Ensemble trains with differential privacy, which only sft supports; remove this",
        )
    return None


def check_run(run: ScreeningRun, condition: Condition, ensemble: Ensemble) -> Problem | None:
    pools, needed = ensemble.spec.pools, MIN_POOLS[run.spec.mode]
    if (condition.spec.min_pools or pools) < needed:
        setting = "the Ensemble's pools" if pools < needed else "the Condition's minPools"
        return Problem(("spec", "mode"), f"{run.spec.mode} needs at least {needed} pools; raise {setting}")
    return _check_synthetic(run.spec.claims, pools)


def _check_synthetic(claims: Claims | None, pools: int, reserve_share: float = 0) -> Problem | None:
    if claims and claims.synthetic_patients(pools, reserve_share) > MAX_SYNTHETIC_PATIENTS:
        return Problem(
            ("spec", "claims", "synthetic", "patientsPerPool"),
            f"a synthetic world has at most {MAX_SYNTHETIC_PATIENTS:,} patients in all; lower this",
        )
    return None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    return f"no {kind} is named {name} (found: {', '.join(known) or 'none'})"
