"""The libraries that the package holds for other programs."""

import ctypes
import os
from pathlib import Path

import pytest
import thimble


def test_libonnxruntime_loads_by_each_of_its_names():
    path = Path(thimble.library_path("libonnxruntime"))
    names = [path.name, "libonnxruntime.so", "libonnxruntime.so.1.16.3"]
    entries = [ctypes.CDLL(str(path.with_name(name))).OrtGetApiBase for name in names]
    assert len({ctypes.cast(entry, ctypes.c_void_p).value for entry in entries}) == 1


def test_the_provider_is_there_if_it_was_built():
    if Path(os.environ["THIMBLE_BUILD"], "libthimble-onnxruntime.so").exists():
        assert ctypes.CDLL(thimble.library_path("provider")).CreateEpFactories
    else:
        with pytest.raises(thimble.FileError, match="ONNXRUNTIME_ROOT"):
            thimble.library_path("provider")


def test_another_name_is_refused():
    with pytest.raises(thimble.ArgumentError, match="'libonnxruntime' or 'provider'"):
        thimble.library_path("libnvinfer")
