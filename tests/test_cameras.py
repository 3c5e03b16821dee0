"""Engines that take a camera's bytes."""

import re

import numpy as np
import pytest
from harness import BUILD, assert_close, make_model, node, randint, randn, reference, single
from PIL import Image

MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])
NORMALISED = ["--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225"]
# For red from V, green from U and from V, and blue from U, as the standards' matrices give them.
CHROMA = {
    "bt601": (1.402, 0.344136, 0.714136, 1.772),
    "bt709": (1.5748, 0.187324, 0.468124, 1.8556),
}


def random_bytes(*shape):
    return randint(0, 256, *shape, dtype=np.uint8)


def frame(layout, batch, height, width):
    if layout == "nhwc":
        return random_bytes(batch, height, width, 3)
    return random_bytes(batch, height * 3 // 2, width)


def decode(pixels, layout):
    """NHWC, from 0 to 1."""
    if layout == "nhwc":
        return pixels.astype(np.float32) / 255
    height = pixels.shape[1] // 3 * 2
    luma = pixels[:, :height].astype(np.float64)
    chroma = [pixels[:, height:, i::2] for i in (0, 1)]
    if "i420" in layout:
        chroma = pixels[:, height:].reshape(len(pixels), 2, height // 2, -1).swapaxes(0, 1)
    u, v = ((plane - 128.0).repeat(2, 1).repeat(2, 2) for plane in chroma)
    if "full" not in layout:
        luma, u, v = (luma - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    red, green_u, green_v, blue = CHROMA["bt709" if "709" in layout else "bt601"]
    colours = [luma + red * v, luma - green_u * u - green_v * v, luma + blue * u]
    return (np.stack(colours, -1).clip(0, 255) / 255).astype(np.float32)


def planar(picture):
    return np.ascontiguousarray(picture.transpose(0, 3, 1, 2))


def first_layer(shape, size=3, stride=1, outputs=16):
    weights = {"w": randn(outputs, 3, size, size, scale=0.2)}
    return single("Conv", {"x": shape}, weights, pads=[size // 2] * 4, strides=[stride] * 2)


@pytest.mark.parametrize(
    "layout",
    ["nhwc", "nv12", "nv12-full", "nv12-bt709", "nv12-bt709-full", "i420", "i420-bt709-full"],
)
def test_each_format_gives_the_model_its_picture(cpu, layout):
    model = single("Identity", {"x": [2, 3, 4, 6]})
    pixels = frame(layout, 2, 4, 6)
    expected = planar((decode(pixels, layout)[..., ::-1] - MEAN) / DEVIATION)
    options = [f"--input-format=x={layout}", "--bgr", *NORMALISED]
    cpu.check(model, {"x": pixels}, *options, expected={"y": expected})


@pytest.mark.parametrize(
    ("layout", "planes"),
    [
        ("nhwc", [(6, 12, 8, 16)]),
        ("nv12", [(6, 4, 8, 16), (3, 4, 4, 16)]),
        ("i420", [(6, 4, 8, 16), (3, 2, 4, 8), (3, 2, 4, 8)]),
    ],
)
def test_a_file_may_have_padded_rows_and_planes(cpu, layout, planes):
    engine = cpu.build(single("Identity", {"x": ["n", 3, 6, 4]}), f"--input-format=x={layout}")
    padded = [random_bytes(2, *plane[2:]) for plane in planes]
    dense = [each[:, :rows, :row] for each, (rows, row, *_) in zip(padded, planes, strict=True)]
    stored, pixels = (np.hstack([x.reshape(2, -1) for x in each]) for each in (padded, dense))
    stored.tofile(cpu.folder / "frames.yuv")
    run = ["run", engine, "--input=x=frames.yuv", "--output-dir=out"]
    cpu.refuse(*run, "--pitch=x=16", saying="with that --pitch each frame")
    cpu.refuse(*run, "--pitch=x=2x8", saying="do not fit in its --pitch")
    cpu.refuse(*run, "--pitch=z=16", saying="no --input has that name", status=2)
    cpu.command(*run, "--pitch=x=16x8")
    expected = planar(decode(pixels.reshape(frame(layout, 2, 6, 4).shape), layout))
    assert_close(np.load(cpu.folder / "out/y.npy"), expected)


def test_other_channel_counts_and_orders(cpu):
    pixels = random_bytes(1, 6, 8, 4)
    options = ["--input-format=x=nhwc", "--white=255", "--bgr"]
    expected = {"y": pixels[..., [2, 1, 0, 3]].astype(np.float32)}
    cpu.check(single("Identity", {"x": [1, 6, 8, 4]}), {"x": pixels}, *options, expected=expected)
    pixels = random_bytes(1, 6, 8)
    expected = {"y": pixels[:, None, :4].astype(np.float32) / 255}
    grey = single("Identity", {"x": [1, 1, 4, 8]})
    cpu.check(grey, {"x": pixels}, "--input-format=x=nv12-full", expected=expected)


@pytest.mark.parametrize(
    ("layout", "precision", "size", "stride", "order"),
    [
        ("nhwc", "fp32", 3, 1, ["--bgr"]),
        ("nhwc", "fp16", 3, 2, []),
        ("nv12", "fp32", 7, 2, []),
        ("nv12", "fp16", 7, 2, ["--bgr"]),
        ("nv12", "fp16", 4, 4, []),
        ("i420", "fp16", 3, 2, []),
    ],
)
def test_a_convolution_reads_the_bytes_in_place(device, layout, precision, size, stride, order):
    model = first_layer([1, 3, 20, 24], size, stride)
    options = [f"--input-format=x={layout}", f"--precision={precision}", *NORMALISED, *order]
    engine = device.build(model, *options)
    steps = len(device.inspect(engine)["steps"])
    if stride <= 2:
        assert steps == 1
    else:  # tensor cores need a copy in halves, even of a float input
        assert steps == len(device.kernels(model, f"--precision={precision}"))
    pixels = frame(layout, 1, 20, 24)
    picture = decode(pixels, layout)[..., :: -1 if order else 1]
    expected = reference(model, {"x": planar((picture - MEAN) / DEVIATION)})
    tolerance = 5e-3 if precision == "fp16" else None
    device.check(model, {"x": pixels}, engine=engine, expected=expected, tolerance=tolerance)


def test_a_channels_last_model_with_its_own_padding(device):
    nodes = [
        node("Transpose", "x", "planes", perm=[0, 3, 1, 2]),
        node("Pad", "planes pads", "padded"),
        node("Conv", "padded w", "y", strides=[2, 2]),
    ]
    constants = {"pads": [0, 0, 0, 0, 0, 0, 1, 1], "w": randn(8, 3, 3, 3)}
    model = make_model(nodes, {"x": [1, 10, 12, 3]}, "y", constants)
    engine = device.build(model, "--input-format=x=nhwc", *NORMALISED)
    assert len(device.inspect(engine)["steps"]) == 1
    pixels = frame("nhwc", 1, 10, 12)
    expected = reference(model, {"x": (decode(pixels, "nhwc") - MEAN) / DEVIATION})
    device.check(model, {"x": pixels}, engine=engine, expected=expected)


@pytest.mark.parametrize(
    ("layout", "options"),
    [("nhwc", []), ("nv12", ["--profile=x=1x3x2:1x12x8:2x24x16", "--budget=min"])],
)
def test_sizes_may_be_dynamic(device, layout, options):
    model = first_layer(["n", 3, "h", "w"])
    engine = device.build(model, f"--input-format=x={layout}", *options)
    for sizes in [(1, 2, 2), (2, 14, 10)]:
        pixels = frame(layout, *sizes)
        expected = reference(model, {"x": planar(decode(pixels, layout))})
        device.check(model, {"x": pixels}, engine=engine, expected=expected)
    if layout == "nv12":
        for shape in [(1, 10, 8), (1, 9, 7)]:
            device.refuse_run(engine, {"x": random_bytes(*shape)}, saying="NV12")


def test_verify_knows_the_format(cpu):
    model = cpu.save(first_layer([1, 3, 8, 8]))
    options = ["--input-format=x=nv12", *NORMALISED]
    cpu.command("verify", model, "--device=cpu", *options)
    engine = cpu.build(model, *options)
    cpu.command("verify", model, "--engine", engine, *options)
    cpu.command("verify", model, "--engine", engine, *options, "--bgr", status=1)


def test_a_picture_is_normalised_once_and_the_cache_tells_formats_apart(cpu):
    model = cpu.save(single("Identity", {"x": [1, 3, 4, 6]}))
    pixels = frame("nhwc", 1, 4, 6)
    Image.fromarray(pixels[0]).save(cpu.folder / "x.png")
    plain = decode(pixels, "nhwc")
    variants = {"--fit=pad": plain, "--bgr": plain[..., ::-1], "--mean=1": plain - 1}
    for option, expected in {**variants, "--std=2": plain / 2}.items():
        outputs = cpu.run(model, {}, "--input=x=x.png", "--input-format=x=nhwc", option)
        assert_close(outputs["y"], planar(expected))
    engine = cpu.build(model, "--input-format=x=nv12")
    cpu.refuse_run(engine, {}, "--input=x=x.png", saying="takes NV12")


@pytest.mark.parametrize(
    ("shape", "options", "saying"),
    [
        ([1, 8, 8, 8], ["x=nhwc"], "1 to 4 channels"),
        ([3, 8, 8], ["x=nhwc"], "NxCxHxW"),
        ((np.uint8, [1, 3, 8, 8]), ["x=nhwc"], "floating point"),
        ([1, 3, 7, 8], ["x=nv12"], "even height"),
        ([1, 1, 8, 8], ["x=nhwc", "--bgr"], "no red and blue"),
        ([1, 1, 8, 8], ["x=nhwc", "--mean=1,2,3"], "one number"),
        ([1, 3, "h", "w"], ["x=nv12", "--shape=x=1x8x8"], "NV12"),
    ],
)
def test_what_cannot_take_a_format(cpu, shape, options, saying):
    cpu.refuse_build(single("Identity", {"x": shape}), "--input-format", *options, saying=saying)


def test_the_example_serves_four_cameras_inside_its_cap(device):
    if device.name == "cpu":
        device.environment.update(THIMBLE_STANDIN_DEVICES="0", CUDA_VISIBLE_DEVICES="")
    sides = [16, 24]
    models = [first_layer(["n", 3, side, side], stride=2) for side in sides]
    paths = [device.save(model) for model in models]
    program = BUILD / "examples/cameras"
    *lines, last = device.command(*paths, 8, program=program).stdout.splitlines()
    used, cap = map(int, re.fullmatch(r"used (\d+) of (\d+) bytes", last).groups())
    assert 0 < used <= cap == 8 << 20
    assert len(lines) == 12
    assert "cannot be met" in device.command(*paths, "0.01", program=program, status=1).stderr
    for number, line in enumerate(lines):
        time, camera = divmod(number, 4)
        scores = re.findall(r"\] (\S+)", line)
        for side, model, score in zip(sides, models, scores, strict=True):
            pixels = np.full((1, side * 3 // 2, side), 80 + 32 * camera, np.uint8)
            pixels[0, :side] = (np.arange(side * side) * (camera + 1) + time).reshape(side, side)
            expected = reference(model, {"x": planar(decode(pixels, "nv12"))})["y"].max()
            assert float(score) == pytest.approx(expected, abs=1e-4)
