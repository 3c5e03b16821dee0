"""Describes the numbers that engine files store, and adds what is new to stored_values.txt.

It refuses to drop or change a line, since released engines depend on each. The public enumerations
that engines store are in abi.txt.
"""

import re

import abi
from harness import ROOT

RECORD = ROOT / "tests/stored_values.txt"
# These count or version what is stored, or bound a run's memory, and are in no file.
NOT_STORED = re.compile(r"\w+_COUNT|\w+_FORMAT_VERSION|BUDGET_HEADROOM")


def layout_statements(text):
    for body in re.findall(r"\benum\b[ \w]*\{(.*?)\}", text, re.DOTALL):
        for name in re.findall(r"(?:^|,)\s*(\w+)", body):
            if not NOT_STORED.fullmatch(name):
                yield f'printf("value of {name}: %lld\\n", (long long){name});'
    for name in re.findall(r"^#define (\w+) +\S", text, re.MULTILINE):
        yield f'printf("value of {name}: %lld\\n", (long long){name});'
    # A CPU launch stores each struct of 32-bit words as it is.
    for name, body in re.findall(r"\bstruct (Cpu\w+) \{(.*?)\}", text, re.DOTALL):
        if not re.search(r"\*|size_t|CpuFormula ", body):
            yield f'printf("size of {name}: %zu\\n", sizeof({name}));'
            yield from abi.field_lines(name, body)


def read_headers(source):
    headers = sorted((source / "format").glob("*.h"))
    return headers, re.sub(r"//.*", "", "".join(header.read_text() for header in headers))


def describe(source=ROOT / "src"):
    headers, text = read_headers(source)
    return abi.printed_by(layout_statements(text), headers, [source, ROOT / "include"])


def enumerations():
    """The values of each enumeration that has a name, by the lines that used_values prints."""
    numbers = dict(re.findall(r"value of (\w+): (\d+)", RECORD.read_text()))
    named = re.findall(r"typedef enum (\w+) \{(.*?)\}", read_headers(ROOT / "src")[1], re.DOTALL)
    return {
        f"{enumeration} {numbers[name]}": name
        for enumeration, body in named
        for name in re.findall(r"(?:^|,)\s*(\w+)", body)
        if name in numbers and name != "RECURRENCE_INPUTS"
    }


if __name__ == "__main__":
    abi.update_record(RECORD, describe(), "released engines", __doc__)
