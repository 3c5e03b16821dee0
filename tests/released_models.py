"""The models behind engines/. Each function gives a model, its inputs, and the right outputs."""

import numpy as np
from cpu_support import Cases
from harness import make_model, node, parse, randint, randn, reference
from int8_support import residual_network, transformer_block
from onnx import TensorProto
from test_plugins import median_model, moving_median, with_plugins


def with_reference(model, **inputs):
    return model, inputs, reference(model, inputs)


def control_flow():
    """A dynamic axis, a loop that ends itself, and a size that depends on the data."""
    model = parse(
        """(float[n,6] x, int64 rounds) => (y, places) {
            y = Loop(rounds, yes, x) <body = step (int64 i, bool goes, float[n,6] old)
                                      => (bool again, float[n,6] new) {
                again = Identity(goes)
                mixed = MatMul(old, w)
                new = Tanh(mixed)
            }>
            positive = Greater(x, zero)
            places = NonZero(positive)
        }""",
        w=randn(6, 6),
        yes=True,
        zero=0.0,
    )
    return with_reference(model, x=randn(5, 6), rounds=np.array(3))


def convolutions():
    return with_reference(residual_network(), x=randn(2, 8, 12, 12))


def attention():
    return with_reference(transformer_block(), x=randn(2, 9, 32))


def lookup():
    """In the least memory, its weights and its table's rows are fetched from the file.

    Only what outweighs the buffers for that is streamed. The weights repeat, to compress.
    """
    model = parse(
        """(int64[n] x) => (y) {
            rows = Gather(table, x)
            hidden = MatMul(rows, w1)
            y = MatMul(hidden, w2)
        }""",
        table=np.resize(randn(251), (2000, 256)),
        w1=np.resize(randn(251, scale=256**-0.5), (256, 512)),
        w2=np.resize(randn(251, scale=512**-0.5), (512, 256)),
    )
    return with_reference(model, x=randint(0, 2000, 3))


def tall_picture():
    """In the least memory, it runs in bands."""
    model = parse(
        """(float[1,1,256,32] x) => (y) {
            wide = Conv<pads=[1,1,1,1]>(x, w1)
            active = Relu(wide)
            spread = Conv<pads=[1,1,1,1], group=16>(active, w2)
            y = Conv<strides=[4,4]>(spread, w3)
        }""",
        w1=randn(16, 1, 3, 3),
        w2=randn(16, 1, 3, 3),
        w3=randn(1, 16, 3, 3),
    )
    return with_reference(model, x=randint(0, 4, 1, 1, 256, 32).astype(np.float32))


def every_operation():
    """Every member of Operation that a CPU launch can hold, each in an output of its own."""
    cases = Cases(opset=18)
    x, other = cases.given(randn(2, 12)), cases.given(randn(2, 12))
    small = cases.given(np.linspace(0.05, 0.95, 24, dtype=np.float32).reshape(2, 12))

    def apply(operators, *operands):
        for operator in operators.split():
            cases.output(cases.op(operator, *operands))

    apply("Neg Abs Floor Ceil Round Exp Elu Softplus Sigmoid Tanh Erf Sin Cos Atan", x)
    apply("Sqrt Log Tan Asin Acos Sinh Cosh Asinh Atanh", small)
    apply("Acosh", cases.op("Exp", small))
    apply("Add Sub Mul Div Min Max Pow", small, other)
    cases.output(cases.op("Mod", x, small, fmod=1))
    apply("ReduceSum ReduceProd ReduceMin ReduceMax", x, cases.constant(np.array([1])))
    cases.output(cases.op("LayerNormalization", x, cases.constant(randn(12))))
    cases.output(cases.op("Sqrt", cases.op("Cast", small, to=TensorProto.DOUBLE)))
    cases.output(cases.op("Cast", x, to=TensorProto.INT32))
    cases.output(cases.op("ArgMax", x, axis=1))
    for narrow in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
        cases.output(cases.op("Cast", cases.op("Cast", x, to=narrow), to=TensorProto.FLOAT))

    whole, divisor = cases.given(np.arange(-6, 6)), cases.given(np.tile([-3, 2, 4], 4))
    apply("Div Mod BitwiseAnd BitwiseOr BitwiseXor Less LessOrEqual Equal", whole, divisor)
    cases.output(cases.op("Where", cases.op("LessOrEqual", x, other), x, small))
    bits, places = (cases.given(randint(0, most, 12, dtype=np.uint64)) for most in (1000, 6))
    for direction in ("LEFT", "RIGHT"):
        cases.output(cases.op("BitShift", bits, places, direction=direction))
    return with_reference(cases.model(), **cases.inputs)


