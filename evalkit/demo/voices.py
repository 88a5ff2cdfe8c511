"""Source-filter speech: glottal pulses and noise, shaped frame by frame by formants and a telephone channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 8000
HOP = 128  # frames are two hops long
HERTZ = np.fft.rfftfreq(2 * HOP, 1 / SAMPLE_RATE)

# Rough centres of four resonances in Hz for a male voice, the share of voicing, and the level in dB.
PHONES = np.array(
    [
        [280, 2250, 2950, 3600, 1, -2],
        [400, 1950, 2550, 3500, 1, -1],
        [540, 1800, 2500, 3450, 1, 0],
        [680, 1650, 2400, 3400, 1, 0],
        [720, 1100, 2450, 3400, 1, 0],
        [560, 850, 2400, 3300, 1, 0],
        [430, 1050, 2250, 3300, 1, -1],
        [310, 880, 2250, 3250, 1, -2],
        [480, 1350, 1700, 3300, 1, -2],
        [260, 1250, 2200, 3200, 1, -7],
        [1500, 2300, 2900, 3500, 0, -10],
        [1100, 2600, 3300, 3800, 0, -12],
    ]
)
BANDWIDTHS = np.array([100, 130, 180, 240])

# These set the difficulty. Formants vary by these standard deviations of their logarithm.
TRACT_SPREAD = 0.03  # a speaker's, shared by all phones
ACCENT_SPREAD = 0.055  # a speaker's, for each phone
SESSION_SPREAD = 0.025
TOKEN_SPREAD = 0.04  # each time that a phone is spoken
CHANNEL_RIPPLE_DB = 2.0
SNR_DB = (22, 35)


@dataclass(frozen=True)
class Voice:
    pitch: float
    formants: NDArray[np.float64]
    """(phones, 4) in Hz."""

    @classmethod
    def draw(cls, gender: str, rng: np.random.Generator) -> Voice:
        pitch, scale = (205, 1.13) if gender == "f" else (115, 1.0)
        return cls(pitch, PHONES[:, :4] * scale * rng.lognormal(0, TRACT_SPREAD)).varied(0.1, ACCENT_SPREAD, rng)

    def varied(self, pitch_spread: float, formant_spread: float, rng: np.random.Generator) -> Voice:
        formants = self.formants * rng.lognormal(0, formant_spread, self.formants.shape)
        return Voice(self.pitch * rng.lognormal(0, pitch_spread), formants)


def speak(voice: Voice, seconds: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """One session: the voice on that day, through a channel of its own, with background noise."""
    import scipy.fft

    frames = round(seconds * SAMPLE_RATE / HOP) + 1
    voice = voice.varied(0.06, SESSION_SPREAD, rng)
    envelopes, voicing = _articulate(voice, frames, rng)

    source = np.lib.stride_tricks.sliding_window_view(_pulses(voice.pitch, frames + 1, rng), 2 * HOP)[::HOP]
    window = np.sin(np.pi * (np.arange(2 * HOP, dtype=np.float32) + 0.5) / (2 * HOP))  # its squares overlap to 1
    noise = rng.standard_normal((frames, 2 * len(HERTZ)), np.float32).view(np.complex64) * np.float32(HOP**0.5)
    hiss = np.float32(10 ** (-rng.uniform(*SNR_DB) / 20))
    voiced = scipy.fft.rfft(source * window) * (envelopes * voicing)
    spectra = voiced + noise * np.hypot(envelopes * (1 - voicing), hiss)

    pieces = scipy.fft.irfft(spectra * _channel(rng)) * window
    samples = (pieces[:-1, HOP:] + pieces[1:, :HOP]).ravel()
    return samples * np.float32(rng.uniform(0.3, 0.8) / np.abs(samples).max())


def _articulate(voice: Voice, frames: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(frames, bins) spectral envelopes and (frames, 1) voicing, gliding from one random phone to the next."""
    lengths = rng.integers(3, 9, frames // 3 + 2)
    centres = np.cumsum(lengths) - lengths[0]
    count = int(np.searchsorted(centres, frames)) + 1
    phones = rng.integers(len(PHONES), size=count)
    formants = voice.formants[phones] * rng.lognormal(0, TOKEN_SPREAD, (count, 4))
    decibels = PHONES[phones, 5] + rng.normal(0, 2, count) - 60 * (rng.random(count) < 0.04)  # and a few pauses
    targets = np.column_stack([formants, PHONES[phones, 4] * 0.9, decibels])
    tracks = np.stack([np.interp(np.arange(frames), centres[:count], target) for target in targets.T], dtype=np.float32)

    # Resonances in parallel, each weaker than the one below: sum of gain / (1 + ((f - centre) / bandwidth)^2).
    distances = (HERTZ.astype(np.float32) - tracks[:4, :, None]) / BANDWIDTHS.astype(np.float32)[:, None, None]
    envelopes = (np.array([3, 2, 1.2, 0.8], np.float32)[:, None, None] / (1 + distances**2)).sum(axis=0)
    return envelopes * 10 ** (tracks[5, :, None] / 20), tracks[4, :, None]


def _pulses(pitch: float, hops: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """A pulse train of about unit power, whose pitch wanders."""
    times = np.arange(hops + 1) * HOP
    knots = np.arange(0, times[-1] + 2000, 2000)
    contour = pitch * np.interp(times, knots, rng.lognormal(0, 0.1, len(knots)))
    cycles = np.cumsum(contour * HOP / SAMPLE_RATE)
    instants = np.interp(np.arange(np.ceil(cycles[0]), cycles[-1]), cycles, times)
    pulses = np.zeros(hops * HOP, np.float32)
    pulses[instants.astype(int)] = (SAMPLE_RATE / pitch) ** 0.5
    return pulses


def _channel(rng: np.random.Generator) -> NDArray[np.float32]:
    """(bins,) A telephone band with a smooth random ripple."""
    ripple = rng.normal(0, CHANNEL_RIPPLE_DB, 4) @ np.cos(np.outer(np.arange(1, 5), np.pi * HERTZ / HERTZ[-1]))
    band = HERTZ**2 / (HERTZ**2 + 150**2) / (1 + (HERTZ / 3700) ** 16)
    return (band * 10 ** (ripple / 20)).astype(np.float32)
