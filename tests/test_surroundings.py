"""What a user's machine is like: its locale, its file names, its disk and its other processes."""

import os
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
from harness import BUILD, PROGRAM, assert_close, parse, randn, reference, single
from PIL import Image


def small_model():
    return parse(
        """(float[4,8] x, int64[3] rows) => (y) {
            product = MatMul(x, w)
            leaky = LeakyRelu<alpha = 0.125>(product)
            y = Gather(leaky, rows)
        }""",
        w=randn(8, 300),
    )


def small_inputs():
    return {"x": randn(4, 8), "rows": np.int64([3, 0, 1])}


@pytest.mark.parametrize("library", ["libthimble.so", "libthimble-builder.so"])
def test_the_libraries_cannot_print_end_or_change_the_process(library):
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", BUILD / library], text=True)
    imported = {line.split()[-1].split("@")[0] for line in listing.splitlines()}
    forbidden = re.compile(
        r"_*(abort|[eE]xit|quick_exit|pthread_exit|raise|kill|assert_fail|signal|sigaction"
        r"|setlocale|stdout|stderr|v?[fd]?printf|f?puts|f?putc|putchar|fwrite|perror|v?syslog"
        r"|v?errx?|v?warnx?|error|setenv|unsetenv|putenv|chdir|umask|setrlimit)(_chk)?"
    )
    if "__asan_init" in imported:
        imported.discard("__assert_fail")  # only such a build checks INVARIANT
    assert any("vsnprintf" in name for name in imported)
    assert not {name for name in imported if forbidden.fullmatch(name)}


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """It has a decimal comma, and its capital I is not that of i."""
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR"]
    if not shutil.which("localedef") or subprocess.run(command, check=False).returncode != 0:
        pytest.skip("needs the package locales")
    return {"LOCPATH": str(folder), "LC_ALL": "tr_TR"}


def test_the_program_reads_and_writes_decimal_points_in_any_locale(cpu, turkish):
    cpu.environment |= turkish
    engine = cpu.build(small_model(), "--budget", "1.5MiB")
    assert cpu.bench(engine, "--duration", "0.01")  # its JSON is full of fractions
    assert "1.5 MiB" in cpu.command("inspect", engine).stdout


def test_the_libraries_build_the_same_engine_in_any_locale(device, turkish):
    model = small_model()
    usual = device.build(model)
    device.environment |= turkish
    engine = device.build(model, "--no-cache", "--plugin", BUILD / "tests/liblocale_plugin.so")
    device.check(model, small_inputs(), engine=engine)
    if device.name == "cpu":
        assert engine.read_bytes() == usual.read_bytes()


def test_names_with_spaces_accents_and_capitals(device):
    folder = device.folder / "Mes modèles (été) 模型"
    folder.mkdir()
    device.environment["THIMBLE_CACHE"] = str(folder / "mémoire cache")
    pixels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    model = single("Identity", {"x": pixels})
    (folder / "RÉSEAU 1.ONNX").write_bytes(model.SerializeToString())
    with (folder / "É 1.NPY").open("wb") as file:
        np.save(file, pixels)
    pixels.tofile(folder / "É 1.BIN")
    Image.fromarray(pixels).save(folder / "É 1.PNG")
    engine = folder / "RÉSEAU 1.ENGINE"
    device.command("build", folder / "RÉSEAU 1.ONNX", "--device", device.name, "-o", engine)
    for source in [engine, folder / "RÉSEAU 1.ONNX"]:
        for kind in ["NPY", "BIN", "PNG"]:
            results = folder / f"résultats {source.suffix} {kind}"
            device.command("run", source, f"--input=x={folder}/É 1.{kind}", "--output-dir", results)
            np.testing.assert_array_equal(np.load(results / "y.npy"), pixels, strict=True)


def test_a_home_folder_that_cannot_be_written(device):
    """Permissions do not stop root, but nobody can make a folder in /proc."""
    for name in ("THIMBLE_CACHE", "XDG_CACHE_HOME"):
        device.environment.pop(name, None)
    device.environment["HOME"] = "/proc/self"
    device.check(single("Relu", {"x": [3]}))


def test_a_full_disk_keeps_the_old_engine(cpu):
    model = cpu.save(small_model())
    engine = cpu.build(model)
    old = engine.read_bytes()
    files = set(cpu.folder.iterdir())
    for limit in (0, len(old) // 2, len(old) - 1):
        result = subprocess.run(
            [PROGRAM, "build", model, "--device", "cpu", "-o", engine],
            env=cpu.environment,
            capture_output=True,
            text=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2),
            check=False,
        )
        assert result.returncode == 1
        assert f"cannot write {engine}" in result.stderr
        assert engine.read_bytes() == old
        assert set(cpu.folder.iterdir()) == files


def test_builds_at_the_same_time_share_a_cache(device):
    model, inputs = small_model(), small_inputs()
    cache = device.folder / "cache"
    device.environment["THIMBLE_CACHE"] = str(cache)
    command = [PROGRAM, "run", device.save(model), "--device", device.name]
    command += [f"--input={name}={device.save_array(value)}" for name, value in inputs.items()]
    folders = [device.new_path() for _ in range(3)]
    processes = [
        subprocess.Popen([*command, "--output-dir", folder], env=device.environment)
        for folder in folders
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    for folder in folders:
        assert_close(np.load(folder / "y.npy"), reference(model, inputs)["y"])
    assert len(os.listdir(cache / "engines")) == 1
