"""An Ensemble with its Conditions and the planner's word on them: what the reconcilers share."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import ValidationError

from prism_core.consent.register import Register
from prism_core.lineup import pin
from prism_core.planner import Plan, is_due, plan
from prism_core.resources.checks import Problem, check_condition, check_ensemble, explain
from prism_core.resources.condition import Condition
from prism_core.resources.derived import PoolSpec
from prism_core.resources.ensemble import NOT_S3, Ensemble
from prism_core.resources.loading import Resources
from prism_core.resources.screening_run import ScreeningRun
from prism_core.resources.status import Lineup
from prism_core.steps import digest_of
from prism_operator.kube import Obj, as_written, is_deleting
from prism_operator.policy import refuse_source
from prism_operator.state import Phase, State, own_suspension, waiting_for
from prism_operator.work import Site
from prism_operator.world import World

Written = TypeVar("Written", Ensemble, Condition, ScreeningRun)
LINGER_SECONDS = 120  # how long a deletion waits for pods to stop writing. One on a dead node never goes
LAST_CALL = timedelta(hours=1)  # this long before its deadline an erasure stops waiting for new models


def invalid(problem: Problem) -> State:
    return State(Phase.FAILED, "InvalidSpec", str(problem))


def parse(model: type[Written], obj: Obj) -> Written | State:
    try:
        return model.model_validate(as_written(obj))
    except ValidationError as error:
        return invalid(explain(error, model))


def check_source(world: World, location: str | None, *place: str) -> Problem | None:
    if location and location.startswith("s3://"):
        refusal = refuse_source(location, world.settings.store)
    else:
        refusal = NOT_S3 if location and (location.startswith("/") or "://" in location) else None
    return Problem(("spec", *place), refusal) if refusal else None


def intake_namespace(ensemble: str) -> str:
    return f"prism-{ensemble}-intake"


def pods_of_ensemble(world: World, ensemble: str) -> list[Obj]:
    its_own = re.compile(rf"prism-{ensemble}-(intake|p\d+-\d+)")
    return [pod for key, pod in world.objects["Pod"].items() if its_own.fullmatch(key.namespace)]


def namespace_holdup(world: World, name: str) -> State | None:
    if (namespace := world.get("Namespace", name)) is None:
        return waiting_for(f"namespace {name}")
    if is_deleting(namespace):
        return State(Phase.WAITING, "Waiting", f"namespace {name} is being deleted, and will be made again")
    return None


@dataclass(frozen=True)
class Family:
    world: World
    obj: Obj
    ensemble: Ensemble
    conditions: dict[str, Condition | State]
    plan: Plan
    serving: dict[str, Lineup] = field(default_factory=dict)
    """By Condition: what a run that starts now votes with."""
    pools: dict[str, State] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.ensemble.metadata.name

    @property
    def register(self) -> Register | None:
        return self.plan.registers.get(self.name)

    @property
    def is_last_call(self) -> bool:
        register = self.register
        return bool(
            register and register.erasing and register.deadline and self.world.now >= register.deadline - LAST_CALL
        )

    def has_erased(self, lineup: Lineup) -> bool:
        """Whether an erasure has deleted those models, or is about to."""
        if self.register is None:
            return False
        about_to = self.is_last_call and self.plan.result_of("partition", self.name)
        return (lineup.erasure or 0) < (self.register.begun if about_to else self.register.ended)

    @property
    def suspension(self) -> State | None:
        return own_suspension(self.obj)

    @property
    def intake(self) -> Site:
        namespace = intake_namespace(self.name)
        return Site(namespace, self.ensemble, self.suspension or namespace_holdup(self.world, namespace))

    def site(self, pool: PoolSpec) -> Site:
        """Nothing runs in a pool that is not proved to be isolated."""
        state = self.pools.get(pool.name)
        if state is None or Phase.SUSPENDED < state.phase < Phase.BLOCKED:
            return Site(pool.namespace, self.ensemble, self.suspension, being_probed=waiting_for(f"Pool {pool.name}"))
        return Site(pool.namespace, self.ensemble, self.suspension or (None if state.ready else state))

    def question(self, condition: Condition) -> str:
        """Changes when a Condition's models would no longer answer what it asks."""
        beside_the_point: Any = {"suspend": True, "min_pools": True, "gate": {"max_tries"}}
        asked = condition.spec.model_dump(mode="json", exclude=beside_the_point, exclude_defaults=True)
        asked = {name: value for name, value in asked.items() if value != {}}
        return digest_of([self.obj["metadata"]["uid"], asked])[:16]


def gather(world: World, obj: Obj) -> Family | State:
    if isinstance(ensemble := parse(Ensemble, obj), State):
        return ensemble
    name, spec = ensemble.metadata.name, ensemble.spec
    if problem := (
        check_ensemble(ensemble)
        or _check_gpus(ensemble, world.settings.gpu_resource)
        or check_source(world, spec.claims.location, "claims", "uri")
        or check_source(world, spec.model.location, "model", "base")
    ):
        return invalid(problem)
    register, unread = world.listing(name)
    if unread:
        return State(Phase.BLOCKED, "NoExclusionList", unread)
    members = {c["metadata"]["name"]: c for c in world.all("Condition") if c["spec"]["ensemble"] == name}
    conditions = {key: _condition(member, ensemble) for key, member in members.items() if not is_deleting(member)}
    valid = {key: condition for key, condition in conditions.items() if isinstance(condition, Condition)}
    resources = Resources({name: ensemble}, valid)
    if register and is_due(resources, world.manifests, register, world.now):
        register = register.begin()  # a chore records it before anything is started for it
    planned = plan(resources, world.manifests, {}, {name: register} if register else {})
    family = Family(world, obj, ensemble, conditions, planned)
    for key, condition in valid.items():
        if lineup := _serving(family, condition, members[key].get("status", {}), len(valid)):
            family.serving[key] = lineup
    return family


def _check_gpus(ensemble: Ensemble, gpu: str) -> Problem | None:
    for sort, placement in ensemble.spec.scheduling:
        for side, amounts in placement.resources:
            if not amounts.get(gpu, "0").isdigit():
                return Problem(("spec", "scheduling", sort, "resources", side), f"{gpu} must be a whole number")
    return None


def _condition(obj: Obj, ensemble: Ensemble) -> Condition | State:
    if isinstance(condition := parse(Condition, obj), State):
        return condition
    return invalid(problem) if (problem := check_condition(condition, ensemble)) else condition


def _serving(family: Family, condition: Condition, status: Obj, conditions: int) -> Lineup | None:
    """Old models serve until new ones have passed, and an old partition until every Condition is ready on the new."""
    answers = status.get("servingFor") == family.question(condition)
    old = Lineup.model_validate(status["serving"]) if answers and "serving" in status else None
    if old and (old.passed < min(condition.spec.min_pools or len(old.gates), len(old.gates)) or family.has_erased(old)):
        old = None
    snapshot = family.plan.result_of("claims", family.name)
    if not snapshot or not (steered := family.plan.lineups.get(condition.metadata.name)):
        return old
    new = pin(family.ensemble, condition, snapshot, steered)
    return old if old and old.partition != new.partition and len(family.plan.lineups) < conditions else new
