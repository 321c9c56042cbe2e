"""One small primary, really trained, and outcomes that it can learn in seconds. Commands run in this process."""

import random
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
from typer.testing import CliRunner

from prism_cli.main import app
from prism_core.consent.register import read_registers, refresh
from prism_core.manifests import read_manifests
from prism_core.planner import plan
from prism_core.resources.loading import load
from prism_core.store import open_store
from prism_jobs.execute import execute
from support import NATIVE, resource, write_manifest

OUTCOMES = """
manifest: ensemble.yaml
outcomes:
  - {name: fracture, codes: [ICD-S72], withinDays: [365], recurring: true, topic: bone strength}
  - {name: cold, codes: [ICD-J06.9], withinDays: [180], recurring: true, topic: your nose}
coverage: 0.7
sampling: {minFutures: 2, maxFutures: 2, maxError: 1}
release: {minAuroc: 0.75, maxShortfall: 0.2, maxAbstained: 0.9}
"""


def write_claims(folder, prefix, count):
    """Every other person has brittle bones, shows it in each row, and has fractures. Anyone may catch a cold."""
    claims, members = [f"{NATIVE},place_of_service,diagnoses"], ["patient_id,region"]
    for number in range(count):
        rng, name, day = random.Random(f"{prefix}{number}"), f"{prefix}-{number:03}", date(2023, 1, 1)
        members.append(f"{name},{'lakes' if number % 3 == 0 else 'coast'}")
        while (day := day + timedelta(rng.randint(30, 70))).year < 2026:
            event = "CPT-99213,11," + ("I10" if number % 2 else "M81.0") + ";J06.9" * (rng.random() < 0.15)
            event = "CPT-99284,23,S72.001A" if number % 2 == 0 and rng.random() < 0.3 else event
            claims.append(f"{name},1950,female,{day},{event}")
    claims.append(f"{prefix}-001,1950,female,2023-01-01,CPT-99213,11,Q87.40")  # which nobody else has
    folder.mkdir()
    (folder / "claims.csv").write_text("\n".join(claims))
    (folder / "members.csv").write_text("\n".join(members))


class Folder:
    def __init__(self, path):
        self.path, self.file, self.out = path, path / "outcomes.yaml", path / "out"

    def copy(self, path):
        return Folder(shutil.copytree(self.path, path / "copy"))

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def train(self):
        """As `prism run` does, without starting a worker."""
        store, resources = open_store(str(self.out)), load([self.path / "ensemble.yaml"])
        refresh(store, resources.ensembles["main"], datetime.now(UTC))
        while steps := plan(resources, read_manifests(store), {}, read_registers(store)).ready:
            execute(next(iter(steps.values())), store, self.path / "tmp")

    def prism(self, *arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    def forecast(self, command, *arguments):
        return self.prism("forecast", command, self.file, *arguments, "--out", self.out)


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("forecast"))
    write_claims(folder.path / "claims", "old", 180)
    write_claims(folder.path / "new", "new", 40)
    spec = {"pools": 1, "claims": {"uri": "claims"}, "gateShare": 0.5, "reserveRegion": "lakes"}
    spec |= {"training": {"epochs": 10, "batchTokens": 512}, "consent": {"exclusions": "excluded.csv"}}
    write_manifest(folder.path / "ensemble.yaml", resource("Ensemble", "main", **spec))
    (folder.path / "excluded.csv").write_text("patient_id\n")
    folder.file.write_text(OUTCOMES)
    folder.train()
    folder.said = folder.forecast("calibrate")
    return folder


@pytest.fixture
def folder(calibrated, tmp_path):
    return calibrated.copy(tmp_path)
