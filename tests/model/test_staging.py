"""What a vLLM server is started with."""

import json
from pathlib import Path

import pytest
import yaml

from model.ballots import ADAPTER_WEIGHTS, PRIMARY_WEIGHTS, Ballot
from prism_core.errors import Breach, InputError
from prism_core.resources.condition import AdapterRecipe

MAX_RANK = AdapterRecipe.model_json_schema()["properties"]["rank"]["maximum"]


@pytest.fixture
def ballot(trained, tmp_path):
    return Ballot(trained, tmp_path)


def options(ballot):
    return yaml.safe_load(ballot.stage().read_text())


def test_staging_again_repairs_what_an_earlier_try_left(ballot):
    first = options(ballot)
    weights = Path(first["model"], PRIMARY_WEIGHTS)
    weights.write_bytes(b"half")
    assert options(ballot) == first
    assert weights.read_bytes() == (ballot.primary / PRIMARY_WEIGHTS).read_bytes()


def test_no_server_starts_on_changed_weights(ballot, monkeypatch):
    step = ballot.step()
    monkeypatch.setattr(ballot, "step", lambda: step)
    (ballot.adapter / ADAPTER_WEIGHTS).write_bytes(b"another pool's")
    with pytest.raises(Breach, match="is refused"):
        ballot.stage()
    assert not list(ballot.folder.rglob("*.yaml"))


@pytest.mark.parametrize(("rank", "limit"), [(1, 8), (16, 16), (17, 32), (MAX_RANK, 256)])
def test_every_rank_gets_a_limit_that_vllm_takes(ballot, rank, limit):
    (ballot.adapter / "adapter_config.json").write_text(json.dumps({"r": rank}))
    assert options(ballot)["max-lora-rank"] == limit


def test_several_gpus_share_a_model_if_its_heads_divide(ballot, monkeypatch):
    monkeypatch.setenv("PRISM_GPUS", "2")
    assert options(ballot)["tensor-parallel-size"] == 2
    assert options(ballot)["dtype"] != "float32", "vLLM's LoRA kernels for a GPU take 16-bit numbers only"
    monkeypatch.setenv("PRISM_GPUS", "3")
    with pytest.raises(InputError, match="2 attention heads"):
        ballot.stage()
