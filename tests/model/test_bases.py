"""Both rounds and the gate on other bases and vocabularies, for a few updates each."""

import json

import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoTokenizer

from prism_core.errors import InputError
from prism_jobs.model.base import DESCRIPTION, WEIGHTS
from prism_jobs.model.encoding import Encoder
from support import PVE, Project, missing, resource, write_manifest

SMOL = "HuggingFaceTB/SmolLM2-135M"


@pytest.fixture(scope="module")
def smol():
    try:
        return snapshot_download(SMOL, allow_patterns=[*DESCRIPTION, *WEIGHTS])
    except Exception as error:
        missing(f"{SMOL} could not be downloaded: {error!r}")


def project_with(folder, **model):
    write_manifest(
        folder / "prism.yaml",
        resource(
            "Ensemble",
            "main",
            pools=1,
            claims={"synthetic": {"patientsPerPool": 60}},
            gateShare=0.15,
            model=model,
            training={"epochs": 0.01, "batchTokens": 256, "learningRate": 1e-6},
        ),
        resource(
            "Condition",
            "pve",
            ensemble="main",
            **PVE,
            budgetRows=1,
            training={"steps": 2, "batchSize": 2},
            gate={"minCases": 1, "minControls": 1, "maxTries": 1},
        ),
    )
    return Project(folder)


@pytest.mark.parametrize(("base", "vocabulary"), [("tiny", "subword"), (SMOL, "cell")])
def test_both_rounds_and_the_gate_run(tmp_path, request, base, vocabulary):
    original = request.getfixturevalue("smol") if base == SMOL else None
    project = project_with(
        tmp_path, base=base, vocabulary=vocabulary, contextTokens=256 if vocabulary == "cell" else 384
    )
    [pool] = project.advance(lambda step: True).steered["pve"]
    assert pool.counts["cases"]["asked"] > 0
    assert not pool.passed, "two updates teach nothing, whatever the loss did"
    per_row = pool.primary.facts["tokens"] / pool.primary.facts["rows"]
    assert per_row < 12 if vocabulary == "cell" else per_row > 30

    lora = load_file(project.file(0, "adapter", "adapter_model.safetensors"))
    assert all("lora_" in name for name in lora)
    assert all(weights.any() for name, weights in lora.items() if "lora_B" in name)
    assert json.loads(project.file(0, "adapter", "adapter_config.json").read_text())["modules_to_save"] is None

    if original and vocabulary == "cell":
        cell = " | POS-11: Office | "
        [token] = Encoder.load(project.file(0, "primary", "")).text(cell)
        table = load_file(project.file(0, "primary", "model.safetensors"))["model.embed_tokens.weight"]
        spelled = AutoTokenizer.from_pretrained(original)(cell).input_ids
        torch.testing.assert_close(table[token], table[spelled].mean(0), atol=1e-4, rtol=0)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        project_with(tmp_path, base="./nothing").advance(lambda step: step.kind != "primary")
