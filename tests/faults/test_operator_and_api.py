"""The operator dies, is upgraded, or loses its API server."""

import json
import threading

from rig import node
from rig.processes import until
from rig.proxy import HANG_UP, Answer
from rig.scene import ON_GPUS

ONCE = dict.fromkeys(("claims", "census", "partition", "cohort", "shortlist", "tally"), 1)
CLEAN = ONCE | dict.fromkeys(("primary", "examples", "adapter", "gate", "vote"), 3)


def uids(scene, *kinds):
    found = (obj for kind in kinds for obj in scene.objects(kind))
    return {
        obj["metadata"]["uid"] for obj in found if obj["metadata"]["labels"]["prism.health/role"] in ("voter", "vllm")
    }


def test_killed_after_each_of_its_writes_it_ends_as_a_clean_run(scene, api_proxy, store_proxy):
    cluster, one_write, killed, writes = scene.cluster, threading.Lock(), threading.Event(), []

    def is_write(request):
        # Asking for credentials, and for a bucket's contents, changes nothing that a later pass could see.
        return request.command not in ("GET", "HEAD") and b"Action=AssumeRole" not in request.body

    def only_one(request):
        return HANG_UP if is_write(request) and not one_write.acquire(blocking=False) else None

    def kill(request):
        if is_write(request):
            writes.append(f"{request.command} {request.path}")
            cluster.operator.stop()
            killed.set()

    def is_done():
        status = cluster.get("ScreeningRun", scene.name).get("status", {})
        return "finished" in status

    cluster.operator.stop()
    for proxy in (api_proxy, store_proxy):
        proxy.before, proxy.after = only_one, kill
    scene.ensemble().condition().run()
    while not is_done():
        cluster.restart_operator(api_proxy.url, store_proxy.url)
        assert killed.wait(90), cluster.overview()
        assert len(writes) < 600, writes[-20:]
        killed.clear()
        one_write.release()
    print(f"killed {len(writes)} times")
    cluster.restart_operator()
    scene.ends_clean()
    assert scene.work_done() == CLEAN
    assert len(writes) > 100


def test_a_finished_job_that_is_cleaned_up_unseen_is_not_run_again(scene):
    scene.script(lambda pod: node.running() if pod.role == "primary" else None)
    scene.ensemble()
    scene.has_pod("primary", count=3)
    scene.cluster.operator.stop()
    scene.script(lambda pod: None)
    scene.has_pod("primary", "Succeeded", count=3)
    for job in scene.objects("Job"):
        scene.cluster.delete("Job", job["metadata"]["name"], job["metadata"]["namespace"])
    scene.cluster.restart_operator()
    scene.reaches("Ensemble", "Ready")
    assert not scene.objects("Job")


def test_an_upgrade_restarts_nothing_and_a_suspended_run_resumes_after_one(scene):
    scene.script(lambda pod: node.running() if pod.role == "voter" and not pod.pool.endswith("-0") else None)
    scene.ensemble(scheduling=ON_GPUS).condition().run()
    scene.reaches("ScreeningRun", "Voting", "1 of 3 pools have voted; 2 Voting")
    until(lambda: len(scene.objects("Pod", "prism.health/role=vllm")) == 2)
    before = uids(scene, "Job", "Deployment", "Pod")
    scene.cluster.upgrade(images={"jobs": "prism-jobs:next", "vllm": "vllm/vllm-openai:next"})
    scene.cluster.settle()
    assert uids(scene, "Job", "Deployment", "Pod") == before

    scene.edit("ScreeningRun", suspend=True)
    scene.reaches("ScreeningRun", "Suspended")
    until(lambda: scene.cluster.metric("prism_gpus_in_use") == 0 and not scene.objects("Deployment"))
    scene.cluster.upgrade(images={"jobs": "prism-jobs:later"})
    scene.edit("ScreeningRun", suspend=False)
    images = {pod["spec"]["containers"][0]["image"] for pod in scene.has_pod("voter", count=2)}
    assert images == {"prism-jobs:later"}
    scene.script(lambda pod: None)
    scene.ends_clean()
    assert scene.work_done() == CLEAN


