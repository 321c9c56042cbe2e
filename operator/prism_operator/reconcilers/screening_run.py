"""ScreeningRun: pin the models, build the cohort, have each pool vote, tally, and leave only the results."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from prism_core import zones
from prism_core.consent.register import LISTED, list_file
from prism_core.errors import Breach
from prism_core.lineup import recall, split_in
from prism_core.planner import Plan, cohort_step, vote
from prism_core.resources.checks import check_run, unknown
from prism_core.resources.derived import PoolSpec
from prism_core.resources.ensemble import Claims
from prism_core.resources.screening_run import MIN_POOLS, ScreeningRun
from prism_core.resources.status import Lineup
from prism_core.results import after_tally, before_tally, delete_results, forget_run
from prism_core.steps import Kind
from prism_operator import work
from prism_operator.decision import FINALIZER, Chore, Decision
from prism_operator.diagnosis import is_over, seconds_since
from prism_operator.kube import Obj, condition_of, holds, is_deleting, key_of, owner_of, stamp
from prism_operator.objects.metadata import OWNER, label_of
from prism_operator.reconcilers.condition import family_of
from prism_operator.reconcilers.family import LINGER_SECONDS, Family, check_source, invalid, parse
from prism_operator.state import Phase, State, own_suspension, sum_up, waiting_for

ROUNDS: dict[Kind, str] = {
    "vote": "pools have voted",
    "search": "pools have looked for the rows behind their votes",
    "recount": "pools have voted without those rows",
}


def reconcile(decision: Decision, obj: Obj, families: Mapping[str, Family | State]) -> None:
    decision.own(obj)
    if isinstance(run := parse(ScreeningRun, obj), State):
        decision.report_only(obj, run)
    elif "pinned" not in obj.get("status", {}):
        state, fields = _pin(decision, obj, run, families)
        decision.finalizers[key_of(obj)] = bool(fields)
        decision.report(obj, state, **fields)
    else:
        state, fields = _advance(decision, obj, run, families)
        if state.phase in (Phase.READY, Phase.FAILED):
            fields["finished"] = stamp(decision.world.now)
            _keep_failed_jobs(decision, obj)
        decision.finalizers[key_of(obj)] = True
        decision.report_only(obj, state, **fields)


def _pin(
    decision: Decision, obj: Obj, run: ScreeningRun, families: Mapping[str, Family | State]
) -> tuple[State, dict[str, Any]]:
    """Nothing starts until the pin is in the status, so no run can ever mix two sets of models."""
    world, name = decision.world, run.spec.condition
    if (source := world.get("Condition", name)) is None or is_deleting(source):
        known = (key.name for key in world.objects["Condition"])
        return State(Phase.WAITING, "NoCondition", unknown("Condition", name, known)), {}
    if isinstance(family := family_of(source["spec"]["ensemble"], families), State):
        return family, {}
    if isinstance(condition := family.conditions[name], State):
        return State(Phase.BLOCKED, "InvalidCondition", f"Condition {name}: {condition.message}"), {}
    claims = run.spec.claims or Claims.model_validate(family.ensemble.spec.claims.model_dump(exclude={"revision"}))
    if problem := check_run(run, condition, family.ensemble) or check_source(world, claims.location, "claims", "uri"):
        return invalid(problem), {}
    if hold := own_suspension(obj) or family.suspension:
        return hold, {}
    lineup = family.serving.get(name)
    if lineup is None or lineup.passed < MIN_POOLS[run.spec.mode]:
        stalled = condition_of(source, "Stalled")
        if stalled.get("observedGeneration") == source["metadata"]["generation"]:
            return State(Phase.BLOCKED, stalled["reason"], f"Condition {name} is stalled: {stalled['message']}"), {}
        return waiting_for(f"Condition {name}"), {}
    exclusions = family.register.digest if family.register and family.register.listed else None
    fields = {"pinned": lineup, "claims": claims if run.spec.mode == "Screen" else None, "exclusions": exclusions}
    return State(Phase.WORKING, "Pinned", f"it votes with the models of {lineup.partition}"), fields


def _advance(
    decision: Decision, obj: Obj, run: ScreeningRun, families: Mapping[str, Family | State]
) -> tuple[State, dict[str, Any]]:
    world, name, status = decision.world, run.metadata.name, obj["status"]
    lineup = Lineup.model_validate(status["pinned"])
    if (ensemble := world.get("Ensemble", lineup.ensemble)) is None or is_deleting(ensemble):
        return State(Phase.FAILED, "NoEnsemble", f"Ensemble {lineup.ensemble} was deleted before the run finished"), {}
    if isinstance(family := family_of(lineup.ensemble, families), State):
        return family, {}
    if family.has_erased(lineup):
        cause = f"the deadline of an erasure in Ensemble {family.name} came before the run had finished"
        return State(Phase.FAILED, "Erased", f"{cause}, and took its models; apply a run with a new name"), {}
    try:
        snapshot, condition, steered = recall(lineup, world.manifests)
    except Breach as breach:
        return State(Phase.FAILED, "Breach", str(breach)), {}
    claims = Claims.model_validate(status["claims"]) if "claims" in status else family.ensemble.spec.claims
    # The operator never reads claims. A run that is made again under its name reads them again.
    edition = {"run": obj["metadata"]["uid"]} if claims.uri else None
    listed = {LISTED: list_file(family.name, status["exclusions"])} if "exclusions" in status else {}
    cohort = cohort_step(run, split_in(lineup), condition, snapshot, claims, edition, listed)
    plan = Plan(world.manifests, family.plan.registers)
    vote(plan, run, condition, cohort, steered)

    voters = [PoolSpec(ensemble=family.name, partition=lineup.partition, index=p.index) for p in steered if p.passed]
    fields: dict[str, Any] = {"missingPools": [pool.index for pool in steered if not pool.passed] or None}
    hold = own_suspension(obj)
    if tally := plan.result_of("tally", name):
        decision.chores.append(Chore(obj, partial(after_tally, run=name), tuple(zones.of_run(name))))
        suggested, results = tally.facts.get("suggested"), f"{world.settings.store.uri.rstrip('/')}/{tally.folder}"
        fields |= {"voted": f"{len(voters)}/{len(voters)}", "suggested": suggested, "results": results, "cleaned": True}
        return State(Phase.READY, "Succeeded", f"fetch the results with: prism results {name}"), fields
    if not plan.manifest_of(cohort):
        if problem := check_source(world, cohort.source, "claims", "uri"):
            return invalid(problem), fields
        return work.run(decision, obj, cohort, family.intake.held_by(hold)), fields

    fields["voted"] = f"{sum(bool(plan.result_of('vote', name, pool.path)) for pool in voters)}/{len(voters)}"
    rounds = (_round(decision, obj, family, plan, kind, voters) for kind in ROUNDS)
    states = [state for state in rounds if not state.ready]
    for step in (step for step in plan.ready.values() if step.pool is None):
        states.append(work.run(decision, obj, step, family.intake.held_by(hold)))
        if step.kind == "tally" and step.folder in decision.steps and step.folder not in decision.jobs:
            decision.chores.append(Chore(obj, partial(before_tally, folder=step.folder), (step.folder,)))
    # The baseline runs beside the votes, and is spoken of before them only when it needs a person.
    return max(states, key=lambda state: max(state.phase, Phase.WORKING)), fields


def _round(decision: Decision, obj: Obj, family: Family, plan: Plan, kind: Kind, voters: list[PoolSpec]) -> State:
    states, served = {}, obj["spec"]["engine"] == "vllm"
    for pool in voters:
        if step := plan.latest.get((kind, obj["metadata"]["name"], pool.path)):
            site = family.site(pool)
            if site.hold and site.hold.phase is Phase.FAILED:  # a Pool's failure can be mended, so the run waits
                site = site.held_by(site.hold._replace(phase=Phase.BLOCKED))
            states[pool.name] = (
                State(Phase.READY, "Voted", "")
                if plan.manifest_of(step)
                else work.run(decision, obj, step, site.held_by(own_suspension(obj)), served)
            )
    return sum_up(states, ROUNDS[kind])


def _keep_failed_jobs(decision: Decision, obj: Obj) -> None:
    """For their logs."""
    jobs = decision.world.objects["Job"]
    decision.kept |= {
        key for key, job in jobs.items() if owner_of(job) == obj["metadata"]["uid"] and holds(job, "Failed")
    }


def wind_up(decision: Decision, obj: Obj) -> None:
    """For a run that has finished or is being deleted."""
    name, status = obj["metadata"]["name"], obj.get("status", {})
    decision.own(obj)
    if "pinned" not in status:
        decision.finalizers[key_of(obj)] = False
        return
    cleaned, purge = bool(status.get("cleaned")), obj["spec"]["deletionPolicy"] == "Delete" and "results" in status
    if not cleaned:
        _keep_failed_jobs(decision, obj)
        if not _is_still_writing(decision, obj, status.get("finished") or obj["metadata"]["deletionTimestamp"]):
            decision.chores.append(Chore(obj, partial(forget_run, run=name), tuple(zones.of_run(name))))
            cleaned = True
    elif not holds(obj, "Ready"):
        _keep_failed_jobs(decision, obj)
    if purge and is_deleting(obj) and FINALIZER in obj["metadata"].get("finalizers", []):
        delete = partial(delete_results, run=name, condition=obj["spec"]["condition"])
        decision.chores.append(Chore(obj, delete, (f"{zones.RESULTS}{name}/",)))
    decision.finalizers[key_of(obj)] = not cleaned or (purge and not is_deleting(obj))
    if not is_deleting(obj):
        ready = condition_of(obj, "Ready")
        state = State(Phase.READY if holds(obj, "Ready") else Phase.FAILED, ready["reason"], ready["message"])
        decision.report_only(obj, state, cleaned=cleaned or None)


def _is_still_writing(decision: Decision, obj: Obj, since: str) -> bool:
    world, uid = decision.world, obj["metadata"]["uid"]
    jobs = (job for job in world.objects["Job"].values() if not holds(job, "Complete") and not holds(job, "Failed"))
    pods = (pod for pod in world.objects["Pod"].values() if not is_over(pod))
    busy = any(label_of(workload, OWNER) == uid for workload in (*jobs, *pods))
    return busy and seconds_since(since, world.now) < LINGER_SECONDS
