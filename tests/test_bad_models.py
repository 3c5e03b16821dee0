"""Files that are not ONNX, damaged or invalid models, and odd ones that must still work."""

import subprocess

import numpy as np
import onnx
import pytest
from harness import PROGRAM, make_model, node, parse, randn, single
from onnx import TensorProto, helper, numpy_helper


def small_model():
    return parse(
        "(float[2,3] x) => (y) { product = MatMul(x, w) y = Softmax<axis = 1>(product) }",
        w=randn(3, 30),
    )


def write(program, content):
    path = program.new_path(".onnx")
    path.write_bytes(content)
    return path


def varint(number):
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field_head(number, size):
    return varint(number << 3 | 2) + varint(size)


def field(number, payload):
    return field_head(number, len(payload)) + payload


# ---- Files ----

FOREIGN = {
    "empty": (b"", "is empty"),
    "text": (b"Entry not found\n", "not an ONNX model"),
    "zeros": (bytes(100), "not an ONNX model"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(40), "not an ONNX model"),
    "tensor": (numpy_helper.from_array(np.ones((2, 3))).SerializeToString(), "not an ONNX model"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "tensorrt": (b"ftrt" + bytes(60), "TensorRT engine"),
    "checkpoint": (b"PK\x03\x04" + bytes(60), "torch.onnx.export"),
    "pickle": (b"\x80\x02\x8a\x0a" + bytes(60), "torch.onnx.export"),
    "page": (b"<!DOCTYPE html><html></html>", "web page"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(60), "TensorFlow Lite"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named(cpu, kind):
    content, diagnosis = FOREIGN[kind]
    path = write(cpu, content)
    cpu.refuse_build(path, saying=[path.name, diagnosis])


def test_an_engine_is_not_a_model(cpu):
    engine = cpu.build(small_model())
    cpu.refuse_build(write(cpu, engine.read_bytes()), saying="engine")


def test_a_file_cut_anywhere_is_called_cut_short(cpu):
    whole = small_model().SerializeToString()
    for length in [*range(2, 8), *range(8, len(whole), 41), *range(len(whole) - 7, len(whole))]:
        cpu.refuse_build(write(cpu, whole[:length]), saying="cut short")


def test_a_changed_byte_builds_or_is_refused(cpu):
    model = parse(
        """(float[1,2,n,6] x) => (y) {
            a = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, w)
            b = MaxPool<kernel_shape = [2, 2]>(a)
            c = Reshape(b, shape)
            y = Gather<axis = 1>(c, index)
        }""",
        w=randn(1, 2, 1, 1),
        shape=[0, -1],
        index=[1],
    )
    whole = model.SerializeToString()
    random = np.random.default_rng(0)
    statuses = set()
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= int(random.integers(1, 256))
        command = [PROGRAM, "build", write(cpu, damaged), "--device", "cpu", "-o", "engine"]
        result = subprocess.run(
            command, cwd=cpu.folder, env=cpu.environment, capture_output=True, check=False
        )
        statuses.add(result.returncode)
    assert statuses == {0, 1}


def test_endless_nesting_is_refused(cpu):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))  # a node, its attribute, and that one's graph
    cpu.refuse_build(write(cpu, b"\x08\x08" + field(7, graph)), saying="too deeply")


def test_a_file_over_four_gigabytes(cpu):
    """The weights come after a hole that takes no room on disk, in a field that nothing reads."""
    model = small_model()
    graph = model.graph.SerializeToString()
    rest = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    hole = 2**32 + 5
    path = cpu.new_path(".onnx")
    with path.open("wb") as file:
        file.write(rest.SerializeToString() + field_head(6, hole))
        file.seek(hole, 1)
        file.write(field(7, graph))
    engine = cpu.build(path)
    path.unlink()
    cpu.check(model, engine=engine)


# ---- Tensors ----


def model_returning(*tensors):
    outputs = [f"{tensor.name}_out" for tensor in tensors]
    nodes = [node("Identity", tensor.name, f"{tensor.name}_out") for tensor in tensors]
    model = make_model(nodes, {}, outputs)
    model.graph.initializer.extend(tensors)
    return model


def test_elements_in_typed_fields(cpu):
    dtypes = [np.float16, np.float32, np.float64, bool, np.int8, np.int16, np.int32, np.int64]
    dtypes += [np.uint8, np.uint16, np.uint32, np.uint64]
    arrays = {np.dtype(dtype).name: np.arange(-40, 40).astype(dtype) for dtype in dtypes}
    tensors = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), [80], array)
        for name, array in arrays.items()
    ]
    assert not any(tensor.raw_data for tensor in tensors)
    expected = {f"{name}_out": array for name, array in arrays.items()}
    cpu.check(model_returning(*tensors), {}, expected=expected)


