"""Compares networks that are built layer by layer, as TensorRT's programs do, with their ONNX."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import setting
import tables
import thimble.tensorrt as trt
from metrics import MIB, relative_error
from race import take_turns
from workbench import Record, Workbench

TIMED_SECONDS = 0.2
EPSILON = 1e-5


class Value(NamedTuple):
    tensor: Any
    name: str

    @property
    def channels(self) -> int:
        return self.tensor.shape[0]


class Twins:
    """One network with seeded weights, said both ways. The layers have an implicit batch."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.builder = trt.Builder(trt.Logger())
        self.network = self.builder.create_network()
        self.shape = [1, *shape]
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)
        self.input = Value(self.network.add_input("x", trt.float32, shape), "x")

    def normal(self, *shape: int, mean: float = 0, spread: float = 0.1) -> np.ndarray:
        return self.random.normal(mean, spread, shape).astype(np.float32)

    def node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for each in inputs:
            if isinstance(each, np.ndarray):
                self.weights.append(onnx.numpy_helper.from_array(each, f"w{len(self.weights)}"))
            names.append(self.weights[-1].name if isinstance(each, np.ndarray) else each)
        output = f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op_type, names, [output], **attributes))
        return output

    def both(self, layer: Any, op_type: str, *inputs: Any, **attributes: Any) -> Value:
        names = [each.name if isinstance(each, Value) else each for each in inputs]
        return Value(layer.get_output(0), self.node(op_type, *names, **attributes))

    def conv(self, x: Value, channels: int, size: int, stride: int = 1) -> Value:
        """With its batch norm."""
        spread = 1 / math.sqrt(x.channels * size * size)
        kernel = self.normal(channels, x.channels, size, size, spread=spread)
        layer = self.network.add_convolution_nd(x.tensor, channels, (size, size), kernel)
        layer.stride_nd, layer.padding_nd = (stride, stride), (size // 2, size // 2)
        y = self.both(layer, "Conv", x, kernel, strides=[stride] * 2, pads=[size // 2] * 4)
        gain, variance = self.normal(2, channels, mean=1)
        bias, mean = self.normal(2, channels)
        scale = gain / np.sqrt(variance + EPSILON)
        terms = (bias - mean * scale, scale, np.ones_like(scale))
        layer = self.network.add_scale(y.tensor, trt.ScaleMode.CHANNEL, *terms)
        return self.both(layer, "BatchNormalization", y, gain, bias, mean, variance)

    def activate(self, x: Value, op_type: str) -> Value:
        layer = self.network.add_activation(x.tensor, trt.ActivationType[op_type.upper()])
        return self.both(layer, op_type, x)

    def combine(self, op_type: str, a: Value, b: Value) -> Value:
        operation = trt.ElementWiseOperation["SUM" if op_type == "Add" else "PROD"]
        return self.both(self.network.add_elementwise(a.tensor, b.tensor, operation), op_type, a, b)

    def max_pool(self, x: Value, size: int, stride: int) -> Value:
        layer = self.network.add_pooling_nd(x.tensor, trt.PoolingType.MAX, (size, size))
        layer.stride_nd, layer.padding_nd = (stride, stride), (size // 2, size // 2)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.both(layer, "MaxPool", x, **window)

    def join(self, parts: Sequence[Value]) -> Value:
        layer = self.network.add_concatenation([part.tensor for part in parts])
        return self.both(layer, "Concat", *parts, axis=1)

    def half_of(self, x: Value, which: int) -> Value:
        count = x.channels // 2
        size = (count, *x.tensor.shape[1:])
        layer = self.network.add_slice(x.tensor, (which * count, 0, 0), size, (1, 1, 1))
        return self.both(
            layer, "Slice", x, *np.array([[which * count], [(which + 1) * count], [1]])
        )

    def enlarge(self, x: Value) -> Value:
        layer = self.network.add_resize(x.tensor)
        layer.scales = [1, 2, 2]
        sampling = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.both(layer, "Resize", x, "", np.array([1, 1, 2, 2], np.float32), **sampling)

    def classify(self, x: Value, classes: int) -> Value:
        layer = self.network.add_pooling_nd(x.tensor, trt.PoolingType.AVERAGE, x.tensor.shape[1:])
        y = self.both(layer, "GlobalAveragePool", x)
        kernel, bias = self.normal(classes, y.channels, spread=0.02), self.normal(classes)
        layer = self.network.add_fully_connected(y.tensor, classes, kernel, bias)
        return self.both(layer, "Gemm", self.node("Flatten", y.name), kernel, bias, transB=1)

    def model(self, output: Value) -> onnx.ModelProto:
        helper = onnx.helper
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_empty_tensor_value_info(output.name)
        graph = helper.make_graph(self.nodes, "twin", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def resnet50(n: Twins) -> Value:
    x = n.max_pool(n.activate(n.conv(n.input, 64, 7, 2), "Relu"), 3, 2)
    for stage, blocks in enumerate([3, 4, 6, 3]):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            y = n.activate(n.conv(x, width, 1), "Relu")
            y = n.conv(n.activate(n.conv(y, width, 3, stride), "Relu"), 4 * width, 1)
            shortcut = n.conv(x, 4 * width, 1, stride) if block == 0 else x
            x = n.activate(n.combine("Add", y, shortcut), "Relu")
    return n.classify(x, 1000)


def detector(n: Twins) -> Value:
    """The blocks of YOLOv8n's backbone, and of its neck up to the finest scale."""

    def conv(x: Value, channels: int, size: int = 1, stride: int = 1) -> Value:
        y = n.conv(x, channels, size, stride)
        return n.combine("Mul", y, n.activate(y, "Sigmoid"))

    def stage(x: Value, channels: int, blocks: int) -> Value:
        y = conv(x, channels)
        parts = [n.half_of(y, 0), n.half_of(y, 1)]
        for _ in range(blocks):
            inner = conv(conv(parts[-1], channels // 2, 3), channels // 2, 3)
            parts.append(n.combine("Add", parts[-1], inner))
        return conv(n.join(parts), channels)

    scales = [conv(n.input, 16, 3, 2)]
    for channels, blocks in [(32, 1), (64, 2), (128, 2), (256, 1)]:
        scales.append(stage(conv(scales[-1], channels, 3, 2), channels, blocks))
    pools = [conv(scales.pop(), 128)]
    for _ in range(3):
        pools.append(n.max_pool(pools[-1], 5, 1))
    x = conv(n.join(pools), 256)
    for channels in (128, 64):
        x = stage(n.join([n.enlarge(x), scales.pop()]), channels, 1)
    return x


NETWORKS: dict[str, tuple[Callable[[Twins], Value], int]] = {
    "resnet50": (resnet50, 224),
    "detector": (detector, 640),
}


def build_both(bench: Workbench, precision: str, name: str) -> Record:
    describe, side = NETWORKS[name]
    twins = Twins((3, side, side))
    output = describe(twins)
    twins.network.mark_output(output.tensor)
    stem = bench.scratch / name
    onnx.save(twins.model(output), f"{stem}.onnx")
    np.save(f"{stem}.npy", twins.normal(*twins.shape, spread=1))
    config = twins.builder.create_builder_config()
    if precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
    engine = twins.builder.build_serialized_network(twins.network, config)
    if engine is None:
        raise RuntimeError(f"{name} could not be built from layers")
    Path(f"{stem}.layers").write_bytes(engine)
    options = ["--device=cuda", f"--precision={precision}"]
    bench.thimble("build", f"{stem}.onnx", "-o", f"{stem}.model", *options)
    return {way: examine(bench, stem, way) for way in ("model", "layers")}


def examine(bench: Workbench, stem: Path, way: str) -> Record:
    plan = bench.thimble("inspect", f"{stem}.{way}")
    folder = f"{stem}.{way}.outputs"
    run = bench.thimble("run", f"{stem}.{way}", f"--input=x={stem}.npy", "--output-dir", folder)
    output = np.load(run["outputs"][0]["file"]).ravel()
    return {
        "steps": len(plan["steps"]),
        "device_mib": plan["memory"]["device"] / MIB,
        "output": output,
    }


def time_engine(bench: Workbench, engine: Path, built: Record) -> Record:
    timing = bench.thimble("bench", engine, f"--duration={TIMED_SECONDS}")
    return {**built, "ms": timing["median_ms"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(device="cuda")
    arguments = setting.parse_with_shared_options(parser)
    results = {}
    with setting.open_workbench(arguments) as bench:
        with ThreadPoolExecutor() as pool:
            builds = list(pool.map(partial(build_both, bench, arguments.precision), NETWORKS))
        for name, built in zip(NETWORKS, builds, strict=True):
            gap = relative_error(built["layers"].pop("output"), built["model"].pop("output"))
            contestants = {
                way: partial(time_engine, bench, bench.scratch / f"{name}.{way}", record)
                for way, record in built.items()
            }
            results[name] = take_turns(contestants, arguments.rounds, name)
            results[name]["layers"]["difference"] = gap
        title = ", ".join(setting.describe_device(bench, arguments))
    columns = [tables.Column("Network", list(results))]
    for key, heading, style in [
        ("ms", "ms", ".4f"),
        ("steps", "steps", "d"),
        ("device_mib", "MiB", ".3f"),
    ]:
        for way, label in [("model", "ONNX"), ("layers", "Layers")]:
            columns.append(
                tables.Column(f"{label}, {heading}", tables.pick(results, way, key), style)
            )
    columns.append(tables.Column("Difference", tables.pick(results, "layers", "difference"), ".0e"))
    setting.publish(arguments.out / "layers", results, tables.table(title, columns) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
