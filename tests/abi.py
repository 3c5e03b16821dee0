"""Describes the libraries' binary interface, and adds what is new to the record in abi.txt.

Run it after `make`. It refuses to drop or change a line, since released programs depend on each.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ROOT

RECORD = ROOT / "tests/abi.txt"
HEADERS = [
    "runtime.h",
    "builder.h",
    "plugin.h",
    "text.h",
    "settings.h",
    "onnxruntime.h",
    "graph.h",
    "device.h",
    "trt_runtime.h",
    "trt_builder.h",
    "trt_plugin.h",
]
LIBRARIES = ["libthimble.so", "libthimble-builder.so"]

# Only the library makes these, one at a time, so they may grow at the end.
GROWING_STRUCTS = {
    "thimble_buffer_info",
    "thimble_engine_info",
    "thimble_layer",
    "thimble_metadata",
    "thimble_plugin_attribute",
    "thimble_plugin_call",
    "thimble_plugin_node",
    "thimble_plugin_setup",
    "thimble_step_info",
    "thimble_trt_engine_info",
}
CHANGING_MACROS = {
    "THIMBLE_PLUGIN_INTERFACE",
    "THIMBLE_PLUGIN_MAX_OUTPUTS",
}  # that one by the interface


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def without_parameter_names(declaration):
    declaration = " ".join(declaration.split())
    return re.sub(r"(?<=[\w*]) \w+(?=[,)\[])|(?<=[ *]\*)\w+(?=[,)\[])", "", declaration)


def field_lines(struct, body):
    """C statements that print each field's place and declaration."""
    for declaration in body.split(";")[:-1]:
        if "THIMBLE_ROOM_TO_GROW" in declaration or re.search(r"\bfuture\[", declaration):
            continue
        is_function = "(" in declaration
        name = re.search(r"\(\*(\w+)" if is_function else r"(\w+)(\[.*)?$", declaration)[1]
        text = (
            without_parameter_names(declaration) if is_function else " ".join(declaration.split())
        )
        yield f'printf("field of {struct} at %zu: {text}\\n", offsetof({struct}, {name}));'


def layout_statements(text):
    for kind, name, body in re.findall(r"\b(struct|union|enum) (\w+) \{(.*?)\}", text, re.DOTALL):
        if name not in GROWING_STRUCTS:
            yield f'printf("size of {name}: %zu\\n", sizeof({name}));'
        if kind == "enum":
            for value in re.findall(r"(?:^|,)\s*(\w+)", body):
                yield f'printf("value of {value}: %d\\n", (int){value});'
        else:
            yield from field_lines(name, body)
    for macro in re.findall(r"^#define (\w+) \(?-?\d", text, re.MULTILINE):
        if macro not in CHANGING_MACROS:
            yield f'printf("value of {macro}: %d\\n", (int){macro});'


def printed_by(statements, headers, include_folders):
    source = [f'#include "{header}"' for header in headers]
    source += ["#include <stdio.h>", "int main(void) {", *statements, "}"]
    flags = [f"-I{folder}" for folder in include_folders]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "layout"
        program.with_suffix(".c").write_text("\n".join(source))
        output_of(os.environ.get("CC", "cc"), *flags, f"{program}.c", "-o", program)
        return output_of(program).splitlines()


def describe(include=ROOT / "include"):
    """One line for each fact that a compiled program may rely on."""
    headers = [include / "thimble" / header for header in HEADERS]
    text = re.sub(r"//.*", "", "".join(header.read_text() for header in headers))
    lines = printed_by(layout_statements(text), headers, [include])

    functions = re.findall(r"^ *(?:THIMBLE_API|typedef) ([^;{]*\));", text, re.MULTILINE)
    lines += [f"function: {without_parameter_names(function)}" for function in functions]
    for library in LIBRARIES:
        symbols = output_of("nm", "--dynamic", "--defined-only", BUILD / library)
        names = re.findall(r" ([A-Za-z]\w*)$", symbols, re.MULTILINE)
        lines += [f"symbol in {library}: {name}" for name in sorted(names)]
    return lines


def differences(lines, record=RECORD):
    """What the record has and `lines` lack, and the reverse."""
    recorded = record.read_text().splitlines() if record.exists() else []
    lost = [line for line in recorded if line not in lines]
    return lost, [line for line in lines if line not in recorded]


def update_record(record, lines, dependents, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--unreleased", action="store_true", help="no release has the lost lines")
    is_unreleased = parser.parse_args().unreleased
    lost, added = differences(lines, record)
    if lost and not is_unreleased:
        sys.exit("\n  ".join([f"These are gone, which breaks {dependents}:", *lost]))
    record.write_text("\n".join(lines) + "\n")
    print(f"{len(added)} lines added, and {len(lost)} removed")


if __name__ == "__main__":
    update_record(RECORD, describe(), "compiled programs", __doc__)
