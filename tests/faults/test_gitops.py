"""PRISM under Argo CD and Helm. Argo CD itself is not run: its health checks are, in Lua 5.1 with its libraries."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from prism_core.resources.crds import GROUP, KINDS
from prism_core.resources.loading import load
from prism_operator.kube import BUILT_IN_KINDS, MANAGER
from rig import node
from rig.control_plane import PROGRAMS, Refused
from rig.installation import CHART, NAMESPACE, Installation
from rig.processes import until
from rig.scene import Scene
from rig.stores import plain_environment
from support import ROOT, require

EXAMPLE = ROOT / "examples/argocd"
CHECKS = yaml.safe_load((EXAMPLE / "health.yaml").read_text())["data"]
MANIFESTS = sorted((EXAMPLE / "manifests").glob("*.yaml"))
WRITTEN = [kind.name for kind in KINDS if not kind.derived]
DERIVED = [kind.name for kind in KINDS if kind.derived]
SERVER_SIDE = ("--server-side", "--force-conflicts", "--field-manager=argocd-controller")
# Argo CD opens only Lua's base, package and table libraries, and a part of os.
SANDBOX = "getmetatable('').__index = nil; string, math, io, os, debug, coroutine, python = nil"


def health(obj):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(obj, recursive=True)
    lua.execute(SANDBOX)
    return dict(lua.execute(CHECKS[f"resource.customizations.health.{GROUP}_{obj['kind']}"]))


def one_of_each(scene):
    places = dict.fromkeys(WRITTEN, (scene.name, "")) | {
        "Pool": (f"{scene.name}-p3-0", ""),
        "PrimaryTraining": ("primary", scene.namespace(0)),
        "SteeringAdapter": (scene.name, scene.namespace(0)),
    }
    return {kind: (kind, *place) for kind, place in places.items()}


def shows(scene, status, saying="", **exceptions):
    """Waits until one resource of each kind has this health, from a status that the operator wrote for its spec."""

    def seen():
        return {kind: health(scene.cluster.get(*place)) for kind, place in one_of_each(scene).items()}

    def check():
        return all(
            found["status"] == exceptions.get(kind, status)
            and saying in found["message"]
            and "to see this spec" not in found["message"]
            for kind, found in seen().items()
        )

    until(check, what=lambda: f"{seen()}\n{scene.cluster.overview()}")


def example_for(scene):
    """The example's manifests under the scene's name, on three pools."""
    documents = [document for path in MANIFESTS for document in yaml.safe_load_all(path.read_text())]
    for document in documents:
        spec = document["spec"]
        document["metadata"]["name"] = scene.name + "-evaluation" * (spec.get("mode") == "Evaluate")
        spec |= {field: scene.name for field in ("ensemble", "condition") if field in spec}
        spec |= {"pools": 3} if "pools" in spec else {}
    return documents


def apply(cluster, documents, *options):
    return cluster.kubectl("apply", *options, "-f", "-", input=yaml.safe_dump_all(documents))


def sync(cluster, documents):
    """As Argo CD does it: a wave must be Healthy before the next is applied, and nothing waits for the last."""

    def wave_of(document):
        return int(document["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"])

    def healthy(wave):
        return all(health(cluster.get(d["kind"], d["metadata"]["name"]))["status"] == "Healthy" for d in wave)

    applied = []
    for number in sorted(set(map(wave_of, documents))):
        until(lambda: healthy(applied), what=cluster.overview)
        apply(cluster, wave := [d for d in documents if wave_of(d) == number], *SERVER_SIDE)
        applied.extend(wave)


def finish(scene):
    scene.ends_clean()
    scene.reaches("ScreeningRun", "Succeeded", name=f"{scene.name}-evaluation")
    until(lambda: not any(run["metadata"].get("finalizers") for run in scene.cluster.list("ScreeningRun")))


def contents(scene):
    return {key: scene.store.read(key) for key in scene.store.keys("") if re.search(f"/{scene.name}\\b", key)}


def differences(written, stored, path=""):
    """Where the API server kept something else than it was given. It may add defaults and drop what is empty."""
    if isinstance(written, dict) and isinstance(stored, dict):
        return [d for name, value in written.items() for d in differences(value, stored.get(name), f"{path}.{name}")]
    if isinstance(written, list) and isinstance(stored, list) and len(written) == len(stored):
        return [d for pair in zip(written, stored, strict=True) for d in differences(*pair, f"{path}[]")]
    return [] if written == stored or (written in ({}, []) and stored is None) else [f"{path}: {written} {stored}"]


@pytest.fixture
def embedded(minio, tmp_path):
    """An installation of its own on the chart's defaults. The rig's MinIO stands in for the embedded store's pod."""
    require(*PROGRAMS)
    cluster = Installation(tmp_path, minio)
    cluster.uri, cluster.store, cluster.values = "s3://prism", minio.store("s3://prism"), {}
    with cluster:
        yield cluster