def every_algorithm():
    cases = Cases(opset=18)
    x, image = cases.input(3, 40), cases.input(1, 2, 40, 40)

    def constants(*values):
        return [cases.constant(np.asarray(value)) for value in values]

    def add(operator, *operands, **attributes):
        cases.output(cases.op(operator, *operands, **attributes))

    add("CumSum", cases.input(2, 300), *constants(1))
    add("NonZero", cases.op("Relu", x))
    add(
        "ScatterElements",
        x,
        cases.given(randint(0, 40, 3, 30)),
        cases.input(3, 30),
        axis=1,
        reduction="add",
    )
    cases.nodes.append(node("TopK", [x, *constants([20])], ["largest", "places"]))
    cases.outputs += ["largest", "places"]
    add(
        "NonMaxSuppression",
        cases.input(1, 30, 4),
        cases.input(1, 2, 30),
        *constants([5], np.float32([0.3])),
    )
    add("DFT", cases.input(2, 256, 1))
    add("MaxPool", image, kernel_shape=[3, 3])
    add("MatMul", *(cases.given(randint(0, 9, 32, 32)) for _ in range(2)))
    add("Det", cases.input(2, 6, 6))

    boxes, pictures = (
        cases.given(np.float32([[2, 3, 30, 20], [0, 0, 9, 9]])),
        cases.given(np.int64([0, 0])),
    )
    for mode in ("avg", "max"):
        add("RoiAlign", image, boxes, pictures, mode=mode, output_height=2, output_width=2)
    add("MaxRoiPool", image, cases.given(np.float32([[0, 2, 3, 30, 20]])), pooled_shape=[2, 2])

    steps, lengths = cases.input(20, 2, 3), cases.given(np.int32([20, 7]))
    for operator, gates, more in (
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
    ):
        weights = constants(
            randn(1, 4 * gates, 3), randn(1, 4 * gates, 4, scale=0.3), randn(1, 8 * gates)
        )
        starts = [cases.input(1, 2, 4) for _ in range(1 + (operator == "LSTM"))]
        add(operator, steps, *weights, lengths, *starts, hidden_size=4, **more)
    return with_reference(cases.model(), **cases.inputs)


def attention_forms():
    """With a mask, causal, and with the guard that PyTorch exports for rows that are all hidden."""
    model = parse(
        """(float[1,2,20,16] q, float[1,2,20,16] k, float[1,2,20,16] v, float[20,20] mask)
            => (masked, causal, guarded) {
            masked = Attention(q, k, v, mask)
            causal = Attention<is_causal = 1>(q, k, v)
            turned = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(q, turned)
            biased = Add(scores, mask)
            weights = Softmax(biased)
            is_nan = IsNaN(weights)
            safe = Where(is_nan, zero, weights)
            guarded = MatMul(safe, v)
        }""",
        opset=23,
        zero=0.0,
    )
    return with_reference(
        model, **{name: randn(1, 2, 20, 16) for name in "qkv"}, mask=randn(20, 20)
    )


def attention_sink():
    model = parse(
        """(float[1,40,32] q, float[1,40,16] k, float[1,40,16] v) => (float[] y) {
            y, keys, values = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 1, smooth_softmax = 1>(q, k, v, , , last, total)
        }""",
        last=np.int32([39]),
        total=np.array(40, np.int32),
    )
    return with_reference(model, q=randn(1, 40, 32), k=randn(1, 40, 16), v=randn(1, 40, 16))


def bit_cast():
    x = randn(9)
    model = make_model([node("BitCast", "x", "y", to=TensorProto.INT32)], {"x": x}, "y", {}, 26)
    return model, {"x": x}, {"y": x.view(np.int32)}


def one_token():
    """A normalised row, projected twice. The weights are few and small, to survive 4 bits."""
    model = parse(
        """(float[1,256] x) => (y) {
            normal = LayerNormalization(x, scale)
            gate = MatMul(normal, w1)
            up = MatMul(normal, w2)
            y = Mul(gate, up)
        }""",
        scale=randn(256),
        w1=np.resize(randint(-1, 2, 251).astype(np.float32), (256, 256)),
        w2=np.resize(randint(-1, 2, 241).astype(np.float32), (256, 256)),
    )
    return with_reference(model, x=randn(1, 256))


