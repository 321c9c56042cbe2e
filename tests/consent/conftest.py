"""`prism run` in this process, on real claims, pools, cohorts and results. Only the models are stand-ins."""

from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from prism_cli import auditing, erasures, runner
from prism_cli.display import Display
from prism_core.resources.loading import load
from prism_core.store import open_store
from prism_core.workspace import Workspace
from prism_jobs.execute import MODULES
from prism_jobs.synth.writing import write_world
from rig.steps import pretend, vote_on_odd_histories
from support import PVE, Project, resource, write_manifest

STAND_INS = {"primary": pretend, "adapter": pretend, "gate": pretend, "vote": vote_on_odd_histories}


class Crew:
    """In place of the worker processes."""

    done = []

    def __init__(self, size, threads, location, scratch):
        self.store, self.scratch, self.running = open_store(location), scratch, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    @property
    def has_room(self):
        return not self.running

    def start(self, step):
        self.running[step.id] = step

    def updates(self):
        _, step = self.running.popitem()
        with TemporaryDirectory() as scratch:
            work = Workspace(step, self.store, Path(scratch))
            job = STAND_INS.get(step.kind) or import_module(f"prism_jobs.{MODULES[step.kind]}").run
            self.done.append(step)
            yield step, work.finish(job(work))


class Clinic(Project):
    """A project with a clock of its own. `location` is its store."""

    def __init__(self, folder):
        super().__init__(folder)
        self.location, self.day = str(self.out), 0

    def copy(self, folder):
        return Clinic(super().copy(folder).folder)

    @property
    def store(self):
        return open_store(self.location)

    def exclude(self, *patients, **consent):
        (self.folder / "exclusions.csv").write_text("\n".join(["patient_id", *patients]))
        self.edit("main", consent={"exclusions": "exclusions.csv"} | consent)

    def _at_its_time(self, do):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("os.fsync", lambda _: None)
            patch.setattr(runner, "Workers", Crew)
            for module in (erasures, auditing):
                patch.setattr(module, "now", lambda: datetime(2027, 1, 1, tzinfo=UTC) + timedelta(self.day))
            return do()

    def run(self):
        """The steps that ran."""
        Crew.done.clear()
        self.last = self._at_its_time(
            lambda: runner.run(load([self.manifest]), self.location, self.folder / "tmp", Display())
        )
        return list(Crew.done)

    def audit(self):
        self._at_its_time(lambda: auditing.show_audit(self.location, self.folder / "tmp"))

    def result(self, name):
        return self.store.read(f"results/{name}").decode()


@pytest.fixture(scope="session")
def clinics(tmp_path_factory):
    @cache
    def make(ran):
        if ran:
            (clinic := make(False).copy(tmp_path_factory.mktemp("ran"))).run()
            return clinic
        folder = tmp_path_factory.mktemp("clinic")
        write_world(folder / "claims", "pve", 300, 1, folder / "tmp")
        write_manifest(
            folder / "prism.yaml",
            resource("Ensemble", "main", pools=3, gateShare=0.4, claims={"uri": "claims"}),
            resource("Condition", "pve", ensemble="main", gate={"minCases": 1, "minControls": 1}, **PVE),
            resource("ScreeningRun", "members", condition="pve", mode="Screen", minAgreement=1, explain=False),
        )
        return Clinic(folder)

    return make


@pytest.fixture
def new_clinic(clinics, tmp_path):
    return clinics(False).copy(tmp_path)


@pytest.fixture
def clinic(clinics, tmp_path):
    """After its first run, with no exclusion list."""
    return clinics(True).copy(tmp_path)
