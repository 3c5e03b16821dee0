"""Convolutions that the CPU takes through band by band."""

from cpu_support import Cases
from harness import parse, randn


def depthwise(cases, x, channels, *taps, **attributes):
    return cases.op("Relu", cases.conv(x, channels, channels, *taps, group=channels, **attributes))


def bottleneck(cases, x, width, *taps, **attributes):
    ones = [1] * len(taps)
    wide = cases.conv(x, 8, width, *ones)
    wide = cases.op("Mul", wide, cases.op("Sigmoid", wide))
    return cases.conv(depthwise(cases, wide, width, *taps, **attributes), width, 8, *ones)


def test_bands_agree_at_every_stride_and_padding(cpu):
    cases = Cases()
    for batch, size, width, taps, attributes in [
        (1, (45, 50), 100, (3, 3), {"pads": [1] * 4}),
        (2, (41, 61), 70, (3, 3), {"pads": [0, 0, 1, 1], "strides": [2, 2]}),
        (5, (9, 52), 20, (5, 5), {"pads": [4] * 4, "dilations": [2, 2]}),
        (1, (40, 50), 90, (1, 2), {"pads": [25, 0, 31, 0], "strides": [3, 1]}),
        (2, (2100,), 40, (9,), {"pads": [8, 0]}),
    ]:
        x = cases.image(batch, 8, *size)
        cases.output_image(bottleneck(cases, x, width, *taps, **attributes), len(size) + 2)
    cases.check(cpu)
    assert [kernel.count("conv") for kernel in cpu.kernels(cases.model()) if "conv" in kernel] == [
        3
    ] * 5


def test_a_chain_starts_from_planes_and_reads_other_tensors(cpu):
    cases = Cases()
    x = cases.conv(cases.input(2, 3, 70, 101), 3, 24, 3, 3, strides=[2, 2], pads=[1] * 4)
    x = cases.op("Add", x, cases.image(2, 24, 35, 51))
    x = depthwise(cases, depthwise(cases, x, 24, 3, 3, pads=[1] * 4), 24, 5, 3)
    cases.output(cases.op("Add", cases.conv(x, 24, 3, 1, 1), cases.input(2, 3, 31, 49)))
    cases.check(cpu)
    assert [kernel.count("conv") for kernel in cpu.kernels(cases.model())] == [4]


def dynamic_block():
    return parse(
        """(float[n,8,h,w] x) => (y) {
            a = Conv(x, wide)
            b = Conv<group=96, pads=[1,1,1,1]>(a, filter)
            y = Conv(b, narrow)
        }""",
        wide=randn(96, 8, 1, 1),
        filter=randn(96, 1, 3, 3),
        narrow=randn(8, 96, 1, 1, scale=0.1),
    )


PROFILE = ["--profile", "x=0x8x1x1:1x8x64x64:3x8x64x200"]


def test_one_chain_serves_every_shape(cpu):
    model = dynamic_block()
    engine = cpu.build(model, *PROFILE)
    assert len(cpu.inspect(engine)["steps"]) == 1
    for n, h, w in [(1, 1, 1), (3, 2, 7), (1, 64, 9), (2, 13, 200), (0, 5, 5)]:
        cpu.check(model, {"x": randn(n, 8, h, w)}, engine=engine)


def test_inner_tensors_take_only_a_band(cpu):
    engine = cpu.build(dynamic_block(), "--shape", "x=1x8x64x64")
    one_inner_tensor = 4 * 96 * 64 * 64
    assert cpu.inspect(engine, "--threads=1")["memory"]["activations"] < one_inner_tensor / 4


def test_threads_that_cannot_share_out_rows_get_no_chain(cpu):
    engine = cpu.build(dynamic_block(), "--shape", "x=1x8x1x4000")
    assert len(cpu.inspect(engine)["steps"]) == 3
