"""Llama-shaped decoders with random weights, in the form that onnxruntime-genai's builder writes.

    python bench/decoders.py 135m|1b fp16|int4 FOLDER

All weights are ranges of one block of noise, so a model is written in a moment.
"""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HEAD = 64
BLOCK = 32
POSITIONS = 2048
PAGE = 4096


class Shape(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    inner: int
    vocabulary: int


# Those of SmolLM2-135M and Llama-3.2-1B.
SHAPES = {"135m": Shape(30, 576, 9, 3, 1536, 49152), "1b": Shape(16, 2048, 32, 8, 8192, 128256)}


class Writer:
    def __init__(self, shape: Shape, is_packed: bool) -> None:
        self.shape, self.is_packed = shape, is_packed
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.noise_bytes = 0

    def node(self, operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        names = outputs or (f"{operator}_{len(self.nodes)}",)
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def contrib(self, operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        return self.node(operator, inputs, *outputs, domain="com.microsoft", **attributes)

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def noise(self, *dims: int, is_packed: bool = False) -> str:
        kind = TensorProto.UINT8 if is_packed else TensorProto.FLOAT16
        tensor = TensorProto(name=f"weights_{len(self.initializers)}", data_type=kind, dims=dims)
        offset, length = PAGE * len(self.initializers), math.prod(dims) * (1 if is_packed else 2)
        self.noise_bytes = max(self.noise_bytes, offset + length)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": "weights", "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.initializers.append(tensor)
        return tensor.name

    def weights(self, depth: int, columns: int) -> list[str]:
        if not self.is_packed:
            return [self.noise(depth, columns)]
        blocks = depth // BLOCK
        return [
            self.noise(columns, blocks, BLOCK // 2, is_packed=True),
            self.noise(columns, blocks),
        ]

    def matmul(self, x: str, depth: int, columns: int, *name: str, tied: Any = None) -> str:
        inputs = [x, *(tied or self.weights(depth, columns))]
        if not self.is_packed:
            return self.node("MatMul", inputs, *name)
        return self.contrib(
            "MatMulNBits", inputs, *name, K=depth, N=columns, bits=4, block_size=BLOCK
        )

    def embed(self, table: list[str]) -> str:
        if not self.is_packed:
            return self.node("Gather", [self.node("Transpose", table), "input_ids"])
        flat = self.constant([self.shape.vocabulary, self.shape.width // 2])
        inputs = [self.node("Reshape", [table[0], flat]), "input_ids", table[1]]
        return self.contrib("GatherBlockQuantized", inputs, bits=4, block_size=BLOCK)

    def gain(self) -> str:
        return self.constant(np.ones(self.shape.width, np.float16))

    def add_and_normalize(self, x: str, update: str) -> tuple[str, str]:
        normal, total = f"normal_{len(self.nodes)}", f"total_{len(self.nodes)}"
        inputs = [x, update, self.gain()]
        self.contrib(
            "SkipSimplifiedLayerNormalization", inputs, normal, "", "", total, epsilon=1e-5
        )
        return total, normal

    def layer(self, number: int, x: str, normal: str, shared: list[str]) -> tuple[str, str]:
        _, width, heads, key_heads, inner, _ = self.shape
        qkv = self.matmul(normal, width, HEAD * (heads + 2 * key_heads))
        past = [f"past_key_values.{number}.{kind}" for kind in ("key", "value")]
        mixed = self.contrib(
            "GroupQueryAttention",
            [qkv, "", "", *past, *shared],
            f"attention_{number}",
            *(name.replace("past_key_values", "present") for name in past),
            num_heads=heads,
            kv_num_heads=key_heads,
            do_rotary=1,
        )
        x, normal = self.add_and_normalize(x, self.matmul(mixed, HEAD * heads, width))
        gate, up = (self.matmul(normal, width, inner) for _ in range(2))
        gated = self.node("Mul", [self.node("Mul", [gate, self.node("Sigmoid", [gate])]), up])
        return self.add_and_normalize(x, self.matmul(gated, inner, width))

    def lengths_and_angles(self) -> list[str]:
        one = self.constant([1])
        count = self.node("ReduceSum", ["attention_mask", one], keepdims=0)
        total = self.node("Gather", [self.node("Shape", ["attention_mask"]), self.constant(1)])
        lengths = (self.node("Sub", [count, one]), total)
        angles = np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, HEAD // 2, False))
        return [
            *(self.node("Cast", [length], to=TensorProto.INT32) for length in lengths),
            *(self.constant(turn(angles).astype(np.float16)) for turn in (np.cos, np.sin)),
        ]

    def model(self) -> onnx.ModelProto:
        shape = self.shape
        table = self.weights(shape.width, shape.vocabulary)
        shared = self.lengths_and_angles()
        x = self.embed(table)
        normal = self.node("SimplifiedLayerNormalization", [x, self.gain()], epsilon=1e-5)
        for number in range(shape.layers):
            x, normal = self.layer(number, x, normal, shared)
        self.matmul(normal, shape.width, shape.vocabulary, "logits", tied=table)

        port, half = helper.make_tensor_value_info, TensorProto.FLOAT16
        inputs = [
            port("input_ids", TensorProto.INT64, ["batch", "new"]),
            port("attention_mask", TensorProto.INT64, ["batch", "total"]),
        ]
        outputs = [port("logits", half, ["batch", "new", shape.vocabulary])]
        for cache in (f"{i}.{kind}" for i in range(shape.layers) for kind in ("key", "value")):
            heads = shape.key_heads
            inputs.append(port(f"past_key_values.{cache}", half, ["batch", heads, "past", HEAD]))
            outputs.append(port(f"present.{cache}", half, ["batch", heads, "total", HEAD]))
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def write_decoder(shape: Shape, weights: str, folder: Path) -> Path:
    """`weights` is "fp16" or "int4"."""
    writer = Writer(shape, weights == "int4")
    model = writer.model()
    folder.mkdir(parents=True, exist_ok=True)
    # As scales, the values are multiplied by integers of up to 8. The odd length shifts each copy.
    noise = np.random.default_rng(0).normal(0, 0.004 if writer.is_packed else 0.02, 1_000_003)
    with (folder / "weights").open("wb") as file:
        piece = noise.astype(np.float16).tobytes()
        while file.tell() < writer.noise_bytes:
            file.write(piece)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


if __name__ == "__main__":
    write_decoder(SHAPES[sys.argv[1]], sys.argv[2], Path(sys.argv[3]))
