"""Usage: fetch.py [NAME_PART...]

Downloads or exports the models ahead of the tests, as for a machine with no network.
"""

import sys

from architectures import ARCHITECTURES
from detectors import DETECTORS
from ort_tools import FUSED_HALVES, OPTIMIZED, QUANTIZED
from trained import TRAINED

if __name__ == "__main__":
    parts = sys.argv[1:] or [""]
    for case in [*TRAINED, *DETECTORS, *ARCHITECTURES, *OPTIMIZED, FUSED_HALVES, *QUANTIZED]:
        if any(part in case.name for part in parts):
            print(case.path())
