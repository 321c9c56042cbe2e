"""`make gpu-check`: both rounds and the builtin engine on CUDA in bfloat16, a long context, and the ratios."""

import argparse
import json
import sys
from itertools import chain, cycle, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from benchmarks.models.bodies import ON_GPU, TOY
from benchmarks.models.pool import BUDGET_ROWS, PVE, Pool
from benchmarks.models.suite import PARTS, run_part, summary
from benchmarks.runs import Figures
from prism_jobs.claims.table import Row
from prism_jobs.examples.drawing import Branch, Sample
from prism_jobs.model.devices import device, has_bfloat16
from prism_jobs.model.encoding import Encoder
from prism_jobs.training import tiny
from prism_jobs.training.batches import steering_batches
from prism_jobs.training.update import trained_weights
from prism_jobs.voting.builtin import BuiltinEngine
from prism_jobs.voting.decoding.llama import LlamaDecoder

LONG_TOKENS, TOY_LONG_TOKENS = 96 * 1024, 9 * 1024
COMPARED = 32
LEAST_AGREEMENT = 0.8  # bfloat16 rounds some close calls the other way, and a wrong kernel nearly all


def _rounds(pool: Pool) -> Figures:
    """Both rounds and the gate, and then the engine's arithmetic against the CPU's in float32."""
    step = pool.reach("gate")
    primary, adapter = pool.path(step.reads["primary"]), pool.path(step.reads["adapter"])
    engine = BuiltinEngine(primary, adapter, PVE["test"], BUDGET_ROWS)
    prompts = sorted(map(engine.prompt, pool.others()[:COMPARED]), key=len, reverse=True)
    exact, agreed = LlamaDecoder(engine.config, primary, adapter, torch.device("cpu"), torch.float32), 0
    texts = [prompt[-1:] + own.tokens for prompt, own in zip(prompts, engine.continuations(prompts), strict=True)]
    steps = min(map(len, texts)) - 1
    with torch.inference_mode():
        exact.start(prompts, steps)
        written = torch.tensor([text[: steps + 1] for text in texts]).T
        positions = torch.tensor([[len(prompt) - 1] for prompt in prompts])
        for turn, (given, chosen) in enumerate(pairwise(written)):
            logits = exact.step(given[:, None], positions + turn)[:, 0].index_fill_(
                1, torch.tensor(engine.banned), -torch.inf
            )
            agreed += int((logits.argmax(1) == chosen).sum())
    if (agreement := agreed / (steps * len(prompts))) < LEAST_AGREEMENT:
        sys.exit(f"gpu-check: the builtin engine chose only {agreement:.0%} of its tokens as the CPU does")
    return {"gate": pool.run(step).facts, "dtype": str(engine.dtype), "sameTokensAsFloat32": round(agreement, 3)}


def _adapter_pass(primary: Path, adapter: Path, history: list[Row]) -> int:
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(primary), adapter, is_trainable=True)
    sample = Sample(history, [Branch(len(history), history[-1:])], control=False)
    [batch] = steering_batches([sample], Encoder.load(primary), BUDGET_ROWS)
    with torch.autocast(device().type, torch.bfloat16, enabled=has_bfloat16()):
        loss = tiny.loss_of(model.to(device()), batch.to(device()))
    if not all(part.isfinite().all() for part in torch.autograd.grad(loss, trained_weights(model))):
        sys.exit("gpu-check: the adapter's gradient on a long history is not a number")
    return batch.tokens.numel()


def _long_context(pool: Pool, tokens: int) -> Figures:
    """The primary step on one history that fills the context, an adapter's pass over it, and a vote on it."""
    gate = pool.reach("gate")
    encoder, rows = Encoder.load(pool.path(gate.reads["primary"])), list(chain.from_iterable(pool.others()))
    count = round(1.1 * tokens * len(rows) / len(encoder.rows(rows)))
    history = sorted(islice(cycle(rows), count), key=lambda row: row.day)
    # Twice, since a cell needs two patients to become a token.
    trained = pool.run(pool.primary_on(pool.reach("primary"), [history] * 2, {"epochs": 1}, contextTokens=tokens))
    engine = BuiltinEngine(pool.path(trained), pool.path(gate.reads["adapter"]), PVE["test"], BUDGET_ROWS)
    [written] = engine.continuations([prompt := engine.prompt(history)])
    return {
        "contextTokens": engine.encoder.context,
        "updates": trained.facts["updates"],
        "trainingSeconds": trained.seconds,
        "adapterTokens": _adapter_pass(pool.path(trained), pool.path(gate.reads["adapter"]), history),
        "promptTokens": len(prompt),
        "rowsWritten": len(written.rows),
    }


def check(folder: Path, toy: bool) -> Figures:
    bodies, figures = TOY if toy else ON_GPU, Figures()
    pools = {name: Pool(folder / name, body.recipe) for name, body in bodies.items()}
    for name, pool in pools.items():
        figures[name] = _rounds(pool)
        print(name, json.dumps(figures[name]), flush=True)
    # Only `tiny` can have so long a context: SmolLM2 attends to 8,192 tokens.
    figures["longContext"] = _long_context(pools["tiny"], TOY_LONG_TOKENS if toy else LONG_TOKENS)
    print("longContext", json.dumps(figures["longContext"]), flush=True)
    parts = {part: run_part(part, folder, bodies) for part in PARTS if part.split("-")[0] in bodies}
    return {"device": torch.cuda.get_device_name() if device().type == "cuda" else "cpu"} | figures | summary(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="the same code at toy size, on a CPU if there is no GPU")
    toy = parser.parse_args().toy
    if not toy and not (device().type == "cuda" and has_bfloat16()):
        sys.exit("gpu-check: torch finds no GPU with bfloat16, so nothing was checked. ARGS=--toy runs on a CPU")
    with TemporaryDirectory(prefix="prism-gpu-check-") as scratch:
        print(json.dumps(check(Path(scratch), toy)))
