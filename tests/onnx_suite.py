"""Puts ONNX's own node tests through the `thimble` program.

    python tests/onnx_suite.py FOLDER [--device cuda] [--every N] [NAME_PART...]

FOLDER is onnx/backend/test/data/node of the ONNX repository, or holds that as node*.tar.xz. If it
has a file in-scope.txt, only the tests named there run, and those of sequences and optionals that
take and give tensors. Each test passes, is refused with a message that names its operator, or is
wrong; a refusal is wrong too if docs/operators.md gives no limit for the operator. The exit status
is 1 if any is wrong, or if any in scope is refused.
"""

import argparse
import collections
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-5
HALF_UNITS = 2  # in the last place of a 16-bit float
# Up to ONNX 1.22 these expect what neither ONNX Runtime nor PyTorch gives. ONNX has corrected them
# since, so its installed reference says what is right.
CORRECTED = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
MANTISSA_BITS = {"float16": 10, "bfloat16": 7}


def unlimited_operators():
    """Those whose every row in docs/operators.md has an empty last column."""
    page = (harness.ROOT / "docs" / "operators.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\|([^|]*)\|$", page, re.MULTILINE)
    return {name for name, _ in rows} - {name for name, limits in rows if limits.strip()}


def operators_of(graph):
    names = set()
    for node in graph.node:
        names.add(node.op_type)
        for attribute in node.attribute:
            names |= operators_of(attribute.g)
    return names


def difference(actual, expected):
    """Says how the two differ, or returns None."""
    # The program writes bfloat16 as float32.
    written_type = "float32" if expected.dtype.name == "bfloat16" else expected.dtype.name
    if (actual.dtype.name, actual.shape) != (written_type, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    if actual.dtype.kind == "f":
        wide = expected.astype(np.float64)
        allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * np.abs(wide)
        if expected.dtype.name in MANTISSA_BITS:
            unit = np.ldexp(1.0, np.frexp(wide)[1] - 1 - MANTISSA_BITS[expected.dtype.name])
            allowed = np.maximum(allowed, np.where(wide == 0, 0, HALF_UNITS * unit))
        with np.errstate(invalid="ignore"):
            is_near = np.isfinite(wide) & (np.abs(actual - wide) <= allowed)
        agrees = is_near | (actual == wide) | (np.isnan(actual) & np.isnan(wide))
    else:
        agrees = actual == expected
    if np.all(agrees):
        return None
    first = np.flatnonzero(~agrees)[0]
    return f"element {first} is {actual.flat[first]} instead of {expected.flat[first]}"


def element_file(optional_file, path):
    """Writes out the tensor that an optional holds. Returns None if it holds none."""
    optional = onnx.OptionalProto.FromString(optional_file.read_bytes())
    if not optional.HasField("tensor_value"):
        return None
    path.write_bytes(optional.tensor_value.SerializeToString())
    return path


def has_sequences_only_inside(test):
    graph = onnx.load(test / "model.onnx").graph
    types = [port.type for port in graph.output]
    types += [
        p.type.optional_type.elem_type if p.type.HasField("optional_type") else p.type
        for p in graph.input
    ]
    has_any = any(re.search("Sequence|Optional", name) for name in operators_of(graph))
    return has_any and all(kind.HasField("tensor_type") for kind in types)


def expected_output(test, graph, data, index):
    def load(name):
        return numpy_helper.to_array(onnx.load_tensor(data / f"{name}.pb"))

    if test.name not in CORRECTED:
        return load(f"output_{index}")
    inputs = {port.name: load(f"input_{k}") for k, port in enumerate(graph.input)}
    return ReferenceEvaluator(str(test / "model.onnx")).run(None, inputs)[index]


class Runner:
    def __init__(self, scratch, device):
        self.scratch = scratch
        self.device = device
        self.environment = harness.program_environment(scratch / "cache")
        self.unlimited = unlimited_operators()

    def run(self, test):
        """Returns the verdict and its reason."""
        graph = onnx.load(test / "model.onnx").graph
        for data in sorted(test.glob("test_data_set_*")):
            verdict, reason = self.run_data_set(test, graph, data)
            if verdict != "pass":
                return verdict, reason
        return "pass", ""

    def run_data_set(self, test, graph, data):
        outputs = self.scratch / "outputs" / test.name / data.name
        command = [harness.PROGRAM, "run", test / "model.onnx", "--device", self.device]
        constants = {tensor.name for tensor in graph.initializer}
        for index, port in enumerate(p for p in graph.input if p.name not in constants):
            file = data / f"input_{index}.pb"
            if port.type.HasField("optional_type"):
                file = element_file(file, self.scratch / f"{test.name}-{data.name}-{index}.pb")
            command += ["--input", f"{port.name}={file}"] if file else []
        result = subprocess.run(
            [*command, "--output-dir", outputs],
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=harness.HANG_SECONDS,
            check=False,
        )
        if result.returncode != 0:
            message = " ".join(result.stderr.split())
            limited = operators_of(graph) - self.unlimited
            is_named = any(re.search(rf"\b{name}\b", message) for name in limited)
            return ("refused" if result.returncode == 1 and is_named else "wrong"), message

        for index, port in enumerate(graph.output):
            actual = np.load(outputs / harness.output_file_name(port.name))
            expected = expected_output(test, graph, data, index)
            if problem := difference(actual, expected):
                return "wrong", f"{port.name}: {problem}"
        return "pass", ""


def find_tests(folder, scratch):
    root = folder
    for archive in folder.glob("node*.tar.xz"):
        with tarfile.open(archive) as opened:
            root = scratch / "suite"
            for member in opened:
                path = (root / member.name).resolve()
                if member.isfile() and path.is_relative_to(root):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(opened.extractfile(member).read())
    tests = {model.parent.name: model.parent for model in root.rglob("model.onnx")}
    scope = folder / "in-scope.txt"
    names = scope.read_text().split() if scope.exists() else sorted(tests)
    names += [
        name for name in sorted(tests.keys() - names) if has_sequences_only_inside(tests[name])
    ]
    return [tests[name] for name in names]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help="run only tests with one of these in their name")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth test")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_intermixed_args()

    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        tests = find_tests(arguments.folder, scratch)
        parts = arguments.parts or [""]
        tests = [test for test in tests if any(part in test.name for part in parts)]
        tests = tests[:: arguments.every]
        runner = Runner(scratch, arguments.device)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            for test, (verdict, reason) in zip(tests, pool.map(runner.run, tests), strict=True):
                counts[verdict] += 1
                if verdict != "pass":
                    print(f"{verdict:8}{test.name}: {reason}", flush=True)

    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("pass", "refused", "wrong")))
    has_scope = (arguments.folder / "in-scope.txt").exists()
    refuses_too_many = has_scope and counts["refused"] > 0
    return 1 if counts["wrong"] or refuses_too_many or not tests else 0


if __name__ == "__main__":
    sys.exit(main())
