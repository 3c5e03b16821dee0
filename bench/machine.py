"""What the benchmark asks of Linux: memory in use, the page cache, and the processor's features."""

from __future__ import annotations

import ctypes
import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from workbench import MeasurementError

SAMPLE_SECONDS = 0.002


def _sizes(path: Path) -> dict[str, int]:
    rows = [line.split() for line in path.read_text().splitlines() if line.endswith(" kB")]
    return {row[0].rstrip(":"): 1024 * int(row[1]) for row in rows}


def has_feature(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()


def available_bytes() -> int:
    return _sizes(Path("/proc/meminfo"))["MemAvailable"]


def _family_peak_bytes(process: int | str) -> int:
    """Where the kernel keeps no peak, the present size stands in for it."""
    folder = Path(f"/proc/{process}")
    try:
        sizes = _sizes(folder / "status")
        children = " ".join(file.read_text() for file in folder.glob("task/*/children")).split()
    except OSError:
        return 0  # it has just ended
    own = max(sizes.get("VmHWM", 0), sizes.get("VmRSS", 0))
    return own + sum(map(_family_peak_bytes, children))


def peak_resident_bytes(words: Sequence[object], timeout_seconds: float) -> int:
    """Runs a command, and samples the sum of its peak and its children's.

    getrusage would not do: its peak carries over from the process that started the command.
    """
    deadline = time.monotonic() + timeout_seconds
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak = max(peak, _family_peak_bytes(process.pid))
            time.sleep(SAMPLE_SECONDS)
            if time.monotonic() > deadline:
                process.kill()
        if process.returncode != 0:
            log.seek(0)
            raise MeasurementError(f"exit status {process.returncode}: {log.read()[-600:]}")
    return peak


def _cached_bytes(descriptor: int) -> int:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY) as mapping:
        flags = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        if ctypes.CDLL(None).mincore(address, ctypes.c_size_t(len(mapping)), flags) != 0:
            return len(mapping)
    return mmap.PAGESIZE * sum(flag & 1 for flag in flags.raw)


def drop_from_page_cache(path: Path) -> int:
    """Returns the bytes that left it. Mapped pages stay, and so does all of a file on tmpfs."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        before = _cached_bytes(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return before - _cached_bytes(file.fileno())
