"""What neural speaker models take: samples, or Kaldi's log mel filter banks."""

from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from evalkit.components import FeatureExtractor, Frames
from evalkit.errors import InputError, import_extra

_SILENCE = 10 ** (-55 / 20)
_SILENCE_WINDOW_SECONDS = 0.03


class _NetworkInput(FeatureExtractor):
    feeds_a_network: ClassVar[bool] = True
    upsamples: ClassVar[bool] = True

    rate: int = Field(16_000, ge=8_000, le=48_000)
    """The model's sample rate. Audio is resampled to it, upwards too."""
    min_seconds: float = Field(0.25, ge=_SILENCE_WINDOW_SECONDS)
    """A shorter recording counts as having no speech."""

    def sample_rate(self, protocol_rate: int) -> int:
        return self.rate

    def _is_usable(self, samples: NDArray[np.float32]) -> bool:
        """A network gives a confident embedding even for silence, so that must not reach it."""
        if len(samples) < self.min_seconds * self.rate:
            return False
        window = int(_SILENCE_WINDOW_SECONDS * self.rate)
        windows = samples[: len(samples) // window * window].reshape(-1, window)
        return bool(windows.std(axis=1).max() > _SILENCE)


class Waveform(_NetworkInput):
    """The samples themselves, as frames of one value, for a neural model that has its own front end."""

    name: ClassVar[str] = "waveform"

    scale: PositiveFloat = 1
    """What a full-scale sample becomes: 1, or 32768 for a model trained on 16-bit integers."""

    @property
    def frames_per_second(self) -> float:
        return self.rate

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        if not self._is_usable(samples):
            return np.empty((0, 1), np.float32)
        return samples[:, None] * np.float32(self.scale)


class Fbank(_NetworkInput):
    """Kaldi's log mel filter banks for a neural model: 25 ms frames every 10 ms, no dither, and no frame left out."""

    name: ClassVar[str] = "fbank"
    libraries: ClassVar[tuple[str, ...]] = ("kaldi-native-fbank",)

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
        return 100

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        library = import_extra("kaldi_native_fbank", "onnx", "The fbank features")
        if not self._is_usable(samples):
            return np.empty((0, self.bins), np.float32)
        options = library.FbankOptions()
        options.frame_opts.samp_freq = sample_rate
        options.frame_opts.window_type = self.window
        options.frame_opts.dither = 0
        options.mel_opts.num_bins = self.bins
        try:
            bank = library.OnlineFbank(options)
        except ValueError:
            raise InputError(f"fbank: {self.bins} filters are too narrow at {sample_rate} Hz. Lower `bins`.") from None
        for start in range(0, len(samples), sample_rate):  # it takes Python floats, so a second at a time
            bank.accept_waveform(sample_rate, (samples[start : start + sample_rate] * self.scale).tolist())
        bank.input_finished()
        frames = np.stack([bank.get_frame(frame) for frame in range(bank.num_frames_ready)], dtype=np.float32)
        return frames - frames.mean(axis=0, dtype=np.float64).astype(np.float32) if self.subtract_mean else frames
