"""What `verify` hears in a recording before any system does: whether it is speech, its voice, and its rhythm.

It works on the telephone band, and is the same for every system.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalkit.audio import Audio, resample
from evalkit.components import Array

RATE, WINDOW, HOP = 8000, 512, 80
MOST_SECONDS = 30  # of a longer recording, the loudest pieces are heard
ACTIVE_DB = 20
SHORTEST_LAG, LONGEST_LAG = 20, 134  # 400 to 60 Hz
VOICED = 0.45
VOICE_SIZE = 18
SAME_RHYTHM = 0.85
MOST_PIECES = 12  # so that hours against hours take seconds
_HERTZ = np.fft.rfftfreq(WINDOW, 1 / RATE)
_BAND = (_HERTZ > 60) & (_HERTZ < 3500)
_MEL_EDGES = np.searchsorted(_HERTZ[_BAND], np.geomspace(760, 4200, 17)[:-1] - 700)
_TAPER = np.hanning(WINDOW).astype(np.float32)
_TAPER_LAGS = np.correlate(_TAPER, _TAPER, "full")[WINDOW - 1 :][: LONGEST_LAG + 1] / (_TAPER @ _TAPER)


class Trait(NamedTuple):
    least: float
    """In speech, unless a calibration's own recordings have less."""
    lack: str


TRAITS = {
    "modulation": Trait(2.7, "its level is steady, as that of noise or a tone is"),
    "voicing": Trait(0.1, "it has no voiced sounds, as noise and clicks have none"),
    "articulation": Trait(1.15, "its spectrum hardly changes"),
    "breadth": Trait(0.13, "it is a few pure tones"),
    "movement": Trait(0.28, "its harmonics stand still, as in music"),
    "freedom": Trait(0.4, "it repeats itself, as music or a signal does"),
}


