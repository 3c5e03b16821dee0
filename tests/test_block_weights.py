"""Weights of 4 or 8 bits in blocks: the operators, the option, and what an engine stores."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from blocks_support import BlockCases, int4, packed
from cuda_support import count, kernels_of
from harness import assert_close, parse, randint, randn, reference, relative_error, single

FORMS = [
    {"bits": 4, "block": 32, "half_scales": True},
    {"bits": 4, "block": 16, "zeros": "packed", "bias": True},
    {"bits": 4, "block": 128, "zeros": "float"},
    {"bits": 8, "block": 32, "bias": True},
    {"bits": 8, "block": 64, "zeros": "packed"},
    {"bits": 2, "block": 32, "zeros": "packed"},
]


def weight_bytes(thimble, engine):
    return thimble.inspect(engine)["memory"]["weights"]


def test_every_form_with_few_and_many_rows(cpu):
    cases = BlockCases()
    for rows, depth, columns in [(1, 256, 48), (2, 100, 21), (3, 16, 1), (37, 300, 70)]:
        x = cases.input(rows, depth)
        for form in FORMS:
            cases.output(cases.n_bits(x, depth, columns, **form))
    turned = cases.op("Transpose", cases.input(64, 2, 3), perm=[2, 1, 0])
    cases.output(cases.op("Transpose", cases.n_bits(turned, 64, 40), perm=[2, 0, 1]))
    cases.output(cases.op("Relu", cases.n_bits(cases.input(13000), 13000, 17)))
    x = cases.input(2, 96)
    for groups in (np.arange(96) // 32, np.arange(96) % 3, randint(0, 3, 96) // 2):
        cases.output(cases.n_bits(x, 96, 20, zeros="packed", groups=groups))
    expected = cases.expected()
    for variant, actual in cases.run(cpu).items():
        for name, value in expected.items():
            assert_close(actual[name], value, name=f"{name} with {variant}")


def test_an_input_is_rounded_in_groups_where_the_model_allows_it(cpu):
    cases = BlockCases()
    for rows, depth, columns in [(1, 256, 48), (5, 100, 21), (70, 320, 150)]:
        x = cases.given(randn(rows, depth) * 10.0 ** (np.arange(depth, dtype=np.float32) // 32 % 3))
        for form in FORMS:
            if form["block"] > 16:
                cases.output(cases.n_bits(x, depth, columns, accuracy_level=4, **form))
    rounded = {}
    for name, x in cases.inputs.items():
        groups = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
        largest = np.abs(groups).max(-1, keepdims=True)
        steps = np.rint(groups * (127 / largest)) * (largest / 127)
        rounded[name] = steps.reshape(len(x), -1)[:, : x.shape[1]].copy()
    expected = cases.expected(rounded)
    for variant, actual in cases.run(cpu).items():
        for name, value in expected.items():
            assert_close(actual[name], value, name=f"{name} with {variant}")


def test_a_layer_agrees_with_onnx_runtime(cpu):
    cases = BlockCases()
    x = cases.input(2, 3, 64)
    layer = lambda *sizes: cases.n_bits(*sizes, zeros="packed", accuracy_level=4)  # noqa: E731
    y = cases.output(cases.feed_forward(x, 64, 96, layer))
    actual = cpu.run(cases.model(), cases.inputs)[y]
    assert relative_error(actual, reference(cases.model(), cases.inputs)[y]) < 2e-3


@pytest.mark.parametrize("level", [0, 4])
def test_a_row_that_is_not_finite_spoils_only_itself(cpu, level):
    cases = BlockCases()
    x = randn(2, 2, 64)
    x[0, 0, 3], x[1, 0] = np.nan, 0
    y = cases.output(cases.n_bits(cases.given(x), 64, 16, accuracy_level=level))
    for actual in cases.run(cpu).values():
        assert np.isnan(actual[y][0, 0]).all()
        assert not actual[y][1, 0].any()
        assert np.isfinite(actual[y][:, 1]).all()


def test_the_standard_operators_keep_their_weights_packed(device):
    cases = BlockCases()
    x = cases.input(2, 256)

    def scales(*shape):
        return cases.constant(randn(*shape, scale=0.02))

    def dequantize(codes, *parameters, **attributes):
        return cases.op("DequantizeLinear", cases.constant(codes), *parameters, **attributes)

    zeros = cases.constant(int4(4, 128, signed=False))
    by_depth = {"axis": 0, "block_size": 64}
    rows = dequantize(int4(128, 256), scales(128, 8), axis=1, block_size=32)
    for weights in (
        dequantize(int4(256, 128, signed=False), scales(4, 128), zeros, **by_depth),
        dequantize(int4(256, 128), scales(128), axis=1),
        dequantize(randint(-128, 128, 256, 64, dtype=np.int8), scales(4, 64), **by_depth),
    ):
        cases.output(cases.op("MatMul", x, weights))
    cases.output(cases.op("Gemm", x, rows, transB=1))
    cases.output(cases.op("Gather", rows, cases.given(np.array([5, 127, -2]))))
    engine = device.build(cases.model())
    device.check(cases.model(), cases.inputs, engine=engine)
    assert weight_bytes(device, engine) < 4 * 256 * 128 * 0.65


def test_other_uses_of_4_bit_tensors(cpu):
    cases = BlockCases()
    odd = cases.constant(int4(3, 7))
    for scale, attributes in [(randn(3, 3), {"block_size": 3}), (randn(7), {}), (randn(), {})]:
        weights = cases.op("DequantizeLinear", odd, cases.constant(scale), **attributes)
        cases.output(cases.op("MatMul", cases.input(2, 3), weights))
    step, zero = cases.constant(0.1), cases.constant(np.array(3, ml_dtypes.uint4))
    x = cases.input(100)
    for codes, parameters in [
        (cases.op("QuantizeLinear", x, step, zero), [step, zero]),
        (cases.op("QuantizeLinear", x, step, output_dtype=onnx.TensorProto.INT4), [step]),
    ]:
        cases.output(cases.op("DequantizeLinear", codes, *parameters))
    cpu.check(cases.model(), cases.inputs)
    cases.output(codes)
    cpu.refuse_build(cases.model(), saying=["output", "int4"])


def test_gathering_from_blocks(device):
    cases = BlockCases()
    ids = cases.given(np.array([[3, 0], [-1, 17]]))
    codes, points = randint(0, 16, 40, 96), randint(0, 16, 40, 3)
    for data, zeros, shape, attributes in [
        (packed(codes, 4), None, (40, 3), {}),
        (packed(codes, 4), packed(points, 4), (40, 3), {}),
        (packed(codes, 8), packed(points, 8), (40, 3), {"bits": 8}),
        (int4(40, 96), int4(40, 3), (40, 3), {}),
        (int4(40, 3, 20, signed=False), None, (2, 3, 20), {"quantize_axis": 0, "gather_axis": 2}),
    ]:
        inputs = [cases.constant(data), ids, cases.constant(randn(*shape))]
        inputs += [] if zeros is None else [cases.constant(zeros)]
        cases.output(
            cases.op("com.microsoft.GatherBlockQuantized", *inputs, block_size=32, **attributes)
        )
    device.check(cases.model(), cases.inputs)


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"K": 96}, "K, N, bits and block_size"),
        ({"bits": 3}, "3 bits"),
        ({"block_size": 24}, "block_size"),
        ({"weight_prepacked": 1}, "weight_prepacked"),
    ],
)
def test_a_wrong_matmul_is_refused(cpu, changes, saying):
    cases = BlockCases()
    cases.output(cases.n_bits(cases.input(1, 64), 64, 8))
    attributes = cases.nodes[-1].attribute
    kept = [attribute for attribute in attributes if attribute.name not in changes]
    del attributes[:]
    attributes.extend([*kept, *(onnx.helper.make_attribute(*pair) for pair in changes.items())])
    cpu.refuse_build(cases.model(), saying=saying)


# ---- Tied embeddings ----


def tied_in_blocks():
    cases = BlockCases()
    words = cases.constant(packed(randint(0, 16, 1000, 4, 32), 4))
    scales = cases.constant(randn(1000, 4, scale=0.1))
    table = cases.op("Reshape", words, cases.constant([1000, 64]))
    ids = cases.given(np.array([[999, 0, 17]]))
    x = cases.op("com.microsoft.GatherBlockQuantized", table, ids, scales, block_size=32)
    cases.output(
        cases.op("com.microsoft.MatMulNBits", x, words, scales, K=128, N=1000, block_size=32)
    )
    return cases


def test_a_table_in_blocks_is_stored_once(device):
    cases = tied_in_blocks()
    engine = device.build(cases.model())
    device.check(cases.model(), cases.inputs, engine=engine)
    assert weight_bytes(device, engine) < 1.05 * 1000 * (64 + 4 * 4)


TIED = {
    "transposed for the matmul": "w = Transpose(a) x = Gather(a, ids) y = MatMul(x, w)",
    "transposed for the table": "t = Transpose(b) x = Gather(t, ids) y = MatMul(x, b)",
    "copied": "x = Gather(a, ids) y = MatMul(x, b)",
}


def tied(spelling, table, columns):
    return parse(f"(int64[3] ids) => (y) {{ {TIED[spelling]} }}", a=table, b=columns.T.copy())


@pytest.mark.parametrize("spelling", TIED)
def test_a_table_of_floats_is_stored_once(device, spelling):
    table, inputs = randn(520, 128), {"ids": np.array([519, 0, 17])}
    model = tied(spelling, table, table)
    engine = device.build(model)
    device.check(model, inputs, engine=engine)
    assert weight_bytes(device, engine) < 1.05 * table.nbytes
    for weights, size, error in [("int8", 1.06, 0.02), ("int4", 0.57, 0.15)] * (
        device.name == "cpu"
    ):
        engine = device.build(model, "--weights", weights)
        assert (
            relative_error(device.run(engine, inputs)["y"], reference(model, inputs)["y"]) < error
        )
        assert weight_bytes(device, engine) < 1.05 * size * table.size


def test_a_table_that_differs_is_not_tied(cpu):
    table = randn(520, 128)
    other = table.copy()
    other[17, :2] = table[17, 1::-1]
    cpu.check(tied("copied", table, other), {"ids": np.array([519, 0, 17])})


# ---- The option ----


def test_int4_rounds_better_than_to_the_largest_weight(cpu):
    weights = randn(100, 50) * np.float32(10) ** randint(-9, 4, 50).astype(np.float32)
    weights[:, 7] = 0
    inputs = {"x": np.eye(100, dtype=np.float32)}
    blocks = np.pad(weights, [(0, 28), (0, 0)]).reshape(4, 32, 50)
    step = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8 + 1e-30
    plain = (np.rint(blocks / step).clip(-8, 7) * step).reshape(128, 50)[:100]
    sizes = np.abs(weights).max(0) + 1e-30
    for model in (
        single("MatMul", inputs, {"w": weights}),
        single("Gemm", inputs, {"w": weights.T.copy()}, transB=1),
    ):
        engine = cpu.build(model, "--weights", "int4")
        assert cpu.inspect(engine)["int4_weights"]
        error = relative_error(cpu.run(engine, inputs)["y"] / sizes, weights / sizes)
        assert 0.05 < error < relative_error(plain / sizes, weights / sizes)


def test_int4_leaves_convolutions_8_bits_and_kept_layers_floats(cpu):
    cases = BlockCases()
    x = cases.op("Flatten", cases.conv(cases.input(1, 16, 4, 4), 16, 16, 3, 3))
    kept = cases.linear(x, 64, 64)
    cases.output(cases.linear(kept, 64, 64))
    options = ["--weights", "int4", "--keep-fp32", kept]
    engine = cpu.build(cases.model(), *options)
    kernels = kernels_of(cpu, engine)
    assert (count(kernels, "int8 weights"), count(kernels, "int4 weights")) == (1, 1)
    cpu.verify(cases.model(), engine, cases.inputs)


def test_siblings_are_merged(cpu):
    cases = BlockCases()
    x = cases.input(1, 64)
    parts = [cases.n_bits(x, 64, n, zeros="packed", bias=n == 8) for n in (32, 8, 24)]
    cases.output(cases.op("Concat", *parts, axis=1))
    engine = cpu.build(cases.model())
    cpu.check(cases.model(), cases.inputs, engine=engine)
    assert count(kernels_of(cpu, engine), "matmul") == 1


def test_a_budget_cuts_and_streams_packed_weights(device):
    cases = BlockCases()
    x = cases.input(1, 1024)
    cases.output(cases.n_bits(x, 1024, 2000, zeros="packed", bias=True))
    threads = ["--threads", "1"] if device.name == "cpu" else []
    engine = device.build(cases.model(), "--budget", "900KiB", *threads)
    device.check(cases.model(), cases.inputs, *threads, engine=engine, expected=cases.expected())
    assert count(kernels_of(device, engine), "int4 weights") > 1
    assert engine.stat().st_size < 2000 * 1024
