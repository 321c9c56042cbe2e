"""What one pass wants. Reconcilers fill it in, and nothing is written until all of them have."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import structlog

from prism_core.resources.base import Model
from prism_core.store import Store
from prism_operator.kube import Key, Obj, key_of
from prism_operator.slots import Slots
from prism_operator.state import Phase, State, conditions
from prism_operator.world import World

FINALIZER = "prism.health/clean-up"


class Chore(NamedTuple):
    """Work on the store. Nothing else is written for its owner unless it succeeds."""

    owner: Obj | None
    do: Callable[[Store], object]
    touches: tuple[str, ...]
    """Prefixes under which manifests may have changed afterwards."""
    holds_up: bool = True
    """If not, its owner's work goes on while it fails, and the cause still reaches the status."""


class Decision:
    def __init__(self, world: World) -> None:
        self.world, self.slots = world, Slots(world)
        self.owners: list[str] = []
        """Resources, by uid, all of whose children are accounted for. Any others that they have are deleted."""
        self.wanted: dict[Key, Obj] = {}
        self.kept: set[Key] = set()
        """Children to leave exactly as they are."""
        self.doomed: set[Key] = set()
        """Children to delete, so that a later pass makes them again."""
        self.on_behalf: dict[Key, str] = {}
        """For an object that has no owner: the uid of a resource that needs it."""
        self.policies: dict[Key, str] = {}
        """The session policy of each Secret that holds credentials."""
        self.statuses: dict[Key, Obj] = {}
        self.finalizers: dict[Key, bool] = {}
        self.chores: list[Chore] = []
        self.steps: dict[str, State] = {}
        """Steps that have or await a Job, by folder."""
        self.jobs: dict[str, tuple[str, bool]] = {}
        """For those that have one: its uid, and whether it has succeeded."""

    def own(self, resource: Obj) -> None:
        self.owners.append(resource["metadata"]["uid"])

    @contextmanager
    def guard(self, resource: Obj) -> Iterator[None]:
        """One resource that the operator cannot make sense of stops neither the others nor its own Jobs."""
        first_new = len(self.owners)
        try:
            yield
        except Exception as error:
            structlog.get_logger().exception("reconciling failed", resource=str(key_of(resource)))
            del self.owners[first_new:]
            problem = f"the operator failed with {type(error).__name__}; its log has the rest"
            self.report_only(resource, State(Phase.BLOCKED, "OperatorError", problem))

    def want(self, *objects: Obj) -> None:
        self.wanted |= {key_of(obj): obj for obj in objects}

    def child(self, wanted: Obj) -> Obj | None:
        """Want it, and return it as it is in the cluster, if it is there yet."""
        self.want(wanted)
        return self.world.objects[wanted["kind"]].get(key_of(wanted))

    def idle(self, children: Iterable[Obj], state: State) -> None:
        """Derived resources whose parent cannot say what they should do. They stay, and their Jobs go."""
        for child in children:
            self.kept.add(key_of(child))
            self.own(child)
            self.report(child, state)

    def report(self, resource: Obj, state: State, *more_conditions: Obj, **fields: Any) -> State:
        """Returns the state as reported, for its parent to sum up."""
        refusal = self.world.refused.get(resource["metadata"]["uid"])
        if refusal and state.phase is not Phase.FAILED and not fields.get("finished"):
            state = State(Phase.BLOCKED, "WriteRefused", refusal)
        self.statuses[key_of(resource)] = {
            "observedGeneration": resource["metadata"]["generation"],
            "conditions": [*conditions(resource, state, self.world.now), *more_conditions],
            **{
                name: value.model_dump(mode="json", exclude_none=True) if isinstance(value, Model) else value
                for name, value in fields.items()
                if value is not None
            },
        }
        return state

    def report_only(self, resource: Obj, state: State, **changed: Any) -> None:
        """A new state, with everything else in the status as it was."""
        before = resource.get("status", {})
        fields = {name: value for name, value in before.items() if name not in ("observedGeneration", "conditions")}
        own = [entry for entry in before.get("conditions", []) if entry["type"] == "Isolated"]
        self.report(resource, state, *own, **fields | changed)
