"""A step's real credentials, against a real store."""

import json
import os
import subprocess
import sys
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from itertools import chain

import pytest
from botocore.exceptions import ClientError

from prism_core import pod
from prism_core.consent.register import refresh
from prism_core.errors import Breach, Fault
from prism_core.planner import plan
from prism_core.resources.loading import load
from prism_core.steps import Artifact
from prism_core.store.folder import FolderStore
from prism_core.workspace import Workspace
from prism_operator.credentials import ANY_ROLE, RENEW_AT
from prism_operator.policy import MAX_BYTES, Access, access_of, session_policy
from prism_operator.programs import probe
from prism_operator.settings import StoreSettings
from rig import node
from rig.processes import until
from rig.steps import EXPLAINING, pretend
from rig.stores import SeaweedFS, plain_environment
from support import PVE, require, resource, write_manifest


def settings(uri, **changes):
    blank = dict.fromkeys(("endpoint", "region", "stepRoleArn", "kmsKey", "caBundle"), "")
    rest = {
        "embedded": False,
        "sources": [],
        "denyAdminApi": True,
        "sessionSeconds": 900,
        "route": {"to": [], "ports": []},
    }
    return StoreSettings.model_validate(blank | rest | {"uri": uri} | changes)


def assume(server, uri, access, role=ANY_ROLE, **changes):
    sts = server.connect("sts", {"AccessKeyId": server.key, "SecretAccessKey": server.secret})
    policy = session_policy(access, settings(uri, **changes))
    return sts.assume_role(RoleArn=role, RoleSessionName="test", Policy=policy, DurationSeconds=900)["Credentials"]


def steps_of(folder, pools, name="main"):
    """Every step of a whole screening, and the folder that they filled."""
    (folder / "list.csv").write_text("M1\n")
    resources = load(
        [
            write_manifest(
                folder / "prism.yaml",
                resource(
                    "Ensemble",
                    name,
                    pools=pools,
                    claims={"uri": "s3://claims/2026"},
                    model={"base": "a/b"},
                    consent={"exclusions": "list.csv"},
                ),
                resource("Condition", name, ensemble=name, **PVE),
                resource("ScreeningRun", name, condition=name, mode="Screen", minAgreement=1),
            )
        ]
    )
    store, manifests, steps = FolderStore(folder / "store"), {}, []
    registers = {name: refresh(store, resources.ensembles[name], datetime.now(UTC))}
    while ready := list(plan(resources, manifests, {}, registers).ready.values()):
        for step in ready:
            work = Workspace(step, store, folder / "scratch" / step.id)
            work.fetch = lambda role, step=step: store.root / step.reads[role].folder
            manifests[step.folder] = work.finish(pretend(work) | (EXPLAINING if step.kind == "shortlist" else {}))
        steps += ready
    return steps, store


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        return steps_of(tmp_path_factory.mktemp("hundred"), 100, "n" * 40)


def allowed(attempt, *arguments):
    try:
        attempt(*arguments)
    except FileNotFoundError:
        return True
    except Fault as fault:
        assert "AccessDenied" in str(fault) or "Access Denied" in str(fault)
        return False
    return True


@pytest.mark.parametrize("store", [{}, {"denyAdminApi": False, "stepRoleArn": "arn:aws-us-gov:iam::1:role/step"}])
def test_every_policy_fits_at_100_pools_with_the_longest_names(hundred, store):
    longest = settings(f"s3://{'b' * 63}/prism", **store)
    assert max(len(session_policy(access_of(step), longest)) for step in hundred[0]) <= MAX_BYTES


def test_a_step_is_refused_everything_outside_its_reads_and_writes(hundred, minio):
    steps, filled = hundred
    uri = f"{minio.new_bucket()}/prism"
    # Pool 1's names are the start of pool 10's.
    near = [step for step in steps if not step.pool or step.pool.endswith(("/1", "/10"))]
    far = tuple(f"/{pool}{end}" for pool in set(range(100)) - {1, 10} for end in ("/", ".parquet", ".json"))
    far += tuple(f"-{pool}.parquet" for pool in range(2, 100))
    keys = [key for key in filled.keys("") if not any(part in key for part in far) and "/manifest.json" not in key]
    keys += ["uploads/claims/claims.csv", "results/other/suggestions.csv"]
    keys += [f"intake/suggested/{condition}/run/list.csv" for condition in (steps[-1].owner, "other")]
    for key in keys:
        minio.store(uri).write(key, b"x")

    for step in (step for step in near if not (step.pool or "").endswith("/10")):
        store = minio.store(uri, assume(minio, uri, access_of(step)))
        readable = {key for key in keys if allowed(store.read, key)}
        listable = (step.folder, step.consults or step.folder)
        assert readable == {key for key in keys if key in step.inputs or key.startswith(listable)}, step.kind
        for folder in {key.rpartition("/")[0] + "/" for key in keys} | {"", "pools/", step.folder}:
            assert allowed(store.write, f"{folder}new", b"x") == folder.startswith(tuple(step.writes)), (
                step.kind,
                folder,
            )
            assert allowed(store.keys, folder) == folder.startswith(listable), (step.kind, folder)
        for key in chain(list(step.inputs)[:1], [keys[-1]]):
            with pytest.raises(ClientError, match="AccessDenied"):
                store.client.delete_object(Bucket=store.bucket, Key=store.root + key)


