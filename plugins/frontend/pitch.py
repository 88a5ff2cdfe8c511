"""Each frame's pitch and voicing, from the ripple that harmonics leave in its log spectrum.

A candidate pitch f scores the log spectrum's product with the comb cos(2 pi hertz / f). That is a cepstrum, on a band
and at quefrencies of our choosing, so the cepstral kernel computes it. An unvoiced frame gets whichever pitch fits
best, with little voicing: a mixture gives such frames components of their own.
"""

from functools import lru_cache

import numpy as np
import xxhash

from evalkit import kernels
from evalkit.components import Array

CANDIDATES_HZ = np.geomspace(60, 400, 128)
BAND_HZ = (50, 1600)  # higher harmonics blur when the pitch moves
WINDOW_SECONDS = 0.05  # three periods of the lowest pitch
ENVELOPE_COSINES = 5
REMEMBERED_SECONDS = 120
OCTAVE_BONUS = 1.2  # the comb of half the pitch meets every harmonic too, and must not win


def pitch_and_voicing(samples: Array, sample_rate: int, length: int, hop: int) -> Array:
    """(frames, 2) ln pitch in Hz and the comb's score, at the centre of each whole frame of `length` samples."""
    if len(samples) > REMEMBERED_SECONDS * sample_rate:
        return _track(samples, sample_rate, length, hop)
    content = xxhash.xxh3_128_digest(np.ascontiguousarray(samples, np.float32).data)
    remembered = _slot(content, sample_rate, length, hop, kernels.instruction_set())
    if not remembered:
        remembered.append(_track(samples, sample_rate, length, hop))
    return remembered[0].copy()


@lru_cache(maxsize=512)
def _slot(*inputs: object) -> list[Array]:
    """Front ends that differ only in their cepstra get the same recordings, one soon after another."""
    return []


def _track(samples: Array, sample_rate: int, length: int, hop: int) -> Array:
    window = max(length, round(WINDOW_SECONDS * sample_rate))
    extra = window - length
    scores, _ = _combs(sample_rate, window, hop)(np.pad(samples, (extra // 2, extra - extra // 2)))
    best = scores.argmax(axis=1)
    return np.column_stack([np.log(CANDIDATES_HZ, dtype=np.float32)[best], scores[np.arange(len(best)), best]])


@lru_cache(maxsize=16)
def _combs(sample_rate: int, window: int, hop: int) -> kernels.CepstralAnalysis:
    hertz = np.fft.rfftfreq(1 << (window - 1).bit_length(), 1 / sample_rate)
    bins = np.flatnonzero((hertz > BAND_HZ[0]) & (hertz < BAND_HZ[1]))
    # Low harmonics are the sharpest, so they count most.
    combs = np.cos(2 * np.pi * hertz[bins] / CANDIDATES_HZ[:, None]) * np.sqrt(1 - hertz[bins] / BAND_HZ[1])
    # Neither the gain nor the smooth envelope may add to a score.
    smooth, _ = np.linalg.qr(np.cos(np.pi * np.outer(np.arange(len(bins)) + 0.5, range(ENVELOPE_COSINES)) / len(bins)))
    combs -= combs @ smooth @ smooth.T
    combs *= OCTAVE_BONUS ** np.log2(CANDIDATES_HZ / CANDIDATES_HZ[0])[:, None]
    return kernels.CepstralAnalysis(np.hamming(window), hop, bins[:, None] == np.arange(len(hertz)), combs / len(bins))
