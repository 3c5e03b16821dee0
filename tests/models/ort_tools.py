"""MiniLM as ONNX Runtime's optimisers and quantisers save it."""

from functools import partial

import numpy as np
import onnxruntime
from cases import Case
from trained import TRAINED, tokens

PLAIN = next(case for case in TRAINED if case.name == "minilm")
LEVELS = onnxruntime.GraphOptimizationLevel


def sentences(shapes=((1, 7), (3, 40), (2, 129))):
    samples = []
    for batch, length in shapes:
        words = tokens(1000, 30000, batch, length)
        words[:, 0], words[:, -1] = 101, 102  # the marks around a sentence
        mask = np.ones_like(words)
        mask[1:, length // 2 :] = 0
        samples.append({"input_ids": words, "attention_mask": mask, "token_type_ids": 0 * words})
    return samples


def fuse_for_transformers(path, halves=False, multi_head=False):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    model = optimizer.optimize_model(str(PLAIN.path()), "bert", 12, 384, options, opt_level=0)
    if halves:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))


def save_from_session(source, level, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.save_model_format", "ONNX")
    onnxruntime.InferenceSession(source.path(), options, ["CPUExecutionProvider"])


# Without VNNI, ONNX Runtime's sums saturate unless the weights are unsigned or have 7 bits.
def quantize_dynamically(source, path):
    from onnx import TensorProto
    from onnxruntime import quantization

    extra = {"DefaultTensorType": TensorProto.FLOAT}
    quantization.quantize_dynamic(
        source.path(), path, per_channel=True, reduce_range=True, extra_options=extra
    )


def quantize_statically(form, path):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        left = iter(sentences([(1, 16), (1, 33), (1, 64)]))

        def get_next(self):
            return next(self.left, None)

    # A mask has no sensible range, so sums stay in floats.
    quantization.quantize_static(
        PLAIN.path(),
        path,
        Samples(),
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=["MatMul"],
        weight_type=quantization.QuantType.QUInt8,
        activation_type=quantization.QuantType.QUInt8,
    )


def variant(name, write, *arguments, **options):
    return Case(f"minilm-{name}", partial(write, *arguments, **options), sentences)


FUSED = variant("fused", fuse_for_transformers)
FUSED_HALVES = variant("fused-fp16", fuse_for_transformers, halves=True)
OPTIMIZED = [
    FUSED,
    variant("fused-multi-head", fuse_for_transformers, multi_head=True),
    variant("basic", save_from_session, PLAIN, LEVELS.ORT_ENABLE_BASIC),
    variant("extended", save_from_session, PLAIN, LEVELS.ORT_ENABLE_EXTENDED),
]
DYNAMIC = variant("dynamic", quantize_dynamically, PLAIN)
QDQ = variant("qdq", quantize_statically, "QDQ")
QUANTIZED = [
    DYNAMIC,
    QDQ,
    variant("qoperator", quantize_statically, "QOperator"),
    variant("fused-dynamic", quantize_dynamically, FUSED),
    variant("dynamic-extended", save_from_session, DYNAMIC, LEVELS.ORT_ENABLE_EXTENDED),
    variant("qdq-extended", save_from_session, QDQ, LEVELS.ORT_ENABLE_EXTENDED),
]
