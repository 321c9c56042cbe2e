"""A model folder that stands for a pretrained base."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from prism_jobs.model.vocabulary import build_tokenizer
from support import history


def tied_base(folder):
    tokenizer = build_tokenizer([history("CPT-99213", "CPT-80053")], "subword", None)
    shape = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = LlamaConfig(**shape, vocab_size=tokenizer.get_vocab_size(), tie_word_embeddings=True, eos_token_id=0)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)
