"""Includes point one way, so that the runtime ships without the builder, and the integrations
reach engines through the public API."""

import re

import pytest
from harness import ROOT

RUNTIME_API = [f"include/thimble/{name}.h" for name in ("runtime", "plugin", "text", "device")]

# What the files of each folder may include from outside it. The first row that fits applies.
ALLOWED = {
    "include": [],
    "src/base": ["include/thimble/runtime.h", "include/thimble/text.h"],
    "src/format": [*RUNTIME_API, "src/base"],
    "src/runtime": [*RUNTIME_API, "src/base", "src/format"],
    "src/builder": ["include", "src/base", "src/format"],
    "src/nvrtc_helper": ["include", "src/base", "src/builder"],
    "src/compat": ["include", "src/base", "src/builder/ir/work.h"],
    "cli": ["include", "src"],
    "integrations/trtexec": ["include", "src/base", "cli"],
    "integrations/tensorrt": ["include"],
    "integrations/onnxruntime": ["include", "src/base"],
    "integrations/libonnxruntime": ["include", "src/base"],
    "integrations": ["include"],
    "python": ["include", "src/base"],
    "examples": ["include"],
}
SEARCH_PATH = ["include", "src", "cli"]


def is_within(path, folder):
    return path.is_relative_to(ROOT / folder)


def included_files(path, text):
    """Those of the project, as the compiler finds them."""
    for opening, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE):
        folders = [path.parent] if opening == '"' else []
        found = [
            f / name for f in folders + [ROOT / f for f in SEARCH_PATH] if (f / name).is_file()
        ]
        yield from (file.resolve() for file in found[:1])


def wrong_includes(path, text):
    folder = next((folder for folder in ALLOWED if is_within(path, folder)), None)
    assert folder, f"{path} is in a new folder, which needs a row in ALLOWED"
    return [
        f"{path.relative_to(ROOT)} includes {file.relative_to(ROOT)}"
        for file in included_files(path, text)
        if not any(is_within(file, allowed) for allowed in [folder, *ALLOWED[folder]])
    ]


def test_includes_point_one_way():
    tops = {folder.split("/")[0] for folder in ALLOWED}
    files = [file for top in tops for file in (ROOT / top).rglob("*")]
    sources = [file for file in files if file.suffix in (".c", ".h", ".cu", ".cuh")]
    assert sources
    assert [line for file in sources for line in wrong_includes(file, file.read_text())] == []


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("src/runtime/new.c", "#include <thimble/builder.h>"),
        ("src/builder/new.c", '#include "runtime/engine.h"'),
        ("src/base/new.c", '#include "../format/plan.h"'),
        ("examples/new.c", '#include "base/status.h"'),
    ],
)
def test_a_wrong_direction_is_noticed(path, line):
    assert len(wrong_includes(ROOT / path, line)) == 1


# The parts of the builder. Each may include only those before it, so no two include each other.
BUILDER_PARTS = [
    *("ir", "support", "onnx", "model", "ports", "plan", "passes", "schedule", "targets"),
    *("stages", "budget", "probe", "compile", "cache", "api"),
]


def test_the_builder_has_no_loose_files():
    assert {path.name for path in (ROOT / "src/builder").iterdir()} == set(BUILDER_PARTS)


def builder_includes(folder):
    for path in (ROOT / "src/builder" / folder).rglob("*.[ch]"):
        for file in included_files(path, path.read_text()):
            if is_within(file, "src/builder"):
                yield path.name, file.relative_to(ROOT / "src/builder")


@pytest.mark.parametrize("part", BUILDER_PARTS)
def test_a_part_of_the_builder_includes_only_earlier_ones(part):
    allowed = BUILDER_PARTS[: BUILDER_PARTS.index(part) + 1]
    assert [pair for pair in builder_includes(part) if pair[1].parts[0] not in allowed] == []


@pytest.mark.parametrize(("target", "other"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_one_target_does_not_include_the_other(target, other):
    includes = builder_includes(f"targets/{target}")
    assert [pair for pair in includes if pair[1].is_relative_to(f"targets/{other}")] == []