def test_floats_that_are_not_packed(cpu):
    model = model_returning(TensorProto(name="w"))
    del model.graph.initializer[:]
    values = np.float32([1.5, -2, 7])
    tensor = TensorProto(name="w", data_type=1, dims=[3]).SerializeToString()
    tensor += b"".join(varint(4 << 3 | 5) + value.tobytes() for value in values)
    path = write(cpu, model.SerializeToString() + field(7, field(5, tensor)))
    np.testing.assert_array_equal(cpu.run(path, {})["w_out"], values)


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "3 elements"),
        ({"dims": [3], "float_data": [1, 2, 3, 4]}, "3 elements"),
        ({"dims": [2**40], "data_type": 7, "int64_data": [1]}, "elements"),
        ({"dims": [2], "data_type": 7, "int64_data": [1, 2, 3]}, "2 elements"),
        ({"dims": [-1]}, "impossible shape"),
        ({"dims": [2**40, 2**40]}, "impossible shape"),
        ({"dims": [1] * 9, "float_data": [1]}, "rank 8"),
        ({"dims": [1], "data_type": 8, "string_data": [b"a"]}, "string"),
        ({"dims": [2], "data_type": 23, "raw_data": b"a"}, "float4e2m1"),
        ({"dims": [3], "data_type": 22, "raw_data": b"a"}, "3 elements"),
    ],
)
def test_a_bad_tensor_is_named(cpu, fields, saying):
    tensor = TensorProto(**({"name": "weight", "data_type": 1} | fields))
    cpu.refuse_build(model_returning(tensor), saying=['"weight"', saying])


def with_external_weights(program, location):
    """The path of a model in a folder of its own, the same model whole, and its weights' bytes."""
    whole = small_model()
    model = onnx.ModelProto()
    model.CopyFrom(whole)
    weights = model.graph.initializer[0]
    content = bytes(16) + weights.raw_data
    onnx.external_data_helper.set_external_data(weights, location, 16, len(weights.raw_data))
    weights.ClearField("raw_data")
    path = program.folder / "model" / "model.onnx"
    (path.parent / "parts").mkdir(parents=True)
    path.write_bytes(model.SerializeToString())
    return path, whole, content


def test_external_weights_with_a_length_of_0_have_that_of_their_shape(cpu):
    path, whole, content = with_external_weights(cpu, "weights.bin")
    (path.parent / "weights.bin").write_bytes(content)
    model = onnx.load(path, load_external_data=False)
    (length,) = (
        entry for entry in model.graph.initializer[0].external_data if entry.key == "length"
    )
    length.value = "0"
    path.write_bytes(model.SerializeToString())
    cpu.check(whole, engine=cpu.build(path))


def test_external_weights(cpu):
    path, whole, content = with_external_weights(cpu, "parts/weights.bin")
    cpu.refuse_build(path, saying=["weights.bin", "copy that file"])
    (path.parent / "parts/weights.bin").write_bytes(content[:-1])
    cpu.refuse_build(path, saying=["weights.bin", "cut short"])
    (path.parent / "parts/weights.bin").write_bytes(content)
    cpu.check(whole, engine=cpu.build(path))


@pytest.mark.parametrize("location", ["../model.bin", "parts/../../model.bin", "link", "absolute"])
def test_external_weights_never_come_from_outside(cpu, location):
    outside = cpu.folder / "model.bin"
    path, _, content = with_external_weights(
        cpu, str(outside) if location == "absolute" else location
    )
    outside.write_bytes(content)
    (path.parent / "link").symlink_to(outside)
    cpu.refuse_build(path, saying="outside the model's folder")


def test_a_model_and_its_weights_may_both_be_links_into_a_store(cpu):
    path, whole, content = with_external_weights(cpu, "weights.bin")
    store = cpu.folder / "store"
    store.mkdir()
    path.rename(store / "1")
    (store / "2").write_bytes(content)
    path.symlink_to(store / "1")
    (path.parent / "weights.bin").symlink_to(store / "2")
    cpu.check(whole, engine=cpu.build(path))


# ---- Graphs ----


