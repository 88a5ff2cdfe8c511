"""Where a recording holds speech, and what state that is in. It is the same for every system."""

from typing import NamedTuple

import numpy as np

from evalkit.audio import Audio, resample
from evalkit.components import Array
from evalkit.saved.hearing import HOP, RATE, Hearing

HOPS_PER_SECOND = RATE // HOP
LONGEST_PAUSE = 30  # hops. Counting pauses as speech makes a noisy recording measure as long as a clean one
LOUDEST_HOPS = 30  # a click is shorter
SPEECH_RANGE_DB, LEAST_RANGE_DB = 30, 3
SPECTRUM_SECONDS = 0.032
MOST_SPECTRA = 4000
BAND_RANGE_DB = 55
BASS_HZ = 250
CLEAN_DB = 40  # further differences matter little, and editing or a codec's gate can make them endless


class Measure(NamedTuple):
    unit: str
    margin: float
    """How far beyond the validation's range a case may lie."""
    relative: bool = False
    """Whether the margin is a share."""


MEASURES = {
    "Speech over its pauses": Measure("dB", 3),
    "Highest frequency": Measure("Hz", 0.1, relative=True),
    f"Level below {BASS_HZ} Hz": Measure("dB", 6),
    "Clipped samples": Measure("%", 0.5),
    "Median pitch": Measure("Hz", 0.15, relative=True),
}


def find_speech(hearing: Hearing) -> Array:
    """(hops,) True for speech, and for the short pauses within it."""
    levels = _levels(hearing)
    loud = np.sort(levels)[-LOUDEST_HOPS]
    floor = np.quantile(levels, 0.05)
    threshold = max(loud - SPEECH_RANGE_DB, floor + max(0.4 * (loud - floor), LEAST_RANGE_DB))
    above = np.flatnonzero(levels > threshold)
    speech = levels > threshold
    for before in np.flatnonzero((np.diff(above) > 1) & (np.diff(above) <= LONGEST_PAUSE)):
        speech[above[before] : above[before + 1]] = True
    return speech


def measure(sound: Audio, hearing: Hearing, rate: int) -> Array:
    """The value of each of MEASURES, as a front end at that rate gets the sound. NaN where there is none."""
    speech = find_speech(hearing)
    if not speech.any():
        return np.full(len(MEASURES), np.nan)
    levels = _levels(hearing)[speech]
    contrast = 10 * np.log10(np.mean(10 ** (levels / 10))) - np.quantile(levels, 0.05)

    hertz, power = _spectrum(resample(sound.samples, sound.sample_rate, rate), rate, speech)
    highest = hertz[power >= power.max() * 10 ** (-BAND_RANGE_DB / 10)][-1]
    bass = 10 * np.log10(power[hertz < BASS_HZ].sum() / power.sum())

    at_the_ends = (sound.samples >= 0.99 * sound.samples.max()) | (sound.samples <= 0.99 * sound.samples.min())
    clipped = 100 * at_the_ends.mean() / speech.mean()
    return np.array([min(contrast, CLEAN_DB), highest, max(bass, -CLEAN_DB), clipped, np.exp(hearing.voice[1])])


def _levels(hearing: Hearing) -> Array:
    """(hops,) In decibels, over 30 ms."""
    hops = hearing.samples[: len(hearing.samples) // HOP * HOP].reshape(-1, HOP)
    return 10 * np.log10(np.convolve(hops.var(axis=1), np.ones(3) / 3, "same") + 1e-12)


def _spectrum(samples: Array, rate: int, speech: Array) -> tuple[Array, Array]:
    """Frequencies, and the mean power of the speech at each."""
    length = round(SPECTRUM_SECONDS * rate)
    hops = np.flatnonzero(speech)[::2]
    starts = hops[:: 1 + len(hops) // MOST_SPECTRA] * rate // HOPS_PER_SECOND
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (0, rate)), length)[starts]
    spectra = np.fft.rfft((windows - windows.mean(axis=1, keepdims=True)) * np.blackman(length))
    return np.fft.rfftfreq(length, 1 / rate), np.mean(np.abs(spectra) ** 2, axis=0) + 1e-20
