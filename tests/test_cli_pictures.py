"""Pictures as inputs, against Pillow."""

import ctypes.util
import struct
import zlib

import numpy as np
import pytest
from harness import randint, single
from PIL import Image, ImageOps

ORIENTATION_TAG = 0x112
needs_magick = pytest.mark.skipif(
    not ctypes.util.find_library("GraphicsMagickWand-Q16"), reason="needs GraphicsMagick"
)


def rare(*values):
    return pytest.param(*values, marks=needs_magick)


def noise(height, width, channels=3):
    return Image.fromarray(randint(0, 256, height, width, channels, dtype=np.uint8))


def read(cpu, file, port, *options):
    """What the model receives."""
    model = cpu.save(single("Identity", {"x": port}))
    arguments = ["--device=cpu", "--input", f"x={file}", "--output-dir=out", *options]
    cpu.command("run", model, *arguments)
    return np.load(cpu.folder / "out/y.npy")


def refuse(cpu, file, port, *options, saying):
    engine = cpu.build(single("Identity", {"x": port}))
    cpu.refuse("run", engine, "--input", f"x={file}", "--output-dir=out", *options, saying=saying)


def save(cpu, picture, name="picture.png", **options):
    picture.save(cpu.folder / name, **options)
    return cpu.folder / name


def planes(picture, size=None, box=None):
    """Channels first, from 0 to 1, and resized in floating point so that nothing is rounded."""
    bands = [band.convert("F") for band in picture.split()]
    if size:
        bands = [band.resize(size, Image.Resampling.BILINEAR, box) for band in bands]
    return np.stack([np.asarray(band) for band in bands]) / 255


def assert_pixels(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_layouts(cpu):
    picture = noise(5, 7)
    file, colour = save(cpu, picture), planes(picture)
    grey = np.tensordot([0.299, 0.587, 0.114], colour, 1)
    assert_pixels(read(cpu, file, [1, 3, 5, 7]), colour[None])
    assert_pixels(read(cpu, file, ["n", "h", "w", 3]), colour.transpose(1, 2, 0)[None])
    assert_pixels(read(cpu, file, ["c", "h", "w"]), colour)
    assert_pixels(read(cpu, file, None), colour[None])
    assert_pixels(read(cpu, file, [1, 1, 5, 7]), grey[None, None])
    assert_pixels(read(cpu, file, [5, 7]), grey)


@pytest.mark.parametrize("size", [(8, 6), (64, 50), (31, 1), (4, 40)])
def test_stretching(cpu, size):
    picture = noise(23, 31)
    assert_pixels(read(cpu, save(cpu, picture), [3, size[1], size[0]]), planes(picture, size))


def test_shape_sizes_a_picture_for_a_dynamic_engine(cpu):
    picture = noise(20, 20)
    engine = cpu.build(single("Identity", {"x": [3, "h", "w"]}))
    given = f"x={save(cpu, picture)}"
    cpu.command("run", engine, "--input", given, "--shape=x=3x8x9", "--output-dir=out")
    assert_pixels(np.load(cpu.folder / "out/y.npy"), planes(picture, (9, 8)))


def test_cropping_and_padding_keep_the_proportions(cpu):
    picture = noise(20, 50)
    file = save(cpu, picture)
    cropped = planes(picture, (10, 10), box=(15, 0, 35, 20))
    padded = np.pad(planes(picture, (10, 4)), [(0, 0), (3, 3), (0, 0)])
    assert_pixels(read(cpu, file, [3, 10, 10], "--fit=crop"), cropped)
    assert_pixels(read(cpu, file, [3, 10, 10], "--fit=pad"), padded)


def test_normalising(cpu):
    picture = noise(4, 6)
    file = save(cpu, picture)
    mean, deviation = np.float32([104, 117, 123]), np.float32([58, 57, 59])
    expected = (np.asarray(picture)[..., ::-1] - mean) / deviation
    options = ["--white=255", "--bgr", "--mean=104,117,123", "--std", "58,57,59"]
    assert_pixels(read(cpu, file, [4, 6, 3], *options), expected)
    assert_pixels(read(cpu, file, [3, 4, 6], *options), expected.transpose(2, 0, 1))
    assert_pixels(read(cpu, file, [3, 4, 6], "--mean=0.5", "--std=0.5"), 2 * planes(picture) - 1)


def test_inputs_of_other_types(cpu):
    picture = noise(4, 6)
    file, pixels = save(cpu, picture), np.asarray(picture)
    np.testing.assert_array_equal(read(cpu, file, (np.uint8, [4, 6, 3])), pixels, strict=True)
    signed = read(cpu, file, (np.int8, [4, 6, 3]), "--mean=128")
    np.testing.assert_array_equal(signed, pixels.astype(int) - 128)
    half = read(cpu, file, (np.float16, [4, 6, 3]))
    np.testing.assert_array_equal(half, (pixels / 255).astype(np.float16), strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_png_colour_types(cpu, mode):
    picture = noise(9, 11, 4).convert(mode)
    expected = planes(picture.convert("RGBA"))[:3]
    assert_pixels(read(cpu, save(cpu, picture), [3, 9, 11]), expected)


@needs_magick
@pytest.mark.parametrize(
    ("name", "modes", "options"),
    [
        ("a.bmp", "1 L P RGB RGBA", {}),
        ("a.ppm", "1 L RGB", {}),
        ("a.tif", "1 L LA P RGB RGBA CMYK", {}),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}),
        ("a.tif", "RGB", {"compression": "tiff_adobe_deflate"}),
        ("a.tif", "L RGB YCbCr", {"compression": "jpeg"}),
        ("a.tif", "1", {"compression": "group4"}),
        ("a.tif", "RGB", {"big_tiff": True}),
        ("a.tif", "RGB", {"save_all": True, "append_images": [Image.new("L", (3, 3))]}),
        ("a.webp", "RGB RGBA", {}),
        ("a.webp", "RGB RGBA", {"lossless": True}),
    ],
)
def test_other_formats(cpu, name, modes, options):
    for mode in modes.split():
        # Only some of these formats have alpha in a palette.
        channels = 3 if mode == "P" and not name.endswith(".gif") else 4
        file = save(cpu, noise(18, 21, channels).convert(mode), name, **options)
        expected = planes(Image.open(file).convert("RGBA"))[:3]
        # TIFF's palette has 16 bits, and so has what inks give. Pillow keeps 8.
        tolerance = 1 / 255 if name == "a.tif" and mode in ("P", "CMYK") else 1e-5
        actual = read(cpu, file, [3, 18, 21])
        np.testing.assert_allclose(actual, expected, atol=tolerance, err_msg=mode)


