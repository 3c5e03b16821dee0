"""Reading inputs from .npy, .pb and raw files, and writing outputs."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_close, make_model, node, parse, randint, randn, single
from onnx import helper, numpy_helper

TYPES = [
    *(np.float16, np.float32, np.float64, np.bool_),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
]


def sample(dtype, *shape):
    if np.issubdtype(dtype, np.integer):
        return randint(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype)
    return randn(*shape) > 0 if dtype is np.bool_ else randn(*shape, dtype=dtype)


def echo_engine(cpu, description):
    return cpu.build(single("Identity", {"x": description}))


def echo(cpu, engine, file, *options):
    cpu.command("run", engine, "--input", f"x={file}", "--output-dir", "out", *options)
    return np.load(cpu.folder / "out/y.npy")


def refuse(cpu, engine, name, content, saying, *options):
    (cpu.folder / name).write_bytes(content)
    arguments = ["run", engine, "--input", f"x={name}", "--output-dir", "out", *options]
    cpu.refuse(*arguments, saying=[name, *saying])


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_every_format(cpu, dtype):
    x = sample(dtype, 2, 3, 5)
    engine = echo_engine(cpu, x)
    np.save(cpu.folder / "plain.npy", x)
    np.save(cpu.folder / "foreign.npy", np.asfortranarray(x).astype(x.dtype.newbyteorder(">")))
    x.tofile(cpu.folder / "raw.bin")
    onnx.save_tensor(numpy_helper.from_array(x), cpu.folder / "raw.pb")
    element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    listed = helper.make_tensor("x", element_type, x.shape, x.ravel().tolist())
    assert not listed.raw_data
    onnx.save_tensor(listed, cpu.folder / "listed.pb")
    for file in ["plain.npy", "foreign.npy", "raw.bin", "raw.pb", "listed.pb"]:
        assert_same(echo(cpu, engine, file), x)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (2,) * 8])
def test_odd_shapes(cpu, shape):
    x = randn(*shape)
    assert_same(echo(cpu, echo_engine(cpu, x), cpu.save_array(x)), x)


def test_a_transposed_array_larger_than_the_read_buffer(cpu):
    x = randn(70, 11, 30).T
    assert_same(echo(cpu, echo_engine(cpu, x), cpu.save_array(x)), x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_under_any_name(cpu, version):
    x = randn(4, 3)
    with open(cpu.folder / "a=b.bin", "wb") as file:
        np.lib.format.write_array(file, x, version)
    assert_same(echo(cpu, echo_engine(cpu, x), "a=b.bin"), x)


def test_bfloat16_goes_in_and_out_as_float32(cpu):
    x = randn(5000)
    engine = echo_engine(cpu, (ml_dtypes.bfloat16, [5000]))
    rounded = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert_same(echo(cpu, engine, cpu.save_array(x)), rounded)


def test_any_nonzero_byte_is_true(cpu):
    (cpu.folder / "x.bin").write_bytes(bytes([0, 1, 2, 255]))
    y = echo(cpu, echo_engine(cpu, (np.bool_, [4])), "x.bin")
    assert y.view(np.uint8).tolist() == [0, 1, 1, 1]


def test_raw_data_settles_one_dynamic_axis_and_shape_settles_more(cpu):
    x = randn(4, 3)
    x.tofile(cpu.folder / "x.bin")
    one_axis, two_axes = echo_engine(cpu, ["n", 3]), echo_engine(cpu, ["n", "m"])
    assert_same(echo(cpu, one_axis, "x.bin"), x)
    assert_same(echo(cpu, two_axes, "x.bin", "--shape", "x=2x6"), x.reshape(2, 6))
    refuse(cpu, two_axes, "x.bin", x.tobytes(), ["--shape x=DIMS"])
    refuse(cpu, one_axis, "x.bin", x.tobytes()[:-4], ["44 bytes", "takes 48"])
    refuse(cpu, one_axis, "x.bin", x.tobytes(), ["48 bytes", "takes 24"], "--shape", "x=2x3")


def test_files_that_are_not_tensors(cpu):
    engine = echo_engine(cpu, [2, 3])
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    refuse(cpu, engine, "x.npy", pointer, ["git lfs pull"])
    refuse(cpu, engine, "x.npy", b"", ["empty"])
    refuse(cpu, engine, "x.csv", b"1,2,3\n4,5,6\n", ["not a NumPy array", ".bin"])
    refuse(cpu, engine, "x.pb", single("Relu", {"x": [2]}).SerializeToString(), ["save_tensor"])
    cpu.refuse("run", engine, "--input", "x=absent.npy", "--top=1", saying="absent.npy")
    cpu.refuse("run", engine, "--input", "x=.", "--top=1", saying="directory")


@pytest.mark.parametrize(
    ("stored", "wanted", "values"),
    [
        (np.float64, np.float32, [0.1, -3e38, 1e-60, np.inf, np.nan, 7]),
        (np.float64, np.float16, [0.1, -65504, 1e-9, -np.inf, 2, 3]),
        (np.int32, np.int64, [-(2**31), 2**31 - 1, -1, 0, 1, 2]),
        (np.int64, np.int8, [-128, 127, -1, 0, 1, 2]),
        (np.uint64, np.int64, [2**63 - 1, 2**53 + 1, 0, 1, 2, 3]),
        (np.int64, np.float32, [-(2**63), 2**24, -1, 0, 1, 2]),
        (np.float64, np.int64, [-(2.0**63), 2.0**60, -0.0, 1, 2, 3]),
        (np.int64, np.bool_, [0, 1, 1, 0, 0, 1]),
    ],
)
def test_another_type_is_converted_with_a_notice(cpu, stored, wanted, values):
    x = np.array(values, stored).reshape(2, 3)
    engine = echo_engine(cpu, (wanted, [2, 3]))
    np.save(cpu.folder / "x.npy", np.asfortranarray(x).astype(x.dtype.newbyteorder(">")))
    onnx.save_tensor(numpy_helper.from_array(x), cpu.folder / "raw.pb")
    element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    listed = helper.make_tensor("x", element_type, x.shape, x.ravel().tolist())
    onnx.save_tensor(listed, cpu.folder / "listed.pb")
    for file in ["x.npy", "raw.pb", "listed.pb"]:
        notes = cpu.command("run", engine, "--input", f"x={file}", "--output-dir", "out").stderr
        assert f"converted {file} from {x.dtype} to {np.dtype(wanted)}" in notes
        assert_same(np.load(cpu.folder / "out/y.npy"), x.astype(wanted))


@pytest.mark.parametrize(
    ("stored", "wanted", "value", "written"),
    [
        (np.float64, np.float32, 1e39, "1e+39"),
        (np.float32, np.float16, -70000, "-70000"),
        (np.int64, np.int32, 2**31, "2147483648"),
        (np.int64, np.int32, -(2**31) - 1, "-2147483649"),
        (np.int8, np.uint64, -1, "-1"),
        (np.uint64, np.int64, 2**63, "9223372036854775808"),
        (np.int32, np.float32, 2**24 + 1, "16777217"),
        (np.int64, np.float64, 2**63 - 1, "9223372036854775807"),
        (np.float64, np.int64, 1.5, "1.5"),
        (np.float64, np.int64, np.nan, "nan"),
        (np.float64, np.uint64, 2.0**64, "1.84467441e+19"),
        (np.int32, np.bool_, 2, "2"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(cpu, stored, wanted, value, written):
    engine = echo_engine(cpu, (wanted, [3]))
    saying = [f"element 2, {written};", np.dtype(wanted).name]
    cpu.refuse_run(engine, {"x": np.array([0, 1, value], stored)}, saying=saying)


def test_tensors_of_the_wrong_kind(cpu):
    engine = echo_engine(cpu, [2, 3])
    cpu.refuse_run(engine, {"x": np.zeros((2, 3), np.uint8)}, saying=["uint8", "scale them"])
    cpu.refuse_run(engine, {"x": np.zeros((2, 3), np.complex64)}, saying=["c8", "float32"])
    cpu.refuse_run(engine, {"x": np.zeros(2, [("a", "f4")])}, saying="structured")
    cpu.refuse_run(engine, {"x": randn(*[1] * 9)}, saying=["9 axes", "2x3"])
    cpu.refuse_run(engine, {"x": randn(3, 2)}, saying=['"x"', "3x2"])
    wide = numpy_helper.from_array(np.zeros((2, 3), np.complex64))
    refuse(cpu, engine, "x.pb", wide.SerializeToString(), ["type 14", "float32"])


def test_every_truncation_is_refused(cpu):
    x = randn(2, 3)
    engine = echo_engine(cpu, x)
    npy = cpu.save_array(x).read_bytes()
    for length in [*range(1, 13), 40, 127, 128, len(npy) - 1]:
        refuse(cpu, engine, "x.npy", npy[:length], ["cut short"] if length >= 6 else [])
    refuse(cpu, engine, "x.npy", npy + npy, ["longer than one array"])
    proto = numpy_helper.from_array(x).SerializeToString()
    for length in range(1, len(proto), 2):
        refuse(cpu, engine, "x.pb", proto[:length], [])


def test_a_shape_that_lies_allocates_nothing(cpu):
    engine = echo_engine(cpu, ["n", "m"])
    npy = cpu.save_array(randn(2, 3)).read_bytes()
    huge = b"(4611686018427387904, 8), }"
    refuse(cpu, engine, "x.npy", npy.replace(b"(2, 3), }".ljust(len(huge)), huge), ["cut short"])
    for dims, values in [([2**40, 2], 2), ([-1, 2], 2), ([1, 2], 3), ([1, 2], 1)]:
        proto = onnx.TensorProto(data_type=1, dims=dims, float_data=[0.0] * values)
        refuse(cpu, engine, "x.pb", proto.SerializeToString(), ["damaged", "shape"])


@pytest.mark.parametrize("prebuilt", [False, True])
def test_wrong_and_missing_input_names(cpu, prebuilt):
    model = parse("(float[n,3] left, float[3] right) => (y) { y = Add(left, right) }")
    source = cpu.build(model) if prebuilt else model
    cpu.refuse_run(source, {"lfet": randn(2, 3)}, saying=['"lfet"', '"left", "right"'])
    cpu.refuse_run(source, {}, saying=["left=FILE  (float32 [n, 3])", "--input right=FILE"])


def test_an_input_name_with_punctuation(cpu):
    x = randn(3)
    model = make_model([node("Neg", ["in:0=a"], "y")], {"in:0=a": x})
    assert_same(cpu.run(model, {r"in:0\=a": x})["y"], -x)


def test_output_names_become_distinct_plain_file_names(cpu):
    names = ["../a/b", "..:a:b", 'say "größe"\n', "n" * 300]
    nodes = [node("Mul", ["x", f"c{i}"], [name]) for i, name in enumerate(names)]
    model = make_model(nodes, {"x": [2]}, names, {f"c{i}": i + 2.0 for i in range(len(names))})
    given = f"x={cpu.save_array([1.0, 2.0])}"
    result = cpu.command("run", cpu.build(model), "--input", given, "--output-dir=a/b/", "--json")
    files = [".._a_b.npy", ".._a_b-2.npy", "say__gr__e__.npy", "n" * 199 + ".npy"]
    outputs = json.loads(result.stdout)["outputs"]
    assert [output["name"] for output in outputs] == names
    assert [output["file"] for output in outputs] == [f"a/b/{file}" for file in files]
    assert sorted(path.name for path in (cpu.folder / "a/b").iterdir()) == sorted(files)
    for i, file in enumerate(files):
        assert_close(np.load(cpu.folder / "a/b" / file), np.float32([1, 2]) * (i + 2))
    assert "warning" in result.stderr


def test_no_output_is_written_unless_all_can_be(cpu):
    engine = cpu.build(parse("(float[2] x) => (y, z) { y = Relu(x) z = Neg(x) }"))
    (cpu.folder / "out/z.npy").mkdir(parents=True)
    (cpu.folder / "out/y.npy").write_text("from an earlier run")
    given = f"x={cpu.save_array(randn(2))}"
    cpu.refuse("run", engine, "--input", given, "--output-dir", "out", saying="z.npy")
    assert (cpu.folder / "out/y.npy").read_text() == "from an earlier run"


def test_top_ranks_values_and_passes_over_nan(cpu):
    x = np.float32([[1, np.nan, 7], [-2, 7, 3]])
    arguments = ["run", echo_engine(cpu, x), "--input", f"x={cpu.save_array(x)}"]
    output = json.loads(cpu.command(*arguments, "--top=3", "--json").stdout)["outputs"][0]
    assert [(entry["index"], entry["value"]) for entry in output["top"]] == [(2, 7), (4, 7), (5, 3)]
    assert output["file"] is None
    lines = cpu.command(*arguments, "--top=9").stdout.splitlines()
    ranked = [line.strip() for line in lines if "[" in line]
    assert ranked == ["[2] 7", "[4] 7", "[5] 3", "[0] 1", "[3] -2"]


def test_top_keeps_every_digit_of_an_integer(cpu):
    x = np.int64([1234567, 2**60 + 1])
    arguments = ["run", echo_engine(cpu, x), "--input", f"x={cpu.save_array(x)}", "--top=2"]
    output = json.loads(cpu.command(*arguments, "--json").stdout)["outputs"][0]
    assert [entry["value"] for entry in output["top"]] == [2**60 + 1, 1234567]
    assert "[0] 1234567\n" in cpu.command(*arguments).stdout
