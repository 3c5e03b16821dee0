"""Archives of arrays, and folders of samples as people keep them."""

import json
import zipfile

import numpy as np
import pytest
from harness import BUILD, parse, randn, single
from PIL import Image

needs_minizip = pytest.mark.skipif(
    "MINIZIP_LIBRARY-NOTFOUND" in (BUILD / "CMakeCache.txt").read_text(), reason="needs minizip"
)


def difference(cpu):
    return cpu.save(parse('(float[n,3] "in/a", float[3] b) => (y) { y = Sub("in/a", b) }'))


def run(cpu, *arguments):
    cpu.command("run", *arguments, "--output-dir=out")
    return np.load(cpu.folder / "out/y.npy")


@needs_minizip
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_one_archive_gives_all_inputs(cpu, save):
    a, b, other = randn(9000, 3), randn(3), randn(3)
    stored = {"labels": np.arange(4), "b": b, "in/a": np.asfortranarray(a, ">f8")}
    save(cpu.folder / "all.npz", **stored)
    model = difference(cpu)
    engine = cpu.build(model)
    np.testing.assert_array_equal(run(cpu, engine, "--input", "all.npz"), a - b)
    np.testing.assert_array_equal(run(cpu, model, "--device=cpu", "--input=all.npz"), a - b)
    cpu.command("verify", model, "--engine", engine, "--input=all.npz")

    save(cpu.folder / "one.npz", other)
    given = ["--input=all.npz", "--input=b=one.npz"]
    np.testing.assert_array_equal(run(cpu, engine, *given), a - other)
    cpu.refuse("run", engine, "--input=one.npz", "--top=1", saying=['no array "in/a"', "arr_0"])


@needs_minizip
def test_an_archive_gives_a_value_that_decides_a_shape(cpu):
    model = cpu.save(single("Reshape", {"x": [6], "shape": (np.int64, [2])}))
    x = randn(6)
    np.savez(cpu.folder / "all.npz", x=x, shape=[3, 2])
    actual = run(cpu, model, "--device=cpu", "--input=all.npz")
    np.testing.assert_array_equal(actual, x.reshape(3, 2))


@needs_minizip
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused(cpu, save):
    engine = cpu.build(single("Relu", {"x": [500]}))
    file = cpu.folder / "x.npz"
    save(file, x=randn(500))
    whole = file.read_bytes()
    for damaged in [whole[:-30], whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]]:
        file.write_bytes(damaged)
        cpu.refuse("run", engine, "--input=x.npz", "--top=1", saying=["x.npz", "damaged"])
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", "")
    cpu.refuse("run", engine, "--input=x=x.npz", "--top=1", saying=["PyTorch", "numpy.savez"])


def calibrate(cpu, model, *options):
    options = ["--precision=int8", "--calibrate=samples", "--calibration-cache=scales", *options]
    result = cpu.command("build", model, "--device=cpu", "-o", "m.engine", *options)
    return (cpu.folder / "scales").read_text(), result.stderr


@needs_minizip
def test_archives_are_samples(cpu):
    text = (
        "(float[4,32] a, float[4,32] b) => (y) { p = MatMul(a, w) q = MatMul(b, w) y = Mul(p, q) }"
    )
    model = cpu.save(parse(text, w=randn(32, 32)))
    a, b = randn(4, 32), 9 * randn(4, 32)
    sample = cpu.folder / "samples/0"
    sample.mkdir(parents=True)
    np.save(sample / "a.npy", a)
    np.save(sample / "b.npy", b)
    expected, _ = calibrate(cpu, model)
    sample.rename(cpu.folder / "gone")
    np.savez_compressed(cpu.folder / "samples/0.npz", b=b, a=a)
    assert calibrate(cpu, model)[0] == expected


def test_what_is_no_sample_is_skipped_with_a_notice(cpu):
    model = cpu.save(single("Conv", {"x": [1, 3, 8, 8]}, {"w": randn(32, 3, 3, 3)}))
    samples = cpu.folder / "samples"
    samples.mkdir()
    Image.effect_noise((8, 8), 60).save(samples / "cat.JPG")
    expected, notes = calibrate(cpu, model)
    assert "skipping" not in notes

    clutter = {
        "Thumbs.db": b"\xd0\xcf\x11\xe0",
        "desktop.ini": b"[.ShellClassInfo]",
        "__MACOSX/._cat.JPG": b"\0\5\x16\7",
        "cat.txt": b"BMW 0.5 0.5 1 1",
        "labels/cat.txt": b"0 0.5 0.5 1 1",
        "notes.xlsx": b"PK\3\4",
        "._cat.JPG": b"\0\5\x16\7",
    }
    for name, content in clutter.items():
        (samples / name).parent.mkdir(exist_ok=True)
        (samples / name).write_bytes(content)
    scales, notes = calibrate(cpu, model)
    assert scales == expected
    assert "samples: Thumbs.db, __MACOSX, cat.txt, desktop.ini, labels and 1 more" in notes

    options = ["--precision=int8", "--calibrate=samples"]
    for damaged in [b"", b"<html>", (samples / "cat.JPG").read_bytes()[:200]]:
        (samples / "cat.JPG").write_bytes(damaged)
        cpu.refuse_build(model, *options, saying="cat.JPG")
    (samples / "cat.JPG").unlink()
    cpu.refuse_build(model, *options, saying=["no array or picture", "Thumbs.db"])


def test_top_says_when_it_meets_nan(cpu):
    engine = cpu.build(single("Identity", {"x": [4]}))
    given = f"--input=x={cpu.save_array([1, np.nan, 2, np.nan])}"
    result = cpu.command("run", engine, given, "--top=3", "--json")
    assert 'output "y" is NaN in 2 of its 4 elements' in result.stderr
    [output] = json.loads(result.stdout)["outputs"]
    assert ([entry["index"] for entry in output["top"]], output["top_nan_count"]) == ([2, 0], 2)
