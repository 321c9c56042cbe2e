"""Setting up a pool's vLLM server: verified weights, and every option that it starts with."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from prism_core import pod
from prism_core.errors import InputError
from prism_core.steps import Step
from prism_core.workspace import Workspace
from prism_jobs.model.encoding import Encoder
from prism_jobs.voting.engine import CONFIG

LORA_RANKS = (8, 16, 32, 64, 128, 256)  # vLLM takes no limit between these
CPU_OPTIONS = {
    "dtype": "float32",  # every processor has it, and it rounds no close call the other way
    "kv-cache-memory-bytes": 1 << 30,  # by default it takes most of the node's memory
    "block-size": 32,  # only whole blocks of a prompt are reused, and the default is 128
    "enforce-eager": True,
}


def served_name(step: Step, role: str) -> str:
    """By digest, since vLLM would answer for new weights under an old name from its cache."""
    return f"{role}-{step.reads[role].digest}"


def stage(work: Workspace, folder: Path) -> None:
    primary, adapter = work.fetch("primary"), work.fetch("adapter")
    rank = json.loads((adapter / "adapter_config.json").read_text())["r"]
    options = {
        "model": str(primary),
        "served-model-name": served_name(work.step, "primary"),
        "max-model-len": Encoder.load(primary).context,
        "enable-lora": True,
        "lora-modules": [f"{served_name(work.step, 'adapter')}={adapter}"],
        "max-lora-rank": min(limit for limit in LORA_RANKS if limit >= rank),
        "generation-config": "vllm",  # a base's own file would change how tokens are chosen
        "skip-tokenizer-init": True,  # token ids go in and come out
        "enable-prefix-caching": True,  # a continuation takes several requests
        "host": os.environ.get("PRISM_LISTEN", "127.0.0.1"),
        "port": pod.SERVER_PORT,
        "enable-log-requests": False,
        "disable-uvicorn-access-log": True,
        "disable-fastapi-docs": True,
        **_hardware_options(primary, int(os.environ.get("PRISM_GPUS", "0"))),
    }
    (folder / pod.SERVER_CONFIG).write_text(yaml.safe_dump(options))


def _hardware_options(primary: Path, gpus: int) -> dict[str, Any]:
    if not gpus:
        return CPU_OPTIONS
    heads = json.loads((primary / CONFIG).read_text())["num_attention_heads"]
    if heads % gpus:
        raise InputError(f"{gpus} GPUs cannot share a model's {heads} attention heads evenly; give its server one GPU")
    return {"dtype": "auto", "tensor-parallel-size": gpus}
