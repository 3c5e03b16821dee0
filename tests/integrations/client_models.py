"""Small seeded models with the inputs and outputs of those that rembg and insightface download."""

import numpy as np
from small_models import parse, randn


def weights(*shape, seed=0):
    return randn(*shape, seed=seed) * np.float32(2 / np.prod(shape[1:])) ** 0.5


def matting():
    return parse(
        """(float[1, 3, 320, 320] picture) => (float[1, 1, 320, 320] mask) {
        a = Conv<pads = [1, 1, 1, 1]>(picture, first)
        fine = Relu(a)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(fine)
        c = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(b, second)
        d = Relu(c)
        size = Shape(fine)
        coarse = Resize<mode = "linear">(d, , , size)
        e = Concat<axis = 1>(fine, coarse)
        f = Conv(e, last)
        mask = Sigmoid(f) }""",
        first=weights(8, 3, 3, 3),
        second=weights(8, 8, 3, 3),
        last=weights(1, 16, 1, 1),
    )


def face_detector():
    """Scores, boxes and key points, for two anchors at each of three strides."""
    kinds, strides = {"score": 1, "box": 4, "points": 10}, (8, 16, 32)
    outputs, nodes, constants = [], [], {"stem": weights(8, 3, 3, 3)}
    for kind, width in kinds.items():
        constants[f"{kind}_head"] = weights(2 * width, 8, 1, 1, seed=width)
        constants[f"{kind}_rows"] = np.array([-1, width])
        for stride in strides:
            name = f"{kind}{stride}"
            outputs.append(f"float[?, {width}] {name}")
            nodes += [
                f"{name}_a = Conv(level{stride}, {kind}_head)",
                f"{name}_b = Transpose<perm = [2, 3, 0, 1]>({name}_a)",
                f"{name}_c = Reshape({name}_b, {kind}_rows)",
                f"{name} = {'Sigmoid' if kind == 'score' else 'Softplus'}({name}_c)",
            ]
    pools = [
        f"level{n} = AveragePool<kernel_shape = [{n}, {n}], strides = [{n}, {n}]>(features)"
        for n in strides
    ]
    body = "\n".join(["features = Conv<pads = [1, 1, 1, 1]>(x, stem)", *pools, *nodes])
    return parse(f"(float[1, 3, ?, ?] x) => ({', '.join(outputs)}) {{ {body} }}", **constants)


def face_recognizer():
    return parse(
        """(float[n, 3, 112, 112] x) => (float[1, 32] embedding) {
        a = Conv<strides = [8, 8]>(x, stem)
        b = PRelu(a, slope)
        c = Flatten(b)
        embedding = Gemm<transB = 1>(c, dense) }""",
        stem=weights(4, 3, 8, 8),
        slope=weights(4, 1, 1),
        dense=weights(32, 4 * 14 * 14),
    )
