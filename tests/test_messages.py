"""The libraries name options in words that fit every caller, and the program as its flags."""

import re

import pytest
from harness import ROOT, parse

LIBRARY_FOLDERS = ["src", "integrations/onnxruntime", "integrations/tensorrt", "python/thimble"]
COMMENT_OR_TEXT = r"""//.*|'(?:\\.|[^'\\\n])'|((?:"(?:\\.|[^"\\\n])*"\s*)+)"""
COMPILER = ROOT / "src/builder/targets/cuda/compiler"
PROGRAMS = [ROOT / "python/thimble/chat.py", ROOT / "python/thimble/_programs.py"]


def flags_in(source):
    texts = [re.sub(r'"\s*"', "", text) for text in re.findall(COMMENT_OR_TEXT, source)]
    return re.findall(r"(?<![\w-])--[a-z][\w-]*", "\n".join(texts))


def without_nvrtc_options(file):
    text = file.read_text()
    return re.sub(r'"--[^\s"]*"', "", text) if file.parent == COMPILER else text


def test_no_text_of_a_library_names_a_flag():
    files = [file for folder in LIBRARY_FOLDERS for file in (ROOT / folder).rglob("*")]
    sources = [file for file in files if file.suffix in (".c", ".h", ".py")]
    sources = [file for file in sources if file not in PROGRAMS]
    assert len(sources) > 100
    found = {str(file.relative_to(ROOT)): flags_in(without_nvrtc_options(file)) for file in sources}
    assert {name: flags for name, flags in found.items() if flags} == {}


def test_a_flag_is_noticed():
    source = """// --no\nif (c == '"') { --count; fail("see http://x, or try -" "-device cpu"); }"""
    assert flags_in(source) == ["--device"]


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--budget=1MiB"], "a range with --profile, or fix it with --shape"),
        (["--budget=1KiB", "--shape=x=1x64", "--no-stream"], "--no-stream, try --precision fp16"),
        (
            ["--precision=int8"],
            "--calibrate DIR or --calibration-cache FILE, or use --weights int8",
        ),
    ],
)
def test_the_program_says_what_to_type(cpu, options, saying):
    model = parse("(float[n,64] x) => (y) { y = MatMul(x, w) }", w=[[0.5] * 64] * 64)
    assert "`" not in cpu.refuse_build(model, *options, saying=saying)


def test_a_value_is_quoted_for_the_shell(thimble):
    thimble.refuse("build", "m.onnx", "--precision=a b", saying="--precision 'a b':", status=2)
