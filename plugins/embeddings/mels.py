"""The two families of mel filters. Both are (filters, FFT size / 2 + 1)."""

import numpy as np

from evalkit.components import Array

KALDI_LOW_HZ = 20
# Slaney's scale is linear below 1 kHz, which is mel 15, and rises by a factor of 6.4 in each 27 mels above it.
KNEE_HZ = 1000
KNEE_MEL = 15
LOG_STEP = np.log(6.4) / 27


def kaldi_filters(count: int, rate: int, fft_size: int) -> Array:
    """Triangles of height 1 on the scale ln(1 + Hz / 700), from 20 Hz to half the rate."""
    mels = np.log1p(np.fft.rfftfreq(fft_size, 1 / rate) / 700)
    return _triangles(mels, np.linspace(np.log1p(KALDI_LOW_HZ / 700), mels[-1], count + 2))


def slaney_filters(count: int, rate: int, fft_size: int) -> Array:
    """librosa's: triangles of area 1 in Hz, from 0 to half the rate."""
    mels = np.linspace(0, KNEE_MEL + np.log(rate / 2 / KNEE_HZ) / LOG_STEP, count + 2)
    corners = KNEE_HZ * np.where(mels < KNEE_MEL, mels / KNEE_MEL, np.exp(LOG_STEP * (mels - KNEE_MEL)))
    heights = 2 / (corners[2:] - corners[:-2])
    return _triangles(np.fft.rfftfreq(fft_size, 1 / rate), corners) * heights[:, None]


def _triangles(places: Array, corners: Array) -> Array:
    return np.array([np.interp(places, corners[first : first + 3], [0, 1, 0]) for first in range(len(corners) - 2)])
