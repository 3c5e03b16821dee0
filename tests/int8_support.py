"""Small networks for the tests of 8-bit engines, and what the passes make of them."""

import re

import numpy as np
from harness import parse, randn
from onnxruntime.quantization import CalibrationDataReader


class CalibrationData(CalibrationDataReader):
    """Samples for ONNX Runtime's quantiser."""

    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def weights(*shape):
    """Scaled so that a layer keeps the size of its input."""
    return randn(*shape, scale=np.sqrt(2 * shape[0] / np.prod(shape)))


def residual_network(channels=8, size=12):
    """Five convolutions and a classifier, with pooling, a shortcut and a concatenation."""
    return parse(
        f"""(float[2,{channels},{size},{size}] x) => (y) {{
            [stem] c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
            r1 = Relu(c1)
            pooled = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r1)
            [shortcut] side = Conv(pooled, w2, b2)
            [inner] c3 = Conv<pads=[1,1,1,1]>(pooled, w3, b3)
            r3 = Relu(c3)
            [outer] c4 = Conv(r3, w4, b4)
            sum = Add(c4, side)
            r4 = Relu(sum)
            joined = Concat<axis=1>(r4, r3)
            [last] c5 = Conv(joined, w5, b5)
            mean = GlobalAveragePool(c5)
            flat = Flatten(mean)
            [head] y = MatMul(flat, w6)
        }}""",
        w1=weights(32, channels, 3, 3),
        w2=weights(48, 32, 1, 1),
        w3=weights(32, 32, 3, 3),
        w4=weights(48, 32, 1, 1),
        w5=weights(80, 80, 1, 1),
        w6=weights(80, 80),
        **{f"b{i + 1}": randn(size, scale=0.3) for i, size in enumerate([32, 48, 32, 48, 80])},
    )


def transformer_block():
    """Normalises after each half, as BERT does, so a LayerNorm's result is the residual too."""
    return parse(
        """(float[2,9,32] x) => (y) {
            start = LayerNormalization(x, gain, shift)
            q = MatMul(start, wq)   k = MatMul(start, wk)   v = MatMul(start, wv)
            biased = Add(q, shift)
            scaled = Mul(biased, eighth)
            keys = Transpose<perm=[0,2,1]>(k)
            scores = MatMul(scaled, keys)
            shares = Softmax(scores)
            mixed = MatMul(shares, v)
            projected = MatMul(mixed, wo)
            first = Add(projected, start)
            middle = LayerNormalization(first, gain, shift)
            wide = MatMul(middle, w1)
            active = Relu(wide)
            narrow = MatMul(active, w2)
            y = Add(narrow, middle)
        }""",
        gain=1 + randn(32, scale=0.1),
        shift=randn(32, scale=0.1),
        eighth=0.125,
        **{name: weights(32, 32) for name in ("wq", "wk", "wv", "wo")},
        w1=weights(32, 64),
        w2=weights(64, 32),
    )


def fused_nodes(program, model, *options):
    """The builder's line for each node that is left after the passes."""
    program.environment["THIMBLE_LOG_GRAPH"] = "1"
    source = [program.save(model), "--device", program.name, *options]
    log = program.command("build", *source, "-o", program.new_path(".engine"), "--verbose").stderr
    del program.environment["THIMBLE_LOG_GRAPH"]
    after_calibration = re.split(r"leaves \d+ nodes", log)[-1]
    return re.findall(r"(?:map|matmul|conv) over .*", after_calibration)


def products(program, model, *options):
    """What each convolution and matmul multiplies: bytes, byte weights, floats or integers."""
    lines = fused_nodes(program, model, *options)
    return [re.search(r" on ([a-z ]+):", line)[1] for line in lines if not line.startswith("map")]


def stored_types(program, model, *options):
    """The types of all results but the last."""
    lines = fused_nodes(program, model, *options)[:-1]
    return {name for line in lines for name in re.findall(r"; t\d+ \((\w+),", line)}
