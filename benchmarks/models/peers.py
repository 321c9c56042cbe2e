"""The other engines, each on its fastest settings. All take token ids, and a model with its adapter merged in."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, StoppingCriteria

from benchmarks.models.serving import ENVIRONMENT
from benchmarks.models.timing import Case, Hopeless, Timed, Tokens, timed
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.voting.builtin import dtype_for, is_small

ROOT = Path(__file__).parents[2]
GENERATE_TOKENS = {"cpu": 16_384, "cuda": 262_144}  # of prompts in one batch

Cases = dict[str, Case]
Results = dict[str, Timed]


class Absent(Exception):
    """The peer cannot run on this machine, for the reason given."""


def python_of(peer: str) -> Path:
    variable = f"PRISM_{peer.upper()}_PYTHON"
    if variable in os.environ:
        return Path(os.environ[variable])
    if device().type == "cuda":
        raise Absent(f"{variable} names no Python with a CUDA build")
    if not (ROOT / ".tools" / peer / ".installed").exists():
        raise Absent("it is not installed; `make bench` tries to install it")
    return ROOT / ".tools" / peer / "bin/python"


def run_in(python: Path, *command: object, **variables: str) -> None:
    environment = os.environ | ENVIRONMENT | {"PATH": f"{python.parent}:{os.environ['PATH']}"} | variables
    done = subprocess.run([python, *map(str, command)], cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{python} failed:\n{(done.stdout + done.stderr)[-4000:]}")


def ask(python: Path, script: str, arguments: dict[str, Any], **variables: str) -> Any:
    with TemporaryDirectory() as folder:
        asked, result = Path(folder, "asked.json"), Path(folder, "result.json")
        asked.write_text(json.dumps(arguments, default=str))
        run_in(python, "-m", f"benchmarks.models.scripts.{script}", asked, result, **variables)
        return json.loads(result.read_text())


def _longest(cases: Cases) -> int:
    return max(max(map(len, case.prompts)) + max(case.counts) for case in cases.values())


def vllm(model: Path, cases: Cases) -> Results:
    options: dict[str, Any] = {
        "model": model,
        "dtype": "bfloat16" if has_bfloat16() else "float32",
        "max_model_len": _longest(cases),
    }
    if device().type == "cuda":
        options |= {"gpu_memory_utilization": 0.5, "max_num_seqs": 1024}
    else:
        # Compiling a large model would take most of the benchmark's time.
        options |= {"kv_cache_memory_bytes": 2 << 30, "max_num_seqs": 256, "enforce_eager": not is_small(model)}
    results = ask(
        python_of("vllm"), "stock_vllm", {"cases": cases, "options": options}, VLLM_ENABLE_V1_MULTIPROCESSING="0"
    )
    return {name: Timed(*result) for name, result in results.items()}


def llama_cpp(model: Path, cases: Cases) -> Results:
    precision = "BF16" if dtype_for(model) == torch.bfloat16 else "F16"
    arguments = {"model": model, "cases": cases, "longest": _longest(cases), "precision": precision}
    return {name: Timed(*result) for name, result in ask(python_of("llama"), "llama", arguments).items()}


class _Watch(StoppingCriteria):
    """No step costs less than the fastest before it, since each has more to attend to."""

    def __init__(self, started: float, limit: float, steps: int) -> None:
        self._started, self._limit, self._left, self._times = started, limit, steps, list[float]()

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> Any:
        self._times.append(now := time.perf_counter())
        if len(self._times) % 16 == 0:
            fastest = min(later - earlier for earlier, later in zip(self._times, self._times[1:], strict=False))
            if (least := now - self._started + (self._left - len(self._times)) * fastest) > self._limit:
                raise Hopeless(least)
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


def _like_lengths(prompts: Tokens) -> Iterator[list[int]]:
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    while order:
        size = max(1, GENERATE_TOKENS[device().type] // len(prompts[order[0]]))
        yield order[:size]
        order = order[size:]


def generate(model: Path, cases: Cases) -> Results:
    dtype = dtype_for(model)
    stock: Any = AutoModelForCausalLM.from_pretrained(model, dtype=dtype, attn_implementation="sdpa")
    stock.to(device())

    def write(case: Case) -> Tokens:
        started, written = time.perf_counter(), dict[int, list[int]]()
        for batch in _like_lengths(case.prompts):
            prompts, count = [torch.tensor(case.prompts[at]) for at in batch], max(case.counts[at] for at in batch)
            padded = pad_sequence(prompts, batch_first=True, padding_value=-1, padding_side="left").to(device())
            outputs = stock.generate(
                padded.clamp(min=0),
                attention_mask=padded >= 0,
                max_new_tokens=count,
                do_sample=False,
                use_cache=True,
                eos_token_id=None,
                pad_token_id=0,
                stopping_criteria=[_Watch(started, case.limit, count)],
                cache_implementation="static",
                disable_compile=True,
            )
            written |= dict(zip(batch, outputs[:, padded.shape[1] :].tolist(), strict=True))
        return [written[at][:count] for at, count in enumerate(case.counts)]

    with torch.inference_mode():
        return {name: timed(write, case) for name, case in cases.items()}