def test_one_command_adds_the_checks_to_argocd_cm_and_keeps_what_is_there(installation):
    theirs = {"resource.customizations": "example.com/Widget: {}"}
    installation.create({"kind": "Namespace", "metadata": {"name": "argocd"}})
    installation.create({"kind": "ConfigMap", "metadata": {"name": "argocd-cm", "namespace": "argocd"}, "data": theirs})
    patch = ("--type", "merge", "--patch-file", EXAMPLE / "health.yaml")
    installation.kubectl("patch", "configmap", "argocd-cm", "-n", "argocd", *patch)
    assert installation.get("ConfigMap", "argocd-cm", "argocd")["data"] == theirs | CHECKS
    assert CHECKS.keys() == {f"resource.customizations.health.{GROUP}_{kind.name}" for kind in KINDS}


def test_the_applications_name_a_chart_and_manifests_that_are_valid():
    require("helm")
    chart, manifests = (app["spec"] for app in yaml.safe_load_all((EXAMPLE / "applications.yaml").read_text()))
    values = json.dumps(chart["source"]["helm"]["valuesObject"]).encode()
    subprocess.check_output(["helm", "template", ROOT / chart["source"]["path"], "-f", "-"], input=values)
    assert sorted((ROOT / manifests["source"]["path"]).iterdir()) == MANIFESTS
    load(MANIFESTS)


def test_health_follows_all_six_kinds_through_every_state(scene):
    cluster, places = scene.cluster, one_of_each(scene)
    scene.script(lambda pod: node.running() if pod.role == "probe" else None)
    scene.ensemble().condition().run()
    shows(scene, "Progressing")

    scene.script(lambda pod: node.waiting("ImagePullBackOff") if pod.role == "probe" else None)
    shows(scene, "Degraded", "cannot be pulled")

    scene.edit("Ensemble", suspend=True)
    cluster.edit(*places["Pool"], suspend=True)
    scene.reaches("Ensemble", "Suspended")
    scene.script(lambda pod: None)
    shows(scene, "Suspended", "has spec.suspend set", Ensemble="Healthy", Condition="Healthy")

    cluster.edit(*places["Pool"], suspend=False)
    scene.edit("Ensemble", suspend=False)
    scene.ends_clean()
    shows(scene, "Healthy")

    cluster.operator.stop()
    for place in places.values():
        cluster.edit(*place, suspend=True)
        stale = cluster.get(*place)
        assert stale["status"]["conditions"][0]["status"] == "True"
        assert health(stale)["status"] == "Progressing"
        del stale["status"]
        assert health(stale)["status"] == "Progressing"

    # Work that is done has nothing to suspend.
    cluster.restart_operator()
    shows(scene, "Healthy", Pool="Suspended")


