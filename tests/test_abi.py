"""A program that was compiled against one release keeps working with every later one."""

import shutil
import sys

import abi
import pytest
from harness import ROOT

pytestmark = pytest.mark.skipif(sys.maxsize < 2**32, reason="the record is for 64-bit systems")


def test_the_binary_interface_is_as_recorded():
    lost, added = abi.differences(abi.describe())
    assert lost == [], "this breaks compiled programs; see CONTRIBUTING.md"
    assert added == [], "record the additions: .venv/bin/python tests/abi.py"


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("uint64_t future[16]", "uint64_t future[17]", "size of thimble_pool_options"),
        ("    int rank;", "    unsigned rank;", "field of thimble_shape at 0"),
        ("    THIMBLE_HOST,", "    THIMBLE_ELSEWHERE, THIMBLE_HOST,", "value of THIMBLE_HOST"),
        ("thimble_gpu_query(int ", "thimble_gpu_query(long ", "thimble_gpu_query"),
    ],
)
def test_a_change_of_each_kind_is_noticed(tmp_path, old, new, lost):
    include = shutil.copytree(ROOT / "include", tmp_path / "include")
    header = include / "thimble/runtime.h"
    header.write_text(header.read_text().replace(old, new))
    assert lost in "\n".join(abi.differences(abi.describe(include))[0])
