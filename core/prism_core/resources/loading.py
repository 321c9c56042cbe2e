"""Reading resources from YAML files, with one message that names the file, the line and the fix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from prism_core.errors import InputError
from prism_core.resources.condition import Condition
from prism_core.resources.ensemble import MAX_SYNTHETIC_PATIENTS, Claims, Ensemble
from prism_core.resources.screening_run import MIN_POOLS, ScreeningRun

MAX_BYTES = 1_500_000  # the most that a Kubernetes API server stores for one object
KINDS: dict[str, type[Ensemble | Condition | ScreeningRun]] = {
    kind.__name__: kind for kind in (Ensemble, Condition, ScreeningRun)
}

Place = Sequence[str | int]


@dataclass(frozen=True)
class Resources:
    ensembles: dict[str, Ensemble] = field(default_factory=dict)
    conditions: dict[str, Condition] = field(default_factory=dict)
    runs: dict[str, ScreeningRun] = field(default_factory=dict)

    def ensemble_of(self, run: ScreeningRun) -> Ensemble:
        return self.ensembles[self.conditions[run.spec.condition].spec.ensemble]

    def claims_of(self, run: ScreeningRun) -> Claims:
        return run.spec.claims or self.ensemble_of(run).spec.claims


@dataclass(frozen=True)
class _Document:
    path: Path
    node: yaml.Node
    data: Any

    def error(self, place: Place, problem: str) -> InputError:
        node, line = self.node, self.node.start_mark.line
        for part in place:
            if isinstance(node, yaml.MappingNode):
                found = [(key, value) for key, value in node.value if key.value == part]
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                found = [(node.value[part], node.value[part])]
            else:
                found = []
            if not found:
                break
            line, node = found[0][0].start_mark.line, found[0][1]
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        return InputError(f"{self.path}, line {line + 1}: {dotted + ': ' if dotted else ''}{problem}")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice; remove one, or put --- between resources",
                    problem_mark=key.start_mark,
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load(paths: Iterable[Path]) -> Resources:
    paths = list(paths)
    resources = Resources()
    by_kind: dict[str, dict[str, Any]] = {
        "Ensemble": resources.ensembles,
        "Condition": resources.conditions,
        "ScreeningRun": resources.runs,
    }
    loaded = [(document, _validate(document)) for path in paths for document in _documents(path)]
    if not loaded:
        raise InputError(f"{', '.join(map(str, paths))}: no resources; start with an Ensemble")
    for document, resource in loaded:
        if by_kind[resource.kind].setdefault(resource.metadata.name, resource) is not resource:
            raise document.error(("metadata", "name"), f"another {resource.kind} has this name; rename one")
    for kind, check in (
        ("Ensemble", _check_size),
        ("Condition", _check_condition),
        ("ScreeningRun", _check_run),
    ):
        for document, resource in loaded:
            if resource.kind == kind:
                check(document, resource.metadata.name, resources)
    return resources


def _documents(path: Path) -> Iterator[_Document]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a manifest is at most {MAX_BYTES:,} bytes; is this a claims file?")
        loader = _Loader(path.read_bytes())
        while loader.check_node():
            node = loader.get_node()
            if node is not None and (data := loader.construct_document(node)) is not None:
                yield _Document(path, node, data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a YAML manifest") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def _validate(document: _Document) -> Ensemble | Condition | ScreeningRun:
    name = document.data.get("kind") if isinstance(document.data, dict) else None
    if not isinstance(name, str) or name not in KINDS:
        raise document.error(("kind",), "must be Ensemble, Condition or ScreeningRun")
    try:
        return KINDS[name].model_validate(document.data, by_name=False, context={"folder": document.path.parent})
    except ValidationError as invalid:
        # A mistyped name also shows as a missing field. The typo is the cause, so it goes first.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place, problem = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        known = _fields_at(KINDS[name], place[:-1])
        close = get_close_matches(str(place[-1]), known, n=1)
        problem = f"unknown field; did you mean {close[0]}?" if close else f"unknown field; use {', '.join(known)}"
    elif error["type"] == "missing":
        problem = "this field is required; add it"
    elif error["type"] == "string_pattern_mismatch":
        problem = "use lower-case letters, digits and hyphens"
    elif error["type"] == "model_type":
        problem = f"should be a mapping with the fields {', '.join(_fields_at(KINDS[name], place))}"
    elif error["type"] == "list_type":
        problem = "should be a list; put it in [brackets]"
    raise document.error(place, problem)


def _fields_at(model: type[BaseModel], place: Place) -> list[str]:
    fields = {info.alias or name: info.annotation for name, info in model.model_fields.items()}
    if not place:
        return list(fields)
    annotation: Any = fields[str(place[0])]
    return _fields_at((*get_args(annotation), annotation)[0], place[1:])


def _check_size(document: _Document, name: str, resources: Resources) -> None:
    spec = resources.ensembles[name].spec
    _check_synthetic(document, spec.claims, spec.pools)


def _check_synthetic(document: _Document, claims: Claims | None, pools: int) -> None:
    if claims and claims.synthetic and claims.synthetic.patients_per_pool * pools > MAX_SYNTHETIC_PATIENTS:
        raise document.error(
            ("spec", "claims", "synthetic", "patientsPerPool"),
            f"a synthetic world has at most {MAX_SYNTHETIC_PATIENTS:,} patients in all; lower this",
        )


def _check_condition(document: _Document, name: str, resources: Resources) -> None:
    spec = resources.conditions[name].spec
    if spec.ensemble not in resources.ensembles:
        raise document.error(("spec", "ensemble"), _unknown("Ensemble", spec.ensemble, resources.ensembles))
    pools = resources.ensembles[spec.ensemble].spec.pools
    if (spec.min_pools or 0) > pools:
        raise document.error(("spec", "minPools"), f"the Ensemble has only {pools} pools; lower this")


def _check_run(document: _Document, name: str, resources: Resources) -> None:
    run = resources.runs[name]
    if (condition := resources.conditions.get(run.spec.condition)) is None:
        raise document.error(("spec", "condition"), _unknown("Condition", run.spec.condition, resources.conditions))
    pools, needed = resources.ensemble_of(run).spec.pools, MIN_POOLS[run.spec.mode]
    if (condition.spec.min_pools or pools) < needed:
        setting = "the Ensemble's pools" if pools < needed else "the Condition's minPools"
        raise document.error(("spec", "mode"), f"{run.spec.mode} needs at least {needed} pools; raise {setting}")
    _check_synthetic(document, run.spec.claims, pools)


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    return f"no {kind} is named {name} (found: {', '.join(known) or 'none'}); fix the name or pass its file too"
