"""SteeringAdapter: one pool's examples, its tries at an adapter, and the gate after each."""

from prism_core.gate import GateCounts, describe
from prism_core.planner import Steered
from prism_core.resources.condition import Condition
from prism_core.resources.derived import Pool, steering_adapter
from prism_core.steps import Kind
from prism_operator import work
from prism_operator.decision import Decision
from prism_operator.kube import Obj, is_deleting
from prism_operator.objects.derived import derived
from prism_operator.reconcilers.family import Family, namespace_holdup
from prism_operator.reconcilers.primary_training import progress
from prism_operator.state import Phase, State, own_suspension, waiting_for

STEPS: tuple[Kind, ...] = ("examples", "adapter", "gate")


def reconcile(
    decision: Decision, family: Family, condition: Condition, owner: Obj, pool: Pool, verdict: Steered | None
) -> State:
    name, path, plan = condition.metadata.name, pool.spec.path, family.plan
    site = family.site(pool.spec).held_by(own_suspension(owner))
    if holdup := namespace_holdup(decision.world, site.namespace):
        return site.hold or holdup
    obj = decision.child(derived(steering_adapter(condition, pool), owner))
    if obj is None or is_deleting(obj):
        return site.hold or waiting_for("its SteeringAdapter")
    decision.own(obj)
    if verdict:
        return decision.report(obj, _judged(verdict, condition), tries=verdict.tries, gate=verdict.counts)

    steps = [step for kind in STEPS if (step := plan.latest.get((kind, name, path)))]
    if (step := next((step for step in steps if not plan.manifest_of(step)), None)) is None:
        waiting = waiting_for(f"the pool's {'primary' if steps else 'rows'}")
        return decision.report(obj, site.hold or waiting)
    state = work.run(decision, obj, step, site.held_by(own_suspension(obj)))
    adapter, failed = plan.latest.get(("adapter", name, path)), plan.result_of("gate", name, path)
    counts = GateCounts(cases=failed.facts["cases"], controls=failed.facts["controls"]) if failed else None
    fields = progress(decision.world, step, state)
    return decision.report(obj, state, tries=adapter and adapter.params["try"], gate=counts, **fields)


def _judged(verdict: Steered, condition: Condition) -> State:
    if verdict.passed:
        return State(Phase.READY, "GatePassed", describe(verdict.counts))
    gate = condition.spec.gate
    return State(
        Phase.FAILED,
        "GateFailed",
        f"on try {verdict.tries} it {describe(verdict.counts)}, and the gate needs at least "
        f"{gate.min_fire_rate * 100:g}% and at most {gate.max_false_rate * 100:g}%; {verdict.advice}",
    )
