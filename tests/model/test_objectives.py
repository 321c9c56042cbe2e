"""`dpo` and `bco`, for a few updates each."""

import math

import numpy as np
import pytest
from safetensors.torch import load_file

from prism_core.errors import Fault
from prism_core.store import open_store
from prism_jobs.execute import execute
from prism_jobs.training.checkpoints import Checkpoints
from prism_jobs.training.preference import DENSITY_RATIOS, density_ratios
from support import PVE, Project, resource, write_manifest


def project_with(folder, objective, tries):
    small = {"model": {"contextTokens": 256}, "training": {"epochs": 0.1}, "gateShare": 0.15}
    training = {"objective": objective, "steps": 3, "batchSize": 2}
    gate = {"minCases": 1, "minControls": 1, "maxTries": tries}
    write_manifest(
        folder / "prism.yaml",
        resource("Ensemble", "main", pools=1, claims={"synthetic": {"patientsPerPool": 60}}, **small),
        resource("Condition", "pve", ensemble="main", **PVE, budgetRows=2, training=training, gate=gate),
    )
    return Project(folder)


def test_bco_trains_a_plain_lora_that_the_gate_judges_by_what_it_writes(tmp_path):
    project = project_with(tmp_path, "bco", tries=1)
    [pool] = project.advance(lambda step: True).steered["pve"]
    assert pool.adapter.facts["loss"] == pytest.approx(2 * math.log(2), abs=0.3), "a term for each side, near its start"
    assert not pool.passed
    lora = load_file(project.file(0, "adapter", "adapter_model.safetensors"))
    assert all(weights.any() for name, weights in lora.items() if "lora_B" in name)


def test_a_later_try_of_dpo_is_longer_and_resumes_exactly(tmp_path, monkeypatch):
    (tmp_path / "one").mkdir()
    project = project_with(tmp_path / "one", "dpo", tries=2)
    [step] = project.advance(lambda step: step.params.get("try") != 2).ready.values()
    whole = execute(step, open_store(str(project.copy(tmp_path).out)), tmp_path / "tmp")
    monkeypatch.setattr(Checkpoints, "due_after", lambda self, done, updates: done == 2)

    def stop_half_way(share):
        if share == 0.5:
            raise Fault("stopped")

    with pytest.raises(Fault, match="stopped"):
        execute(step, open_store(str(project.out)), tmp_path / "tmp", stop_half_way)
    resumed = execute(step, open_store(str(project.out)), tmp_path / "tmp")
    assert (whole.facts["updates"], resumed.facts["resumedAt"]) == (6, 2)
    assert resumed.outputs == whole.outputs


def test_distribution_matching_favours_the_controls_that_resemble_cases():
    rng = np.random.default_rng(0)
    cases, alike, unlike = (rng.normal(centre, 1, (count, 4)) for centre, count in ((2, 30), (2, 100), (-2, 900)))
    ratios = density_ratios(cases, np.vstack([alike, unlike]))
    assert np.median(ratios[:100]) > 5
    assert np.median(ratios[100:]) == pytest.approx(DENSITY_RATIOS[0])
