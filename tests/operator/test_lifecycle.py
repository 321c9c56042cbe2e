"""From `kubectl apply` to results, and away again."""

import json

import pytest

from prism_core.audit import audit
from prism_core.pod import PROGRESS
from prism_operator.kube import condition_of
from rig import node
from rig.control_plane import Refused
from rig.processes import until
from rig.scene import ON_GPUS
from rig.steps import EXPLAINING, FAIL


def test_a_run_goes_from_claims_to_results_and_its_deletion_keeps_them(scene, tmp_path):
    cluster = scene.cluster
    scene.script(lambda pod: {"facts": EXPLAINING} if pod.role == "shortlist" else None)
    scene.run()
    scene.reaches("ScreeningRun", "NoCondition")
    scene.condition().ensemble()
    status = scene.ends_clean()
    assert (status["voted"], status["suggested"], status["pinned"]["partition"]) == ("3/3", 3, "p3")
    in_each_pool = dict.fromkeys(("primary", "examples", "adapter", "gate", "vote", "recount"), 3)
    once = dict.fromkeys(("claims", "census", "partition", "cohort", "shortlist", "search", "redact", "tally"), 1)
    assert scene.work_done() == once | in_each_pool

    table = cluster.kubectl("get", "prism", "-A")
    for expected in ("3 of 3 primaries are trained", "Isolated", "fired on 19 of 20 case prompts", "prism results"):
        assert expected in table
    events = cluster.list("Event", "default")
    assert {"Isolated", "Pinned", "Succeeded"} <= {e["reason"] for e in events if scene.name in e["metadata"]["name"]}
    assert cluster.metric('prism_resources{kind="SteeringAdapter",reason="GatePassed",state="Ready"}') >= 3
    until(lambda: not scene.objects("Secret", "prism.health/role=grant"))
    with pytest.raises(Refused, match="immutable"):
        scene.edit("ScreeningRun", minAgreement=0.5)

    until(lambda: not any(obj["metadata"].get("finalizers") for obj in cluster.list("ScreeningRun")))
    cluster.restart_operator()
    cluster.settle()
    assert cluster.metric("prism_api_writes_total") == 0

    stored = scene.store.keys("")
    scene.clear()
    until(lambda: not scene.objects("Pool") and not scene.objects("Job"))
    assert scene.store.keys("") == stored
    assert not audit(scene.store, tmp_path).breaches

    # Made again, it trains nothing. A screening reads its claims again, and the earlier list is kept.
    scene.ensemble(deletionPolicy="Delete").condition().run(engine="builtin", explain=False, deletionPolicy="Delete")
    scene.ends_clean()
    assert scene.work_done() == {"cohort": 1, "vote": 3, "tally": 1}
    assert json.loads(scene.store.read(f"results/{scene.name}/manifest.json"))["facts"]["earlierLists"] == 1
    scene.clear()
    until(lambda: not cluster.get("Ensemble", scene.name) and not cluster.get("ScreeningRun", scene.name))
    left = [key for key in scene.store.keys("") if f"/{scene.name}/" in key or f"/{scene.name}." in key]
    assert len(left) == 2
    assert all(key.startswith(f"results/{scene.name}.2") for key in left)
    assert not audit(scene.store, tmp_path).breaches


