"""Clients of ONNX Runtime's C and C++ APIs, run on its own library and on Thimble's."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import BUILD, ROOT, Thimble, parse, randn, reference, relative_error

FOLDER = BUILD / "onnxruntime"
SOURCES = ROOT / "integrations/libonnxruntime"
CLIENT = BUILD / "tests/ort_client"
SETTINGS = (BUILD / "CMakeCache.txt").read_text()
HEADERS = re.search(r"^ONNXRUNTIME_HEADERS:\w+=(.*)$", SETTINGS, re.MULTILINE)[1]
SANITIZERS = ["-fsanitize=address,undefined"] if "THIMBLE_SANITIZE:BOOL=ON" in SETTINGS else []
CC = [os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror"]
CC += [f"-I{ROOT}/include", f"-I{ROOT}/src", f"-I{SOURCES}", "-isystem", HEADERS]

needs_headers = pytest.mark.skipif(
    not CLIENT.exists(), reason="see scripts/fetch-onnxruntime-headers.sh"
)


def usual(**constants):
    text = "(float[n,2] x, float[2] b) => (float[n,2] y, float[n,2] z) { y = Add(x, b) z = Neg(x) }"
    model = parse(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    model.producer_name, model.domain, model.doc_string = "tests", "org.example", "adds"
    model.model_version, model.graph.doc_string = 7, "two outputs"
    onnx.helper.set_model_props(model, {"rate": "16000"})
    return model


def with_default():
    return usual(b=np.float32([100, 200]))


def varied_ports():
    model = parse("""(int64[overridden,?,5] x, optional(float[m]) o, bool s)
        => (int64[overridden,k,j] y, bool z, bool t)
        { y = Neg(x) z = OptionalHasElement(o) t = Not(s) }""")
    model.model_version = 1
    return model


def top():
    return parse("(float[2,3] x, int64[1] k) => (y) { y, i = TopK(x, k) }")


def reduction():
    return parse("(float[2,3] x, int64[1] k) => (y) { y = ReduceSum<keepdims=0>(x, k) }")


def one_name():
    return parse(
        """(float[n,n] x, float[n] b) => (float[m] y)
        { s = ReduceSum<keepdims=0>(x, one) y = Concat<axis=0>(s, b) }""",
        one=np.int64([1]),
    )


def cache():
    return parse("""(float[n,2] past, float[1,2] x) => (float[m,2] present, float y)
        { present = Concat<axis=0>(past, x) y = ReduceSum<keepdims=0>(present) }""")


def loop():
    return parse("""(float[2] x, int64 k) => (float[2] y) {
        y = Loop(k, , x) <body = body (int64 i, bool c, float[2] a) => (bool d, float[2] b)
            { d = Identity(c) b = Neg(a) }> }""")


def search_first(program, folder):
    folders = [str(folder), program.environment.get("LD_LIBRARY_PATH")]
    program.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return program


@pytest.fixture
def ours(device):
    return search_first(device, FOLDER)


@pytest.fixture
def real(tmp_path):
    (library,) = Path(onnxruntime.__path__[0], "capi").glob("libonnxruntime.so.*")
    folder = tmp_path / "real"
    folder.mkdir()
    (folder / "libonnxruntime.so.1").symlink_to(library)
    program = search_first(Thimble(folder, folder, "cpu"), folder)
    program.environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    return program


def client(program, case, model, status=0):
    return program.command(program.name, case, program.save(model), program=CLIENT, status=status)


@needs_headers
@pytest.mark.parametrize(
    ("case", "model", "line"),
    [
        ("describe", with_default, "OverridableInitializer: b"),
        ("describe", varied_ports, "  kind 1, type 7, shape 3() -1() 5()"),
        ("values", usual, "element 5 in Cpu"),
        ("runs", usual, "in my buffer: 15 19"),
        ("wrong_runs", usual, "rank: code 2"),
        ("sizes_from_data", top, "y: type 1, shape 2 1: 0 3"),
        ("axes_from_input", reduction, "y: type 1, shape 2: -3 6"),
        ("defaults", with_default, "y: type 1, shape 1 2: 101 202"),
        ("namesakes", one_name, "y: type 1, shape 5: 6 10 11 12 13"),
        ("binding", cache, "sum 16"),
        ("threads", usual, "called back: code 2"),
        ("cancelling", loop, "during: code 1"),
    ],
)
def test_a_c_client_sees_what_it_sees_of_onnx_runtime(ours, real, case, model, line):
    result = client(ours, case, model())
    assert result.stdout == client(real, case, model()).stdout
    assert line in result.stdout.splitlines()
    assert ":thimble:" not in result.stderr


@needs_headers
def test_so_does_a_cpp_client(cpu, cuda, real):
    program = cpu.folder / "wrappers"
    source = ROOT / "tests/libonnxruntime/wrappers.cpp"
    compiler = os.environ.get("CXX", "c++")
    cpu.command("-std=c++17", "-isystem", HEADERS, "-c", source, program=compiler)
    linking = [f"-L{FOLDER}", "-lonnxruntime", *SANITIZERS]
    cpu.command("wrappers.o", "-o", program, *linking, program=compiler)
    expected = "rate 16000\ny: 2 4 4 6\ncode 2\nz: -1 -2 -3 -4\n"
    for each in (real, search_first(cpu, FOLDER), search_first(cuda, FOLDER)):
        assert each.command(each.name, each.save(usual()), program=program).stdout == expected


@needs_headers
def test_bound_values_may_overlap_be_unaligned_and_change_shape(ours):
    ends = {"start": [-1], "end": [-(2**31)], "axis": [0], "step": [-1]}
    model = parse(
        "(float[n] x) => (y) { y = Slice(x, start, end, axis, step) }",
        **{name: np.int64(value) for name, value in ends.items()},
    )
    assert client(ours, "aliasing", model).stdout.splitlines() == [
        "whole: type 1, shape 9: 7 6 5 4 3 2 1 0 8",
        "whole: type 1, shape 9: 7 8 0 1 2 3 4 5 6",
        "y: type 1, shape 2: 1 0",
        "y: type 1, shape 2: 2 1",
        "y: type 1, shape 3: 4 3 2",
    ]


@needs_headers
def test_no_function_is_null_and_a_lacking_one_names_itself(cpu):
    result = client(search_first(cpu, FOLDER), "table", usual())
    assert result.stdout == "lacking: code 9\nside table: code 9\n"
    assert "does not have CreateCustomOpDomain" in result.stderr
    assert "OrtCompileApi" in result.stderr


@needs_headers
def test_options_come_from_config_entries(ours):
    result = client(ours, "options", usual())
    run = [f"on {'Cuda' if ours.name == 'cuda' else 'Cpu'}", "y: type 1, shape 1 2: 2049 2051"]
    assert result.stdout.splitlines() == [
        *("ample budget: code 0", *run, "small budget: code 1", "misspelt: code 2"),
        "log 2 of mine: no profile is written; see `thimble bench`",
        *("profiling: code 0", *run, "cancelled: code 12"),
    ]
    assert 'Did you mean "budget"' in result.stderr


@needs_headers
def test_options_come_from_variables(cuda):
    program = search_first(cuda, FOLDER)
    program.name = "cpu"  # which the client asks for
    program.environment["THIMBLE_ORT_DEVICE"] = "cuda"
    assert "on Cuda" in client(program, "options", usual()).stdout
    program.environment["THIMBLE_ORT_BUDGET"] = "8MiB"
    program.environment["THIMBLE_ORT_DEVICE"] = "cpu"
    assert "each new shape takes a build" in client(program, "runs", usual()).stderr
    program.environment["THIMBLE_ORT_BOUNDS"] = "another_models=5"
    for end in ("MIN", "OPT", "MAX"):
        shapes = f"x:{'1x2' if end == 'MIN' else '40x2'},another_models:4"
        program.environment[f"THIMBLE_ORT_TRT_PROFILE_{end}_SHAPES"] = shapes
    assert "takes a build" not in client(program, "threads", usual()).stderr
    program.environment["THIMBLE_ORT_BUDGET"] = "100"
    assert "budget" in client(program, "threads", usual(), status=1).stderr


@needs_headers
def test_the_gpu_providers_take_their_options(cuda):
    model = parse(
        "(float[n,2] x, float[2] b) => (y) { h = MatMul(x, v) r = Relu(h) y = Gemm(r, w, b) }",
        v=randn(2, 2048, scale=0.01),
        w=np.abs(randn(2048, 2)),
    )
    lines = client(search_first(cuda, FOLDER), "providers", model).stdout.splitlines()
    assert lines[:3] == [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU")]
    assert lines[3] == "device_id=0;trt_fp16_enable=1;user_compute_stream=1"
    assert lines[5:7] == ["fp16: code 0", "on Cuda"]
    assert {"capped: code 1", "dla: code 9", "foreign: code 2"} < set(lines)
    assert lines[-3:-1] == ["CUDAExecutionProvider: code 0", "on Cuda"]
    half, full = (np.float32(line.split()[-2:]) for line in (lines[7], lines[-1]))
    expected = reference(model, {"x": np.float32([[2049, 2050]]), "b": np.float32([0, 1])})["y"]
    assert relative_error(full, expected[0]) < 1e-5
    assert 0 < relative_error(half, full) < 1e-2


@needs_headers
@pytest.mark.standin
def test_without_a_gpu_a_program_can_fall_back(cpu):
    cpu.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    lines = client(search_first(cpu, FOLDER), "providers", usual()).stdout.splitlines()
    assert lines[0] == "CPUExecutionProvider"
    assert lines[2:5] == ["append: code 11", "fp16: code 0", "on Cpu"]


@needs_headers
def test_a_second_start_takes_the_engine_from_the_cache(tmp_path):
    program = search_first(Thimble(tmp_path, tmp_path / "cache", "cpu"), FOLDER)
    engines = []
    for _ in range(2):
        client(program, "runs", usual())
        engines.append([file.stat().st_ino for file in tmp_path.rglob("*.engine")])
    assert len(engines[0]) == 1
    assert engines[0] == engines[1]


# ---- The binary interface ----


@pytest.mark.parametrize(
    ("soname", "release"), [("1.11.0", "1.11.0"), ("1.18.1", "1.18.1"), ("1", "1.28.2")]
)
def test_a_program_that_was_linked_with_any_release_starts(cpu, soname, release):
    files = {
        "release.c": "void OrtGetApiBase(void) {}",
        "release.map": f"VERS_{release} {{ global: OrtGetApiBase; }};",
        "main.c": """#include "abi.h"
            const OrtApiBase *OrtGetApiBase(void);
            int main(void) { return !OrtGetApiBase()->GetApi(11); }""",
    }
    for name, text in files.items():
        (cpu.folder / name).write_text(text)
    linking = f"-Wl,-soname,libonnxruntime.so.{soname},--version-script=release.map"
    cpu.command(*CC[1:], "-shared", "-fPIC", "release.c", linking, "-o", "r.so", program=CC[0])
    cpu.command(*CC[1:], *SANITIZERS, "main.c", "r.so", "-o", "main", program=CC[0])
    assert f"VERS_{release}" in cpu.command("-D", "main", program="nm").stdout
    assert search_first(cpu, FOLDER).command(program=cpu.folder / "main").stderr == ""


def test_it_stays_loaded_for_the_threads_of_open_sessions(cpu):
    (cpu.folder / "main.c").write_text("""#include <dlfcn.h>
        int main(int count, char **words) {
            dlclose(dlopen(words[count - 1], RTLD_NOW));
            return !dlopen(words[count - 1], RTLD_NOW | RTLD_NOLOAD);
        }""")
    cpu.command(*CC[1:], *SANITIZERS, "main.c", "-ldl", "-o", "main", program=CC[0])
    cpu.command(FOLDER / "libonnxruntime.so", program=cpu.folder / "main")


def test_it_exports_only_its_entry_points(cpu):
    symbols = cpu.command("-D", "--defined-only", FOLDER / "libonnxruntime.so", program="nm").stdout
    appending = "OrtSessionOptionsAppendExecutionProvider"
    assert re.findall(r" [^A] (\w+)$", symbols, re.MULTILINE) == [
        "OrtGetApiBase",
        *(f"{appending}_{name}" for name in ("CPU", "CUDA", "Tensorrt")),
    ]


@needs_headers
def test_each_function_has_the_type_that_the_real_header_gives_it(cpu):
    sources = [file for file in SOURCES.glob("*.c") if "GIVE(" in file.read_text()]
    sources.remove(SOURCES / "api.c")  # which fills the slots by their order
    cpu.command(*CC[1:], "-DTHIMBLE_REAL_HEADER", "-fsyntax-only", *sources, program=CC[0])


@needs_headers
def test_the_numbers_and_layouts_are_those_of_the_real_header(cpu):
    own = (SOURCES / "abi.h").read_text()
    facts = re.findall(r"^    (\w+) = -?\d+,?$", own, re.MULTILINE)
    for name, body in re.findall(r"typedef struct (\w+) \{\n(.*?)\n\}", own, re.DOTALL):
        fields = re.findall(r"(\w+)(?:\)\(.*\))?;$", body, re.MULTILINE)
        facts += [f"offsetof({name}, {field})" for field in fields]
        facts += [f"sizeof((({name} *)0)->{field})" for field in fields]
    real = Path(HEADERS, "onnxruntime_c_api.h").read_text()
    for slot in re.findall(r"\b[SV]\((\w+)\)", (SOURCES / "slots.h").read_text()):
        if re.search(rf"\b{slot}\b|RELEASE\({slot.removeprefix('Release')}\)", real):
            facts.append(f"offsetof(OrtApi, {slot})")
    assert len(facts) > 500
    lines = "".join(f'printf("{fact} %ld\\n", (long){fact});\n' for fact in facts)
    source = f'#include "abi.h"\n#include <stdio.h>\nint main(void) {{ {lines} }}'
    (cpu.folder / "facts.c").write_text(source)
    answers = []
    for header in ("-UTHIMBLE_REAL_HEADER", "-DTHIMBLE_REAL_HEADER"):
        cpu.command(*CC[1:], header, "facts.c", "-o", "facts", program=CC[0])
        answers.append(cpu.command(program=cpu.folder / "facts").stdout.splitlines())
    assert answers[0] == answers[1]
