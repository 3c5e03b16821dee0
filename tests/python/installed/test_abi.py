"""The ctypes declarations against the C headers."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

from thimble import _abi, _errors, _library
from thimble.tensorrt import _core, _enums

INCLUDE = Path(__file__).resolve().parents[3] / "include"
HEADERS = re.sub(r"//.*", "", "".join(path.read_text() for path in INCLUDE.glob("thimble/*.h")))
STRUCTS = {
    "thimble" + re.sub("[A-Z]", r"_\g<0>", name).lower(): value
    for name, value in {**vars(_abi), **vars(_core)}.items()
    if isinstance(value, type) and hasattr(value, "_fields_")
}


def check_in_c(tmp_path, expected):
    """Each constant expression has the given value."""
    lines = [f"#include <thimble/{path.name}>" for path in INCLUDE.glob("thimble/*.h")]
    lines += [f'_Static_assert(({text}) == {value}, "{text}");' for text, value in expected.items()]
    (tmp_path / "check.c").write_text("\n".join(lines))
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", f"-I{INCLUDE}", tmp_path / "check.c"]
    subprocess.run(command, check=True)


def fields_in_header(struct):
    body = re.search(rf"struct {struct} {{(.*?)}}", HEADERS, re.DOTALL)[1]
    declarations = body.replace("THIMBLE_ROOM_TO_GROW", "future").split(";")[:-1]
    return [re.search(r"(?<=\(\*)\w+|\w+(?=\[|$)", each)[0] for each in declarations]


def test_structs_have_the_fields_of_the_headers():
    assert "thimble_build_options" in STRUCTS
    for name, struct in STRUCTS.items():
        assert [field for field, _type in struct._fields_] == fields_in_header(name)


def test_structs_have_the_layout_that_the_compiler_gives(tmp_path):
    expected = {}
    for name, struct in STRUCTS.items():
        expected[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, kind in struct._fields_:
            expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
            expected[f"sizeof((({name} *)0)->{field})"] = ctypes.sizeof(kind)
    check_in_c(tmp_path, expected)


def test_constants_have_the_values_of_the_headers(tmp_path):
    expected = {
        f"THIMBLE_{name}": value for name, value in vars(_abi).items() if type(value) is int
    }
    for prefix, codes in [
        ("", _abi.TYPES),
        ("DEVICE_", _abi.DEVICES),
        ("PRECISION_", _abi.PRECISIONS),
        ("PIXELS_", _abi.PIXEL_LAYOUTS),
        ("COLOR_", _abi.COLOR_SPACES),
    ]:
        expected.update({f"THIMBLE_{prefix}{name.upper()}": code for name, code in codes.items()})
    for member in (*_enums.BuilderFlag, *_enums.ExecutionContextAllocationStrategy):
        expected[f"THIMBLE_TRT_{member.name}"] = member.value
    for status, kind in _errors.BY_STATUS.items():
        name = re.sub("Error|OutOf|Range|Float16", "", kind.__name__)
        expected["THIMBLE_ERROR" + re.sub("[A-Z]", r"_\g<0>", name).upper()] = status
    assert set(re.findall(r"THIMBLE_(?:ERROR|PRECISION)_\w+", HEADERS)) <= expected.keys()
    check_in_c(tmp_path, expected)


def test_functions_have_the_parameters_of_the_headers():
    scalars = {"int": ctypes.c_int, "bool": ctypes.c_bool, "size_t": ctypes.c_size_t}
    scalars["thimble_trt_fields"] = _core.TrtFields
    scalars["int64_t"] = ctypes.c_int64
    scalars["uint64_t"] = ctypes.c_uint64
    scalars["thimble_location"] = scalars["thimble_type"] = scalars["thimble_status"] = ctypes.c_int
    scalars["thimble_trt_layer_type"] = ctypes.c_int
    functions = {**_library.RUNTIME_FUNCTIONS, **_library.BUILDER_FUNCTIONS}
    functions.update({**_core.RUNTIME_FUNCTIONS, **_core.BUILDER_FUNCTIONS})
    for name, (_result, *kinds) in functions.items():
        declared = re.search(rf"\b{name}\((.*?)\);", HEADERS, re.DOTALL)[1]
        declared = re.sub(r"\((\*\w+)\)\([^)]*\)", r"\1", declared).split(",")
        declared = [] if declared == ["void"] else declared
        assert len(declared) == len(kinds), name
        for text, kind in zip(declared, kinds):
            base = text.replace("const ", "").split()[0]
            if "*" not in text and "[" not in text:
                assert kind is scalars[base], (name, text)
            elif base in STRUCTS and "**" not in text:
                assert kind is ctypes.POINTER(STRUCTS[base]), (name, text)
            else:
                assert kind not in (ctypes.c_int, ctypes.c_bool, ctypes.c_size_t), (name, text)
