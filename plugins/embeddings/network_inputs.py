"""What neural speaker models take: samples, or log mel filter banks as Kaldi or NeMo computes them."""

from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from evalkit import kernels
from evalkit.components import Array, FeatureExtractor, Frames
from evalkit.errors import InputError

from .mels import kaldi_filters, slaney_filters

_SILENCE = 10 ** (-55 / 20)
_SILENCE_WINDOW_SECONDS = 0.03
PREEMPHASIS = 0.97
KALDI_FRAME_MS, KALDI_HOP_MS = 25, 10
KALDI_FLOOR = float(np.finfo(np.float32).eps)
NEMO_OFFSET = 2**-24
NEMO_DEVIATION_OFFSET = 1e-5


class NetworkInput(FeatureExtractor):
    feeds_a_network: ClassVar[bool] = True
    upsamples: ClassVar[bool] = True

    rate: int = Field(16_000, ge=8_000, le=48_000)
    """The model's sample rate. Audio is resampled to it, upwards too."""
    min_seconds: float = Field(0.25, ge=_SILENCE_WINDOW_SECONDS)
    """A shorter recording counts as having no speech."""
    window_seconds: float | None = Field(60, ge=1)
    """A longer recording is embedded in equal windows of at most this length, and becomes their mean."""

    @property
    def most_frames(self) -> int | None:
        return None if self.window_seconds is None else round(self.window_seconds * self.frames_per_second)

    def sample_rate(self, protocol_rate: int) -> int:
        return self.rate

    def _is_usable(self, samples: NDArray[np.float32]) -> bool:
        """A network gives a confident embedding even for silence, so that must not reach it."""
        if len(samples) < self.min_seconds * self.rate:
            return False
        window = int(_SILENCE_WINDOW_SECONDS * self.rate)
        windows = samples[: len(samples) // window * window].reshape(-1, window)
        return any((windows[start : start + 64].std(axis=1) > _SILENCE).any() for start in range(0, len(windows), 64))


class Waveform(NetworkInput):
    """The samples themselves, as frames of one value, for a neural model that has its own front end."""

    name: ClassVar[str] = "waveform"
    streams: ClassVar[bool] = True

    scale: PositiveFloat = 1
    """What a full-scale sample becomes: 1, or 32768 for a model trained on 16-bit integers."""

    @property
    def frames_per_second(self) -> float:
        return self.rate

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        if not self._is_usable(samples):
            return np.empty((0, 1), np.float32)
        return samples[:, None] if self.scale == 1 else samples[:, None] * np.float32(self.scale)


class Fbank(NetworkInput):
    """Kaldi's log mel filter banks for a neural model: 25 ms frames every 10 ms, no dither, and no frame left out."""

    name: ClassVar[str] = "fbank"

    bins: int = Field(80, ge=3, le=128)
    """Mel filters."""
    window: Literal["povey", "hamming", "hanning"] = "povey"
    """The window that the model was trained with."""
    scale: PositiveFloat = 32_768
    """What a full-scale sample becomes: 32768 as in Kaldi, or 1."""
    subtract_mean: bool = True
    """Subtract each filter's mean over the recording."""

    @property
    def frames_per_second(self) -> float:
        return 1000 / KALDI_HOP_MS

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        analysis = _kaldi_analysis(self.bins, self.window, self.scale, sample_rate)
        if not self._is_usable(samples):
            return np.empty((0, self.bins), np.float32)
        frames, _ = analysis(samples)
        return kernels.standardise(frames, scale=False) if self.subtract_mean else frames


class NemoMels(NetworkInput):
    """NeMo's log mel spectrogram: librosa's filters on centred frames of the pre-emphasised signal, with no dither."""

    name: ClassVar[str] = "nemo-mels"

    bins: int = Field(80, ge=3, le=128)
    """Mel filters."""
    frame_ms: float = Field(25, ge=5, le=100)
    """Length of the window."""
    hop_ms: float = Field(10, ge=1, le=100)
    """Step between frames."""
    window: Literal["hanning", "hamming"] = "hanning"
    """The window that the model was trained with."""
    standardise: bool = True
    """Give each filter zero mean and unit variance over the recording."""

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.hop_ms

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        length, hop = int(self.frame_ms * sample_rate / 1000), int(self.hop_ms * sample_rate / 1000)
        if not self._is_usable(samples) or len(samples) <= max(length, hop):
            return np.empty((0, self.bins), np.float32)
        emphasised = np.append(samples[:1], samples[1:] - np.float32(PREEMPHASIS) * samples[:-1])
        centred = np.pad(emphasised, (length - length // 2, length // 2), mode="reflect")
        frames, _ = _nemo_analysis(self.bins, self.window, length, hop, sample_rate)(centred)
        if not self.standardise:
            return frames
        frames = kernels.standardise(frames, scale=False)
        deviations = frames.std(axis=0, ddof=1, dtype=np.float64) + NEMO_DEVIATION_OFFSET
        return np.divide(frames, deviations, dtype=np.float32)


@lru_cache(maxsize=16)
def _kaldi_analysis(bins: int, window: str, scale: float, rate: int) -> kernels.CepstralAnalysis:
    length, hop = rate * KALDI_FRAME_MS // 1000, rate * KALDI_HOP_MS // 1000
    filters = kaldi_filters(bins, rate, _fft_size(length))
    if not filters.any(axis=1).all():
        raise InputError(f"{bins} filters are too narrow at {rate} Hz. Lower `bins`.")
    taper = scale * _taper(window, length)
    return kernels.CepstralAnalysis(
        taper, hop, filters, np.eye(bins), PREEMPHASIS, centre=True, power=True, floor=KALDI_FLOOR
    )


@lru_cache(maxsize=16)
def _nemo_analysis(bins: int, window: str, length: int, hop: int, rate: int) -> kernels.CepstralAnalysis:
    filters = slaney_filters(bins, rate, _fft_size(length))
    return kernels.CepstralAnalysis(
        _taper(window, length), hop, filters, np.eye(bins), power=True, offset=NEMO_OFFSET, floor=NEMO_OFFSET
    )


def _taper(window: str, length: int) -> Array:
    if window == "povey":
        return np.hanning(length) ** 0.85
    return np.hamming(length) if window == "hamming" else np.hanning(length)


def _fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()
