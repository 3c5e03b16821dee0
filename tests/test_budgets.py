"""Budgets: each means of saving memory gives the same results, within the bytes promised."""

import re

import pytest
from harness import make_model, node, parse, randint, randn, reference, relative_error

KIB = 1024


def weights(*shape):
    fan_in = 1
    for size in shape[1:]:
        fan_in *= size
    return randn(*shape, scale=(2 / fan_in) ** 0.5)


def encoder_decoder(shape):
    """Strides, pooling, both kinds of upsampling, and a skip connection over them all."""
    return parse(
        f"""(float[{shape}] x) => (y) {{
            a = Conv<pads=[1,1,1,1]>(x, first)
            skip = Relu(a)
            b = Conv<pads=[1,1,1,1], strides=[2,2]>(skip, down)
            c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
            d = Conv<pads=[2,2,2,2], dilations=[2,2], group=16>(c, depthwise)
            e = ConvTranspose<strides=[2,2]>(d, up)
            f = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                       nearest_mode="floor">(e, , scales)
            g = Concat<axis=1>(skip, f)
            h = Conv<pads=[1,1,1,1]>(g, mix)
            i = Conv<pads=[1,1,1,1]>(h, again)
            y = Conv(i, last)
        }}""",
        first=weights(16, 1, 3, 3),
        down=weights(16, 16, 3, 3),
        depthwise=weights(16, 1, 3, 3),
        up=weights(16, 16, 2, 2),
        scales=[1.0, 1.0, 2.0, 2.0],
        mix=weights(16, 32, 3, 3),
        again=weights(16, 16, 3, 3),
        last=weights(1, 16, 1, 1),
    )


def memory_of(device, engine):
    return device.inspect(engine, "--threads", 2)["memory"]


def assert_computes(device, engine, model, inputs, precision="fp32"):
    actual = device.run(engine, inputs)
    for name, expected in reference(model, inputs).items():
        assert relative_error(actual[name], expected) < (1e-5 if precision == "fp32" else 3e-3)


def build_with_share(device, model, part, share, *options):
    """Builds with a budget that leaves this share of one part of the unbudgeted memory."""
    plain = memory_of(device, device.build(model, *options))
    budget = int(plain["total"] - (1 - share) * plain[part])
    engine = device.build(model, "--budget", budget, *options)
    assert memory_of(device, engine)["total"] <= budget
    return engine


@pytest.mark.parametrize(("share", "precision"), [(0.6, "fp32"), (0.3, "fp32"), (0.5, "fp16")])
def test_bands_cross_strides_skips_and_upsampling(device, share, precision):
    model = encoder_decoder("1,1,236,48")
    engine = build_with_share(device, model, "activations", share, "--precision", precision)
    assert_computes(device, engine, model, {"x": randn(1, 1, 236, 48)}, precision)


def test_a_budget_holds_at_every_allowed_shape(device):
    model = encoder_decoder("n,1,h,w")
    profile = ("--profile", "x=1x1x4x4:1x1x64x32:2x1x200x40")
    engine = build_with_share(device, model, "activations", 0.35, *profile)
    largest = memory_of(device, engine)["total"]
    for shape in ((1, 1, 4, 4), (2, 1, 52, 12), (1, 1, 196, 40), (2, 1, 200, 40)):
        dims = "x".join(map(str, shape))
        report = device.inspect(engine, "--shape", f"x={dims}", "--threads", 2)
        assert report["memory"]["total"] <= largest
        assert_computes(device, engine, model, {"x": randn(*shape)})


def test_a_batch_is_split_across_global_pooling(device):
    model = parse(
        """(float[n,2,12,12] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, widen)
            mean = GlobalAveragePool(a)
            gate = Sigmoid(mean)
            b = Mul(a, gate)
            c = Conv(b, mix)
            y = GlobalMaxPool(c)
        }""",
        widen=weights(64, 2, 3, 3),
        mix=weights(64, 64, 1, 1),
    )
    profile = ("--profile", "x=1x2x12x12:8x2x12x12:31x2x12x12")
    engine = build_with_share(device, model, "activations", 0.2, *profile)
    for batch in (1, 14, 31):
        assert_computes(device, engine, model, {"x": randn(batch, 2, 12, 12)})


