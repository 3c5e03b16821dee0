"""The libraries that the package holds for other programs."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest
import thimble


def functions_of(library):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return re.findall(r" T ([A-Za-z]\w*)", symbols)


def api_base_of(library):
    function = ctypes.CDLL(str(library)).OrtGetApiBase
    function.restype = ctypes.c_void_p
    return function()


@pytest.mark.parametrize("name", ["libonnxruntime.so", "libonnxruntime.so.1.16.3"])
def test_libonnxruntime_is_the_same_by_its_other_names(name):
    path = Path(thimble.library_path("libonnxruntime"))
    assert api_base_of(path.with_name(name)) == api_base_of(path)
    assert functions_of(path.with_name(name)) == functions_of(path)


def test_the_provider_is_there_if_it_was_built():
    if Path(os.environ["THIMBLE_BUILD"], "libthimble-onnxruntime.so").exists():
        assert ctypes.CDLL(thimble.library_path("provider")).CreateEpFactories
    else:
        with pytest.raises(thimble.FileError, match="ONNXRUNTIME_ROOT"):
            thimble.library_path("provider")


def test_another_name_is_refused():
    with pytest.raises(thimble.ArgumentError, match=r"libonnxruntime.*provider"):
        thimble.library_path("libnvinfer")