def test_an_untidy_graph_works(cpu):
    tidy = small_model()
    model = onnx.ModelProto()
    model.CopyFrom(tidy)
    graph = model.graph
    graph.node.reverse()
    graph.node.append(node("NoSuchOperator", "x", "unused"))
    graph.input.append(helper.make_tensor_value_info("w", 1, [3, 30]))
    graph.value_info.append(helper.make_tensor_value_info("product", 7, [9]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [1, 1, 1]))
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    model.opset_import[0].domain = "ai.onnx"
    x = randn(5, 3)
    tidy.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    cpu.check(tidy, {"x": x}, engine=cpu.build(model))


@pytest.mark.parametrize("dim", [None, -1, "?"])
def test_unnamed_axes_are_independent(cpu, dim):
    x = randn(2, 5)
    model = single("Transpose", {"x": [dim, dim]})
    cpu.check(model, {"x": x}, engine=cpu.build(model), expected={"y": x.T})


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        ("y = Add(x, nowhere)", '"nowhere"'),
        ("z = Relu(x)", '"y"'),
        ("y = Relu(x) y = Neg(x)", "already defines"),
        ("a = Add(x, y) y = Relu(a)", "cycle"),
    ],
)
def test_a_broken_graph_is_refused(cpu, body, saying):
    cpu.refuse_build(parse(f"(float[2] x) => (float[2] y) {{ {body} }}"), saying=saying)


def test_all_unsupported_operators_are_listed_at_once(cpu):
    nodes = [node("StringNormalizer", f"t{i}", f"t{i + 1}", name=f"finder{i}") for i in range(5)]
    branch = helper.make_graph(
        [node("RegexFullMatch", "t5", "u", name="deep")],
        "g",
        [],
        [helper.make_empty_tensor_value_info("u")],
    )
    nodes.append(node("If", "flag", "v", then_branch=branch, else_branch=branch))
    nodes.append(node("Gelu", "v", "w", name="early"))
    nodes.append(node("Relu", "w", "y", name="custom", domain="com.example"))
    model = make_model(nodes, {"t0": [2], "flag": np.array(True)})
    listed = ['StringNormalizer: nodes "finder0"', "and 2 more", 'RegexFullMatch: nodes "deep"']
    listed += ['Gelu at opset 17: node "early"', 'com.example.Relu: node "custom"']
    cpu.refuse_build(model, saying=listed)


def test_an_opset_from_the_future_is_refused(cpu):
    model = small_model()
    model.opset_import[0].version = 99
    cpu.refuse_build(model, saying=["opset 99", "older opset"])


def test_inputs_that_are_not_supported(cpu):
    model = single("Identity", {"x": [2]})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.STRING, [2]))
    cpu.refuse_build(model, saying=['"x"', "string"])
    model.graph.input[0].CopyFrom(helper.make_tensor_sequence_value_info("x", 1, [2]))
    cpu.refuse_build(model, saying=['"x"', "not a tensor"])
    cpu.refuse_build(single("Identity", {"x": [1] * 9}), saying=['"x"', "rank 9"])


# ---- Functions ----

HEADER = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
LOCAL = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def test_functions_are_written_out(cpu):
    model = onnx.parser.parse_model(f"""{HEADER}
        main (float[n] x) => (float[n] y) {{
            t = local.Twice<slope = 0.5>(x)
            u = local.Leaky(t)
            y = local.Leaky<alpha = 2.0>(u, top)
            top = Constant<value_float = 0.25>()
        }}
        {LOCAL} Leaky<alpha: float = 0.3>(x, limit) => (y) {{
            t = LeakyRelu<alpha: float = @alpha>(x)
            y = Clip(t, "", limit)
        }}
        {LOCAL} Twice<slope>(x) => (y) {{
            t = local.Leaky<alpha: float = @slope>(x)
            y = local.Leaky<alpha: float = @slope>(t)
        }}""")
    cpu.check(model, {"x": [-1.0, 0.1, 3.0]}, expected={"y": np.float32([-0.15, 0.1, 0.25])})


def test_a_reference_outside_a_function_is_refused(cpu):
    model = parse("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha: float = @slope>(x) }")
    cpu.refuse_build(model, saying=['"alpha"', "function"])


def test_a_function_that_calls_itself_is_refused(cpu):
    model = onnx.parser.parse_model(f"""{HEADER}
        main (float[2] x) => (float[2] y) {{ y = local.Again(x) }}
        {LOCAL} Again(x) => (y) {{ y = local.Again(x) }}""")
    cpu.refuse_build(model, saying="call themselves")


