"""For sound whose samples no two runtimes give alike."""

import numpy as np

WINDOW = 1024
BANDS = 16


def band_levels(samples):
    """The level of each band in each frame, in dB."""
    frames = np.lib.stride_tricks.sliding_window_view(samples.ravel(), WINDOW)[:: WINDOW // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW))[:, 1:]) ** 2
    return 10 * np.log10(power.reshape(len(frames), BANDS, -1).mean(2) + 1e-6)
