"""A random excerpt of a recording, as if spoken in another room, into another microphone."""

from functools import cache
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from evalkit.components import Array, Augmenter

RIPPLES = 8  # cosines along the mel scale that make up a microphone's response
RIPPLE_DECAY = 0.8  # cosine k has the deviation k^-0.8, so tilts are larger than fine detail
MICROPHONE_SECONDS = 0.016
REVERBERATION_SECONDS = (0.1, 0.6)  # to fall by 60 dB
DIRECT_TO_ECHO_DB = (0, 15)
FIRST_ECHO_SECONDS = 0.002
NOISE_POLE = (0, 0.98)  # from white noise to a rumble


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"give the lower end first, as in [{span[1]:g}, {span[0]:g}]")
    return span


type Seconds = Annotated[float, Field(ge=0.1, le=3600)]
type Decibels = Annotated[float, Field(ge=-20, le=100)]


class Channel(Augmenter):
    """Random excerpts through a random microphone response, some with reverberation and some with noise."""

    name = "channel"

    seconds: Annotated[tuple[Seconds, Seconds], AfterValidator(_rising)] | None = (3, 16)
    """The shortest and longest excerpt, drawn evenly on a log scale; none keeps whole recordings."""
    response_db: float = Field(3, ge=0, le=20)
    """The root-mean-square gain of the microphone's response, over frequencies and copies."""
    reverberant: float = Field(0.6, ge=0, le=1)
    """The share of copies that get reverberation."""
    noisy: float = Field(0.4, ge=0, le=1)
    """The share of copies that get coloured noise."""
    snr_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_rising)] = (12, 35)
    """The lowest and highest signal-to-noise ratio of those copies."""

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        from scipy import signal

        if self.seconds is not None:
            length = min(len(samples), round(sample_rate * np.exp(rng.uniform(*np.log(self.seconds)))))
            samples = samples[rng.integers(len(samples) - length + 1) :][:length]
        if not samples.any():
            return samples
        response = self._microphone(sample_rate, rng)
        delay = len(response) // 2
        if rng.random() < self.reverberant:
            response = np.convolve(response, _room(sample_rate, rng))
        altered = _convolve(samples, response)[delay : delay + len(samples)]
        if rng.random() < self.noisy:
            noise = signal.lfilter([1], [1, -rng.uniform(*NOISE_POLE)], rng.standard_normal(len(samples)))
            altered += _as_loud(noise, altered) * 10 ** (-rng.uniform(*self.snr_db) / 20)
        return _as_loud(altered, samples).clip(-1, 1)

    def _microphone(self, sample_rate: int, rng: np.random.Generator) -> Array:
        """A linear-phase filter whose gain in dB is a random smooth curve."""
        ripples, to_taps = _microphone_design(sample_rate)
        deviations = np.arange(1, RIPPLES + 1) ** -RIPPLE_DECAY
        deviations *= self.response_db * np.sqrt(2) / np.linalg.norm(deviations)  # a cosine's mean square is 1/2
        decibels = rng.normal(0, deviations) @ ripples
        return 10 ** (decibels / 20) @ to_taps


@cache
def _microphone_design(sample_rate: int) -> tuple[Array, Array]:
    """The cosines (RIPPLES, frequencies), and the matrix from gains to a filter, whose design is linear in them."""
    from scipy import signal

    hertz = np.linspace(0, sample_rate / 2, 257)
    mels = np.log1p(hertz / 700)
    taps = round(MICROPHONE_SECONDS * sample_rate) | 1
    ripples = np.cos(np.pi * np.arange(1, RIPPLES + 1)[:, None] * mels / mels[-1])
    return ripples, np.array([signal.firwin2(taps, hertz, gains, fs=sample_rate) for gains in np.eye(len(hertz))])


def _convolve(samples: Array, response: Array) -> Array:
    """By overlap-add, in float32. SciPy's own takes longer to choose its blocks than to filter a few seconds."""
    from scipy import fft

    size = max(1024, 1 << (2 * len(response)).bit_length())
    step, tail = size - len(response) + 1, len(response) - 1
    blocks = np.zeros((-(-len(samples) // step) + 1) * step, np.float32)  # the last takes the tail
    blocks[: len(samples)] = samples
    filtered = fft.irfft(fft.rfft(blocks.reshape(-1, step), size) * fft.rfft(response.astype(np.float32), size), size)
    filtered[1:, :tail] += filtered[:-1, step:]
    return filtered[:, :step].ravel()[: len(samples) + tail]


def _room(sample_rate: int, rng: np.random.Generator) -> Array:
    """An impulse response: the direct sound, then exponentially decaying noise."""
    length = round(rng.uniform(*REVERBERATION_SECONDS) * sample_rate)
    response = rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
    response[: round(FIRST_ECHO_SECONDS * sample_rate)] = 0
    response *= 10 ** (-rng.uniform(*DIRECT_TO_ECHO_DB) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _as_loud(samples: Array, reference: Array) -> Array:
    return samples * (np.linalg.norm(reference) / np.maximum(np.linalg.norm(samples), 1e-20))
