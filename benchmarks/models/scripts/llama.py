"""llama.cpp at its cheapest: in this process, with no text, and many sequences in each batch."""

import json
import os
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found]
import llama_cpp as llama  # type: ignore[import-not-found]
import numpy as np
from safetensors.numpy import load_file

from benchmarks.models.timing import Case, Timed, Tokens, answer, timed

SLOTS, BATCH_TOKENS = 64, 2048


def convert(model: str, target: str, precision: str) -> None:
    """llama.cpp's own converter refuses a tokenizer that it has not met."""
    config = json.loads(Path(model, "config.json").read_text())
    writer, size = gguf.GGUFWriter(target, "llama"), config["head_dim"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_rope_dimension_count(size)
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(Path(model, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not halves
            weights = weights.reshape(-1, 2, size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType[precision if weights.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure(model: str, cases: dict[str, Any], longest: int, precision: str) -> dict[str, Timed]:
    convert(model, target := f"{model}/model.gguf", precision)
    llama.llama_backend_init()
    loaded = llama.llama_model_load_from_file(target.encode(), llama.llama_model_default_params())
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(loaded))
    settings = llama.llama_context_default_params()
    settings.n_seq_max, settings.n_ctx, settings.n_batch = SLOTS, SLOTS * longest, BATCH_TOKENS
    settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
    settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
    context, batch = llama.llama_init_from_model(loaded, settings), llama.llama_batch_init(BATCH_TOKENS, 0, 1)

    def decode(entries: list[tuple[int, int, int]], scored: bool) -> None:
        batch.n_tokens = len(entries)
        for at, (slot, position, token) in enumerate(entries):
            batch.token[at], batch.pos[at], batch.logits[at] = token, position, scored
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, slot
        if status := llama.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode returned {status}")

    def write_some(prompts: Tokens, counts: list[int]) -> Tokens:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        for slot, prompt in enumerate(prompts):
            entries = [(slot, position, token) for position, token in enumerate(prompt[:-1])]
            for start in range(0, len(entries), BATCH_TOKENS):
                decode(entries[start : start + BATCH_TOKENS], False)
        texts = [list(prompt) for prompt in prompts]
        for step in range(counts[0]):
            going = [text for text, count in zip(texts, counts, strict=True) if step < count]
            decode([(slot, len(text) - 1, text[-1]) for slot, text in enumerate(going)], True)
            logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (len(going), vocabulary))
            for text, token in zip(going, logits.argmax(1).tolist(), strict=True):
                text.append(token)
        return [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]

    def write(case: Case) -> Tokens:
        # Most tokens first, so that the slots in use stay consecutive. Only those are computed together.
        order, written = sorted(range(len(case.counts)), key=lambda at: -case.counts[at]), dict[int, list[int]]()
        for start in range(0, len(order), SLOTS):
            some = order[start : start + SLOTS]
            texts = write_some([case.prompts[at] for at in some], [case.counts[at] for at in some])
            written.update(zip(some, texts, strict=True))
        return [written[at] for at in sorted(written)]

    return {name: timed(write, Case(*case)) for name, case in cases.items()}


if __name__ == "__main__":
    answer(measure)
