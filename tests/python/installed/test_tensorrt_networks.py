"""Whole networks: parsed ones, precisions, the implicit batch, refitting and mistakes."""

import gc

import numpy as np
import pytest
import small_models
import thimble
import thimble.tensorrt as trt
from networks import Network, onnx_says, use_the_cpu
from small_models import LAYER, WEIGHTS, WIDE_WEIGHTS, parse, randn

Activation, Binary = trt.ActivationType, trt.ElementWiseOperation
CHAIN = parse(
    "(float[16, 64] x) => (float[16, 64] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, v) }",
    w=WIDE_WEIGHTS,
    v=WIDE_WEIGHTS.T.copy(),
)


@pytest.fixture
def on_the_cpu(monkeypatch):
    use_the_cpu(monkeypatch)


def layers_by_name(network):
    return {layer.name: layer for layer in network if layer.type != trt.LayerType.CONSTANT}


def test_layers_take_the_memory_and_give_the_bits_of_the_same_model(on_the_cpu):
    w, dense, scale, shift = randn(8, 8, 3, 3), randn(5, 8), randn(8, seed=1), randn(8, seed=2)
    model = parse(
        """(float[1, 8, 12, 12] x0) => (float[1, 5] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x0, w)
            b = BatchNormalization<epsilon = 0.0>(c, scale, shift, zeros, ones)
            s = Sigmoid(b) m = Mul(b, s) a = Add(m, x0) p = GlobalAveragePool(a) f = Flatten(p)
            g = Gemm<transB = 1>(f, dense) y = Relu(g)
        }""",
        **{"w": w, "dense": dense, "scale": scale, "shift": shift},
        **{"zeros": np.zeros(8, np.float32), "ones": np.ones(8, np.float32)},
    )
    n, value = Network(flags=0), randn(1, 8, 12, 12)
    x = n.input(value[0])
    y = n.add("convolution_nd", x, 8, (3, 3), w, padding_nd=(1, 1))
    y = n.add("scale", y, trt.ScaleMode.CHANNEL, shift, scale, np.ones(8, np.float32))
    y = n.add("elementwise", y, n.add("activation", y, Activation.SIGMOID), Binary.PROD)
    y = n.add(
        "pooling_nd", n.add("elementwise", y, x, Binary.SUM), trt.PoolingType.AVERAGE, (12, 12)
    )
    n.net.mark_output(n.add("activation", n.add("fully_connected", y, 5, dense), Activation.RELU))
    ours, theirs = n.build(), thimble.load(model, device="cpu")
    assert ours.memory.activations == theirs.memory.activations
    assert ours.memory.weights == theirs.memory.weights
    [[a], [b]] = (engine.run({"x0": value}).values() for engine in (ours, theirs))
    assert a.tobytes() == b.tobytes()


def test_a_shape_after_each_layer_takes_linear_time(on_the_cpu):
    """Quadratic time would be minutes."""
    n = Network()
    y = first = n.input(randn(1, 2))
    for _ in range(3000):
        y = n.add("shuffle", y, first_transpose=(1, 0))
    first.shape = (3, 4)
    assert y.shape == (3, 4)


# ---- Parsed networks ----


def test_a_parsed_network_has_its_layers_and_can_be_changed(on_the_cpu):
    n = Network(model=LAYER)
    layers = layers_by_name(n.net)
    kinds = [layer.type.name for layer in layers.values()]
    assert kinds == ["MATRIX_MULTIPLY", "ACTIVATION", "ELEMENTWISE", "REDUCE"]
    product, squares = layers["product"], layers["squares"]
    assert product.get_input(0) is n.net.get_input(0)
    assert (product.get_input(1).shape, product.get_output(0).shape) == ((8, 4), (-1, 4))
    squares.__class__ = trt.IElementWiseLayer
    assert squares.op == Binary.PROD

    x = n.feeds["rows"] = randn(3, 8)
    n.net.get_input(0).name = "rows"
    n.net.get_input(0).shape = x.shape
    y, total = n.net.get_output(0), n.net.get_output(1)
    n.net.unmark_output(y)
    n.net.unmark_output(total)
    squares.set_input(1, n.add("unary", n.net.get_input(0), trt.UnaryOperation.NEG))
    n.expect(total, -(x * x).sum(1))
    n.expect(product.get_output(0), x @ WEIGHTS)
    n.expect(n.add("reduce", y, trt.ReduceOperation.MAX, 1, False), (x @ WEIGHTS).clip(0).max(0))
    n.check()
    squares.op = Binary.SUM
    assert n.refuses("Change the model")


def test_a_subgraph_follows_a_tensor_that_it_captures(on_the_cpu):
    model = parse("""(bool c, float[2] x) => (float[2] y) {
        h = Abs(x)
        y = If(c) <then_branch = a () => (float[2] p) { p = Neg(h) },
                   else_branch = b () => (float[2] q) { q = Add(h, x) }>
    }""")
    n = Network(model=model)
    layers_by_name(n.net)["h"].get_output(0).name = "x"
    n.net.get_input(1).name = "given"
    engine, x = n.build(), np.float32([-1, 2])
    assert engine.run({"c": np.array(True), "given": x})["y"].tolist() == [-1, -2]
    assert engine.run({"c": np.array(False), "given": x})["y"].tolist() == [0, 4]


