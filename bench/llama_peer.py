"""Times llama.cpp on a Llama-family checkpoint in Q4_0."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path


def write_gguf(checkpoint: Path, programs: Path, path: Path) -> None:
    """It serves for timing only: it has no tokenizer, and its rotary halves are not reordered."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    full = path.with_suffix(".f32")
    writer = gguf.GGUFWriter(full, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    command = [programs / "llama-quantize", "--pure", full, path, "Q4_0"]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    full.unlink()


def rate(programs: Path, model: Path, threads: int, *, held: int, read: int, made: int) -> float:
    """Tokens a second, with `held` in the cache, to read a prompt or to make some."""
    command = [programs / "llama-bench", "-m", model, "-t", threads, "-r", 1, "-o", "json"]
    command += ["-d", held, "-p", read, "-n", made]
    result = subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return json.loads(result.stdout)[0]["avg_ts"]
