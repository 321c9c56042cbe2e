"""Each decoder scores as transformers and peft do, on small models with random weights."""

import json
import subprocess
import sys

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from model.ballots import ADAPTER_WEIGHTS
from prism_core.errors import Fault
from prism_jobs.voting.decoding import decoder, llama
from prism_jobs.voting.decoding.stock import StockDecoder
from prism_jobs.voting.decoding.weights import is_plain_llama

CPU, TOKENS, STEPS = torch.device("cpu"), 50, llama.SPARE_SLOTS + 4
SHAPE = {"hidden_size": 48, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 8}
STRETCHED = {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}


def saved(folder, architecture="llama", key_heads=4, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        architecture, **SHAPE, num_key_value_heads=key_heads, vocab_size=TOKENS, initializer_range=0.1, **changes
    )
    model = AutoModelForCausalLM.from_config(config)
    for name, weights in model.named_parameters():
        if "norm" in name:
            weights.data.uniform_(0.5, 1.5)
    model.save_pretrained(folder / "primary", max_shard_size="40KB")
    model = get_peft_model(model, LoraConfig(r=2, lora_alpha=4, target_modules="all-linear", init_lora_weights=False))
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return model.eval(), json.loads((folder / "primary/config.json").read_text())


def assert_agrees(model, tested, tolerance=1e-4):
    lengths = torch.tensor([150, 131, 66, 65, 2])
    texts = torch.randint(TOKENS, (len(lengths), 150 + STEPS))
    with torch.inference_mode():
        expected, rows = model(input_ids=texts).logits, torch.arange(len(lengths))
        tested.start([text[:length].tolist() for text, length in zip(texts, lengths, strict=True)], STEPS)
        for step in range(STEPS - 3):
            if step == 3:
                tested.keep(3, torch.tensor([1]), torch.tensor([4]))
                rows = torch.tensor([0, 4, 2])
            positions = lengths[rows, None] - 1 + step + torch.arange(1 + step % 4)
            tokens = texts[rows[:, None], positions]
            tokens[:, 2:] = 0  # wrong guesses, which later steps must not see
            scores, right = tested.step(tokens, positions).float(), expected[rows[:, None], positions]
            torch.testing.assert_close(scores[:, :2], right[:, :2], atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("changes", "table", "dtype", "tolerance"),
    [
        ({}, llama.TABLE_NUMBERS, torch.float32, 1e-4),
        ({"key_heads": 2, "tie_word_embeddings": True, "rms_norm_eps": 0.01}, 0, torch.float32, 1e-4),
        ({"key_heads": 2}, llama.TABLE_NUMBERS, torch.bfloat16, 0.1),
    ],
)
def test_the_lean_llama_scores_as_the_stock_one(tmp_path, monkeypatch, changes, table, dtype, tolerance):
    if dtype == torch.bfloat16 and not torch.cpu._is_avx512_bf16_supported():
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(llama, "TABLE_NUMBERS", table)
    monkeypatch.setitem(decoder.PREFILL_TOKENS, "cpu", 320)
    model, config = saved(tmp_path, **changes)
    assert is_plain_llama(config)
    assert_agrees(model, llama.LlamaDecoder(config, tmp_path / "primary", tmp_path / "adapter", CPU, dtype), tolerance)
    with model.disable_adapter():
        assert_agrees(model, llama.LlamaDecoder(config, tmp_path / "primary", None, CPU, dtype), tolerance)


@pytest.mark.parametrize(
    "changes", [{"architecture": "qwen3", "key_heads": 2}, {"rope_parameters": STRETCHED}, {"attention_bias": True}]
)
def test_any_other_model_goes_through_transformers(tmp_path, changes):
    model, config = saved(tmp_path, **changes)
    assert not is_plain_llama(config)
    assert_agrees(model, StockDecoder(tmp_path / "primary", tmp_path / "adapter", CPU, torch.float32))


def test_an_adapter_whose_names_do_not_match_is_a_fault(tmp_path):
    _, config = saved(tmp_path)
    path = tmp_path / "adapter" / ADAPTER_WEIGHTS
    save_file({name.replace("up_proj", "w3"): weights for name, weights in load_file(path).items()}, path)
    with pytest.raises(Fault, match="adapter did not load"):
        llama.LlamaDecoder(config, tmp_path / "primary", tmp_path / "adapter", CPU, torch.float32)


def test_the_builtin_engine_imports_neither_transformers_nor_peft():
    check = "import sys, prism_jobs.voting.builtin; assert not {'transformers', 'peft'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
