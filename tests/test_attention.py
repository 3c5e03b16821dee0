"""Attention is one group on every device, however it was written: fused into one kernel where the
device has one, and otherwise run in bands. Either way its memory is linear in its length."""

import numpy as np
import pytest
from cuda_support import HALF_TOLERANCE, count, kernels_of, pose_as
from harness import REAL_GPU, parse, randint, randn

WIDE = 264  # a head that no kernel takes
WEIGH = "weights = Softmax(scores)"
ONE_HEAD = "one_k = Gather<axis=1>(k, first)  one_v = Gather<axis=1>(v, first)"
PLAIN = f"""turned = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, turned)  {WEIGH}
            y = MatMul(weights, v)"""

# Each has queries, keys and values of the shape [1, 2, n, 16], and a mask `m` of its own length.
FORMS = {
    "plain": PLAIN,
    "operator with shared heads": f"{ONE_HEAD}  y = Attention<is_causal=1>(q, one_k, one_v)",
    "repeated heads and a mask": f"""{ONE_HEAD}  shape = Shape(q)
        all_k = Expand(one_k, shape)  all_v = Expand(one_v, shape)
        turned = Transpose<perm=[0,1,3,2]>(all_k)  raw = MatMul(q, turned)
        scaled = Mul(raw, quarter)  scores = Add(scaled, m)  {WEIGH}  y = MatMul(weights, all_v)""",
    "heads joined with the batch": f"""flat_q = Reshape(q, flat)  flat_k = Reshape(k, flat)
        flat_v = Reshape(v, flat)  turned = Transpose<perm=[0,2,1]>(flat_k)
        raw = MatMul(flat_q, turned)  apart = Unsqueeze(raw, first)  masked = Add(apart, m)
        scores = Squeeze(masked, first)  {WEIGH}  y = MatMul(weights, flat_v)""",
    "weights on the right": f"""turned = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, turned)
        {WEIGH}  right = Transpose<perm=[0,1,3,2]>(weights)  left = Transpose<perm=[0,1,3,2]>(v)
        y = MatMul(left, right)""",
    "weights cast to 16 bits": PLAIN.replace(
        WEIGH, "wide = Softmax(scores)  narrow = Cast<to=10>(wide)  weights = Cast<to=1>(narrow)"
    ),
    "a bias by relative position": PLAIN.replace(
        WEIGH,
        """shape = Shape(q)  length = Gather(shape, two)  places = Range(zero, length, one)
        rows = Unsqueeze(places, last)  gaps = Sub(places, rows)  distances = Abs(gaps)
        real = Cast<to=1>(distances)  roots = Sqrt(real)  whole = Cast<to=7>(roots)
        buckets = Min(whole, two)  found = Gather(biases, buckets)
        bias = Transpose<perm=[2,0,1]>(found)  masked = Add(bias, m)  total = Add(scores, masked)
        weights = Softmax(total)""",
    ),
    "padding and causal masks, joined": PLAIN.replace(
        WEIGH,
        """shape = Shape(q)  length = Gather(shape, two)  places = Range(zero, length, one)
        rows = Unsqueeze(places, last)  is_ahead = Less(rows, places)  nothing = Cast<to=1>(zero)
        causal = Where(is_ahead, lowest, nothing)  square = Shape(causal)  wide = Expand(m, square)
        flipped = Sub(nothing, wide)  is_padding = Cast<to=9>(flipped)
        padding = Where(is_padding, lowest, flipped)  is_hidden = Cast<to=9>(padding)
        mask = Where(is_hidden, lowest, causal)  total = Add(scores, mask)
        weights = Softmax(total)""",
    ),
    "einsum": f"""scores = Einsum<equation="bhid,bhjd->bhij">(q, k)  {WEIGH}
        y = Einsum<equation="bhij,bhjd->bihd">(weights, v)""",
    "in a branch": f"""y = If(c) <then_branch = yes () => (float[] out) {{
            {PLAIN.replace("y =", "out =")} }},
        else_branch = no () => (float[] other) {{ other = Neg(q) }}>""",
    "in a loop": f"""y = Loop(steps, c, q) <body = step (int64 i, bool go, float[] x)
        => (bool on, float[] out) {{ on = Identity(go)
            {PLAIN.replace("y =", "out =").replace("(q,", "(x,")} }}>""",
}


def attention(form, length="n", depth=16):
    shape = f"float[1,2,{length},{depth}]"
    mask_length = "total" if length == "n" else length
    return parse(
        f"""({shape} q, {shape} k, {shape} v, float[1,1,1,{mask_length}] m, bool c, int64 steps)
            => (y) {{ {FORMS.get(form, form)} }}""",
        opset=23,
        lowest=np.finfo(np.float32).min,
        zero=0,
        one=1,
        two=2,
        first=[0],
        last=[-1],
        biases=randn(3, 2),
        quarter=0.25,
        flat=[2, -1, depth],
    )


def inputs_of(length, depth=16, scale=0.7):
    inputs = {name: randn(1, 2, length, depth, scale=scale) for name in "qkv"}
    mask = np.where(randint(0, 3, 1, 1, 1, length), 0, -1e4).astype(np.float32)
    mask[..., 0] = 0
    return inputs | {"m": mask, "c": np.array(True), "steps": np.array(2)}


def activations(device, engine, length, depth=16):
    shapes = [f"{name}=1x2x{length}x{depth}" for name in "qkv"] + [f"m=1x1x1x{length}"]
    options = [f"--shape={shape}" for shape in shapes]
    return device.inspect(engine, "--threads=1", *options)["memory"]["activations"]


