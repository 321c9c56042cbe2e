"""One installation's life, in order, with real pods: each test goes on from where the one before it stopped."""

import json
from base64 import b64decode
from contextlib import contextmanager

import boto3
import pytest

from bases import tied_base
from e2e.cluster.lifecycle import GPU
from prism_core.store.s3 import S3Store
from prism_operator.kube import condition_of
from rig.processes import until
from support import PRISM, prism, read_csv, resource

NAMESPACE = "prism-system"
# What a network plugin would do with the policies: pods reach the store and a vLLM server, and no other pod.
CUT_TRAFFIC = """
table inet policies {
    chain forward {
        type filter hook forward priority 10;
        ct state established,related accept
        tcp dport { 8000, 9000 } accept
        drop
    }
}
"""


def install(cluster):
    images = cluster.images | {"vllmCpu": cluster.images["vllm"]}
    values = json.dumps({"images": images, "gpus": {"limit": 2, "resource": GPU}})
    where = ["--namespace", NAMESPACE, "--create-namespace"]
    cluster.helm("upgrade", "--install", "prism", "charts/prism", *where, "--values=-", "--wait", input=values)


def apply(cluster, *resources):
    cluster.kubectl("apply", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": resources}))


def get(cluster, *what):
    return json.loads(cluster.kubectl("get", *what, "--output=json"))


def reaches(cluster, name, reason, seconds=600, saying=""):
    """Its status. It gives up at once on a resource that has stalled for another reason."""

    def settled():
        obj = get(cluster, *name.split())
        ready = condition_of(obj, "Ready")
        arrived = ready["reason"] == reason and saying in ready["message"]
        mended = ready["reason"] == "NetworkNotIsolated"
        current = ready["observedGeneration"] == obj["metadata"]["generation"]
        return current and (arrived or (condition_of(obj, "Stalled") and not mended)) and obj

    obj = until(settled, seconds, lambda: cluster.kubectl("get", "prism", "--all-namespaces"), every=2)
    assert condition_of(obj, "Ready")["reason"] == reason, obj["status"]
    return obj["status"]


@contextmanager
def opened_store(cluster):
    """The embedded store, and the environment in which a command reaches it."""
    keys = get(cluster, "secret", "prism-store", "--namespace", NAMESPACE)["data"]
    keys = {name: b64decode(value).decode() for name, value in keys.items()}
    with cluster.port_forward(NAMESPACE, "service/prism-store", 9000) as url, cluster.inside():
        client = boto3.client("s3", "us-east-1", endpoint_url=url, **{name.lower(): key for name, key in keys.items()})
        yield S3Store("s3://prism", client), keys | {"AWS_ENDPOINT_URL": url, "AWS_DEFAULT_REGION": "us-east-1"}


def fetch(cluster, run, folder):
    cluster.run(PRISM, "results", run, "--out", folder)
    return folder


def check_against_truth(suggestions, members, eligible):
    carriers = {row["patient_id"] for row in read_csv(members / "truth.csv") if row["arc"] == "CARRIER"}
    suggested = {row["patient_id"] for row in suggestions}
    print(f"{len(suggested & carriers)} of {len(carriers)} carriers suggested, and {len(suggested - carriers)} others")
    assert len(suggested & carriers) >= 0.75 * len(carriers) > 0
    assert len(suggested - carriers) <= 2
    assert {row["eligible"] for row in suggestions} == {str(eligible)}


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    """The same people that the example's Screen run generates."""
    folder = tmp_path_factory.mktemp("members") / "members"
    prism("synth", "--out", folder, "--patients", 300, "--seed", 100)
    return folder


def test_no_pool_gets_data_until_the_network_really_isolates_it(cluster):
    install(cluster)
    shrunk = cluster.kubectl("kustomize", "--load-restrictor=LoadRestrictionsNone", "tests/e2e/overlay")
    cluster.kubectl("apply", "--filename=-", input=shrunk)
    if not cluster.enforces_network_policy:
        reaches(cluster, "ensemble/main", "NetworkNotIsolated", saying="0 of 3 pools are proved isolated; 3 Network")
        with opened_store(cluster) as (store, _):
            assert not store.keys("pools/")
        cluster.nft("--file=-", input=CUT_TRAFFIC)
        cluster.kubectl("delete", "jobs", "--all-namespaces", "--selector=prism.health/role=probe")
    for index in range(3):
        assert reaches(cluster, f"pool/main-p3-{index}", "Isolated")["proof"]["breaches"] == []


def test_real_pods_train_and_vllm_votes_through_the_loss_of_a_server(cluster, members, tmp_path):
    assert reaches(cluster, "cond/pve", "Ready", 900)["passed"] == "3/3"

    def voting():
        pods = get(cluster, "pods", "--all-namespaces", "--selector=prism.health/role=voter")["items"]
        return next(pod["metadata"] for pod in pods if pod["status"]["phase"] == "Running")

    voter = until(voting, 600, every=1)
    its_server = f"prism.health/role=vllm,prism.health/slot={voter['labels']['prism.health/slot']}"
    cluster.kubectl("delete", "pods", "--namespace", voter["namespace"], "--selector", its_server, "--wait=false")
    for run in ("evaluation", "members"):
        reaches(cluster, f"screeningrun/{run}", "Succeeded", 1500)

    check_against_truth(read_csv(fetch(cluster, "members", tmp_path / "a") / "suggestions.csv"), members, 2)
    votes = json.loads((fetch(cluster, "evaluation", tmp_path / "b") / "evaluation.json").read_text())["votes"]
    rates = {kind: count["fired"] / count["asked"] for kind, count in votes["outOfPool"].items()}
    print(rates)
    assert min(rates[kind] for kind in ("GOOD", "BAD", "FAKE")) > 0.85
    assert rates["NOPE"] < 0.03
    until(lambda: not get(cluster, "pods", "--all-namespaces", "--selector=prism.health/role=vllm")["items"], every=1)


def test_uploaded_members_are_screened_by_the_old_pools_during_a_rescale_and_then_by_the_new(
    cluster, members, tmp_path
):
    uri = cluster.run(PRISM, "upload", members).stdout.strip()

    def screen(name):
        spec = {"condition": "pve", "mode": "Screen", "claims": {"uri": uri}, "minAgreement": 0.6, "engine": "builtin"}
        apply(cluster, resource("ScreeningRun", name, **spec))
        partition = reaches(cluster, f"screeningrun/{name}", "Succeeded")["pinned"]["partition"]
        return partition, read_csv(fetch(cluster, name, tmp_path / name) / "suggestions.csv")

    cluster.kubectl("scale", "ensemble/main", "--replicas=4")
    with_vllm = read_csv(fetch(cluster, "members", tmp_path / "members") / "suggestions.csv")
    assert screen("during") == ("p3", with_vllm)
    assert reaches(cluster, "cond/pve", "Ready", 900)["serving"]["partition"] == "p4"
    partition, suggestions = screen("after")
    assert partition == "p4"
    check_against_truth(suggestions, members, 3)
    until(lambda: {pool["spec"]["partition"] for pool in get(cluster, "pools")["items"]} == {"p4"}, every=1)
    cluster.run(PRISM, "upload", "--remove", uri)


def test_a_sharded_primary_says_that_memory_ran_out_and_resumes_after_an_eviction(cluster, tmp_path):
    base = cluster.run(PRISM, "upload", tied_base(tmp_path / "base")).stdout.strip()

    def ensemble(memory):
        resources = {"limits": {GPU: 2, "memory": memory}}  # only counted here, so it trains on the CPU
        claims = {"synthetic": {"patientsPerPool": 100}}
        spec = {"pools": 1, "claims": claims, "training": {"epochs": 1000}, "deletionPolicy": "Delete"}
        spec["model"] = {"base": base}
        return resource("Ensemble", "sharded", **spec, scheduling={"primary": {"resources": resources}})

    namespace = "prism-sharded-p1-0"
    apply(cluster, ensemble("150Mi"))
    reaches(cluster, "ensemble/sharded", "Retrying", saying="out of memory")
    apply(cluster, ensemble("4Gi"))
    with opened_store(cluster) as (store, _):
        until(lambda: any(key.endswith("state.zip") for key in store.keys("pools/sharded/")), 400, every=2)
    assert "timeLeft" in reaches(cluster, f"ptrain/primary --namespace {namespace}", "Training")

    def progress():
        """The running pod, and each share that it has logged."""
        [pod] = get(cluster, "pods", "--namespace", namespace, "--field-selector=status.phase=Running")["items"]
        lines = cluster.kubectl("logs", "--namespace", namespace, name := pod["metadata"]["name"]).splitlines()
        return name, [json.loads(line)["share"] for line in lines if '"share"' in line]

    evicted, before = progress()
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}})
    cluster.kubectl("create", f"--raw=/api/v1/namespaces/{namespace}/pods/{evicted}/eviction", "-f-", input=eviction)
    after = until(lambda: (now := progress())[0] != evicted and now[1], 300, every=2)
    assert after[0] > before[1]

    cluster.kubectl("delete", "ensemble/sharded", "--timeout=200s")
    cluster.run(PRISM, "upload", "--remove", base)
    with opened_store(cluster) as (store, _):
        assert not [key for key in store.keys("") if "/sharded/" in key]


def test_a_reinstall_loses_nothing_and_the_store_passes_the_audit(cluster, tmp_path):
    cluster.helm("uninstall", "prism", "--namespace", NAMESPACE, "--wait")
    install(cluster)
    # An edit, so that only the new operator's word counts. Being suspended, it could not train anything again.
    cluster.kubectl("patch", "cond/pve", "--type=merge", '--patch={"spec": {"suspend": true}}')
    assert reaches(cluster, "cond/pve", "Ready", 120)["passed"] == "4/4"
    assert read_csv(fetch(cluster, "after", tmp_path) / "suggestions.csv")
    with opened_store(cluster) as (store, environment):
        assert not store.keys("runs/") + store.keys("intake/runs/") + store.keys("uploads/")
        assert "7 disjoint pools" in cluster.run(PRISM, "audit", "s3://prism", env=environment).stdout
