"""A script that was written against one release keeps working with every later one.

cli_promises.txt records the flags, and the members of each JSON report. Add to it what is new, and
never take anything out.
"""

import json
import re
from collections import defaultdict

import numpy as np
import pytest
from harness import BUILD, ROOT, parse, randn

COMMANDS = ["build", "run", "inspect", "bench", "verify", "doctor", "path"]
KEYED_BY_TENSOR = {"shapes", "output_shapes", "ranges"}


def recorded(kind):
    """Each subject in the record is followed by indented lines of names."""
    text = (ROOT / "tests/cli_promises.txt").read_text()
    sections = re.findall(rf"^{kind} of (.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {(subject, name) for subject, names in sections for name in names.split()}


def assert_as_recorded(kind, found):
    present = {(subject, name) for subject, names in found.items() for name in names}
    assert sorted(recorded(kind) - present) == [], "this breaks users' scripts"
    assert sorted(present - recorded(kind)) == [], "record the additions in cli_promises.txt"


def accepted_flags(thimble):
    flag = r"(?<![\w-])(?:--\w[\w-]*|-[a-z](?=, ))"
    found = {}
    for command in COMMANDS:
        lines = re.findall(r"^  (-.{27})", thimble.command(command, "--help").stdout, re.MULTILINE)
        found[command] = re.findall(flag, " ".join(lines))
    usage = thimble.command("--help", program=BUILD / "thimble-trtexec").stdout
    lines = re.findall(r"^  (--\w+(?: --\w+)*)", usage.split("\nRefused:")[0], re.MULTILINE)
    found["thimble-trtexec"] = " ".join(lines).split()
    return found


def collect_members(value, subject, found):
    if isinstance(value, list):
        for item in value:
            collect_members(item, subject, found)
    elif isinstance(value, dict):
        is_keyed = subject.rpartition(".")[2] in KEYED_BY_TENSOR
        for key, member in value.items():
            if not is_keyed:
                found[subject].add(key)
            collect_members(member, f"{subject}.{'NAME' if is_keyed else key}", found)


def reported_members(cuda):
    """Of reports that have every part: a Jetson, a departure, several engines, and no GPU."""
    found = defaultdict(set)

    def report(command, *arguments, status=0):
        output = cuda.command(command, *arguments, "--json", status=status).stdout
        collect_members(json.loads(output), command, found)

    board = cuda.folder / "root/proc/device-tree/model"
    board.parent.mkdir(parents=True)
    board.write_text("NVIDIA Jetson")
    cuda.environment["THIMBLE_SYSTEM_ROOT"] = str(cuda.folder / "root")
    model = cuda.save(parse("(float[4,64] x) => (y) { y = MatMul(x, w) }", w=randn(64, 64)))
    np.save(cuda.folder / "x.npy", randn(4, 64))

    report("build", model, "-o", "e", "--device=cpu")
    report("run", "e", "--input=x=x.npy", "--top=1")
    report("inspect", "e")
    report("inspect", "e", "e")
    report("bench", "e", "--layers", "--duration=0.001")
    report("verify", model, "--device=cpu", "--precision=fp16", "--tolerance=1e-9", status=1)
    report("path", "libonnxruntime")
    report("doctor")
    cuda.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    report("doctor")

    # Each of several engines is described as one alone is.
    assert found["inspect.engines"] == found["inspect"] - {"schema", "engines"}
    return {key: names for key, names in found.items() if not key.startswith("inspect.engines")}


def test_the_flags_are_as_recorded(thimble):
    assert_as_recorded("flags", accepted_flags(thimble))


@pytest.mark.standin
def test_the_members_of_reports_are_as_recorded(cuda):
    assert_as_recorded("members", reported_members(cuda))
