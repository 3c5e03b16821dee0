"""Usage: fetch.py [NAME_PART...]

Downloads or exports the models ahead of the tests, as for a machine with no network.
"""

import sys

from architectures import ARCHITECTURES
from detectors import DETECTORS
from ort_tools import FUSED_HALVES, OPTIMIZED, QUANTIZED
from segmenting import SAM_DECODER
from speech import KOKORO, PIPER, QUANTISED_KOKORO, WAV2VEC2
from trained import TRAINED
from yolos import YOLOS

CASES = [*TRAINED, *DETECTORS, *YOLOS, SAM_DECODER, *ARCHITECTURES]
CASES += [PIPER, KOKORO, QUANTISED_KOKORO, WAV2VEC2, *OPTIMIZED, FUSED_HALVES, *QUANTIZED]

if __name__ == "__main__":
    parts = sys.argv[1:] or [""]
    for case in CASES:
        if any(part in case.name for part in parts):
            print(case.path())
