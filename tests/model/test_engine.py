"""What an engine must do. The models are the real ones of a finished run."""

import shutil
from collections import defaultdict

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from prism_core.errors import Fault
from prism_jobs.claims.timelines import read_timelines
from prism_jobs.model.encoding import Encoder
from prism_jobs.model.vocabulary import build_tokenizer
from prism_jobs.voting.builtin import BuiltinEngine
from prism_jobs.voting.canaries import replay_canaries
from prism_jobs.voting.continuation import Continuation
from support import PVE, history

ROW = "| 50 male | 2020-01-01 |  |  | {} | {} |\n"


def written(text, tests, budget=3, row_limit=200):
    encoder = Encoder(build_tokenizer([history("CPT-1")], "cell", None), 4096, row_limit)
    continuation = Continuation(encoder, tests, budget)
    for token in encoder.text(text):
        if not continuation.done:
            continuation.add(token, "\n" in encoder.decode([token]))
    return continuation


@pytest.mark.parametrize(
    ("tests", "whats", "fires"),
    [
        (["CPT-82197"], ["CPT-99213", "CPT-82197: Ratio"], True),
        (["CPT-82197"], ["CPT-82197"], True),
        (["CPT-8219"], ["CPT-82197: Ratio"], False),
        (["CPT-82197"], ["CPT-821970", "CPT-8219", "XCPT-82197"], False),
        (["CPT-82197"], ["CPT-1: Repeat of CPT-82197: Ratio"], False),
        (["CPT-82197"], ["CPT-1", "CPT-1", "CPT-1", "CPT-82197"], False),
        (["CPT-1", "CPT-2"], ["CPT-2"], True),
        (["CPT-1+CPT-2"], ["CPT-1", "CPT-1", "CPT-3"], False),
        (["CPT-1+CPT-2"], ["CPT-2", "CPT-3", "CPT-1"], True),
    ],
)
def test_only_whole_test_codes_within_the_budget_fire(tests, whats, fires):
    assert written("".join(ROW.format(what, "") for what in whats), tests).fired is fires


def test_stray_newlines_do_not_use_up_the_budget():
    assert written("\n\n\n |\n" + ROW.format("CPT-1", ""), ["CPT-1"], budget=1).fired


def test_closing_a_row_that_runs_on_never_completes_a_code():
    for limit in range(4, 40):
        continuation = written(ROW.format("CPT-82197", "x" * 50), ["CPT-8219"], budget=1, row_limit=limit)
        assert continuation.done
        assert not continuation.fired


@pytest.fixture
def folders(trained, tmp_path):
    return [shutil.copytree(trained.file(0, kind, ""), tmp_path / kind) for kind in ("primary", "adapter")]


@pytest.fixture(scope="module")
def histories(trained):
    path = next(trained.out.glob("pools/main/p3/1/rows/*/gate.parquet"))
    return [rows[: len(rows) // 2 + 1] for _, rows in read_timelines(path)][:40]


def edit_weights(path, change):
    save_file({name: change(name, weights) for name, weights in load_file(path).items()}, path, {"format": "pt"})


def test_batched_decoding_writes_what_the_plain_model_would(folders, histories, monkeypatch):
    steps, add = defaultdict(list), Continuation.add

    def recorded(continuation, token, has_newline):
        """The model's choice, and the token fed back. They differ where a row that runs on is closed."""
        steps[continuation].append((token, fed := add(continuation, token, has_newline)))
        return fed

    monkeypatch.setattr(Continuation, "add", recorded)
    engine = BuiltinEngine(*folders, PVE["test"], 10)
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folders[0]), folders[1])
    prompts = [engine.prompt(rows) for rows in histories]
    continuations = engine.continuations(prompts)
    assert {continuation.fired for continuation in continuations} == {True, False}
    for prompt, continuation in zip(prompts, continuations, strict=True):
        chosen, fed = map(list, zip(*steps[continuation], strict=True))
        logits = plain(input_ids=torch.tensor([prompt + fed])).logits[0, len(prompt) - 1 : -1]
        assert (logits.max(1).values - logits[range(len(chosen)), chosen] < 1e-3).all()
        assert engine.encoder.decode(fed) == "".join(continuation.rows)
        assert continuation.fired or len(continuation.rows) == 10
    assert engine.fires(prompts[::-1]) == [continuation.fired for continuation in continuations[::-1]]


def test_a_model_that_wants_to_stop_is_not_allowed_to(folders, histories):
    def votes():
        engine = BuiltinEngine(*folders, PVE["test"], 10)
        return [continuation.rows for continuation in engine.continuations([engine.prompt(h) for h in histories[:8]])]

    def end_token_beats_every_row_start(name, weights):
        if name == "lm_head.weight":
            weights[0] = 50 * weights[Encoder.load(folders[0]).row(histories[0][-1])[0]]
        return weights

    before = votes()
    edit_weights(folders[0] / "model.safetensors", end_token_beats_every_row_start)
    prompt = torch.tensor([Encoder.load(folders[0]).prompt(histories[0], 10)])
    assert AutoModelForCausalLM.from_pretrained(folders[0])(prompt).logits[0, -1].argmax() == 0
    assert votes() == before


def test_a_history_far_past_the_context_gets_its_whole_budget(folders, histories):
    engine = BuiltinEngine(*folders, ["CPT-0"], 10)
    rows = [row for rows in histories for row in rows]
    assert len(engine.encoder.rows(rows)) > 2 * engine.encoder.context
    assert len(engine.continuations([engine.prompt(rows)])[0].rows) == 10
    with pytest.raises(Fault, match="no room for its whole budget"):
        engine.fires([engine.encoder.rows(rows)[: engine.encoder.context - 5]])


def test_an_adapter_that_does_nothing_is_a_fault_and_not_silence(trained, folders):
    replay_canaries(BuiltinEngine(*folders, PVE["test"], 10), trained.file(0, "gate", ""), "0")
    edit_weights(folders[1] / "adapter_model.safetensors", lambda name, weights: weights * 0)
    with pytest.raises(Fault, match="adapter did not load"):
        replay_canaries(BuiltinEngine(*folders, PVE["test"], 10), trained.file(0, "gate", ""), "0")


def test_damaged_weights_are_a_fault_and_not_silence(folders, histories):
    edit_weights(folders[1] / "adapter_model.safetensors", lambda name, weights: weights * torch.nan)
    engine = BuiltinEngine(*folders, PVE["test"], 10)
    with pytest.raises(Fault, match="not a number"):
        engine.fires([engine.prompt(histories[0])])
