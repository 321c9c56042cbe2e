import os
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import boto3
import pytest
from hypothesis import settings

import prism_jobs  # noqa: F401  (turns telemetry off before any library is imported)
from support import Project, missing

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "MINIO_UPDATE": "off", "OMP_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    if "PRISM_SAMPLES" not in os.environ:
        pytest.skip("PRISM_SAMPLES does not name the folder of public sample files")
    return Path(os.environ["PRISM_SAMPLES"])


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        missing("minio is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    user, password, folder = "prism-test", uuid.uuid4().hex, tmp_path_factory.mktemp("minio")
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--certs-dir", folder / "certs", "--address", address, folder / "data"],
        env=os.environ | {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_BROWSER": "off"},
        stdout=subprocess.DEVNULL,
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") and "METADATA" not in name]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        patch.setenv("AWS_ACCESS_KEY_ID", user)
        patch.setenv("AWS_SECRET_ACCESS_KEY", password)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        client, deadline = boto3.client("s3"), time.monotonic() + 60
        try:
            while True:
                try:
                    client.list_buckets()
                    break
                except Exception:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)
            yield client
        finally:
            server.kill()
            server.wait()


@pytest.fixture
def bucket(minio):
    """A versioned bucket's URI."""
    name = uuid.uuid4().hex
    minio.create_bucket(Bucket=name)
    minio.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return f"s3://{name}"


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """Claims of 1,800 people with both invented conditions, other members to screen, and a manifest."""
    return Project.create(tmp_path_factory.mktemp("untrained"))


@pytest.fixture(scope="session")
def trained(untrained, tmp_path_factory):
    """That project after a real `prism run` on default settings. Tests that change it take `project`."""
    project = untrained.copy(tmp_path_factory.mktemp("trained"))
    project.first_run = project.run()
    return project


@pytest.fixture
def project(trained, tmp_path):
    return trained.copy(tmp_path)


@pytest.fixture
def fresh(untrained, tmp_path):
    return untrained.copy(tmp_path)
