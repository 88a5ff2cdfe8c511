"""Cepstral analysis, and filters and normalisers along time. Frames are (frames, dims); inputs are left unchanged."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from evalkit import _kernels
from evalkit.kernels.checks import Floats, checked


class CepstralAnalysis:
    """dct @ ln(filterbank @ |FFT(window x frame)|) for every whole frame, in one fused pass.

    The filterbank is (filters, FFT size / 2 + 1), for an FFT size that is a power of two. `centre` first takes
    each frame's mean from it, and pre-emphasis stays inside the frame. `power` squares the magnitudes. The filters'
    outputs become max(output + offset, floor). The default floor is far below the quantisation noise of 16-bit audio,
    and keeps digital silence finite.
    """

    def __init__(
        self,
        window: ArrayLike,
        hop: int,
        filterbank: ArrayLike,
        dct: ArrayLike,
        preemphasis: float = 0,
        *,
        centre: bool = False,
        power: bool = False,
        offset: float = 0,
        floor: float = 1e-7,
    ):
        window = checked(window, "window", (None,))
        filterbank = checked(filterbank, "filterbank", (None, None))
        dct = checked(dct, "dct", (None, len(filterbank)), np.float64)
        half = filterbank.shape[1] - 1
        if half < 2 or half & (half - 1) or not 2 <= len(window) <= 2 * half:
            raise ValueError(f"{half + 1} bins do not fit a power-of-two FFT of a {len(window)}-sample window")
        if hop < 1 or not dct.size:
            raise ValueError("the hop, the number of filters and the number of cepstra must be at least 1")
        if not floor >= np.finfo(np.float32).tiny:
            raise ValueError(f"the floor must be above 0, not {floor}")
        angles = -np.pi * np.arange(half) / half
        twiddles = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        used = filterbank != 0
        spans = np.column_stack([used.argmax(axis=1), half + 1 - used[:, ::-1].argmax(axis=1)]).astype(np.int32)
        self._length = len(window)
        self._hop = hop
        self._cepstra = len(dct)
        self._options = (preemphasis, centre, power, offset, floor)
        self._tables = (window, twiddles, filterbank, spans, (dct * np.log(2)).astype(np.float32))

    def __call__(self, samples: ArrayLike) -> tuple[Floats, Floats]:
        """The cepstra (frames, cepstra), and the variance of each frame's raw samples (divisor length - 1)."""
        return self.each([samples])[0]

    def each(self, recordings: Sequence[ArrayLike]) -> list[tuple[Floats, Floats]]:
        """The same for many recordings, with the GIL released once."""
        signals = [checked(samples, "samples", (None,)) for samples in recordings]
        counts = np.array([max(0, 1 + (len(samples) - self._length) // self._hop) for samples in signals], np.intp)
        starts = [0, *np.cumsum(counts).tolist()]
        cepstra, variances = np.empty((starts[-1], self._cepstra), np.float32), np.empty(starts[-1], np.float32)
        _kernels.cepstra(signals, counts, self._hop, *self._options, *self._tables, cepstra, variances)
        return [(cepstra[start:end], variances[start:end]) for start, end in pairwise(starts)]


def all_finite(frames: ArrayLike) -> bool:
    return _kernels.all_finite(checked(frames, "frames", (None, None)).view(np.uint32))


def rasta(frames: ArrayLike, pole: float = 0.98) -> Floats:
    """The filter (0.2 + 0.1 z^-1 - 0.1 z^-3 - 0.2 z^-4) / (1 - pole z^-1), started at steady state."""
    frames = checked(frames, "frames", (None, None))
    out = np.empty_like(frames)
    if out.size:
        _kernels.rasta(frames, pole, out)
    return out


def deltas(frames: ArrayLike, order: int, keep: ArrayLike | None = None) -> Floats:
    """Each frame followed by `order` derivatives (regression over 2 frames each way); then only those in `keep`."""
    frames = checked(frames, "frames", (None, None))
    keep = checked(np.ones(len(frames), bool) if keep is None else keep, "keep", (len(frames),), np.bool_)
    if order < 0:
        raise ValueError(f"order must be at least 0, not {order}")
    out = np.empty((np.count_nonzero(keep), (order + 1) * frames.shape[1]), np.float32)
    if out.size:
        _kernels.deltas(frames, order, keep.view(np.uint8), out)
    return out


def standardise(frames: ArrayLike, scale: bool = True) -> Floats:
    """Zero mean and, with `scale`, unit variance in each dimension."""
    frames = checked(frames, "frames", (None, None))
    out = np.empty_like(frames)
    if out.size:
        _kernels.standardise(frames, scale, out)
    return out


def warp(frames: ArrayLike, window: int) -> Floats:
    """Each value becomes the standard normal quantile of its rank in a sliding window (Pelecanos and Sridharan)."""
    frames = checked(frames, "frames", (None, None))
    if window < 1:
        raise ValueError(f"window must be at least 1, not {window}")
    out = np.empty_like(frames)
    if out.size:
        _kernels.warp(frames, _normal_quantiles(min(window, len(frames))), out)
    return out


@lru_cache(maxsize=1024)
def _normal_quantiles(count: int) -> Floats:
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count).astype(np.float32)
