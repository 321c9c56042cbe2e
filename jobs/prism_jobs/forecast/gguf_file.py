"""A Llama's weights as a GGUF file. llama.cpp's own converter refuses a tokenizer that it has not met."""

import json
from pathlib import Path

import gguf
from safetensors.numpy import load_file


def write_gguf(model: Path, target: Path, precision: str) -> None:
    """The file has no vocabulary, so its reader brings the tokenizer and feeds token ids."""
    config = json.loads((model / "config.json").read_text())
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
    asked = gguf.GGMLQuantizationType[precision]
    for path in sorted(model.glob("model*.safetensors")):
        for name, weights in load_file(path).items():
            if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not halves
                weights = weights.reshape(-1, 2, size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
            fits = weights.ndim == 2 and weights.shape[1] % gguf.GGML_QUANT_SIZES[asked][0] == 0
            kind = asked if fits else gguf.GGMLQuantizationType.F32
            writer.add_tensor(str(names.get_name(name, (".weight",))), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
