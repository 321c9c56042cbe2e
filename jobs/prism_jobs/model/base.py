"""The base step: a pretrained model, staged once for all pools."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import snapshot_download

from prism_core.errors import InputError
from prism_core.store import open_store
from prism_core.workspace import Facts, Workspace

DESCRIPTION = ("config.json", "tokenizer.json", "generation_config.json")
WEIGHTS = ("model*.safetensors", "model.safetensors.index.json")


def fetch_base(location: str, revision: str, patterns: tuple[str, ...], target: Path) -> None:
    if "://" not in location and not Path(location).is_absolute():
        try:
            location = str(snapshot_download(location, revision=revision, allow_patterns=list(patterns)))
        except Exception as error:  # the hub's client raises from several unrelated families
            raise InputError(
                f"spec.model.base: {location} is no folder, and the hub did not give it ({type(error).__name__}); "
                "check the name, the revision and the network, or use tiny"
            ) from None
    store = open_store(location)
    for key in store.keys(""):
        if "/" not in key and any(fnmatch(key, pattern) for pattern in patterns):
            store.download(key, target / key)
    for needed in ("config.json", "tokenizer.json"):
        if not (target / needed).exists():
            raise InputError(f"spec.model.base: {location} has no {needed}; name a Hugging Face model folder")


def run(work: Workspace) -> Facts:
    assert work.step.source
    staged = work.scratch / "base"
    fetch_base(work.step.source, work.params["revision"], DESCRIPTION + WEIGHTS, staged)
    if not any(staged.glob(WEIGHTS[0])):
        raise InputError(f"spec.model.base: {work.step.source} has no safetensors weights; convert it to them")
    config = json.loads((staged / "config.json").read_text())
    if set(config.get("layer_types") or []) - {"full_attention", "sliding_attention"}:
        raise InputError(f"spec.model.base: {work.step.source} has layers other than attention; choose a plain decoder")
    shutil.copytree(staged, work.output(), dirs_exist_ok=True)
    return {"architecture": config.get("model_type")}