def assert_linear(device, engine, depth=16):
    short, long = (activations(device, engine, length, depth) for length in (8192, 32768))
    assert long <= 4 * short
    # The scores alone would take 8 GiB. A band grows with the GPU, and a real one cannot pose.
    limit = (256 if device.name == "cuda" and REAL_GPU else 80) << 20
    halves = 3 * 2 * 32768 * depth * 2  # the operands' copies, which are large for wide heads
    assert long < limit + (halves if depth == WIDE else 0)


@pytest.mark.parametrize("form", FORMS)
def test_any_form_is_one_kernel_on_the_cpu(cpu, form):
    model = attention(form)
    engine = cpu.build(model)
    assert count(kernels_of(cpu, engine), "attention") == 1
    assert_linear(cpu, engine)
    for length in (1, 3, 37, 300):
        tolerance = HALF_TOLERANCE if "16 bits" in form else None  # a weight may round either way
        cpu.check(model, inputs_of(length), engine=engine, tolerance=tolerance)


@pytest.mark.parametrize("form", ["repeated heads and a mask", "weights on the right", "in a loop"])
def test_wider_heads_run_in_bands_on_the_cpu(cpu, form):
    model = attention(form, depth=WIDE)
    engine = cpu.build(model)
    assert count(kernels_of(cpu, engine), "attention") == 0
    for length in (37, 600, 800):  # one band, one for each head, and several for each
        cpu.check(model, inputs_of(length, WIDE, scale=0.2), engine=engine)


@pytest.mark.parametrize("form", FORMS)
def test_any_form_is_one_kernel_on_tensor_cores(cuda, form):
    model = attention(form)
    engine = cuda.build(model, "--precision", "fp16")
    assert count(kernels_of(cuda, engine), "attention") == 1
    assert_linear(cuda, engine)
    cuda.check(model, inputs_of(37), engine=engine, tolerance=2 * HALF_TOLERANCE)


@pytest.mark.parametrize(
    ("architecture", "precision", "depth", "form"),
    [
        (87, "fp32", 16, "in a loop"),
        (53, "fp16", 16, "repeated heads and a mask"),
        (72, "fp16", 16, "weights on the right"),
        (87, "fp16", WIDE, "plain"),
    ],
)
def test_a_gpu_without_the_kernel_runs_it_in_bands(cuda, architecture, precision, depth, form):
    pose_as(cuda, architecture)
    model = attention(form, depth=depth)
    engine = cuda.build(model, "--precision", precision)
    assert_linear(cuda, engine, depth)
    tolerance = 4 * HALF_TOLERANCE if precision == "fp16" else None
    cuda.check(model, inputs_of(21, depth), engine=engine, tolerance=tolerance)


@pytest.mark.parametrize("form", ["repeated heads and a mask", "weights on the right", "in a loop"])
def test_a_budget_makes_the_bands_smaller(device, form):
    model = attention(form, 150)
    engine = device.build(model, "--budget=min", "--no-stream")
    assert device.inspect(engine, "--threads=1")["memory"]["activations"] < 2 * 150 * 150 * 4
    device.check(model, inputs_of(150), engine=engine)


@pytest.mark.parametrize(
    "weigh",
    [
        "weights = Sigmoid(scores)",
        "soft = Softmax(scores)  weights = Mul(soft, m)",
        "e = Exp(scores)  total = ReduceSum(e, last)  weights = Div(e, total)",
    ],
)
def test_weights_need_not_be_a_softmax(cpu, weigh):
    form = PLAIN.replace(WEIGH, weigh)
    model = attention(form, 900)
    engine = cpu.build(model)
    assert cpu.inspect(engine, "--threads=1")["memory"]["activations"] < 2 * 900 * 900 * 4 / 2
    cpu.check(model, inputs_of(900), engine=engine, tolerance=2e-4)


def test_a_mask_is_not_stored_for_a_profile_of_typically_one_token(cpu):
    shapes = "".join(f"{name}=1x2x1x16:1x2x1x16:1x2x32768x16," for name in "qkv")
    profile = f"--profile={shapes}m=1x1x1x1:1x1x1x1:1x1x1x32768"
    assert_linear(cpu, cpu.build(attention("padding and causal masks, joined"), profile))


def test_a_softmax_along_the_queries_is_no_attention(cpu):
    model = attention(PLAIN.replace("Softmax", "Softmax<axis=2>"))
    cpu.check(model, inputs_of(800))


def test_rows_too_long_for_one_softmax_kernel_are_fused_too(cuda):
    engine = cuda.build(attention("plain", 20000), "--precision", "fp16")
    assert count(kernels_of(cuda, engine), "attention") == 1


def test_memory_never_falls_as_the_shapes_grow(cpu):
    """Or the largest shapes would not bound the others."""
    engine = cpu.build(attention(PLAIN.replace("Softmax", "Sigmoid")))
    sizes = [activations(cpu, engine, length) for length in (500, 513, 720, 730, 1700, 1900, 4000)]
    assert sizes == sorted(sizes)


def test_each_gpu_of_an_engine_runs_it_in_its_own_way(cuda):
    model = attention("plain")
    engine = cuda.build(model, "--precision", "fp16", "--arch", "sm_72,sm_87")
    for architecture in (72, 87):
        pose_as(cuda, architecture)
        cuda.check(model, inputs_of(37), engine=engine, tolerance=2 * HALF_TOLERANCE)
