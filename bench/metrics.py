"""The measurements that Thimble and its peers share."""

from __future__ import annotations

from pathlib import Path

import numpy as np

MIB = 2**20


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the 2-norm."""
    if actual.shape != expected.shape:
        raise ValueError(f"the output is {actual.shape}, not {expected.shape}")
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


def process_mib(key: str) -> float:
    """VmRSS or VmHWM. Where the kernel keeps no peak, the present size stands in for it."""
    lines = Path("/proc/self/status").read_text().splitlines()
    sizes = {line.split(":")[0]: line.split()[1] for line in lines if line.startswith("Vm")}
    return int(sizes.get(key, sizes["VmRSS"])) / 1024
