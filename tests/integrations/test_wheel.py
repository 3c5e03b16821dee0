"""The wheel itself, as scripts/test-wheel.sh has built and installed it."""

import os
import subprocess
import zipfile
from pathlib import Path

import thimble

WORK = Path(os.environ["THIMBLE_BUILD"], "wheel")


def test_one_wheel_serves_every_python_and_holds_only_the_package():
    [wheel] = WORK.glob("dist/*.whl")
    assert wheel.name.startswith(f"thimble-{thimble.__version__}-py3-none-linux_")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    folders = {name.split("/")[0] for name in names}
    assert folders == {"thimble", f"thimble-{thimble.__version__}.dist-info"}
    assert {"thimble/py.typed", "thimble/lib/libthimble.so.0", "thimble/bin/thimble"} <= set(names)


def test_the_command_is_the_c_program(engine_files):
    command = [WORK / "site/bin/thimble", "inspect"]
    assert b"total" in subprocess.check_output([*command, engine_files("cpu")])
    assert subprocess.run(command).returncode == 2


def test_no_library_looks_in_the_build_folder():
    for library in WORK.glob("site/thimble/lib/**/lib*"):
        assert bytes(WORK) not in subprocess.check_output(["readelf", "--dynamic", library])
