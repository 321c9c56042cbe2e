"""A ready step becomes a Job, with credentials, a place in the queue and, for a vote, a server."""

from typing import NamedTuple

from prism_core import pod
from prism_core.errors import PrismError
from prism_core.resources.ensemble import TINY, Ensemble
from prism_core.resources.scheduling import Placement, Requirements
from prism_core.steps import VOTING, Kind, Step, digest_of
from prism_operator import diagnosis
from prism_operator.decision import Decision
from prism_operator.kube import Obj, holds, is_deleting, key_of, owner_of
from prism_operator.objects import server
from prism_operator.objects.fence import local_queue, rules
from prism_operator.objects.job import step_job
from prism_operator.objects.metadata import QUEUE, TEMPLATE, label_of
from prism_operator.objects.pods import Workload, secret
from prism_operator.policy import Access, access_of, session_policy
from prism_operator.settings import Settings
from prism_operator.state import Phase, State

DOING: dict[Kind, tuple[str, str]] = {
    "base": ("StagingBase", "staging the base model"),
    "claims": ("ReadingClaims", "taking a snapshot of the claims"),
    "census": ("CountingExamples", "counting examples in each pool"),
    "partition": ("Partitioning", "dividing the patients among the pools"),
    "examples": ("ExtractingExamples", "extracting examples"),
    "cohort": ("BuildingCohort", "building the prompts"),
    "primary": ("Training", "training the primary"),
    "adapter": ("Training", "training the adapter"),
    "gate": ("Gating", "generating on the gate's patients"),
    "vote": ("Voting", "voting"),
    "baseline": ("Voting", "training and asking the counting baseline"),
    "shortlist": ("Explaining", "choosing a pool to explain each suggestion"),
    "search": ("Explaining", "looking for the rows behind its votes"),
    "redact": ("Explaining", "building prompts without those rows"),
    "recount": ("Explaining", "voting without those rows"),
    "tally": ("Tallying", "counting the votes"),
}
MODEL_WORK: dict[Kind, str] = {"primary": "primary", "adapter": "adapter", "gate": "adapter"}
MODEL_WORK |= dict.fromkeys(VOTING, "voting")
# For a probe, and for a voter whose server does the work. Small, so that it fits beside any server.
LIGHT = Requirements(requests={"cpu": "50m", "memory": "256Mi"})


class Site(NamedTuple):
    """A namespace of an Ensemble's, and what stops work there, if anything does."""

    namespace: str
    ensemble: Ensemble
    hold: State | None = None
    being_probed: State | None = None
    """It holds up new work only, so that a change of the chart's network rules restarts nothing."""

    def held_by(self, state: State | None) -> "Site":
        return self._replace(hold=state or self.hold)


def light(ensemble: Ensemble | None, settings: Settings) -> Placement:
    data = settings.scheduling.data
    return (ensemble.spec.scheduling.data.over(data) if ensemble else data).model_copy(update={"resources": LIGHT})


def _placement(kind: Kind, ensemble: Ensemble, settings: Settings, shardable: bool) -> tuple[Placement, int]:
    sort, gpu = MODEL_WORK.get(kind, "data"), settings.gpu_resource
    placement: Placement = getattr(ensemble.spec.scheduling, sort).over(getattr(settings.scheduling, sort))
    requests, limits = dict(placement.resources.requests), dict(placement.resources.limits)
    asked = limits.pop(gpu, requests.pop(gpu, None)) or str(int(ensemble.spec.model.base != TINY))
    gpus = min(int(asked), int(asked) if shardable else 1) if sort != "data" else 0
    resources = Requirements(requests=requests, limits=limits | ({gpu: str(gpus)} if gpus else {}))
    return placement.model_copy(update={"resources": resources}), gpus


def run(decision: Decision, owner: Obj, step: Step, site: Site, served: bool = False) -> State:
    """Two Conditions with the same codes have the same steps, and share the Job of whichever asks first."""
    if damage := decision.world.damaged.get(step.folder):
        return State(Phase.FAILED, "Breach", damage)
    if site.hold:
        return site.hold
    if step.folder not in decision.steps:
        try:
            decision.steps[step.folder] = _run(decision, owner, step, site, served)
        except PrismError as error:
            return State(Phase.FAILED, "Breach" if error.exit_code == 1 else "BadInput", str(error))
    return decision.steps[step.folder]


