"""Makes small ONNX models and puts them through the `thimble` program.

    def test_bias(device):  # once on the CPU, once on CUDA
        model = parse("(float[n,3] x) => (y) { y = Add(x, bias) }", bias=randn(3))
        device.check(model, {"x": randn(2, 3)})

    def test_bad_axis(cpu):
        model = single("Softmax", {"x": randn(2, 3)}, axis=4)
        cpu.refuse_build(model, saying=["axis 4", "Softmax"])

The fixtures `device`, `cpu`, `cuda` and `thimble` (no --device) are in conftest.py.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("THIMBLE_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "thimble"
REAL_GPU = os.environ.get("THIMBLE_TEST_GPU") == "1"

DEFAULT_OPSET = 17
MICROSOFT = "com.microsoft"
SANITIZER_STATUS = 99  # a sanitizer exits with 1 by default, which would pass for a refusal
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|: runtime error: ")
HANG_SECONDS = 600

Arrays = Mapping[str, np.ndarray]
Model = onnx.ModelProto | Path
Argument = str | int | Path

# ---- Data ----

_random = np.random.default_rng(0)


def seed(value: int) -> None:
    """conftest.py calls this before each test, so data does not depend on the order of tests."""
    global _random
    _random = np.random.default_rng(value)


def randn(*shape: int, dtype: Any = np.float32, scale: float = 1.0) -> np.ndarray:
    return np.asarray(scale * _random.standard_normal(shape), dtype=dtype)


def randint(low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    """Integers from `low` up to, but not including, `high`."""
    widest = np.uint64 if dtype == np.uint64 else np.int64
    return np.asarray(_random.integers(low, high, shape, widest), dtype=dtype)


def as_array(value: Any) -> np.ndarray:
    """Python floats become float32 and Python integers int64; numpy values keep their type."""
    array = np.asarray(value)
    if array.dtype == np.float64 and not isinstance(value, (np.ndarray, np.generic)):
        return array.astype(np.float32)
    return array


def random_inputs(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Normal floats, or zeros and ones, for a model whose inputs have fixed shapes."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {}
    for port in model.graph.input:
        if port.name in constants:
            continue
        tensor = port.type.tensor_type
        if not all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            raise ValueError(f"input {port.name} is dynamic, so the test must give its data")
        shape = [dim.dim_value for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind == "f":
            inputs[port.name] = randn(*shape, dtype=dtype)
        else:
            inputs[port.name] = randint(0, 2, *shape, dtype=dtype)
    return inputs


# ---- Models ----


def node(
    operator: str, inputs: str | Sequence[str], outputs: str | Sequence[str], **attributes: Any
) -> onnx.NodeProto:
    """node("Conv", "x w", "y", pads=[1, 1, 1, 1]). In a list, "" is an input left out.

    A domain may come before the operator, as in "com.microsoft.Gelu".
    """
    domain, _, operator = operator.rpartition(".")
    if domain:
        attributes["domain"] = domain
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = numpy_helper.from_array(value)
    return helper.make_node(operator, _names(inputs), _names(outputs), **attributes)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Any],
    outputs: str | Sequence[str] = "y",
    constants: Mapping[str, Any] | None = None,
    opset: int = DEFAULT_OPSET,
) -> onnx.ModelProto:
    """A model from a list of nodes.

    An input is an example array, a float32 shape such as ["batch", 3], None for a float32 of
    any rank, or a pair such as (np.int64, [2, "n"]).
    """
    graph = helper.make_graph(
        nodes,
        "test",
        [_input_port(name, description) for name, description in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in _names(outputs)],
    )
    return _finish(graph, constants or {}, opset)


def parse(text: str, opset: int = DEFAULT_OPSET, **constants: Any) -> onnx.ModelProto:
    """A model from a graph in ONNX's text syntax. Its name and output types may be left out."""
    text = text.strip()
    graph = onnx.parser.parse_graph(f"test {text}" if text.startswith("(") else text)
    return _finish(graph, constants, opset)


def single(
    operator: str,
    inputs: Mapping[str, Any],
    constants: Mapping[str, Any] | None = None,
    outputs: str | Sequence[str] = "y",
    opset: int = DEFAULT_OPSET,
    **attributes: Any,
) -> onnx.ModelProto:
    """A model of one node, which takes `inputs` and then `constants`. None leaves one out."""
    constants = constants or {}
    given = {name: value for name, value in constants.items() if value is not None}
    operands = [*inputs, *(name if name in given else "" for name in constants)]
    only = node(operator, operands, outputs, **attributes)
    return make_model([only], inputs, outputs, given, opset)


def _names(names: str | Sequence[str]) -> list[str]:
    return names.split() if isinstance(names, str) else list(names)


