import os
from pathlib import Path

import pytest
from hypothesis import settings

import prism_jobs  # noqa: F401  (turns telemetry off before any library is imported)
from rig.control_plane import PROGRAMS
from rig.installation import Installation
from rig.scene import Scene
from rig.stores import MinIO
from support import Project, require

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "MINIO_UPDATE": "off", "OMP_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has two processes. One needs trained models, and the other spends much of its time waiting."""
    for test in items:
        on_models = "untrained" in test.fixturenames or test.path.parent.name == "runs"
        test.add_marker(pytest.mark.xdist_group("models" if on_models else "rest"))


@pytest.fixture(scope="session")
def samples():
    if "PRISM_SAMPLES" not in os.environ:
        pytest.skip("PRISM_SAMPLES does not name the folder of public sample files")
    return Path(os.environ["PRISM_SAMPLES"])


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    require("minio")
    server = MinIO(tmp_path_factory.mktemp("minio"))
    try:
        server.wait()
        yield server
    finally:
        server.process.stop()


@pytest.fixture
def bucket(minio, monkeypatch):
    """A versioned bucket's URI, with the AWS settings that open it."""
    for name in [name for name in os.environ if name.startswith("AWS_") and "METADATA" not in name]:
        monkeypatch.delenv(name)
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    return minio.new_bucket()


@pytest.fixture(scope="session")
def installation(minio, tmp_path_factory):
    require(*PROGRAMS)
    with Installation(tmp_path_factory.mktemp("installation"), minio) as installed:
        yield installed


@pytest.fixture
def scene(installation):
    """An Ensemble, a Condition and runs under a name that no other test has."""
    yield (made := Scene(installation))
    made.clear()


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """Claims of 2,000 people with both invented conditions, other members to screen, and a manifest."""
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
