"""What the passes join into one step, and what they must leave apart. Each case is also run."""

import numpy as np
from cpu_support import Cases
from harness import parse, randint, randn, relative_error


def steps(device, model, inputs=None, *options):
    """Checks the result, and returns how many steps it took."""
    engine = device.build(model, *options)
    device.check(model, inputs, engine=engine, tolerance=1e-4)
    # A launch for long rows runs in place of its twin.
    return sum("if long" not in kernel for kernel in device.kernels_in(engine))


def test_bias_residual_and_activation_join_the_convolution(device):
    model = parse(
        """(float[1,8,9,9] x) => (y) {
            c = Conv<pads=[1,1,1,1]>(x, w, b)
            r = Add(c, x)
            s = Sigmoid(r)
            y = Mul(r, s)
        }""",
        w=randn(8, 8, 3, 3, scale=0.2),
        b=randn(8),
    )
    assert steps(device, model) == 1


def test_an_epilogue_reaches_through_a_reshape_that_divides_the_rows(device):
    model = parse(
        """(float[batch,length,40] x) => (y) {
            rows = Reshape(x, flat)
            a = Gemm(rows, w, b)
            shape = Shape(x)
            divided = Reshape(a, shape)
            r = Relu(divided)
            y = Add(r, x)
        }""",
        flat=np.array([-1, 40]),
        w=randn(40, 40),
        b=randn(40),
    )
    inputs = {"x": randn(3, 5, 40)}
    assert steps(device, model, inputs, "--profile", "x=1x1x40:3x5x40:4x9x40") == 1


def test_rows_that_are_divided_in_another_order_are_no_epilogue(device):
    model = parse(
        """(float[16,40] x) => (y) {
            a = Gemm(x, w)
            divided = Reshape(a, shape)
            t = Transpose<perm=[1,0,2]>(divided)
            y = Add(divided, t)
        }""",
        shape=np.array([4, 4, 12]),
        w=randn(40, 12),
    )
    assert steps(device, model) == 2


def test_a_result_that_is_read_elsewhere_ends_the_epilogue(device):
    model = parse(
        """(float[5,40] x) => (a, y) {
            a = MatMul(x, w)
            y = Relu(a)
        }""",
        w=randn(40, 12),
    )
    assert steps(device, model) == 3


def test_a_map_that_reads_out_of_place_is_no_epilogue(device):
    model = parse(
        """(float[40,40] x) => (y) {
            a = MatMul(x, w)
            t = Transpose(a)
            y = Add(a, t)
        }""",
        w=randn(40, 40),
    )
    assert steps(device, model) == 2


def test_padding_upsampling_and_concat_are_read_in_place(device):
    model = parse(
        """(float[1,8,5,6] x, float[1,8,10,12] skip) => (y) {
            up = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                        nearest_mode="floor">(x, , scales)
            both = Concat<axis=1>(skip, up)
            padded = Pad<mode="reflect">(both, pads)
            y = Conv(padded, w)
        }""",
        scales=[1.0, 1.0, 2.0, 2.0],
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
        w=randn(8, 16, 3, 3, scale=0.1),
    )
    assert steps(device, model) == 1


def test_softmax_is_one_step_at_any_length(device):
    model = parse("(float[n,t] x) => (y) { y = Softmax(x) }")
    assert steps(device, model, {"x": randn(3, 77)}) == 1


def test_a_layer_norm_that_is_written_out_is_one_step(device):
    model = parse(
        """(float[6,96] x) => (y) {
            mean = ReduceMean<axes=[1]>(x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes=[1]>(squares)
            shifted = Add(variance, epsilon)
            deviation = Sqrt(shifted)
            y = Div(centred, deviation)
        }""",
        two=2.0,
        epsilon=1e-5,
    )
    assert steps(device, model) == 1


def test_a_mean_and_a_variance_share_their_pass(device):
    model = parse(
        """(float[1,8,12,12] x) => (y) {
            c = Conv(x, w)
            y = InstanceNormalization(c, scale, bias)
        }""",
        w=randn(16, 8, 3, 3),
        scale=randn(16),
        bias=randn(16),
    )
    assert steps(device, model) == 3


def test_a_costly_map_is_not_computed_again_for_each_row(cpu):
    model = parse(
        """(float[50,70] x, float[70] v) => (y) {
            e = Erf(v)
            y = Mul(x, e)
        }"""
    )
    assert steps(cpu, model) == 2


