"""What a line or a recorder does: it keeps only some seconds or frequencies, overloads, or loses packets."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit.components import Array, AudioStage
from evalkit.errors import InputError

from .levels import active_samples, within_full_scale

STOP_DB, TRANSITION_HZ = 70, 100


class Length(AudioStage):
    """An excerpt. A shorter recording stays whole."""

    name = "length"
    shorthands: ClassVar = {"seconds": "seconds"}
    order = 10

    seconds: float = Field(5, ge=0.1)
    """Of the excerpt, with its pauses."""
    start: Literal["random", "beginning"] = "random"
    """Where it starts."""

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        length = min(len(samples), round(self.seconds * sample_rate))
        first = rng.integers(len(samples) - length + 1) if self.start == "random" else 0
        return samples[first : first + length]


class Band(AudioStage):
    """Keeps a band of frequencies, with no delay. By default, the telephone's."""

    name = "band"
    shorthands: ClassVar = {"high_hz": "high_hz", "low_hz": "low_hz"}
    order = 50

    low_hz: float = Field(300, ge=0)
    """Where the gain has fallen by 6 dB; 0 keeps all below."""
    high_hz: float | None = Field(3400, gt=0)
    """The same, above; none keeps all."""

    @model_validator(mode="after")
    def _require_a_band(self) -> Self:
        if self.high_hz is not None and self.high_hz <= self.low_hz:
            raise ValueError("high_hz must be above low_hz")
        return self

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        from scipy import signal

        highest = sample_rate / 2
        if self.low_hz >= highest:
            raise InputError(f"low_hz is {self.low_hz:g}, but the recording holds nothing above {highest:g} Hz.")
        edges = [hertz for hertz in (self.low_hz, self.high_hz) if hertz and hertz < highest]
        if not edges or not samples.any():
            return samples
        count, beta = signal.kaiserord(STOP_DB, TRANSITION_HZ / highest)
        taps = signal.firwin(count | 1, edges, window=("kaiser", beta), pass_zero=not self.low_hz, fs=sample_rate)
        return within_full_scale(signal.oaconvolve(samples, taps.astype(np.float32), "same"))


class Clipping(AudioStage):
    """Flattens the peaks, as an overloaded recorder does."""

    name = "clipping"
    shorthands: ClassVar = {"clipping": "share"}
    order = 40

    share: float = Field(0.05, ge=0, lt=1)
    """Of the samples of active speech, those that are clipped."""

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        if not (self.share and samples.any()):
            return samples
        limit = np.float32(np.quantile(np.abs(active_samples(samples, sample_rate)), 1 - self.share))
        return samples.clip(-limit, limit)


class PacketLoss(AudioStage):
    """Loses packets of samples, singly or in bursts (Gilbert's model). What is left stays in place."""

    name = "packet-loss"
    shorthands: ClassVar = {"loss": "share"}
    order = 70

    share: float = Field(0.05, ge=0, le=0.5)
    """Of the packets, those that are lost, on average."""
    packet_ms: float = Field(20, ge=1, le=1000)
    """The length of one."""
    burst: float = Field(1, ge=1, le=1000)
    """The mean number lost in a row."""
    fill: Literal["silence", "repeat"] = "silence"
    """What takes a lost packet's place: nothing, or the last one that arrived."""

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        if not (self.share and len(samples)):
            return samples
        size = round(self.packet_ms * sample_rate / 1000)
        packets = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
        lost = self._lost(len(packets), rng)
        last_arrived = np.maximum.accumulate(np.where(lost, -1, np.arange(len(packets))))
        filled = packets[last_arrived]
        filled[lost if self.fill == "silence" else last_arrived < 0] = 0
        return filled.ravel()[: len(samples)]

    def _lost(self, count: int, rng: np.random.Generator) -> Array:
        """(count,) Runs of arrived and of lost packets take turns, each of a geometric length."""
        mean_lengths = np.array([self.burst * (1 - self.share) / self.share, self.burst])
        is_loss = (np.arange(count) + (rng.random() < self.share)) % 2
        ends = np.cumsum(rng.geometric(1 / mean_lengths[is_loss]).clip(max=count))
        return is_loss[np.searchsorted(ends, np.arange(count), side="right")] == 1