def test_neither_a_suspension_nor_a_failed_run_holds_up_a_sync(scene):
    cluster, documents = scene.cluster, example_for(scene)
    ensemble, *_, run = documents
    ensemble["spec"]["suspend"] = True
    sync(cluster, documents)
    scene.reaches("ScreeningRun", "Suspended")

    scene.script(lambda pod: node.exited(2, "no such file") if pod.role == "cohort" else None)
    ensemble["spec"]["suspend"] = False
    sync(cluster, documents)
    assert scene.reaches("ScreeningRun", "BadInput")["finished"]
    assert health(cluster.get("ScreeningRun", scene.name)) == {
        "status": "Degraded",
        "message": "BadInput: no such file",
    }

    scene.script(lambda pod: None)
    sync(cluster, [*documents, run | {"metadata": run["metadata"] | {"name": f"{scene.name}-again"}}])
    scene.ends_clean(run=f"{scene.name}-again")
    scene.reaches("ScreeningRun", "BadInput")


def test_the_operator_leaves_specs_alone_and_passes_no_tracking_marks_to_children(scene):
    cluster, documents = scene.cluster, example_for(scene)
    labels = {"app.kubernetes.io/instance": "tracked", "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "a"}
    annotations = {"argocd.argoproj.io/tracking-id": "tracked", "meta.helm.sh/release-name": "tracked"}
    for document in documents:
        document["metadata"]["labels"] = labels
        document["metadata"]["annotations"] |= annotations
        document["spec"] |= {} if document["kind"] == "Condition" else {"deletionPolicy": "Delete"}  # for a finalizer
    scene.script(lambda pod: node.running() if pod.role == "voter" else None)
    sync(cluster, documents)
    scene.has_pod("voter")

    for kind in (*DERIVED, *BUILT_IN_KINDS, "Secret"):
        children = scene.objects(kind)
        assert children, kind
        for child in children:
            for metadata in (child["metadata"], child.get("spec", {}).get("template", {}).get("metadata", {})):
                marks = json.dumps([metadata.get("labels"), metadata.get("annotations")]).lower()
                assert not [word for word in ("tracked", "argocd", "helm") if word in marks], (kind, marks)

    scene.script(lambda pod: None)
    scene.ends_clean()
    for document in documents:
        live = cluster.get(document["kind"], document["metadata"]["name"])
        assert live["metadata"]["generation"] == 1
        assert live["metadata"].items() >= document["metadata"].items()
        owned = [entry["fieldsV1"] for entry in live["metadata"]["managedFields"] if entry["manager"] == MANAGER]
        assert owned
        assert all(fields.keys() == {"f:status"} or fields["f:metadata"].keys() == {"f:finalizers"} for fields in owned)
        assert not any("f:spec" in fields for fields in owned)


@pytest.mark.parametrize("first", [(), SERVER_SIDE], ids=["client-side", "server-side"])
def test_applying_again_never_reruns_a_finished_run(scene, first):
    cluster, documents = scene.cluster, example_for(scene)
    apply(cluster, documents, *first)
    finish(scene)
    scene.work_done()

    def state():
        live = [cluster.get(document["kind"], document["metadata"]["name"]) for document in documents]
        return [(obj["metadata"]["uid"], obj["metadata"]["generation"], obj["status"]) for obj in live]

    def jobs():
        return {job["metadata"]["uid"] for job in scene.objects("Job")}

    before, stored, earlier_jobs = state(), contents(scene), jobs()
    for options in (first, SERVER_SIDE, (), SERVER_SIDE):
        apply(cluster, documents, *options)
        cluster.settle()
    cluster.restart_operator()
    cluster.settle()
    assert state() == before

    documents[-1]["spec"]["minAgreement"] = 0.5
    with pytest.raises(Refused, match="make one with another name"):
        apply(cluster, documents, *SERVER_SIDE)
    assert not scene.work_done()
    assert jobs() <= earlier_jobs
    assert contents(scene) == stored != {}


def test_what_is_stored_is_what_git_says_so_no_diff_is_permanent(embedded):
    def compared(obj):
        annotations = obj["metadata"].get("annotations", {})
        written = {name: value for name, value in annotations.items() if name != "deployment.kubernetes.io/revision"}
        return obj | {"metadata": (obj["metadata"].get("labels"), written), "status": None}

    chart = embedded.run("helm", "get", "manifest", "prism", "-n", NAMESPACE)
    documents = [*filter(None, yaml.safe_load_all(chart)), *example_for(Scene(embedded))]
    stored = json.loads(apply(embedded, documents, *SERVER_SIDE, "-o", "json"))["items"]
    assert not [d for pair in zip(documents, stored, strict=True) for d in differences(*pair, pair[0]["kind"])]
    # Argo CD's server-side diff compares what is stored with such a dry run.
    predicted = json.loads(apply(embedded, documents, *SERVER_SIDE, "--dry-run=server", "-o", "json"))["items"]
    assert list(map(compared, predicted)) == list(map(compared, stored))
    assert max(len(json.dumps(document)) for document in documents) < 256 * 1024  # a client-side apply's limit

    # The claim of a WaitForFirstConsumer class is not Healthy until its pod exists, so it cannot be in an earlier wave.
    assert "argocd.argoproj.io/sync-wave" not in chart
    assert not embedded.run("helm", "get", "hooks", "prism", "-n", NAMESPACE).strip()


def test_helm_upgrade_delivers_a_new_field_of_a_definition(scene, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "prism")
    definition = yaml.safe_load((file := chart / "definitions/conditions.yaml").read_text())
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["novelty"] = {"type": "string"}
    file.write_text(yaml.safe_dump(definition))

    def with_novelty():
        patch = {"spec": {"novelty": "here"}}
        return scene.cluster.call("PATCH", "Condition", scene.name, body=patch, query="dryRun=All")["spec"]

    scene.condition()
    assert "novelty" not in with_novelty()
    scene.cluster.upgrade(chart)
    until(lambda: with_novelty()["novelty"] == "here")


def test_helm_uninstall_loses_nothing_and_a_reinstall_trains_nothing(embedded):
    def init_container():
        environment = plain_environment() | {"KUBECONFIG": str(embedded.kubeconfig_for("operator", embedded.token))}
        command = [sys.executable, "-m", "prism_operator.programs.store_secret", NAMESPACE, "prism-store"]
        until(lambda: subprocess.run(command, env=environment).returncode == 0)

    def kept():
        found = json.loads(embedded.kubectl("get", "crd,prism,pvc,secret,namespace", "-A", "-o", "json"))["items"]
        return {
            (obj["kind"], obj["metadata"]["name"], obj["metadata"]["uid"]): obj.get("data")
            for obj in found
            if "deletionTimestamp" not in obj["metadata"]
            and (obj["kind"] != "Secret" or obj["metadata"]["name"] == "prism-store")
        }

    init_container()
    scene = Scene(embedded)
    apply(embedded, example_for(scene))
    finish(scene)
    scene.work_done()
    before, stored = kept(), contents(scene)
    assert {"CustomResourceDefinition", "PersistentVolumeClaim", "Secret", *WRITTEN, *DERIVED} <= {k[0] for k in before}

    embedded.run("helm", "uninstall", "prism", "-n", NAMESPACE)
    embedded.operator.stop()
    until(lambda: not embedded.list("Pod", NAMESPACE))
    assert kept() == before

    embedded.upgrade()
    init_container()
    until(lambda: embedded.list("Pod", NAMESPACE, "prism.health/role"))
    embedded.settle()
    assert (kept(), contents(scene)) == (before, stored)
    scene.run(f"{scene.name}-next")
    scene.ends_clean(run=f"{scene.name}-next")
    assert scene.work_done() == {"cohort": 1, "vote": 3, "shortlist": 1, "tally": 1}