def test_matmuls_of_two_branches_are_not_merged(cuda):
    model = parse(
        """(float[3,16] x, bool is_first) => (y) {
            y = If(is_first) <then_branch = one () => (float[3,8] a) { a = MatMul(x, first) },
                              else_branch = other () => (float[3,8] b) { b = MatMul(x, second) }>
        }""",
        first=randn(16, 8),
        second=randn(16, 8),
    )
    cuda.check(model, {"x": randn(3, 16), "is_first": np.array(False)})


def test_shape_arithmetic_takes_no_step(device):
    model = parse(
        """(float[n,t,12] x) => (y) {
            front = Shape<end=2>(x)
            target = Concat<axis=0>(front, heads)
            split = Reshape(x, target)
            y = Transpose<perm=[0,2,1,3]>(split)
        }""",
        heads=[3, -1],
    )
    assert steps(device, model, {"x": randn(2, 5, 12)}) == 1


def test_maps_work_in_place(cpu):
    model = parse(
        """(float[1,4,64,64] x) => (y) {
            c = Conv(x, widen)
            n = InstanceNormalization(c, scale, scale)
            y = Conv(n, narrow)
        }""",
        widen=randn(64, 4, 1, 1),
        scale=randn(64),
        narrow=randn(2, 64, 1, 1),
    )
    engine = cpu.build(model)
    cpu.check(model, engine=engine, tolerance=1e-4)
    one_tensor = 64 * 64 * 64 * 4
    assert cpu.inspect(engine, "--threads", 1)["memory"]["activations"] < 1.25 * one_tensor


def test_a_table_sliced_to_the_input_limits_its_length(device):
    model = parse(
        """(int64[n,t] ids) => (y) {
            length = Shape<start=1>(ids)
            places = Slice(positions, zero, length, zero)
            words = Gather(table, ids)
            y = Add(words, places)
        }""",
        positions=randn(20, 8),
        table=randn(50, 8),
        zero=[0],
    )
    engine = device.build(model)
    for length in (1, 20):
        device.check(model, {"ids": randint(0, 50, 2, length)}, engine=engine)
    device.refuse_run(engine, {"ids": randint(0, 50, 2, 21)}, saying="20")


def test_two_dynamic_sizes_broadcast_at_run_time(device):
    model = parse("(float[a,3] x, float[b,3] z) => (y) { y = Sub(x, z) }")
    engine = device.build(model)
    for rows in ((4, 4), (1, 4), (4, 1)):
        device.check(model, {"x": randn(rows[0], 3), "z": randn(rows[1], 3)}, engine=engine)
    device.refuse_run(engine, {"x": randn(2, 3), "z": randn(3, 3)}, saying="broadcast")


def test_a_variance_survives_a_large_mean_and_an_outlier(device):
    x = 1000 + randn(1, 2, 200, 200)
    x[..., 0, 0] = 0
    model = parse(
        "(float[1,2,200,200] x) => (y) { y = InstanceNormalization(x, one, zero) }",
        one=[1.0, 1.0],
        zero=[0.0, 0.0],
    )
    wide = x.astype(np.float64)
    deviation = np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5)
    expected = (wide - wide.mean((2, 3), keepdims=True)) / deviation
    assert relative_error(device.run(model, {"x": x})["y"], expected) < 1e-4


def test_parallel_residual_branches_hold_four_tensors(cpu):
    """As in a vocoder: the input, the sum so far, and a branch's middle and end."""
    cases = Cases()
    x = cases.conv(cases.input(1, 4, 20000), 4, 32, 1)
    total = None
    for taps in (3, 5, 7):
        y = x
        for dilation in (1, 3):
            window = {"pads": [taps // 2 * dilation] * 2, "dilations": [dilation]}
            y = cases.op("Add", cases.conv(cases.op("LeakyRelu", y), 32, 32, taps, **window), y)
        total = cases.op("Add", total, y) if total else y
    cases.output(cases.conv(total, 32, 1, 1))
    cases.check(cpu)
    plan = cpu.inspect(cpu.build(cases.model()), "--threads", 1)
    assert plan["memory"]["activations"] < 4.3 * 20000 * 32 * 4