def test_the_api_server_restarts_and_answers_429(scene, api_proxy, rng):
    busy = Answer(429, json.dumps({"kind": "Status", "message": "too many requests"}), {"Retry-After": "1"})
    api_proxy.before = lambda request: busy if rng.random() < 0.15 else None
    scene.cluster.restart_operator(api_proxy.url)
    scene.script(lambda pod: node.running() if pod.role == "adapter" else None)
    scene.ensemble().condition().run()
    scene.has_pod("adapter", count=3)
    scene.cluster.api_server.stop()
    scene.script(lambda pod: None)
    scene.cluster.api_server.start()
    scene.cluster.wait()

    def kept_running():
        if scene.cluster.operator.popen.poll() is not None:  # kopf may give up, and leave it to the kubelet
            scene.cluster.restart_operator(api_proxy.url)
        return "finished" in scene.cluster.get("ScreeningRun", scene.name)["status"]

    until(kept_running, 300, scene.cluster.overview)
    scene.ends_clean()
    assert scene.work_done() == CLEAN


def test_objects_that_are_deleted_and_made_again_while_the_watch_is_down(scene, api_proxy):
    cluster = scene.cluster
    cluster.upgrade(operator={"sweepSeconds": 2})
    cluster.restart_operator(api_proxy.url)
    scene.ensemble().condition().run()
    scene.ends_clean()
    until(lambda: not cluster.get("ScreeningRun", scene.name)["metadata"].get("finalizers"))
    scene.work_done()

    # A watch that is open and silent never tells of what it missed.
    silence = threading.Event()
    api_proxy.before = lambda request: silence.wait(120) and HANG_UP if "watch=true" in request.path else None
    api_proxy.drop_streams()
    cluster.delete("NetworkPolicy", "default-deny", scene.namespace(0))
    for kind in ("ScreeningRun", "Condition"):
        cluster.delete(kind, scene.name)
    scene.condition().run()
    scene.ends_clean(seconds=180)
    silence.set()
    assert scene.work_done() == {"cohort": 1, "vote": 3, "shortlist": 1, "tally": 1}
    assert cluster.get("NetworkPolicy", "default-deny", scene.namespace(0))
    owner = cluster.get("SteeringAdapter", scene.name, scene.namespace(0))["metadata"]["ownerReferences"]
    assert [reference["uid"] for reference in owner] == [cluster.get("Condition", scene.name)["metadata"]["uid"]]


def test_the_liveness_check_fails_when_reconciling_stalls(scene, api_proxy):
    cluster, release = scene.cluster, threading.Event()
    cluster.upgrade(operator={"stallSeconds": 12})
    cluster.restart_operator(api_proxy.url)
    until(lambda: cluster.http("PRISM_HEALTH_PORT", "/healthz").status == 200)
    api_proxy.before = lambda request: release.wait(120) and None if request.command == "PATCH" else None
    scene.ensemble()
    until(lambda: cluster.http("PRISM_HEALTH_PORT", "/healthz").status == 500)
    release.set()
    until(lambda: cluster.http("PRISM_HEALTH_PORT", "/healthz").status == 200)


def test_a_run_never_pins_the_condition_as_it_was_before_an_edit_that_the_watch_is_late_with(scene, api_proxy):
    scene.cluster.restart_operator(api_proxy.url)
    scene.ensemble().condition().reaches("Condition", "Ready")
    silence = threading.Event()
    api_proxy.before = lambda request: silence.wait(120) and HANG_UP if "conditions?watch" in request.path else None
    api_proxy.drop_streams()
    scene.edit("Condition", test=["CPT-1"])
    scene.run().reaches("ScreeningRun", "Succeeded")
    silence.set()
    assert json.loads(scene.store.read(f"results/{scene.name}/manifest.json"))["params"]["test"] == ["CPT-1"]
