"""Condition: its census, a SteeringAdapter in each pool, and the models that it serves to runs."""

from collections.abc import Mapping

from prism_core.codes import listed
from prism_core.manifests import Manifest
from prism_core.resources.checks import unknown
from prism_core.resources.condition import Condition
from prism_core.resources.derived import partition_of, pools_of
from prism_operator import work
from prism_operator.decision import Decision
from prism_operator.kube import Obj
from prism_operator.reconcilers import steering_adapter
from prism_operator.reconcilers.family import Family
from prism_operator.state import Phase, State, own_suspension, sum_up, waiting_for


def reconcile(decision: Decision, obj: Obj, families: Mapping[str, Family | State]) -> None:
    name, family = obj["metadata"]["name"], family_of(obj["spec"]["ensemble"], families)
    decision.own(obj)
    existing = (each for key, each in decision.world.objects["SteeringAdapter"].items() if key.name == name)
    condition = family if isinstance(family, State) else family.conditions[name]
    if isinstance(condition, State):
        decision.idle(existing, waiting_for(f"Condition {name} to be put right"))
        decision.report_only(obj, condition, passed=None, failedPools=None)  # what it served stays, for afterwards
        return

    assert isinstance(family, Family)
    serving = family.serving.get(name)
    served = {"serving": serving, "servingFor": serving and family.question(condition)}
    if holdup := _census(decision, obj, family):
        decision.idle(existing, waiting_for(f"Condition {name} to count its examples"))
        decision.report(obj, holdup, **served)
        return
    adapters = _adapters(decision, obj, family, condition)
    failed = [pool for pool, adapter in adapters.items() if adapter.reason == "GateFailed"]
    state = _sum_up(adapters, failed, condition)
    if serving and not (state.ready and serving.partition == partition_of(family.ensemble)):
        until = "every Condition is ready on the new one" if state.ready else "these are ready"
        state = state._replace(message=f"{state.message}. Runs use the models of {serving.partition} until {until}")
    passed = f"{sum(adapter.ready for adapter in adapters.values())}/{len(adapters)}"
    decision.report(
        obj, state, passed=passed, failedPools=failed or None, epsilon=family.plan.epsilon_of(name), **served
    )


def family_of(ensemble: str, families: Mapping[str, Family | State]) -> Family | State:
    if (family := families.get(ensemble)) is None:
        return State(Phase.WAITING, "NoEnsemble", unknown("Ensemble", ensemble, families))
    if isinstance(family, State):
        return State(Phase.BLOCKED, "InvalidEnsemble", f"Ensemble {ensemble}: {family.message}")
    return family


def refusal(census: Manifest | None) -> State | None:
    if not census or not (text := census.facts["refusal"]):
        return None
    too_few = census.facts["shortfall"] and text.endswith(census.facts["shortfall"])
    return State(Phase.FAILED, "TooFewExamples" if too_few else "BadInput", text)


def _census(decision: Decision, obj: Obj, family: Family) -> State | None:
    site = family.intake.held_by(own_suspension(obj))
    if (step := family.plan.latest.get(("census", obj["metadata"]["name"], None))) is None:
        return site.hold or waiting_for(f"the snapshot of Ensemble {family.name}")
    if census := family.plan.manifest_of(step):
        return refusal(census)
    return work.run(decision, obj, step, site)


def _adapters(decision: Decision, obj: Obj, family: Family, condition: Condition) -> dict[str, State]:
    verdicts = {verdict.index: verdict for verdict in family.plan.steered.get(condition.metadata.name, [])}
    return {
        pool.spec.name: steering_adapter.reconcile(
            decision, family, condition, obj, pool, verdicts.get(pool.spec.index)
        )
        for pool in pools_of(family.ensemble)
    }


def _sum_up(adapters: dict[str, State], failed: list[str], condition: Condition) -> State:
    """A failed gate stalls the Condition only once `minPools` is out of reach."""
    done = "adapters have passed their gates"
    if not failed or len(adapters) - len(failed) < (condition.spec.min_pools or len(adapters)):
        return sum_up(adapters, done)
    state = sum_up({pool: adapter for pool, adapter in adapters.items() if pool not in failed}, f"other {done}")
    return state._replace(message=f"the gate failed in {listed(failed)}, which minPools allows. {state.message}")