def states():
    """One that is appended to and one that is replaced, as they are in a first run."""
    model = parse(
        """(float[n,4] x, float[length,4] past, float[1,4] h) => (y, present, h_next) {
            present = Concat<axis = 0>(past, x)
            mean = ReduceMean<axes = [0]>(present)
            h_next = Add(h, mean)
            y = Sub(x, h_next)
        }""",
        opset=17,
    )
    return with_reference(model, x=randn(3, 4), past=randn(0, 4), h=np.zeros((1, 4), np.float32))


def checks():
    """Each kind of check and constraint. The draws are multiplied by an input that is 0."""
    model = parse(
        """(int64[n] ids, float[m,16] x, int64[1] times, float nothing)
            => (y, tiled, paired, noise, last) {
            rows = Gather(table, ids)
            joined = Concat<axis = 1>(rows, x)
            hidden = MatMul(joined, w1)
            active = Relu(hidden)
            y = MatMul(active, w2)
            tiled = Tile(ids, times)
            found = NonZero(ids)
            paired = Reshape(found, pairs)
            drawn = RandomUniform<shape = [4]>()
            seeded = RandomUniform<shape = [4], seed = 1.0>()
            both = Add(drawn, seeded)
            noise = Mul(both, nothing)
            pieces = SplitToSequence(ids)
            last = SequenceAt(pieces, minus_one)
        }""",
        table=randn(8, 16),
        w1=randn(32, 32, scale=0.2),
        w2=randn(32, 16, scale=0.2),
        pairs=[-1, 2],
        minus_one=-1,
    )
    ids = np.int64([3, 0, 5, 1, 7])
    return with_reference(
        model, ids=ids, x=randn(5, 16), times=np.int64([2]), nothing=np.array(0, np.float32)
    )


def every_weight_layout():
    """Panels, rows, depthwise and a formula; an INT8 engine has the quads."""
    model = parse(
        """(float[1,16,6,6] x) => (y, z) {
            wide = Conv<pads=[1,1,1,1]>(x, w1, b1)
            spread = Conv<pads=[1,1,1,1], group=16>(wide, w2)
            y = Conv(spread, w3)
            z = MatMul(x, x)
        }""",
        w1=randn(16, 16, 3, 3),
        b1=randn(16),
        w2=randn(16, 1, 3, 3),
        w3=randn(1, 16, 1, 1),
    )
    return with_reference(model, x=randn(1, 16, 6, 6))


def wide_layer():
    """The smallest matmul that may take each shortcut."""
    model = parse("(float[24,64] x) => (y) { y = MatMul(x, w) }", w=randn(64, 128))
    return with_reference(model, x=randn(24, 64))


def separable_convolution():
    model = parse(
        "(float[1,4,16,16] x) => (y) { a = Conv<group=4>(x, filter)  y = Conv(a, mix) }",
        filter=randn(4, 1, 3, 3),
        mix=randn(3, 4, 1, 1),
    )
    return with_reference(model, x=randn(1, 4, 16, 16))


def one_convolution():
    """Few kernels, since a CUDA engine is mostly their code."""
    model = parse(
        """(float[n,16,6,6] x) => (y) {
            sums = Conv<pads=[1,1,1,1]>(x, w, b)
            y = Relu(sums)
        }""",
        w=randn(32, 16, 3, 3, scale=0.1),
        b=randn(32) + 2,
    )
    return with_reference(model, x=randn(2, 16, 6, 6))


def plugin():
    x = randn(3, 20)
    return median_model(), {"x": x}, {"y": moving_median(x, 5)}


def queuing_plugin():
    x = randn(9)
    return with_plugins([node("Copy", "x", "y", domain="test")], {"x": x}), {"x": x}, {"y": x}


def pixels():
    model = parse("(float[1,3,4,6] x) => (y) { y = Sqrt(x) }")
    x = randint(0, 256, 1, 4, 6, 3, dtype=np.uint8)
    return model, {"x": x}, {"y": np.sqrt(x.transpose(0, 3, 1, 2) / np.float32(255))}
