"""Usage: seeded_decoders.py optimum|genai FOLDER

Exports a small language model of each family, with seeded weights, to a folder in FOLDER.
"""

import runpy
import sys
import tempfile
from pathlib import Path

WORDS = 512
LAYERS = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 4}
PLAIN = {**LAYERS, "intermediate_size": 256, "max_position_embeddings": 512}
GROUPED = {**PLAIN, "num_key_value_heads": 2}
SLIDING = {**GROUPED, "sliding_window": 24}
ALTERNATING = {**SLIDING, "layer_types": ["sliding_attention", "full_attention"]}
HALVES = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 128}
HALVES |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
HALVES |= {"encoder_ffn_dim": 256, "decoder_ffn_dim": 256, "decoder_start_token_id": 2}
LONG_ROPE = {
    **GROUPED,
    "original_max_position_embeddings": 64,
    "rope_scaling": {"type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16},
}

# The settings, by transformers' name for the family.
OPTIMUM = {
    "bart": HALVES,
    "bloom": LAYERS,
    "falcon": LAYERS,
    "gemma2": {**ALTERNATING, "head_dim": 256},
    "gemma3_text": {**ALTERNATING, "head_dim": 64},
    "gpt_neox": PLAIN,
    "gptj": {**LAYERS, "rotary_dim": 16},
    "marian": HALVES,
    "mistral": SLIDING,
    "opt": {**LAYERS, "ffn_dim": 256},
    "phi3": GROUPED,
    "qwen3": {**GROUPED, "head_dim": 64},
}
GENAI = {
    "gemma2": {**ALTERNATING, "head_dim": 256},
    "lfm2": {**GROUPED, "layer_types": ["conv", "full_attention"]},
    "mistral": SLIDING,
    "phi": PLAIN,
    "phi3": LONG_ROPE,
    "qwen2": GROUPED,
    "qwen3": {**GROUPED, "head_dim": 64},
}


def write_checkpoint(family, settings, folder):
    import tokenizers
    import torch
    import transformers

    tokens = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **tokens, **settings)
    kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config)
    # The usual start has no biases, and attends to all keys alike, which would hide mistakes.
    for weights in model.parameters():
        weights.data += 0.08 * torch.randn_like(weights)
    model.save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return config


def through_optimum(checkpoint, config, folder):
    from optimum.exporters.onnx import main_export

    task = "text2text-generation" if config.is_encoder_decoder else "text-generation"
    main_export(checkpoint, folder, task=f"{task}-with-past", do_validation=False)


def through_genai(checkpoint, _config, folder):
    sys.argv[1:] = ["-i", checkpoint, "-o", str(folder), "-p", "int4", "-e", "cpu"]
    sys.argv += ["-c", f"{checkpoint}/cache", "--extra_options", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


if __name__ == "__main__":
    tool, folder = sys.argv[1:]
    families, export = (GENAI, through_genai) if tool == "genai" else (OPTIMUM, through_optimum)
    for family, settings in families.items():
        with tempfile.TemporaryDirectory() as checkpoint:
            export(checkpoint, write_checkpoint(family, settings, checkpoint), Path(folder, family))