def _input_port(name: str, description: Any) -> onnx.ValueInfoProto:
    if isinstance(description, (np.ndarray, np.generic)):
        dtype, shape = description.dtype, description.shape
    elif description and isinstance(description[0], (type, np.dtype)):
        dtype, shape = description
    else:
        dtype, shape = np.float32, description
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def _finish(graph: onnx.GraphProto, constants: Mapping[str, Any], opset: int) -> onnx.ModelProto:
    for name, value in constants.items():
        graph.initializer.append(numpy_helper.from_array(as_array(value), name))
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = max(model.ir_version, 4)  # before 4, an initializer had to be an input too
    if any(each.domain == MICROSOFT for each in graph.node):
        model.opset_import.add(domain=MICROSOFT, version=1)
    _declare_output_types(model)
    return model


def _declare_output_types(model: onnx.ModelProto) -> None:
    """Only the element types: working out the shapes is part of what is tested."""
    try:
        inferred = onnx.shape_inference.infer_shapes(model).graph
    except onnx.shape_inference.InferenceError:
        return  # a model that is invalid on purpose
    ports = [*inferred.output, *inferred.value_info, *inferred.input]
    types = {p.name: p.type.tensor_type.elem_type for p in ports if p.type.tensor_type.elem_type}
    for port in model.graph.output:
        if not port.type.WhichOneof("value") and port.name in types:
            port.type.tensor_type.elem_type = types[port.name]


# ---- Comparing ----


def reference(model: Model, inputs: Arrays) -> dict[str, np.ndarray]:
    """What ONNX Runtime computes, without its graph optimizations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    runner = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    values = runner.run(None, {name: as_array(value) for name, value in inputs.items()})
    return {port.name: value for port, value in zip(runner.get_outputs(), values, strict=True)}


def assert_close(
    actual: np.ndarray, expected: np.ndarray, tolerance: float | None = None, name: str = ""
) -> None:
    """Types and shapes are equal, and so are integers.

    A float may be off by `tolerance` times its own size plus the tensor's mean size, since a sum
    that cancels keeps the rounding errors of its terms.
    """
    assert actual.dtype == expected.dtype, f"{name} is {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{name} is {actual.shape}, not {expected.shape}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    if tolerance is None:
        tolerance = 5e-3 if expected.dtype == np.float16 else 2e-5
    wide = expected.astype(np.float64)
    finite = np.abs(wide[np.isfinite(wide)])
    typical = finite.mean() if finite.size else 0.0
    np.testing.assert_allclose(
        actual.astype(np.float64), wide, rtol=tolerance, atol=tolerance * typical, err_msg=name
    )


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the 2-norm, as the benchmark measures it."""
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


# ---- The program ----


def install_python_package(folder: Path) -> Path:
    install = [f"-DCMAKE_INSTALL_PREFIX={folder}", "-DCOMPONENT=python"]
    subprocess.run(["cmake", *install, "-P", BUILD / "cmake_install.cmake"], check=True)
    return folder


def program_environment(cache: Path) -> dict[str, str]:
    environment = dict(os.environ, THIMBLE_CACHE=str(cache), THIMBLE_VERIFY_GRAPH="1")
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        environment[name] = _join(environment.get(name), f"exitcode={SANITIZER_STATUS}")
    if REAL_GPU:
        # The driver maps memory where AddressSanitizer keeps a guard gap.
        environment["ASAN_OPTIONS"] += ":protect_shadow_gap=0"
    else:
        standin = BUILD / "standin"
        environment["LD_LIBRARY_PATH"] = _join(str(standin), environment.get("LD_LIBRARY_PATH"))
        environment["THIMBLE_NVRTC"] = str(standin / "libnvrtc-standin.so")
        environment.setdefault("THIMBLE_STANDIN_ARCH", "87")
    return environment


def _join(*parts: str | None) -> str:
    return ":".join(part for part in parts if part)