def test_statistics_of_a_whole_picture_take_two_passes(device):
    model = parse(
        """(float[1,1,160,64] x) => (y) {
            padded = Pad<mode="reflect">(x, pads)
            a = Conv(padded, widen)
            b = InstanceNormalization(a, scale, bias)
            c = Pad<mode="reflect">(b, pads)
            y = Conv(c, narrow)
        }""",
        pads=[0, 0, 2, 2, 0, 0, 2, 2],
        widen=weights(32, 1, 5, 5),
        scale=randn(32),
        bias=randn(32),
        narrow=weights(1, 32, 5, 5),
    )
    engine = build_with_share(device, model, "activations", 0.4)
    assert_computes(device, engine, model, {"x": 3 + randn(1, 1, 160, 64)})


def test_interpolation_runs_in_bands(device):
    model = parse(
        """(float[1,1,83,40] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, widen)
            b = Resize<mode="linear", coordinate_transformation_mode="align_corners">(a, , , sizes)
            y = Conv<pads=[1,1,1,1]>(b, narrow)
        }""",
        widen=weights(32, 1, 3, 3),
        sizes=[1, 32, 163, 64],
        narrow=weights(1, 32, 3, 3),
    )
    engine = build_with_share(device, model, "activations", 0.35)
    assert_computes(device, engine, model, {"x": randn(1, 1, 83, 40)})


# Each takes `skip` and `small`, which has half its size, and gives `big`.
UPSAMPLINGS = {
    "linear": 'big = Resize<mode="linear">(small, , twice)',
    "cubic": 'big = Resize<mode="cubic">(small, , twice)',
    "corners": """big = Resize<mode="linear", coordinate_transformation_mode="align_corners">
        (small, , twice)""",
    "to the skip's size": """size = Shape(skip)
        big = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">
            (small, , , size)""",
    "nearest to the skip's size": """size = Shape(skip)
        big = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">
            (small, , , size)""",
    "reflected": 'near = Resize(small, , twice)  big = Pad<mode="reflect">(near, border)',
    "replicated": 'near = Resize(small, , twice)  big = Pad<mode="edge">(near, border)',
    "centred on the skip": """near = Resize(small, , twice)  have = Shape(near)  want = Shape(skip)
        gap = Sub(want, have)  before = Div(gap, two)  after = Sub(gap, before)
        pads = Concat<axis=0>(before, after)  big = Pad(near, pads)""",
}


def upsampler(kind, shape):
    joins = "Add(big, skip)" if "skip" in kind else "Relu(big)"
    return parse(
        f"""(float[{shape}] x) => (y) {{
            skip = Conv<pads=[1,1,1,1]>(x, widen)
            pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(skip)
            small = Conv<pads=[1,1,1,1]>(pooled, mix)
            {UPSAMPLINGS[kind]}
            joined = {joins}
            y = Conv<pads=[1,1,1,1]>(joined, narrow)
        }}""",
        widen=weights(16, 1, 3, 3),
        mix=weights(16, 16, 3, 3),
        narrow=weights(1, 16, 3, 3),
        twice=[1.0, 1.0, 2.0, 2.0],
        border=[0, 0, 3, 2, 0, 0, 2, 3],
        two=2,
    )


def check_profile_costs_as_much(device, kind):
    fixed = device.build(upsampler(kind, "1,1,1080,1920"), "--budget=min")
    model = upsampler(kind, "1,1,h,w")
    engine = device.build(model, "--budget=min", "--profile=x=1x1x4x4:1x1x540x960:1x1x1080x1920")
    sizes = sorted(memory_of(device, each)["activations"] for each in (engine, fixed))
    assert sizes[1] < 1.3 * sizes[0] < 1080 * 1920 * 4
    for height, width in ((4, 4), (7, 30), (64, 9), (1079, 5)):
        assert_computes(device, engine, model, {"x": randn(1, 1, height, width)})