def _run(decision: Decision, owner: Obj, step: Step, site: Site, served: bool) -> State:
    world, settings = decision.world, decision.world.settings
    mark = digest_of([step.folder, step.id])[:16]  # two runs that ask the same have steps of one id
    name = f"{step.kind}-{mark}"
    shardable = served or (step.kind == "primary" and "base" in step.reads)  # `tiny` trains in one process
    placement, gpus = _placement(step.kind, site.ensemble, settings, shardable=shardable)
    work = Workload(name, site.namespace, step.kind, owner, placement, name, gpus)
    if job := world.get("Job", name, site.namespace):
        decision.jobs[step.folder] = job["metadata"]["uid"], world.has_succeeded(job)
    elif site.being_probed:
        return site.being_probed
    ended = holds(job, "Failed") or holds(job, "Complete")
    if 0 < settings.gpu_limit < gpus:
        problem = f"the {step.kind} step asks for {gpus} GPUs, and the chart's gpus.limit is {settings.gpu_limit}"
        return State(Phase.BLOCKED, "OverGPULimit", problem)
    if not ended and not decision.slots.take(site.namespace, name, gpus):
        return State(Phase.QUEUED, "Queued", f"waiting for its turn at the {settings.gpu_limit} GPUs of gpus.limit")
    if served:
        host = work._replace(name=f"vllm-{mark}", role="vllm")
        # In a queue, a voter could wait behind servers that are themselves waiting for its own server to finish.
        beside = light(site.ensemble, settings).model_copy(update={"queue": None})
        work = work._replace(role="voter", placement=beside)
        if not ended and (holdup := _serve(decision, host, step, voting=job is not None)):
            return holdup
        step = step.model_copy(update={"server": server.url(host)})
    files = {pod.STEP_FILE: step.model_dump_json()}
    working = State(Phase.WORKING, *DOING[step.kind])
    state = keep_job(decision, work, step_job(work, settings, step), access_of(step), files, working)
    if state.phase is Phase.FAILED and owner["kind"] != "ScreeningRun":
        return state._replace(message=f"{state.message}. To try again: kubectl delete job -n {site.namespace} {name}")
    return state


def _grant(decision: Decision, work: Workload, access: Access, files: dict[str, str]) -> None:
    settings = decision.world.settings
    policy, grant = session_policy(access, settings.store), secret(work, settings, files)
    decision.want(grant)
    decision.policies[key_of(grant)] = policy


def _stamped(wanted: Obj, settings: Settings) -> Obj:
    """With a digest of all that its pods run with. Not of their labels, which differ between two owners of a step."""
    surroundings = [rules(settings), settings.store.plain(), settings.hub.plain(), label_of(wanted, QUEUE)]
    mark = digest_of([wanted["spec"]["template"]["spec"], surroundings])[:16]
    wanted["metadata"]["annotations"] = {TEMPLATE: mark}
    return wanted


def _is_outdated(observed: Obj, wanted: Obj) -> bool:
    return bool(
        observed["metadata"].get("annotations", {}).get(TEMPLATE) != wanted["metadata"]["annotations"][TEMPLATE]
    )


def _start(decision: Decision, work: Workload, wanted: Obj) -> None:
    decision.want(wanted)
    if work.placement.queue:
        decision.want(queue := local_queue(work.namespace, work.placement.queue))
        decision.on_behalf[key_of(queue)] = work.owner["metadata"]["uid"]


def keep_job(
    decision: Decision, work: Workload, wanted: Obj, access: Access, files: dict[str, str], working: State
) -> State:
    """For work that is known to be unfinished, so a Job that says that it is complete is made again."""
    world, wanted = decision.world, _stamped(wanted, decision.world.settings)
    job = world.get("Job", work.name, work.namespace)
    if not holds(job, "Failed"):
        _grant(decision, work, access, files)
    if job is None:
        _start(decision, work, wanted)
        return diagnosis.STARTING
    pods = world.pods_of(job)
    # New images or resources reach a Job that is stuck or has failed. One that is at work is left to finish.
    at_work = world.has_succeeded(job) or (not holds(job, "Failed") and any(map(diagnosis.is_running, pods)))
    edited = job["spec"]["parallelism"] != 1 or (job["spec"]["suspend"] and not label_of(job, QUEUE))
    orphaned = owner_of(job) not in world.uids
    if holds(job, "Complete") or is_deleting(job) or edited or orphaned or (_is_outdated(job, wanted) and not at_work):
        decision.doomed.add(key_of(job))
        return diagnosis.STARTING
    decision.kept.add(key_of(job))
    return diagnosis.of_job(job, pods, working, world.settings.gpu_resource, world.now)


def _serve(decision: Decision, work: Workload, step: Step, voting: bool) -> State | None:
    """Keep a server up. Returns why the voter cannot run, if it cannot."""
    world = decision.world
    if decision.slots.must_make_room(work.namespace, work.slot):
        return State(Phase.QUEUED, "Queued", "its server has made room for another pool's voter")
    models = step.model_copy(update={"reads": {role: step.reads[role] for role in ("primary", "adapter")}})
    _grant(decision, work, Access(access_of(models).reads), {pod.STEP_FILE: models.model_dump_json()})
    decision.want(server.service(work))
    wanted = _stamped(server.deployment(work, world.settings), world.settings)
    if (observed := world.get("Deployment", work.name, work.namespace)) is None:
        _start(decision, work, wanted)
        return diagnosis.STARTING
    pods = world.pods_of(observed)
    state = diagnosis.of_server(observed, pods, world.settings.gpu_resource, world.now)
    if not _is_outdated(observed, wanted):
        decision.want(wanted)
    elif state.ready or state.reason == "StartingServer":
        decision.kept.add(key_of(observed))
    else:
        decision.want(wanted)
        return diagnosis.STARTING
    # A voter waits out a restart. It would give up on a server that is back in the queue, so it goes until then.
    restarting = voting and state.reason in ("StartingServer", "Retrying")
    return None if state.ready or restarting else state