def test_a_manifest_that_names_another_pool_s_file_gets_no_credentials(hundred):
    step = next(step for step in hundred[0] if step.kind == "adapter")
    for folder, name in (("pools/main/p100/10/primary/0/", "model.safetensors"), (step.reads["rows"].folder, "*")):
        with pytest.raises(Breach, match="outside the scope"):
            access_of(step.model_copy(update={"reads": {"primary": Artifact(folder=folder, files={name: ""})}}))


def run_probe(server, uri, **more):
    folder = "pools/main/p3/1/probe/0123456789abcdef/"
    until(lambda: server.store(uri).write(probe.DECOY_KEY, b"x") or True)
    return probe.store_breaches(server.store(uri, assume(server, uri, Access(folder=folder), **more)), folder)


def test_the_probe_passes_on_minio_and_leaves_nothing(minio):
    assert run_probe(minio, uri := minio.new_bucket()) == []
    assert minio.store(uri).keys("") == [probe.DECOY_KEY]


def test_the_probe_finds_every_breach_with_unscoped_credentials(minio):
    (store := minio.store(minio.new_bucket())).write(probe.DECOY_KEY, b"x")
    assert probe.store_breaches(store, "own/") == ["get", "list", "put", "delete", "copy", "partCopy"]


def test_the_probe_fails_on_seaweedfs_which_lets_one_pool_copy_from_another(tmp_path):
    require("weed")
    server = SeaweedFS(tmp_path)
    try:
        until(lambda: server.client.create_bucket(Bucket="prism"), what=server.process.log.read_text)
        breaches = run_probe(server, "s3://prism", role=server.ROLE, denyAdminApi=False)
    finally:
        server.process.stop()
    assert "copy" in breaches
    assert "get" not in breaches


def test_a_step_waits_out_an_expiry_and_goes_on_with_the_new_credentials(minio, tmp_path):
    uri, file = minio.new_bucket(), tmp_path / pod.CREDENTIALS_FILE

    def mount(credentials, lasting):
        ends = (datetime.now(UTC) + timedelta(seconds=lasting)).isoformat()
        (tmp_path / "next").write_text(json.dumps(credentials | {"Version": 1, "Expiration": ends}))
        (tmp_path / "next").replace(file)

    (tmp_path / "aws.conf").write_text(
        f"[default]\ncredential_process = {sys.executable} -m prism_core.credential_process {file}"
    )
    program = f"from prism_core.store import open_store; store = open_store({uri!r})"
    program += "\nwhile key := input(): store.write(key, b''); print()"
    environment = plain_environment() | {
        "AWS_ENDPOINT_URL": minio.endpoint,
        "AWS_CONFIG_FILE": str(tmp_path / "aws.conf"),
    }
    mount(assume(minio, uri, Access(folder="first/")), 300)
    with subprocess.Popen([sys.executable, "-uc", program], stdin=-1, stdout=-1, text=True, env=environment) as step:
        print("first/a", file=step.stdin, flush=True)
        step.stdout.readline()
        mount(assume(minio, uri, Access(folder="first/")), -1)
        print("second/b\n", file=step.stdin, flush=True)
        time.sleep(0.5)
        assert step.poll() is None
        mount(assume(minio, uri, Access(folder="second/")), 900)
        assert step.wait(60) == 0
    assert minio.store(uri).keys("") == ["first/a", "second/b"]


def test_credentials_are_renewed_under_a_running_job(scene):
    scene.script(lambda pod: node.running() if pod.role == "claims" else None)
    scene.ensemble(pools=1)
    [job] = [pod["metadata"]["labels"]["job-name"] for pod in scene.has_pod("claims")]

    def credentials():
        secret = scene.cluster.get("Secret", job, scene.intake)
        return secret["metadata"]["annotations"][RENEW_AT], json.loads(b64decode(secret["data"][pod.CREDENTIALS_FILE]))

    renew_at, first = credentials()
    spare = datetime.fromisoformat(first["Expiration"]) - datetime.fromisoformat(renew_at)
    assert timedelta(minutes=29) < spare < timedelta(minutes=35)
    due = {"metadata": {"annotations": {RENEW_AT: "2000-01-01T00:00:00Z"}}}
    scene.cluster.call("PATCH", "Secret", job, scene.intake, due)
    scene.cluster.restart_operator()
    until(lambda: credentials()[1]["AccessKeyId"] != first["AccessKeyId"])
    assert len(scene.objects("Pod", "prism.health/role=claims")) == 1
