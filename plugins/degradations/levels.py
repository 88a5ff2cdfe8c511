"""The level of speech, as against that of a whole recording with its pauses."""

import numpy as np

from evalkit.components import Array

FRAME_SECONDS = 0.02
MARGIN_DB = 15.9  # as in ITU-T P.56


def active_samples(samples: Array, sample_rate: int) -> Array:
    """Those of the loudest frames: as many frames as keep the quietest within the margin of their mean power."""
    length = min(len(samples), round(FRAME_SECONDS * sample_rate))
    frames = samples[: len(samples) // length * length].reshape(-1, length)
    powers = frames.var(axis=1, dtype=np.float64)
    loudest_first = np.argsort(-powers, kind="stable")
    means = np.cumsum(powers[loudest_first]) / np.arange(1, len(powers) + 1)
    within_margin = powers[loudest_first] >= means * 10 ** (-MARGIN_DB / 10)
    count = np.flatnonzero(within_margin)[-1] + 1
    return frames[loudest_first[:count]].ravel()


def speech_power(samples: Array, sample_rate: int) -> float:
    return float(active_samples(samples, sample_rate).var(dtype=np.float64))


def within_full_scale(samples: Array) -> Array:
    """Turned down where need be, since clipping would be a second degradation."""
    return (samples / max(1, np.abs(samples).max())).astype(np.float32)