def test_functions_that_stand_for_too_many_nodes_are_refused(cpu):
    text = f"{HEADER} main (float[2] x) => (float[2] y) {{ y = local.F40(x) }}"
    text += f"{LOCAL} F0(x) => (y) {{ y = Identity(x) }}"
    for level in range(40):
        text += f"{LOCAL} F{level + 1}(x) => (y) {{ t = local.F{level}(x) y = local.F{level}(t) }}"
    cpu.refuse_build(onnx.parser.parse_model(text), saying=["written out", "limit of 262144"])


# ---- Nodes ----

IMAGE = {"x": [1, 4, 6, 6]}
KERNEL = {"w": np.ones((2, 4, 3, 3), np.float32)}
INVALID_NODES = [
    ("Add", {}, {}, "input 1 is missing"),
    ("Relu", {"extra": 1.0}, {}, "at most 1"),
    ("Add", {"b": 1}, {}, "add a Cast"),
    ("Add", {"b": [1.0, 2.0]}, {}, "broadcast"),
    ("And", {"b": 1.0}, {}, "bool"),
    ("Relu", {}, {"alpha": 0.5}, '"alpha" is not supported'),
    ("Softmax", {}, {"axis": 4}, "axis 4 is out of range"),
    ("Softmax", {}, {"axis": 1.0}, "must be an integer"),
    ("ArgMax", {}, {"keepdims": 2}, "0 or 1"),
    ("Cast", {}, {}, '"to" is missing'),
    ("Cast", {}, {"to": 17}, "float8"),
    ("Clip", {"low": [1.0, 2.0]}, {}, "one element"),
    ("Reshape", {"shape": [5, -1]}, {}, "numbers of elements"),
    ("Reshape", {"shape": [-1, -1]}, {}, "more than once"),
    ("Reshape", {"shape": [-2, -72]}, {}, "would be -2"),
    ("Reshape", {"shape": [1] * 8 + [144]}, {}, "rank 9"),
    ("Reshape", {"shape": [144.0]}, {}, "integer type"),
    ("Expand", {"shape": [2**40, 1, 1, 1]}, {}, "limit"),
    ("Squeeze", {"axes": [1]}, {}, "squeezed"),
    ("Unsqueeze", {"axes": [0, -6]}, {}, "twice"),
    ("Transpose", {}, {"perm": [1, 0]}, "perm"),
    ("Slice", {"a": [0], "b": [1], "axes": [0], "steps": [0]}, {}, "step"),
    ("Slice", {"a": [0, 0], "b": [1]}, {}, "ends"),
    ("Split", {"sizes": [3]}, {"axis": 1}, "sum of the parts"),
    ("Concat", KERNEL, {"axis": 0}, "must be equal"),
    ("Pad", {"pads": [1, 1]}, {}, "pads"),
    ("Pad", {"pads": [0] * 8}, {"mode": "mirror"}, "constant, reflect, edge, wrap"),
    ("Gather", {"index": 4}, {"axis": 1}, "index"),
    ("MatMul", {"b": np.ones((5, 2), np.float32)}, {}, "6 and 5"),
    ("Gemm", KERNEL, {}, "rank 2"),
    ("Einsum", {}, {"equation": "ab->c"}, "equation"),
    ("Conv", KERNEL, {"group": 2}, "channels"),
    ("Conv", KERNEL, {"strides": [0, 1]}, "strides"),
    ("Conv", KERNEL, {"kernel_shape": [2, 2]}, "kernel_shape"),
    ("Conv", KERNEL, {"dilations": [4, 4]}, "kernel"),
    ("Conv", KERNEL | {"b": [1.0]}, {}, "input 2"),
    ("ConvTranspose", KERNEL, {}, "channels"),
    ("MaxPool", {}, {}, "kernel_shape"),
    ("Resize", {}, {}, "scales or sizes"),
    ("Resize", {"roi": None, "scales": [1.0, 1.0, 0.0, 1.0]}, {}, "scale"),
    ("InstanceNormalization", {"scale": [1.0], "bias": [1.0]}, {}, "input 1"),
]


@pytest.mark.parametrize(
    ("operator", "constants", "attributes", "saying"),
    INVALID_NODES,
    ids=[f"{case[0]}-{case[-1]}" for case in INVALID_NODES],
)
def test_an_invalid_node_is_named(cpu, operator, constants, attributes, saying):
    model = single(operator, IMAGE, constants, name="culprit", **attributes)
    cpu.refuse_build(model, saying=['node "culprit"', saying])
