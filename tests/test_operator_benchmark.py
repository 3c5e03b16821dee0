"""bench/operators.py must leave no operator untimed."""

import re

import pytest
from harness import ROOT


@pytest.fixture
def entries(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from op_bench.catalog import ENTRIES

    return ENTRIES


def test_every_operator_has_an_entry_that_runs_it(entries):
    page = (ROOT / "docs/operators.md").read_text()
    operators = set(re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE))
    assert len(operators) > 100
    assert operators - entries.keys() == set()
    for name in operators:
        nodes = entries[name].make("small").nodes
        assert name in {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes}
