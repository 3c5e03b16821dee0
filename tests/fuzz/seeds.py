"""Makes the fuzzers' first inputs from the project's own tests.

Usage: seeds.py FOLDER TARGET. Engines need the program, in the build that THIMBLE_BUILD names.
"""

import contextlib
import hashlib
import io
import re
import shlex
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))

import harness  # noqa: E402
import operator_cases  # noqa: E402
import released_engines  # noqa: E402

LARGEST_SEED = 8192
CASES_PER_TEST = 8
MODEL_TESTS = ["test_operators_*.py", "test_bad_models.py", "test_data_dependence.py"]
MODEL_TESTS += ["test_fusion.py", "test_export_patterns.py", "test_cuda_attention.py"]
MODEL_TESTS += ["test_sizes_from_values.py", "test_growing_loops.py", "test_sequence_values.py"]
MODEL_TESTS += ["test_ort_*.py", "test_standard_plugins.py", "test_optional_inputs.py"]
MODEL_TESTS += ["test_block_weights.py", "test_decoder_operators.py", "test_varying_ranks.py"]


def keep(folder, content):
    if len(content) <= LARGEST_SEED:
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def without_unused_tensors(model):
    used = {name for node in model.graph.node for name in node.input}
    for tensors in (model.graph.input, model.graph.initializer):
        for unused in [tensor for tensor in tensors if tensor.name not in used]:
            tensors.remove(unused)
    return model


def write_models(folder):
    """Starts each test, and stops it at the first model that it is about to use."""

    def keep_and_stop(model):
        keep(folder, model.read_bytes() if isinstance(model, Path) else model.SerializeToString())
        pytest.skip()

    def keep_cases_and_stop(cases, *options, **sizes):
        names = list(cases.descriptions)
        for name in names[:: 1 + len(names) // CASES_PER_TEST]:
            keep(folder, without_unused_tensors(cases._model([name])).SerializeToString())
        pytest.skip()

    files = [str(path) for pattern in MODEL_TESTS for path in TESTS.glob(pattern)]
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()):
        patch.setattr(operator_cases.Cases, "check", keep_cases_and_stop)
        patch.setattr(harness, "reference", lambda model, inputs: keep_and_stop(model))
        patch.setattr(harness.Thimble, "save", lambda program, model: keep_and_stop(model))
        pytest.main([*files, "--assert=plain", "--tb=no", "-rN", "-k", "not [cuda"])


def plan_of(engine):
    entry = engine.index(b"PLAN")
    offset, size = struct.unpack_from("<QQ", engine, entry + 8)
    return engine[offset : offset + size]


def write_engines(folder):
    models = folder.parent / "model"
    if not models.exists():
        write_seeds(models.parent, "model")
    with tempfile.TemporaryDirectory() as scratch:
        program = harness.Thimble(Path(scratch), Path(scratch) / "cache")
        for index, model in enumerate(sorted(models.iterdir())[::5]):
            options = ["--device", "cuda" if index % 40 == 0 else "cpu"]
            options += ["--budget", "min"] if index % 3 == 0 else []
            with contextlib.suppress(AssertionError):  # many of the models are invalid on purpose
                engine = program.build(model, *options).read_bytes()
                keep(folder, engine if index % 25 == 1 else plan_of(engine))
        # Between them, these have every stored value.
        for name in released_engines.ENGINES:
            if name.startswith(("cpu", "standin")):
                path = Path(scratch, "kept", f"{name}.engine")
                released_engines.add_engine(program, path)
                keep(folder, plan_of(released_engines.engine_bytes(path)))


def write_tensors(folder):
    for dtype in ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "b1"]:
        array = np.arange(6).reshape(2, 3).astype(dtype)
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        files = [
            numpy_helper.from_array(array).SerializeToString(),
            helper.make_tensor("x", element_type, array.shape, array.ravel()).SerializeToString(),
        ]
        foreign = np.asfortranarray(array).astype(array.dtype.newbyteorder(">"))
        for variant, version in [(array, (1, 0)), (foreign, (3, 0))]:
            stream = io.BytesIO()
            np.lib.format.write_array(stream, variant, version)
            files.append(stream.getvalue())
        for file in files:
            keep(folder, bytes([element_type]) + file)


def write_command_lines(folder):
    """The manual's examples, and each flag that it describes."""
    manual = "".join(path.read_text() for path in (harness.ROOT / "docs").glob("*.md"))
    lines = re.findall(r"^thimble ([^#|>\\\n]+)", manual, re.MULTILINE)
    lines += [f"run m.onnx --top 1 {flag}" for flag in re.findall(r"`(--[^`'\"\\]+)`", manual)]
    for line in lines:
        keep(folder, "\n".join(shlex.split(line)).encode())


WRITERS = {
    "model": write_models,
    "engine": write_engines,
    "tensor": write_tensors,
    "flags": write_command_lines,
}


def write_seeds(parent, target):
    folder = parent / target
    folder.mkdir(parents=True, exist_ok=True)
    WRITERS[target](folder)
    count = len(list(folder.iterdir()))
    assert count > 0, f"there are no seeds for {target}"
    print(f"{count} seeds for {target}")


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]).resolve(), sys.argv[2])