@needs_magick
def test_netpbm_in_text_and_with_any_white(cpu):
    (cpu.folder / "a.pgm").write_text("P2\n# by hand\n3 1\n15\n0 5 15\n")
    assert_pixels(read(cpu, "a.pgm", None), np.float32([[[[0, 1 / 3, 1]]]]))
    colours = randint(0, 2**16, 2, 5, 3, dtype=np.uint16)
    (cpu.folder / "a.ppm").write_bytes(b"P6 5 2 65535\n" + colours.astype(">u2").tobytes())
    np.testing.assert_array_equal(
        read(cpu, "a.ppm", (np.uint16, [2, 5, 3]), "--white=65535"), colours
    )


@needs_magick
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_tiff_of_numbers_is_not_clipped_silently(cpu, dtype):
    file = save(cpu, Image.fromarray(randint(0, 900, 4, 4, dtype=dtype)), "depth.tif")
    refuse(cpu, file, [4, 4], saying=["16 bits", ".npy"])


@needs_magick
def test_a_tiff_in_lab_is_refused(cpu):
    refuse(cpu, save(cpu, Image.new("LAB", (4, 4)), "a.tif"), [4, 4], saying="not grey, RGB")


def test_a_format_whose_library_is_missing_is_named(cpu):
    (cpu.folder / "libGraphicsMagickWand-Q16.so.2").touch()
    cpu.environment["LD_LIBRARY_PATH"] = str(cpu.folder)
    refuse(cpu, save(cpu, noise(4, 4), "a.bmp"), [3, 4, 4], saying=["BMP", "libgraphicsmagick"])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", "<u2"), rare("a.tif", "<u2"), rare("a.tif", ">u2"), rare("a.pgm", "<u2")],
)
def test_sixteen_bits_keep_their_depth(cpu, name, dtype):
    depth = randint(0, 2**16, 6, 5, dtype=np.uint16)
    file = save(cpu, Image.fromarray(depth.astype(dtype)), name)
    np.testing.assert_array_equal(read(cpu, file, (np.uint16, [6, 5]), "--white=65535"), depth)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def test_interlaced_png(cpu):
    pixels = np.asarray(noise(13, 10))
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in pixels[y::dy, x::dx]]
    (cpu.folder / "adam7.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 10, 13, 8, 2, 0, 0, 1))
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
        + chunk(b"IEND", b"")
    )
    np.testing.assert_array_equal(read(cpu, "adam7.png", (np.uint8, [13, 10, 3])), pixels)


@pytest.mark.parametrize(
    ("mode", "progressive"),
    [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False), ("CMYK", True)],
)
def test_jpeg(cpu, mode, progressive):
    picture = Image.frombytes(mode, (33, 24), noise(24, 33, 4).tobytes())
    file = save(cpu, picture, "photo.jpg", progressive=progressive)
    assert_pixels(read(cpu, file, [3, 24, 33]), planes(Image.open(file).convert("RGB")))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", rare("a.tif"), rare("a.webp")])
def test_a_photograph_is_turned_upright(cpu, name, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ORIENTATION_TAG] = orientation
    file = save(cpu, noise(16, 32), name, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(file))
    assert_pixels(read(cpu, file, [3, "h", "w"]), planes(upright))

    small = planes(upright, (upright.width // 4, upright.height // 4))
    padded = np.pad(small, [(0, 0), *(((8 - side) // 2,) * 2 for side in small.shape[1:])])
    assert_pixels(read(cpu, file, [3, 8, 8], "--fit=pad"), padded)


def test_a_png_may_have_its_orientation_after_its_pixels(cpu):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    file = save(cpu, noise(4, 7))
    whole = file.read_bytes()
    file.write_bytes(whole[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + whole[-12:])
    upright = ImageOps.exif_transpose(Image.open(file))
    assert upright.size == (4, 7)
    assert_pixels(read(cpu, file, [3, "h", "w"]), planes(upright))


@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", *map(rare, ["a.bmp", "a.ppm", "a.tif", "a.webp"])]
)
def test_a_picture_cut_short_is_refused(cpu, name):
    file = save(cpu, noise(40, 40), name)
    whole = file.read_bytes()
    for length in [16, len(whole) // 2, len(whole) - 30]:
        file.write_bytes(whole[:length])
        refuse(cpu, name, [3, 8, 8], saying=[name, "again"])


def test_pictures_that_do_not_suit(cpu):
    file = save(cpu, noise(8, 8))
    refuse(cpu, file, [100], saying=["is a picture", "float32 100", ".npy"])
    refuse(cpu, file, [1, 5, 8, 8], saying="1 or 3 channels")
    refuse(cpu, file, [4, 3, 8, 8], saying="not one picture")
    refuse(cpu, file, [1, 8, 8], "--mean=1,2,3", saying="one channel")
