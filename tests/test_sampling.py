"""Sampling and resizing at sizes where the order of their loops changes."""

import numpy as np
from cpu_support import Cases
from harness import assert_close, randint, randn, reference


def sampling_cases():
    cases = Cases(opset=19)
    boxes = np.sort(4 * np.abs(randn(5, 2, 2)), axis=1).reshape(5, 4)
    regions = [cases.given(boxes), cases.given(randint(0, 2, 5))]
    cells = {"output_height": 3, "output_width": 5, "sampling_ratio": 2}
    grid = cases.input(2, 19, 17, 2)
    for image in (cases.input(2, 5, 9, 11), cases.input(2, 20, 9, 11), cases.image(2, 20, 9, 11)):
        cases.output(cases.op("RoiAlign", image, *regions, **cells))
        cases.output(cases.op("GridSample", image, grid))
    # As deformable attention samples: a few points for each query, with the channels innermost.
    points = cases.op("GridSample", cases.image(2, 20, 9, 11), cases.input(2, 30, 4, 2))
    cases.output(cases.op("Transpose", points, perm=[0, 2, 3, 1]))
    for scales in ([1.0, 1.0, 4.0, 4.0], [1.0, 1.0, 8.0, 0.5]):
        resize = [cases.input(1, 2, 5, 150), "", cases.constant(scales)]
        cases.output(cases.op("Resize", *resize, mode="linear"))
    return cases


def test_on_every_instruction_set(cpu):
    cases = sampling_cases()
    cases.output(cases.op("GridSample", cases.input(1, 70, 6, 7), cases.input(1, 40, 50, 2)))
    cases.check(cpu)


def test_on_a_gpu(cuda):
    cases = sampling_cases()
    actual = cuda.run(cuda.build(cases.model()), cases.inputs)
    for name, value in reference(cases.model(), cases.inputs).items():
        assert_close(actual[name], value, name=name)