@pytest.mark.parametrize("is_isolated", [False, True])
def test_a_precision_keeps_a_layer_out_of_int8(on_the_cpu, monkeypatch, is_isolated):
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: is_isolated)
    n, x = Network(model=CHAIN), randn(16, 64)
    hidden = (x @ WIDE_WEIGHTS).clip(0)
    layers = layers_by_name(n.net)
    n.config.set_flag(trt.BuilderFlag.INT8)
    n.config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)

    def error():
        y, exact = n.build().run({"x": x})["y"], hidden @ WIDE_WEIGHTS.T
        return np.linalg.norm(y - exact) / np.linalg.norm(exact)

    assert n.net.get_input(0).set_dynamic_range(-4, 4)
    layers["r"].get_output(0).dynamic_range = (0, hidden.max())
    both = error()
    assert 0.002 < both < 0.03
    layers["y"].precision = trt.float16
    assert 0.002 < error() < both
    layers["h"].set_output_type(0, trt.float32)
    assert error() < 1e-5
    assert n.logger.lines == []


def test_a_precision_keeps_a_layer_out_of_fp16(on_the_cpu):
    n, x = Network(model=small_models.WIDE), randn(16, 64)
    n.config.set_flag(trt.BuilderFlag.FP16)
    assert abs(n.build().run({"x": x})["y"] - x @ WIDE_WEIGHTS).max() > 1e-3
    layers_by_name(n.net)["y"].precision = trt.float32
    assert abs(n.build().run({"x": x})["y"] - x @ WIDE_WEIGHTS).max() < 1e-4


def test_bytes_at_the_edges_go_by_their_ranges(on_the_cpu):
    n = Network()
    x = n.input(np.int8([-127, 10, 100]))
    x.dynamic_range = (-1.27, 1.27)
    y = n.add("activation", x, Activation.RELU)
    y.dtype = trt.int8
    n.expect(y, [0, 5, 50])
    assert n.refuses("needs a dynamic range")
    y.dynamic_range = (-2.54, 2.54)
    n.check()


# ---- The implicit batch ----


def test_an_implicit_batch_is_an_axis_before_all_that_layers_name(on_the_cpu):
    n, v = Network(flags=0), randn(3, 2, 4, 4)
    n.builder.max_batch_size = 4
    x, at = n.input(v, v.shape[1:]), np.int32([[1], [0], [1]])
    w, row = randn(2, 2, 1, 1), randn(1, 4, 4)

    def expect(tensor, value):
        n.expect(tensor, value, value.shape[1:])

    expect(n.add("convolution_nd", x, 2, (1, 1), w), onnx_says("Conv", v, w))
    assert n.net.has_implicit_batch_dimension
    rows = np.broadcast_to(row, (3, 1, 4, 4))
    expect(n.add("concatenation", [x, n.constant(row)]), np.concatenate([v, rows], 1))
    expect(n.constant(row), rows)
    expect(n.add("softmax", x), np.exp(v) / np.exp(v).sum(1, keepdims=True))
    expect(n.add("reduce", x, trt.ReduceOperation.SUM, 0b100, False), v.sum(3))
    y = n.add("shuffle", x, reshape_dims=(0, -1), second_transpose=(1, 0))
    expect(y, v.reshape(3, 2, 16).transpose(0, 2, 1))
    expect(n.add("slice", x, (1, 0, 1), (1, 2, 2), (1, 2, 1)), v[:, 1:, ::2, 1:3])
    expect(n.add("resize", x, scales=[1, 2, 1]), v.repeat(2, 2))
    expect(n.add("gather", x, n.constant([3, 0], np.int32), 1), v[:, :, [3, 0]])
    expect(n.add("gather", x, n.input(at, (1,)), 0), v[np.arange(3)[:, None], at])
    n.check()
    n.net.mark_output(n.add("shape", x))
    assert n.refuses("explicit batch")


