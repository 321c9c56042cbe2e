"""Ensemble: the snapshot, the partition with its Pools, and a PrimaryTraining in each."""

from collections.abc import Mapping
from functools import partial
from posixpath import dirname

from prism_core import zones
from prism_core.resources.derived import partition_of, pools_in, pools_of
from prism_core.resources.status import Snapshot
from prism_core.retention import expire_snapshots, purge_ensemble
from prism_operator import work
from prism_operator.decision import FINALIZER, Chore, Decision
from prism_operator.diagnosis import is_over, seconds_since
from prism_operator.kube import Obj, is_deleting, key_of
from prism_operator.objects.derived import derived
from prism_operator.objects.fence import fence, way_to_hub
from prism_operator.reconcilers import erasure, primary_training
from prism_operator.reconcilers.condition import refusal
from prism_operator.reconcilers.family import LINGER_SECONDS, Family, intake_namespace, pods_of_ensemble
from prism_operator.state import Phase, State, sum_up, waiting_for


def reconcile(decision: Decision, obj: Obj, families: Mapping[str, Family | State]) -> None:
    world, name = decision.world, obj["metadata"]["name"]
    decision.finalizers[key_of(obj)] = obj["spec"]["deletionPolicy"] == "Delete"
    if not ((intake := world.get("Namespace", intake_namespace(name))) and is_deleting(intake)):
        decision.want(*fence(intake_namespace(name), "intake", obj, world.settings, world.pull_secrets))
    if (family := families.get(name)) is None:
        return
    decision.own(obj)
    if isinstance(family, State):
        decision.kept |= {key for key, pool in world.objects["Pool"].items() if pool["spec"]["ensemble"] == name}
        trainings = [each for each in world.all("PrimaryTraining") if each["spec"]["pool"]["ensemble"] == name]
        decision.idle(trainings, waiting_for(f"Ensemble {name} to be put right"))
        register = world.listing(name).register
        decision.report_only(
            obj, erasure.shown_in(family, register, world, obj), erasure=erasure.status_of(register, world)
        )
        return

    wanted, in_use = partition_of(family.ensemble), _lineups_in_use(decision, name)
    for partition in {wanted, *(lineup["partition"] for lineup in in_use)}:
        for pool in pools_in(name, partition):
            if (observed := decision.child(derived(pool, obj))) and pool.spec.name in family.pools:
                decision.own(observed)
    primaries = {
        pool.spec.name: primary_training.reconcile(decision, family, pool, owner)
        if (owner := world.get("Pool", pool.spec.name)) and not is_deleting(owner)
        else waiting_for("its Pool")
        for pool in pools_of(family.ensemble)
    }
    state = _prepare(decision, family) or sum_up(primaries, "primaries are trained")

    serving = next((lineup.partition for lineup in family.serving.values() if lineup.partition != wanted), wanted)
    if serving != wanted:
        state = state._replace(message=f"{state.message}. {serving} serves until every Condition is ready on {wanted}")
    taken = family.plan.result_of("claims", name)
    snapshot = taken and Snapshot.model_validate({key: taken.facts[key] for key in ("patients", "rows", "lastDate")})
    trained = sum(primary.ready for primary in primaries.values())
    decision.report(
        obj,
        erasure.shown_in(state, family.register, world, obj),
        pools=trained,
        partition=serving,
        snapshot=snapshot,
        epsilon=family.plan.epsilon(),
        erasure=erasure.status_of(family.register, world),
    )
    erasure.advance(decision, family, in_use)
    if world.swept and taken and (keep := family.ensemble.spec.keep_snapshots) is not None:
        # Steps are reused by content, so one that is in use may have been made from an earlier snapshot.
        reused = (*family.plan.results("partition"), *family.plan.results("census"))
        folders = {f"{dirname(key)}/" for _, manifest in reused for key in (manifest.folder, *manifest.inputs)}
        folders |= {taken.folder, *(lineup["snapshot"] for lineup in in_use)}
        expire = partial(expire_snapshots, ensemble=name, in_use=folders, keep=keep)
        decision.chores.append(Chore(None, expire, ()))


def _lineups_in_use(decision: Decision, ensemble: str) -> list[Obj]:
    """Those that Conditions serve and that unfinished runs have pinned, before this pass and after it."""
    found = []
    for kind, field in (("Condition", "serving"), ("ScreeningRun", "pinned")):
        for key, obj in decision.world.objects[kind].items():
            for status in (obj.get("status", {}), decision.statuses.get(key, {})):
                if field in status and "finished" not in status and status[field]["ensemble"] == ensemble:
                    found.append(status[field])
    return found


def _prepare(decision: Decision, family: Family) -> State | None:
    """The steps before the primaries. Returns where they stand, unless they are done."""
    obj, plan, states = family.obj, family.plan, []
    for kind in ("claims", "base", "partition"):
        if (step := plan.latest.get((kind, family.name, None))) is None or plan.manifest_of(step):
            continue
        if kind == "base" and step.source and not step.source.startswith("s3://") and not family.intake.hold:
            decision.want(way_to_hub(family.intake.namespace, obj, decision.world.settings))
        site = family.intake.held_by(_unproved(family) if kind == "partition" else None)
        state = work.run(decision, obj, step, site)
        if state.reason == "ReadingClaims" and "snapshot" in step.reads:
            state = state._replace(reason="Erasing", message="making the snapshot again without those on the list")
        states.append(state)
    if states:
        return max(states)
    if plan.result_of("partition", family.name):
        return None
    refusals = (refusal(plan.result_of("census", condition)) for condition in family.conditions)
    waiting = family.suspension or waiting_for("its Conditions to count their examples")
    return next(filter(None, refusals), waiting)


def _unproved(family: Family) -> State | None:
    """The partition step is what puts data into the pools."""
    waiting = waiting_for("its Pool")
    pools = {pool.spec.name: family.pools.get(pool.spec.name, waiting) for pool in pools_of(family.ensemble)}
    state = sum_up(pools, "pools are proved isolated")
    return family.suspension or (None if state.ready else state)


def wind_up(decision: Decision, obj: Obj) -> None:
    """Without `deletionPolicy: Delete` it has no finalizer, and owner references do all the work."""
    world, name = decision.world, obj["metadata"]["name"]
    if FINALIZER not in obj["metadata"].get("finalizers", []):
        return
    if obj["spec"]["deletionPolicy"] == "Delete":
        decision.own(obj)
        busy = any(pool["spec"]["ensemble"] == name for pool in world.all("Pool")) or not all(
            map(is_over, pods_of_ensemble(world, name))
        )
        if busy and seconds_since(obj["metadata"]["deletionTimestamp"], world.now) < LINGER_SECONDS:
            decision.report_only(obj, State(Phase.WORKING, "Deleting", "waiting for its pods to stop"))
            return
        decision.chores.append(Chore(obj, partial(purge_ensemble, ensemble=name), (zones.POOLS, zones.INTAKE)))
    decision.finalizers[key_of(obj)] = False