def test_whatever_waits_or_fails_says_why_and_its_parent_sums_it_up(scene):
    troubles = {
        0: (node.unschedulable("0/3 nodes are available: 3 Insufficient nvidia.com/gpu."), "NoGPUFree"),
        1: (node.waiting("ImagePullBackOff"), "ImagePull"),
        2: (node.exited(2, "pool 2 has no patients to train on"), "BadInput"),
        3: (node.exited(137, reason="OOMKilled"), "Retrying"),
        4: (node.running(), "Training"),
    }

    def script(pod):
        if pod.role == "primary" and pod.pool[-1] == "4":
            report = json.dumps({"share": 0.25, "secondsLeft": 3725}).encode()
            scene.node.store_of(pod).write(pod.step.folder + PROGRESS, report)
        return troubles[int(pod.pool[-1])][0] if pod.role == "primary" else None

    scene.script(script)
    placement = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    scheduling = {"primary": placement | {"resources": {"limits": {"nvidia.com/gpu": 4}}}}
    scene.ensemble(pools=5, model={"base": "makers/model"}, scheduling=scheduling)

    def primary(index, reason, saying=""):
        return scene.cluster.reaches("PrimaryTraining", "primary", reason, scene.namespace(index, 5), saying)

    for index, (_, reason) in troubles.items():
        primary(index, reason)
    primary(3, "Retrying", "out of memory")
    status = scene.reaches("Ensemble", "BadInput", f"1 Training. {scene.name}-p5-2: pool 2 has no patients")
    assert condition_of({"status": status}, "Stalled")["status"] == "True"

    [pod] = scene.has_pod("primary")
    [container] = (spec := pod["spec"])["containers"]
    assert spec["nodeSelector"] == {"pool": "gpu"}
    assert placement["tolerations"][0] in spec["tolerations"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "4"}
    assert {"name": "PRISM_PROCESSES", "value": "4"} in container["env"]
    assert {"name": "PRISM_NEEDS_CUDA", "value": "1"} in container["env"]
    assert not any("projected" in volume for volume in spec["volumes"])
    until(lambda: primary(4, "Training")["status"]["progress"] == "25%")
    assert primary(4, "Training")["status"]["timeLeft"] == "1:02:05"

    # Other resources start the stuck and the failed again, and leave the one that is at work.
    scene.script(lambda pod: node.running() if pod.role == "primary" and pod.pool[-1] == "4" else None)
    scene.edit("Ensemble", scheduling={"primary": {"resources": {"limits": {"memory": "8Gi"}}}})
    scene.reaches("Ensemble", "Training", "4 of 5 primaries")
    assert scene.has_pod("primary")[0]["metadata"]["uid"] == pod["metadata"]["uid"]

    scene.edit("Ensemble", suspend=True)
    scene.reaches("Ensemble", "Suspended")
    until(lambda: not scene.cluster.list("Job", scene.namespace(4, 5), "prism.health/role=primary"))
    scene.script(lambda pod: None)
    scene.edit("Ensemble", suspend=False)
    assert scene.reaches("Ensemble", "Ready")["pools"] == 5


def test_a_failed_gate_is_named_and_min_pools_lets_the_rest_go_on_one_gpu(scene):
    scene.cluster.upgrade(gpus={"limit": 1})
    most = [0]

    def count_gpus(pods):
        limits = [c["resources"].get("limits", {}) for pod in pods for c in pod["spec"]["containers"]]
        most[0] = max(most[0], sum(int(limit.get("nvidia.com/gpu", 0)) for limit in limits))

    scene.node.watchers.append(count_gpus)
    scene.script(lambda pod: {"facts": FAIL} if pod.role == "gate" and pod.pool[-1] == "1" else None)
    scene.ensemble(scheduling={"voting": ON_GPUS["voting"], "primary": ON_GPUS["primary"]})
    scene.condition(gate={"maxTries": 2}).run(mode="Evaluate", minAgreement=None)
    scene.reaches("ScreeningRun", "GateFailed", "9 of 20 case prompts")
    assert scene.reaches("Condition", "GateFailed")["failedPools"] == [f"{scene.name}-p3-1"]
    failed = scene.cluster.get("SteeringAdapter", scene.name, scene.namespace(1))["status"]
    assert (failed["tries"], failed["gate"]) == (2, FAIL)

    scene.edit("Condition", minPools=2)
    scene.reaches("Condition", "Ready", f"the gate failed in {scene.name}-p3-1")
    status = scene.reaches("ScreeningRun", "Succeeded")
    assert (status["voted"], status["missingPools"]) == ("2/2", [1])
    assert scene.work_done()["baseline"] == 1
    assert most == [1]
    scene.edit("Condition", minPools=None)
    assert "serving" not in scene.reaches("Condition", "GateFailed")


def test_a_partition_with_too_few_examples_is_refused_before_any_pool_gets_data(scene):
    refusal = {"refusal": "Condition x: too few; 2 pools would work", "shortfall": "too few; 2 pools would work"}
    scene.script(lambda pod: {"facts": refusal} if pod.role == "census" else None)
    scene.condition().ensemble()
    for kind in ("Condition", "Ensemble"):
        scene.reaches(kind, "TooFewExamples", "2 pools would work")
    assert not scene.store.keys(f"pools/{scene.name}/")
