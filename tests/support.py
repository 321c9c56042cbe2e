"""Helpers that several test files share."""

import csv
import json
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest
import yaml

from prism_cli.runner import editions_of
from prism_core.manifests import read_manifests
from prism_core.planner import plan
from prism_core.resources.base import API_VERSION
from prism_core.resources.loading import load
from prism_core.store import open_store
from prism_jobs.claims.database import connect
from prism_jobs.claims.intake import read_claims
from prism_jobs.claims.table import Row, render
from prism_jobs.claims.timelines import assign_pools, select_timelines
from prism_jobs.execute import execute

ROOT = Path(__file__).parent.parent
PRISM = Path(sys.executable).with_name("prism")
PVE = {"test": ["CPT-82197"], "early": ["ATC-C03DZ01"], "late": ["CPT-90941"]}
TSD = {"test": ["CPT-84471+CPT-84473"], "early": ["ATC-A16AZ"], "late": ["HCPCS-J3899"]}
WORKERS = "3"  # one for each pool
NATIVE = "patient_id,birth_year,sex,service_date,code"


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        missing(f"not installed: {', '.join(absent)}")


def prism(*arguments, status=0, cwd=None):
    done = subprocess.run([PRISM, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=500)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def events(stderr, name="step finished"):
    return [event for line in stderr.splitlines() if line[:1] == "{" and (event := json.loads(line))["event"] == name]


def message(done):
    """What a failed command said, less its log."""
    return "\n".join(line for line in done.stderr.splitlines() if line[:1] != "{")


def resource(kind, name, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def write_manifest(path, *resources):
    path.write_text(yaml.safe_dump_all(resources))
    return path


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read(location, scratch):
    """A source's summary, and each patient's table."""
    with connect(scratch) as db:
        summary = read_claims(db, str(location), scratch)
        assign_pools(db, 1, 0)
        names = dict(db.execute("SELECT patient, patient_id FROM patients").fetchall())
        return summary, {names[patient]: render(rows) for patient, rows in select_timelines(db, "true")}


def history(*codes, start=date(2020, 1, 1), gap=10, age=50, sex="female"):
    """A row every `gap` days. A tuple of codes shares a day."""
    days = [(start + timedelta(gap * turn), code) for turn, code in enumerate(codes)]
    return [
        Row(age + day.year - start.year, sex, day, ("POS-11: Office", "", code, ""))
        for day, group in days
        for code in (group if isinstance(group, tuple) else [group])
    ]


class Project:
    """A user's folder: claims, members, a manifest, and the run's `out`."""

    def __init__(self, folder):
        self.folder, self.out, self.manifest = folder, folder / "out", folder / "prism.yaml"

    @classmethod
    def create(cls, folder):
        prism("synth", "--out", folder / "pve", "--patients", 2000, "--seed", 7)
        prism("synth", "--out", folder / "members", "--patients", 300, "--seed", 8)
        prism("synth", "--out", folder / "claims", "--background", folder / "pve", "--world", "tsd")
        shutil.copy(folder / "pve/marks.csv", folder / "claims")
        write_manifest(
            folder / "prism.yaml",
            resource("Ensemble", "main", pools=3, reserveShare=0.1, claims={"uri": "./claims"}),
            resource("Condition", "pve", ensemble="main", **PVE),
            resource(
                "ScreeningRun", "evaluation", condition="pve", mode="Evaluate", untestedSample=60, ablationSample=30
            ),
            resource(
                "ScreeningRun", "members", condition="pve", mode="Screen", claims={"uri": "members"}, minAgreement=1
            ),
        )
        return cls(folder)

    def copy(self, folder):
        return Project(Path(shutil.copytree(self.folder, folder / "project")))

    def edit(self, name, **spec):
        documents = list(yaml.safe_load_all(self.manifest.read_text()))
        next(document for document in documents if document["metadata"]["name"] == name)["spec"].update(spec)
        write_manifest(self.manifest, *documents)

    def keep(self, *names):
        documents = yaml.safe_load_all(self.manifest.read_text())
        write_manifest(self.manifest, *(document for document in documents if document["metadata"]["name"] in names))

    def run(self, *more, status=0):
        return prism("run", self.manifest, *more, "--out", self.out, "--workers", WORKERS, status=status)

    def plan(self):
        resources = load([self.manifest])
        return plan(resources, read_manifests(open_store(str(self.out))), editions_of(resources, self.folder / "tmp"))

    def advance(self, wanted):
        """Run in this process, while there are any, the ready steps that `wanted` accepts."""
        store = open_store(str(self.out))
        while steps := [step for step in self.plan().ready.values() if wanted(step)]:
            for step in steps:
                execute(step, store, self.folder / "tmp")
        return self.plan()

    def file(self, pool, kind, name):
        """The file of a pool's last step of this kind."""
        steered = self.plan().steered["pve"][pool]
        return self.out / getattr(steered, kind).folder / name

    def suggestions(self, run="members"):
        return read_csv(self.out / "results" / run / "suggestions.csv")

    def weights(self):
        return {str(path.relative_to(self.out)): path.read_bytes() for path in self.out.glob("pools/**/*.safetensors")}