def test_an_engine_hides_its_implicit_batch_and_is_refitted_under_its_context(driver, monkeypatch):
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: False)
    n, x = Network(flags=0), randn(4, 8, 1, 1)
    n.builder.max_batch_size = 4
    n.config.set_flag(trt.BuilderFlag.REFIT)
    n.net.mark_output(n.add("fully_connected", n.input(x[0]), 4, WEIGHTS.T, name="dense"))
    plan = n.plan()
    logger = n.logger
    del n
    gc.collect()
    engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
    assert (engine.max_batch_size, engine.get_binding_shape(1)) == (4, (4, 1, 1))
    context, bindings = engine.create_execution_context(), [driver.upload(x), driver.allocate(64)]

    def check(size, weights):
        assert context.execute(size, bindings)
        y = driver.read(bindings[1], (size, 4))
        np.testing.assert_allclose(y, x[:size, :, 0, 0] @ weights, atol=1e-5)

    check(3, WEIGHTS)
    assert not context.execute(5, bindings)
    assert logger.said("from 1 to 4")
    refitter = trt.Refitter(engine, logger)
    assert refitter.get_all() == (["dense"], [trt.WeightsRole.KERNEL])
    on_device = trt.Weights(trt.float32, driver.upload(-WEIGHTS.T.copy()), 32)
    assert refitter.set_weights("dense", trt.WeightsRole.KERNEL, on_device)
    assert not refitter.set_weights("dense", trt.WeightsRole.KERNEL, x[0])
    assert logger.said("needs 32 values")
    assert refitter.refit_cuda_engine()
    check(4, -WEIGHTS)
    assert len(engine.serialize()) == len(plan)


def test_another_model_refits_an_engine(driver, tmp_path):
    def model(weights, op_type="MatMul"):
        return parse(f"(float[8, 8] x) => (float[8, 4] y) {{ y = {op_type}(x, w) }}", w=weights)

    n, x = Network(model=model(WEIGHTS)), randn(8, 8)
    n.config.set_flag(trt.BuilderFlag.STRIP_PLAN)
    engine = n.builder.build_engine(n.net, n.config)
    refitter = trt.Refitter(engine, n.logger)
    reader = trt.OnnxParserRefitter(refitter, n.logger)
    assert refitter.set_named_weights("w", 3 * WEIGHTS)
    np.testing.assert_array_equal(refitter.get_named_weights("w").numpy(), 3 * WEIGHTS.ravel())
    assert not reader.refit_from_bytes(model(WEIGHTS, "Gemm"))
    assert not reader.refit_from_bytes(model(WEIGHTS[:, :2].copy()))
    assert 'differs from the engine\'s at "w"' in reader.get_error(1).desc()
    (tmp_path / "other.onnx").write_bytes(model(-WEIGHTS))
    assert reader.refit_from_file(tmp_path / "other.onnx")
    assert refitter.get_weights_prototype("w").size == 32
    assert refitter.refit_cuda_engine()

    # The refitted engine holds the new model.
    (tmp_path / "other.onnx").unlink()
    engine = trt.Runtime(n.logger).deserialize_cuda_engine(engine.serialize())
    assert trt.Refitter(engine, n.logger).refit_cuda_engine()
    y = driver.allocate(128)
    assert engine.create_execution_context().execute_v2([driver.upload(x), y])
    np.testing.assert_allclose(driver.read(y, (8, 4)), x @ -WEIGHTS, atol=1e-5)


# ---- Mistakes ----


def test_what_cannot_be_honoured_is_known_before_a_build(on_the_cpu):
    n = Network(model=CHAIN)
    n.config.set_quantization_flag(trt.QuantizationFlag.CALIBRATE_BEFORE_FUSION)
    assert n.builder.is_network_supported(n.net, n.config)
    n.config.set_device_type(n.net[1], trt.DeviceType.DLA)
    assert not n.builder.is_network_supported(n.net, n.config)
    assert n.logger.said("the DLA")
    n.config.reset_device_type(n.net[1])
    n.config.plugins_to_serialize = ["libmine.so"]
    assert n.refuses("never holds a library")
    n.config.reset()
    assert n.config.quantization_flags == 0
    assert n.plan()
    assert n.net.add_input("small", trt.fp8, (1,)) is None
    assert n.logger.said("cannot be FP8")


def test_a_mistake_names_its_layer_and_can_be_mended(on_the_cpu):
    n = Network()
    x = n.input(randn(1, 3, 4, 4))
    y = n.add("convolution_nd", x, 2, (3, 3), randn(2, 4, 3, 3), name="first")
    conv = n.last
    after = n.add("activation", y, Activation.RELU)
    assert n.refuses("no outputs")
    n.net.mark_output(after)
    assert n.refuses('"first"')
    conv.kernel = randn(19)
    assert after.shape == ()
    assert n.logger.said("kernel has 19 values, but needs a multiple of 18")
    conv.kernel = randn(2, 3, 3, 3)
    conv.stride_nd = (1, 1, 1)
    assert n.refuses("stride has 3 values")
    conv.stride_nd = (1, 1)
    conv.padding_mode = 9
    assert n.refuses("cannot be 9")
    conv.padding_mode = trt.PaddingMode.SAME_UPPER
    conv.set_input(0, after)
    assert n.refuses("its own output")
    conv.set_input(0, x)
    after.name = x.name
    assert n.refuses("rename one")
    after.name = "y"
    assert Network().net.add_identity(x) is None
    assert n.build().run(n.feeds)["y"].shape == after.shape == (1, 2, 4, 4)
    n.net.mark_output(n.add("slice", x, (0, 1, 0, 0), (1, 3, 4, 4), (1, 1, 1, 1)))
    assert n.refuses("reach")
