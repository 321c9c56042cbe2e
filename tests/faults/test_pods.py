"""Pods are evicted, cannot start, run out of memory or crowd each other out. Specs and pools go wrong."""

from pathlib import Path

from prism_core.workspace import Workspace
from prism_operator.kube import is_deleting
from rig import node
from rig.processes import until
from rig.scene import ON_GPUS


def test_a_training_pod_that_is_evicted_again_and_again_resumes_from_its_checkpoint(scene, tmp_path):
    resumed = {}

    def script(pod):
        if pod.role != "primary":
            return None
        if (uid := pod.obj["metadata"]["uid"]) not in resumed:
            work = Workspace(pod.step, scene.node.store_of(pod), tmp_path / uid)
            found = work.restore_checkpoint()
            resumed[uid] = int((found / "update").read_text()) if found else 0
            (state := Path(tmp_path, uid, "state")).mkdir(parents=True)
            (state / "update").write_text(str(resumed[uid] + 1))
            work.save_checkpoint(state)
        return node.evicted() if resumed[uid] < 2 else None

    scene.script(script)
    scene.ensemble(pools=1)
    scene.reaches("Ensemble", "Ready", seconds=180)
    assert list(resumed.values()) == [0, 1, 2]
    assert not scene.jobs("primary")[0]["status"].get("failed"), "an eviction is not a failed try"
    assert not [key for key in scene.store.keys(f"pools/{scene.name}/") if "checkpoint" in key]


def test_a_pod_that_runs_out_of_memory_or_cannot_start_ends_in_that_reason(scene):
    troubles = {"0": node.exited(137, reason="OOMKilled"), "1": node.waiting("CreateContainerConfigError")}
    scene.script(lambda pod: troubles.get(pod.pool[-1]) if pod.role == "primary" else None)
    scene.ensemble()
    scene.reaches("Ensemble", "OutOfMemory", "1 of 3 primaries are trained; 1 CannotStart, 1 OutOfMemory", seconds=300)
    troubles.clear()
    scene.cluster.kubectl("delete", "jobs", "--all", "-n", scene.namespace(0))
    scene.reaches("Ensemble", "Ready")


def test_a_voter_waits_out_its_server_s_restart_and_leaves_while_it_is_queued(scene):
    crash = {"terminated": {"exitCode": 1}}
    states = {"voter": node.running()}
    scene.script(lambda pod: states.get(pod.role) if pod.pool.endswith("-0") else None)
    scene.ensemble().condition().run()
    scene.reaches("ScreeningRun", "Voting", "2 of 3")
    [voter] = scene.has_pod("voter")

    states["vllm"] = node.running(ready=False, restartCount=1, lastState=crash)
    until(lambda: not scene.objects("Deployment")[0]["status"].get("availableReplicas"))
    scene.cluster.settle()
    assert scene.has_pod("voter")[0]["metadata"]["uid"] == voter["metadata"]["uid"]

    states["vllm"] = node.unschedulable("1 Insufficient nvidia.com/gpu")
    scene.cluster.kubectl("delete", "pods", "-l", "prism.health/role=vllm", "-n", scene.namespace(0), "--wait=false")
    scene.reaches("ScreeningRun", "NoGPUFree")
    until(lambda: not scene.cluster.list("Job", scene.namespace(0), "prism.health/role=voter"))
    states.clear()
    scene.ends_clean()
    assert scene.work_done()["vote"] == 3


def test_a_server_that_does_not_stay_up_fails_the_run_with_its_cause(scene):
    log = "INFO loading\nValueError: no room for the cache\n  File x\nRuntimeError: the engine did not start"
    end = {"terminated": {"exitCode": 1, "message": log}}
    crashing = node.running(ready=False, name="vllm", restartCount=5, lastState=end)
    scene.script(lambda pod: crashing if pod.role == "vllm" and pod.pool.endswith("-1") else None)
    scene.ensemble().condition().run()
    scene.reaches("ScreeningRun", "StepFailed", "does not stay up: ValueError: no room for the cache RuntimeError")
    until(lambda: not scene.leftovers() and not scene.objects("Deployment"))
    assert not scene.store.keys(f"results/{scene.name}/")


def test_servers_that_fill_the_cluster_make_room_for_a_voter(scene):
    def script(pod):
        crowded = pod.role == "voter" and len(scene.objects("Deployment")) > 1 and not made_room
        if pod.role == "voter" and not crowded:
            made_room.append(True)
        return node.unschedulable("1 Insufficient cpu") if crowded else None

    made_room = []
    scene.script(script)
    scene.ensemble().condition().run()
    scene.reaches("ScreeningRun", "Unschedulable")
    scene.ends_clean(seconds=300)


def test_twelve_pools_and_two_runs_take_turns_on_two_gpus(scene):
    scene.cluster.upgrade(gpus={"limit": 2})
    seen = set()

    def count(pods):
        seen.add(sum("nvidia.com/gpu" in pod["spec"]["containers"][0]["resources"].get("limits", {}) for pod in pods))

    scene.node.watchers.append(count)
    scene.ensemble(pools=12, scheduling=ON_GPUS).condition().run().run(f"{scene.name}-b")
    scene.reaches("ScreeningRun", "Succeeded", seconds=400)
    scene.ends_clean(12, f"{scene.name}-b", seconds=400)
    assert max(seen) == 2

    scheduling = {"primary": {"resources": {"limits": {"nvidia.com/gpu": 4}}}}
    scene.edit("Ensemble", model={"base": "makers/model"}, scheduling=scheduling)
    scene.reaches("Ensemble", "OverGPULimit", "asks for 4 GPUs")


