"""Cepstra, RASTA, pitch, deltas, VAD and normalisation, in that order."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit import kernels
from evalkit.components import Array, FeatureExtractor, Frames, Windows
from evalkit.errors import InputError

from .energy import Energy
from .pitch import pitch_and_voicing


class Mfcc(FeatureExtractor):
    """Cepstra of a triangular filter bank on the FFT magnitude, with deltas, VAD and normalisation."""

    name = "mfcc"
    applies_vad = True

    frame_ms: float = Field(30, ge=2, le=500)
    """Length of the Hamming window."""
    hop_ms: float = Field(15, ge=1, le=500)
    """Step between frames."""
    preemphasis: float = Field(0, ge=0, le=1)
    """Share of the sample before that is taken from each sample."""
    filters: int = Field(27, ge=2, le=512)
    """Number of triangular filters."""
    scale: Literal["mel", "linear"] = "mel"
    """The frequency scale on which filters are evenly spaced."""
    low_hz: float = Field(0, ge=0)
    """Lower edge of the first filter."""
    high_hz: float | None = Field(None, gt=0)
    """Upper edge of the last filter; by default, half the sample rate."""
    cepstra: int = Field(12, ge=1)
    """Number of cepstra, from c1 on."""
    c0: bool = False
    """Also keep c0, before the others."""
    rasta: bool = True
    """RASTA-filter the cepstra."""
    pitch: bool = False
    """Append the log pitch (60 to 400 Hz) and the strength of voicing to the cepstra."""
    deltas: int = Field(2, ge=0, le=3)
    """Number of derivatives appended: 1 for deltas, 2 for double deltas too."""
    vad_range_db: float = Field(30, gt=0)
    """The `range_db` of its default VAD, `energy`. A system's `vad` goes over it."""
    vad_floor_db: float = Field(-55, le=0)
    """That VAD's `floor_db`."""
    normalize: Literal["cmvn", "mean", "level", "warp", "warp-joined", "none"] = "cmvn"
    """Applied to a recording's speech; "level" centres c0 alone; "warp-joined" warps an example as a whole."""
    warp_frames: int = Field(500, ge=2, le=100_000)
    """Length of the warping window."""

    @model_validator(mode="after")
    def _fewer_cepstra_than_filters(self) -> Self:
        if self.cepstra >= self.filters:
            raise ValueError(f"{self.filters} filters give at most {self.filters - 1} cepstra, not {self.cepstra}")
        return self

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.hop_ms

    def sample_rate(self, protocol_rate: int) -> int:
        _analysis(self, protocol_rate)
        return protocol_rate

    def default_vad(self) -> Energy:
        return Energy(range_db=self.vad_range_db, floor_db=self.vad_floor_db)

    def extract(self, samples: Array, sample_rate: int) -> Frames:
        return self._finish(samples, sample_rate, *_analysis(self, sample_rate)(samples))

    def extract_each(self, recordings: Sequence[Array], sample_rate: int) -> list[Frames]:
        analysed = zip(recordings, _analysis(self, sample_rate).each(recordings), strict=True)
        return [self._finish(samples, sample_rate, *found) for samples, found in analysed]

    def _finish(self, samples: Array, sample_rate: int, cepstra: Frames, variances: Array) -> Frames:
        if self.rasta:
            cepstra = kernels.rasta(cepstra)
        if self.pitch:
            cepstra = np.hstack([cepstra, pitch_and_voicing(samples, sample_rate, *_framing(self, sample_rate))])
        speech = self.find_speech(Windows(samples, sample_rate, *_framing(self, sample_rate), variances))
        frames = kernels.deltas(cepstra, self.deltas, keep=speech)
        if self.normalize == "warp":
            return kernels.warp(frames, self.warp_frames)
        if self.normalize in ("cmvn", "mean"):
            return kernels.standardise(frames, scale=self.normalize == "cmvn")
        if self.normalize == "level" and self.c0:  # no other cepstrum depends on the gain
            frames[:, :1] = kernels.standardise(frames[:, :1], scale=False)
        return frames

    def joins_singles(self) -> bool:
        return self.normalize == "warp-joined" or not self.keeps("joins_singles", "join")

    def join(self, parts: Sequence[Frames]) -> Frames:
        frames = super().join(parts)
        return kernels.warp(frames, self.warp_frames) if self.normalize == "warp-joined" else frames


def _framing(options: Mfcc, sample_rate: int) -> tuple[int, int]:
    """A frame's length and the hop, in samples."""
    return round(options.frame_ms * sample_rate / 1000), round(options.hop_ms * sample_rate / 1000)


@lru_cache(maxsize=64)
def _analysis(options: Mfcc, sample_rate: int) -> kernels.CepstralAnalysis:
    length, hop = _framing(options, sample_rate)
    orders = np.arange(0 if options.c0 else 1, options.cepstra + 1)[:, None]
    dct = np.cos(np.pi * orders * (np.arange(options.filters) + 0.5) / options.filters)
    dct *= np.sqrt(np.where(orders, 2, 1) / options.filters)
    filterbank = _filterbank(options, sample_rate, fft_size=1 << (length - 1).bit_length())
    return kernels.CepstralAnalysis(np.hamming(length), hop, filterbank, dct, options.preemphasis)


def _filterbank(options: Mfcc, sample_rate: int, fft_size: int) -> Array:
    """(filters, bins) Triangles of height 1 whose corners are evenly spaced on the chosen scale."""
    low = options.low_hz
    high = options.high_hz or sample_rate / 2
    if not low < high <= sample_rate / 2:
        raise InputError(
            f"the filters span {low:g} to {high:g} Hz, but audio at {sample_rate} Hz ends at {sample_rate / 2:g} Hz. "
            "Keep low_hz below high_hz, and high_hz within that."
        )
    if options.scale == "mel":  # mel is proportional to ln(700 + Hz), up to a constant
        corners = np.geomspace(700 + low, 700 + high, options.filters + 2) - 700
    else:
        corners = np.linspace(low, high, options.filters + 2)
    hertz = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    filterbank = np.array([np.interp(hertz, corners[f : f + 3], [0, 1, 0]) for f in range(options.filters)])
    if empty := np.count_nonzero(filterbank.max(axis=1) < 1e-6):
        raise InputError(
            f"{empty} of the {options.filters} filters fall between FFT bins, which are {hertz[1]:g} Hz apart. "
            "Use fewer filters or longer frames."
        )
    return filterbank