def output_file_name(output: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", output) + ".npy"


def _assert_says(message: str, saying: str | Sequence[str]) -> None:
    for phrase in [saying] if isinstance(saying, str) else saying:
        assert phrase in message, f"{phrase!r} is not in the message:\n{message}"


class Thimble:
    """The program, working in a folder of its own. A test may change `environment`."""

    def __init__(self, folder: Path, cache: Path, device: str | None = None) -> None:
        self.folder = folder
        self.name = device
        self.environment = program_environment(cache)
        self._serial = itertools.count()

    def command(
        self, *arguments: Argument, status: int = 0, program: Path = PROGRAM
    ) -> subprocess.CompletedProcess[str]:
        """Runs the program with exactly these arguments, and checks its exit status."""
        words = [str(word) for word in (program, *arguments)]
        result = subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=HANG_SECONDS,
            check=False,
        )
        transcript = f"{shlex.join(words)}\n{result.stdout}{result.stderr}"
        assert not SANITIZER_REPORT.search(result.stderr), transcript
        if REAL_GPU and status == 0 and "but none was found that can do it" in result.stderr:
            pytest.skip("the installed NVRTC has dropped this architecture")
        assert result.returncode == status, f"status {result.returncode} from {transcript}"
        return result

    def refuse(self, *arguments: Argument, saying: str | Sequence[str], status: int = 1) -> str:
        """Expects a failure that says each phrase and leaves no file. Returns the message."""
        before = self._files()
        result = self.command(*arguments, status=status)
        assert result.stdout == ""
        assert result.stderr.count("thimble: error: ") == 1, result.stderr
        _assert_says(result.stderr, saying)
        assert self._files() == before, "a refusal left a file behind"
        return result.stderr

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"{self.name or 'auto'}-{next(self._serial)}{suffix}"

    def save(self, model: Model) -> Path:
        if isinstance(model, Path):
            return model
        path = self.new_path(".onnx")
        path.write_bytes(model.SerializeToString())
        return path

    def save_array(self, value: Any) -> Path:
        path = self.new_path(".npy")
        np.save(path, as_array(value))
        return path

    def build(self, model: Model, *options: Argument) -> Path:
        """Returns the engine's path."""
        engine = self.new_path(".engine")
        self.command("build", *self._source(model, options), "-o", engine)
        return engine

    def refuse_build(self, model: Model, *options: Argument, saying: str | Sequence[str]) -> str:
        engine = self.new_path(".engine")
        return self.refuse("build", *self._source(model, options), "-o", engine, saying=saying)

    def run(self, source: Model, inputs: Arrays, *options: Argument) -> dict[str, np.ndarray]:
        """Runs a model or an engine. Returns its outputs by name, in the model's order."""
        result = self.command(*self._run_arguments(source, inputs, options), "--json")
        return {
            output["name"]: np.load(self.folder / output["file"])
            for output in json.loads(result.stdout)["outputs"]
        }

    def refuse_run(
        self, source: Model, inputs: Arrays, *options: Argument, saying: str | Sequence[str]
    ) -> str:
        return self.refuse(*self._run_arguments(source, inputs, options), saying=saying)

    def verify(self, model: Model, engine: Path, inputs: Arrays) -> None:
        """Expects the engine to match the reference interpreter."""
        given = [f"--input={name}={self.save_array(value)}" for name, value in inputs.items()]
        self.command("verify", self.save(model), "--engine", engine, *given)

    def inspect(self, engine: Path, *options: Argument) -> dict[str, Any]:
        return json.loads(self.command("inspect", engine, *options, "--json").stdout)

    def bench(self, source: Model, *options: Argument) -> dict[str, Any]:
        return json.loads(self.command("bench", *self._source(source, options), "--json").stdout)

    def kernels(self, model: Model, *options: Argument) -> list[str]:
        """The kernel of each step, for tests of fusion and of kernel choice."""
        return self.kernels_in(self.build(model, *options))

    def kernels_in(self, engine: Path) -> list[str]:
        """The parts of a joint launch count one by one."""
        steps = self.inspect(engine)["steps"]
        return [part for step in steps for part in step["kernel"].split(" | ")]

    def check(
        self,
        model: onnx.ModelProto,
        inputs: Arrays | None = None,
        *options: Argument,
        engine: Path | None = None,
        expected: Arrays | None = None,
        tolerance: float | None = None,
    ) -> dict[str, np.ndarray]:
        """Runs the model, or an engine built from it, and compares with ONNX Runtime.

        Without `inputs` they are random. Returns Thimble's outputs.
        """
        inputs = random_inputs(model) if inputs is None else inputs
        expected = reference(model, inputs) if expected is None else expected
        actual = self.run(engine or model, inputs, *options)
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            assert_close(actual[name], value, tolerance, name)
        return actual

    def _source(self, source: Model, options: Sequence[Argument]) -> list[Argument]:
        path = self.save(source)
        if self.name and path.suffix != ".engine" and "--device" not in options:
            return [path, "--device", self.name, *options]
        return [path, *options]

    def _run_arguments(
        self, source: Model, inputs: Arrays, options: Sequence[Argument]
    ) -> list[Argument]:
        arguments: list[Argument] = ["run", *self._source(source, options)]
        for name, value in inputs.items():
            arguments += ["--input", f"{name}={self.save_array(value)}"]
        return [*arguments, "--output-dir", self.new_path(".outputs")]

    def _files(self) -> set[Path]:
        return {path for path in self.folder.rglob("*") if path.is_file()}