def test_a_spec_that_goes_bad_and_good_again_costs_nothing(scene):
    scene.ensemble().condition()
    serving = scene.reaches("Condition", "Ready")["serving"]
    scene.work_done()
    pools = [pool["metadata"]["uid"] for pool in scene.objects("Pool")]
    scene.edit("Condition", late=["CPT-82197"])
    scene.run()
    scene.reaches("Condition", "InvalidSpec", "a code may be in one set only")
    scene.reaches("ScreeningRun", "InvalidCondition")
    scene.edit("Ensemble", claims={"uri": "s3://elsewhere/claims"})
    scene.edit("Condition", late=["CPT-90941"])
    scene.reaches("Condition", "InvalidEnsemble", "store.sources")
    scene.edit("Ensemble", claims={"uri": "s3://claims/extracts/2026"})
    assert scene.ends_clean()["pinned"] == serving
    assert scene.work_done() == {"cohort": 1, "vote": 3, "shortlist": 1, "tally": 1}
    assert [pool["metadata"]["uid"] for pool in scene.objects("Pool")] == pools


def test_a_pool_that_is_deleted_half_built_is_made_and_probed_again(scene):
    scene.script(lambda pod: node.running() if pod.role == "adapter" else None)
    scene.ensemble().condition().run()
    scene.has_pod("adapter", count=3)
    first = scene.cluster.get("Pool", f"{scene.name}-p3-1")["status"]["proof"]
    scene.cluster.kubectl("delete", "pool", f"{scene.name}-p3-1", "--timeout=30s")
    scene.cluster.delete("Namespace", scene.namespace(2))
    scene.cluster.delete("Namespace", scene.intake)
    until(lambda: not any(map(is_deleting, scene.objects("Namespace"))) and len(scene.objects("Namespace")) == 4, 180)
    scene.script(lambda pod: None)
    scene.ends_clean()
    assert scene.cluster.get("Pool", f"{scene.name}-p3-1")["status"]["proof"] != first
    assert (done := scene.work_done())["primary"] == done["adapter"] == 3


def test_a_pod_that_is_too_large_for_its_node_says_so(scene):
    squeezed = node.evicted() | {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
    scene.script(lambda pod: squeezed if pod.role == "primary" else None)
    scene.ensemble(pools=1).reaches("Ensemble", "Evicted", "low on resource: ephemeral-storage", seconds=180)


def test_new_network_rules_are_probed_without_a_restart_and_try_a_failed_job_again(scene):
    states = {"0": node.running(), "1": node.exited(2, "cannot reach the store")}
    scene.script(lambda pod: states.get(pod.pool[-1]) if pod.role == "primary" else None)
    scene.ensemble(pools=2).reaches("Ensemble", "BadInput", "To try again: kubectl delete job")
    [pod], first = scene.has_pod("primary"), scene.cluster.get("Pool", f"{scene.name}-p2-0")["status"]["proof"]
    del states["1"]
    scene.cluster.upgrade(store={"egress": {"cidrs": ["192.0.2.0/24"]}})
    scene.reaches("Ensemble", "Training", "1 of 2")
    until(lambda: scene.cluster.get("Pool", f"{scene.name}-p2-0")["status"]["proof"]["setting"] != first["setting"])
    assert [each["metadata"]["uid"] for each in scene.has_pod("primary")] == [pod["metadata"]["uid"]]


def test_an_invalid_spec_stops_the_work_and_keeps_what_people_have_suspended(scene):
    scene.script(lambda pod: node.running() if pod.role == "primary" and pod.pool.endswith("-0") else None)
    scene.ensemble().condition().reaches("Condition", "Waiting", "2 of 3")
    scene.cluster.edit("SteeringAdapter", scene.name, scene.namespace(0), suspend=True)
    scene.edit("Ensemble", scheduling={"adapter": {"resources": {"limits": {"nvidia.com/gpu": "500m"}}}})
    scene.reaches("Ensemble", "InvalidSpec", "must be a whole number")
    until(lambda: not scene.cluster.list("Job", scene.namespace(0), "prism.health/role=primary"))
    scene.script(lambda pod: None)
    scene.edit("Ensemble", scheduling=None)
    scene.reaches("Ensemble", "Ready")
    scene.reaches("Condition", "Suspended", "2 of 3")


def test_retention_keeps_a_snapshot_whose_partition_a_later_one_reuses(scene, monkeypatch):
    monkeypatch.setattr("rig.steps.content", lambda step, *more: str((step.kind == "claims" or step.id, more)))
    scene.ensemble(keepSnapshots=0).reaches("Ensemble", "Ready")
    scene.edit("Ensemble", claims={"revision": 2})
    scene.reaches("Ensemble", "Ready")
    scene.cluster.restart_operator()
    scene.cluster.settle()
    assert len(scene.store.keys(f"pools/{scene.name}/p3/0/rows/")) == 2
    assert scene.work_done() == {"claims": 2, "partition": 1, "primary": 3}