@pytest.mark.parametrize("kind", UPSAMPLINGS)
def test_a_profile_costs_about_what_its_largest_shape_does(cpu, kind):
    check_profile_costs_as_much(cpu, kind)


def test_a_profile_costs_about_as_much_on_a_gpu(cuda):
    check_profile_costs_as_much(cuda, "corners")


def language_model():
    return parse(
        """(int64[2,5] ids) => (y) {
            words = Gather(table, ids)
            wide = MatMul(words, widen)
            biased = Add(wide, bias)
            active = Relu(biased)
            narrow = MatMul(active, back)
            y = Add(narrow, words)
        }""",
        table=randn(4000, 200),
        widen=randn(200, 3000, scale=0.1),
        bias=randn(3000),
        back=randn(3000, 200, scale=0.02),
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_weights_larger_than_the_budget_are_streamed_in_pieces(device, precision):
    model = language_model()
    engine = build_with_share(device, model, "weights", 0.25, "--precision", precision)
    ids = randint(-4000, 4000, 2, 5)
    assert_computes(device, engine, model, {"ids": ids}, precision)


def test_streaming_can_be_forbidden(cpu):
    cpu.refuse_build(
        language_model(), "--budget", "2MiB", "--no-stream", saying=["smallest", "--no-stream"]
    )


def test_a_generous_budget_changes_nothing(device):
    model = encoder_decoder("1,1,32,32")
    assert device.kernels(model, "--budget", "1GiB") == device.kernels(model)


def test_a_refusal_names_the_smallest_budget_and_the_layers_in_the_way(device):
    device.environment["THIMBLE_STANDIN_ARCH"] = "86"  # a Jetson needs less: it copies no output
    model = encoder_decoder("1,1,128,64")
    message = device.refuse_build(model, "--budget", "100KiB", saying=["cannot be met", "peak at"])
    named = re.search(r"the smallest that can is (\d+)KiB", message)
    smallest = device.build(model, "--budget", "min")
    assert 0 <= int(named[1]) * KIB - memory_of(device, smallest)["total"] < KIB
    device.build(model, "--budget", f"{named[1]}KiB")
    assert_computes(device, smallest, model, {"x": randn(1, 1, 128, 64)})


def test_a_budget_below_the_inputs_and_outputs_is_refused_before_any_planning(device):
    model = encoder_decoder("1,1,2160,3840")
    saying = ["cannot be met", "the inputs and outputs alone take 63.3MiB"]
    log = device.refuse_build(model, "--budget=60MiB", "--verbose", saying=saying[0])
    assert saying[1] in log or (device.name == "cuda" and "alone take 95.0MiB" in log)
    assert "rounds of" not in log


def test_dynamic_axes_need_a_profile(cpu):
    cpu.refuse_build(encoder_decoder("1,1,h,w"), "--budget", "9MiB", saying=["--profile", "axis 2"])


def test_nodes_are_reordered_before_anything_costs_time(cpu):
    """The model makes every wide tensor before it uses any."""
    branches = range(4)
    nodes = [node("MatMul", f"x widen{i}", f"wide{i}") for i in branches]
    nodes += [node("MatMul", f"wide{i} narrow", f"y{i}") for i in branches]
    constants = {f"widen{i}": randn(8, 2000) for i in branches} | {"narrow": randn(2000, 8)}
    model = make_model(nodes, {"x": [200, 8]}, [f"y{i}" for i in branches], constants)
    engine = build_with_share(cpu, model, "activations", 0.35)
    assert sorted(s["kernel"] for s in cpu.inspect(engine)["steps"]) == sorted(cpu.kernels(model))
    assert_computes(cpu, engine, model, {"x": randn(200, 8)})


def test_the_least_budget_is_never_more_than_none(device):
    model = parse(
        "(int64[3] x) => (y) { rows = Gather(table, x)  y = MatMul(rows, w) }",
        table=randn(300, 32),
        w=randn(32, 128),
    )
    totals = [
        device.inspect(device.build(model, *options), "--threads=1")["memory"]["total"]
        for options in ([], ["--budget=min"])
    ]
    assert totals[1] <= totals[0]