@dataclass(frozen=True)
class Hearing:
    samples: Array

    @classmethod
    def of(cls, sound: Audio) -> Hearing:
        samples = resample(sound.samples, sound.sample_rate, RATE)
        return cls(np.pad(samples, (0, max(0, RATE // 2 - len(samples)))))

    @cached_property
    def onsets(self) -> Array:
        """(hops,) The change of level in decibels. Neither a gain, a codec nor a cut alters it much."""
        hops = np.diff(self.samples[: len(self.samples) // HOP * HOP].reshape(-1, HOP)).var(axis=1)
        levels = 10 * np.log10(np.convolve(hops, np.hanning(7), "valid") + 1e-3 * hops.mean() + 1e-20)
        return np.diff(levels).astype(np.float32)

    @cached_property
    def traits(self) -> dict[str, float]:
        """Each is higher in speech than in what its `lack` describes."""
        levels, active, power = self._levels, self._active, self._power
        # Without the two main directions: fading between two noises has as many.
        spreads = np.linalg.eigvalsh(np.cov(self._cepstra[active, :8].T, ddof=0))[:-2]
        floored = np.log(power + 1e-5 * power.max(axis=1, keepdims=True))[:, _HERTZ[_BAND] < 2500]
        ripple = _cosine_transform(floored)[:, 16:]
        ripple /= np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-9
        likeness = np.sum(ripple[8:] * ripple[:-8], axis=1)[active[8:] & active[:-8]]  # 80 ms apart
        onsets = self.onsets[: 100 * MOST_SECONDS] - self.onsets.mean()
        lags = range(15, min(120, len(onsets) // 2))
        repeated = max((onsets[lag:] @ onsets[:-lag] for lag in lags), default=0)
        return {
            "modulation": float(np.maximum(levels, np.quantile(levels, 0.95) - 30).std()),
            "voicing": len(self._pitches) / np.count_nonzero(active),
            "articulation": float(np.sqrt(np.abs(spreads).sum())),
            "breadth": float(np.mean(power[active] > 1e-4 * power[active].max(axis=1, keepdims=True))),
            "movement": 1 - float(np.quantile(likeness, 0.75)) if len(likeness) else 0,
            "freedom": 1 - float(repeated / (onsets @ onsets + 1e-9)),
        }

    @property
    def voice(self) -> Array:
        """(VOICE_SIZE,) The quartiles of log pitch, NaN with none, and the mean cepstra."""
        pitches = np.log(np.quantile(self._pitches, [0.25, 0.5, 0.75])) if len(self._pitches) else np.full(3, np.nan)
        return np.concatenate([pitches, self._cepstra[self._active].mean(axis=0)])

    def is_part_of(self, onsets: Array) -> bool:
        """Whether the shorter of this and the recording with those onsets, or 10 s of it, is in the other."""
        short, long = sorted([self.onsets, onsets.astype(np.float32)], key=len)
        pieces = np.array_split(short, 1 + len(short) // 1000)
        pieces = pieces[:: 1 + len(pieces) // MOST_PIECES]
        return any(_best_match(piece[5:-5], long) > SAME_RHYTHM for piece in pieces if len(piece) > 100)

    @cached_property
    def _power(self) -> Array:
        """(frames, bins)"""
        seconds = self.samples[: len(self.samples) // RATE * RATE].reshape(-1, RATE)
        loudest = np.sort(np.argsort(seconds.var(axis=1))[-MOST_SECONDS:])
        samples = seconds[loudest].ravel() if len(seconds) > MOST_SECONDS else self.samples
        frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::HOP]
        return np.abs(np.fft.rfft(frames * _TAPER)[:, _BAND]) ** 2 + 1e-15

    @cached_property
    def _levels(self) -> Array:
        return 10 * np.log10(self._power.sum(axis=1))

    @cached_property
    def _active(self) -> Array:
        return self._levels > np.quantile(self._levels, 0.95) - ACTIVE_DB

    @cached_property
    def _cepstra(self) -> Array:
        """(frames, 15) In decibels, of 16 mel bands."""
        bands = np.add.reduceat(self._power, _MEL_EDGES, axis=1) + 1e-4 * self._power.sum(axis=1, keepdims=True)
        return _cosine_transform(10 * np.log10(bands))[:, 1:] / 4

    @cached_property
    def _pitches(self) -> Array:
        """Of the voiced frames, by the autocorrelation of the low harmonics."""
        spectra = np.zeros((np.count_nonzero(self._active), len(_HERTZ)), np.float32)
        spectra[:, _BAND] = self._power[self._active] ** 0.75 * (_HERTZ[_BAND] < 1600)
        lags = np.fft.irfft(spectra)[:, : LONGEST_LAG + 1]
        periodicity = (lags / lags[:, :1] / np.sqrt(_TAPER_LAGS))[:, SHORTEST_LAG:]
        return RATE / (SHORTEST_LAG + periodicity.argmax(axis=1)[periodicity.max(axis=1) > VOICED])


def least_traits(hearings: Sequence[dict[str, float]]) -> dict[str, float]:
    """Lowered to what all but one in a hundred of these recordings have."""
    found = {name: 0.9 * np.quantile([traits[name] for traits in hearings] or [0], 0.01) for name in TRAITS}
    return {name: min(trait.least, float(found[name])) for name, trait in TRAITS.items()}


def _cosine_transform(rows: Array) -> Array:
    """Orthonormal, but for the first coefficient."""
    size = rows.shape[1]
    basis = np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(size))) * np.sqrt(2 / size)
    return rows @ basis.astype(rows.dtype)


def _best_match(piece: Array, whole: Array) -> float:
    """The highest normalised correlation of the piece with any stretch of the whole."""
    energies = np.cumsum(np.r_[0, np.square(whole, dtype=np.float64)])
    norms = np.sqrt((energies[len(piece) :] - energies[: -len(piece)]) * (piece @ piece))
    return float(np.max(np.correlate(whole, piece) / (norms + 1e-6)))
