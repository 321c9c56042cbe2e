"""An Ensemble's erasure: when it begins, when the old models can go, and what its status says."""

from functools import partial

from prism_core import zones
from prism_core.consent.erasure import erase
from prism_core.consent.register import Register, list_key, write_register
from prism_core.resources.status import Erasure
from prism_operator.decision import Chore, Decision
from prism_operator.diagnosis import is_over, seconds_since
from prism_operator.kube import Obj, is_deleting, stamp
from prism_operator.reconcilers.family import LINGER_SECONDS, Family, pods_of_ensemble
from prism_operator.state import Phase, State
from prism_operator.world import World


def advance(decision: Decision, family: Family, in_use: list[Obj]) -> None:
    """`in_use` is the lineups that Conditions serve and runs have pinned."""
    world, obj, register = decision.world, family.obj, family.register
    if register is None or not register.erasing:
        return
    if register != world.listing(family.name).register:
        decision.chores.append(Chore(obj, partial(write_register, register=register), (zones.EXCLUSIONS,)))
        return
    retrained = not family.plan.ready and all(lineup.get("erasure") == register.begun for lineup in in_use)
    if not family.plan.result_of("partition", family.name) or not (retrained or family.is_last_call):
        return
    runs = _unfinished_runs(decision, family.name)
    if any(run["pinned"].get("erasure") != register.begun for run in runs) or _is_stopping(world, family.name):
        return
    kept = {folder for step in family.plan.ready.values() for folder in step.writes}
    kept |= {list_key(family.name, run["exclusions"]) for run in runs if "exclusions" in run}
    end = partial(erase, register=register, in_use=kept, now=world.now.replace(microsecond=0))
    decision.chores.append(Chore(obj, end, (*zones.ALL, zones.EXCLUSIONS), holds_up=False))


def _unfinished_runs(decision: Decision, ensemble: str) -> list[Obj]:
    """The statuses of those whose prompts may be in the store, before this pass and after it."""
    runs = decision.world.objects["ScreeningRun"].items()
    statuses = (status for key, run in runs for status in (run.get("status", {}), decision.statuses.get(key, {})))
    return [s for s in statuses if "pinned" in s and s["pinned"]["ensemble"] == ensemble and not s.get("cleaned")]


def _is_stopping(world: World, ensemble: str) -> bool:
    """A step on the old rows could still write its checkpoint."""
    stopping = (pod for pod in pods_of_ensemble(world, ensemble) if is_deleting(pod) and not is_over(pod))
    return any(seconds_since(pod["metadata"]["deletionTimestamp"], world.now) < LINGER_SECONDS for pod in stopping)


def status_of(register: Register | None, world: World) -> Erasure | None:
    if register is None:
        return None
    times = {"deadline": register.deadline, "erased": register.erased, "missed": register.missed}
    stamps = {name: stamp(time) for name, time in times.items() if time}
    return Erasure(listed=register.listed, pending=register.pending, overdue=register.is_overdue(world.now), **stamps)


def shown_in(state: State, register: Register | None, world: World, obj: Obj) -> State:
    """A missed deadline comes before all else, which is then likely to be its cause."""
    if register is None or not register.pending:
        return state
    said = register.describe(world.now)
    if not register.is_overdue(world.now):
        return state._replace(message=f"{state.message}. {said}")
    return State(Phase.FAILED, "ErasureOverdue", f"{said}. {world.refused.get(obj['metadata']['uid'], state.message)}")
