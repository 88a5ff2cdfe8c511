"""Added noise."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit.components import Array, AudioStage
from evalkit.errors import InputError

from .levels import speech_power, within_full_scale
from .sounds import list_sounds, looped, read_excerpt, read_start

LOWEST_PINK_HZ = 50  # or a long recording's noise would be mostly rumble that no front end hears
DRAWS = 20  # of an excerpt, until one is not silent


class Noise(AudioStage):
    """White, pink or recorded noise, or babble, at a ratio to the level of the speech without its pauses."""

    name = "noise"
    shorthands: ClassVar = {"snr": "snr_db", "noise": "sound", "noises": "path"}
    order = 30

    snr_db: float = Field(15, ge=-30, le=100)
    """The power of the active speech over the mean power of the noise."""
    sound: Literal["white", "pink", "recorded", "babble"] = "white"
    """With a `path`, the default is recorded: an excerpt of one of its files. Babble is the sum of several."""
    path: Path | None = None
    """A file or folder: of noises, or for babble of speech by people who are in no trial."""
    talkers: int = Field(6, ge=2, le=100)
    """In babble, each equally loud."""
    voices: tuple[Path, ...] = ()
    """For babble with no `path`. As a condition's degradation, it gets a file of each of some background speakers."""

    @model_validator(mode="before")
    @classmethod
    def _recorded_by_default(cls, values: Any) -> Any:
        has_path = isinstance(values, dict) and values.get("path") not in (None, "none")
        return {"sound": "recorded", **values} if has_path else values

    @model_validator(mode="after")
    def _require_path(self) -> Self:
        if self.sound != "babble" and (self.path is None) == (self.sound == "recorded"):
            raise ValueError(f"the sound '{self.sound}' {'takes no' if self.path else 'needs a'} path")
        return self

    def with_background(self, voices: Callable[[], Sequence[Path]]) -> Self:
        if self.sound != "babble" or self.path:
            return self
        if len(files := voices()) < self.talkers:
            raise InputError(
                f"babble needs whole files of {self.talkers} background speakers, and the protocol has {len(files)}. "
                "Give a folder of speech, as with test.noises=DIR."
            )
        return self.model_copy(update={"voices": tuple(files)})

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        if len(samples) < 2 or not samples.any():
            return samples
        noise = self._noise(len(samples), sample_rate, rng)
        power = speech_power(samples, sample_rate) * 10 ** (-self.snr_db / 10)
        return within_full_scale(samples + noise * np.sqrt(power / noise.var(dtype=np.float64)))

    @cached_property
    def _files(self) -> list[Path]:
        if not (self.path or self.voices):
            raise InputError("babble needs a path, unless it is a degradation such as test.noise=babble.")
        return list_sounds(self.path) if self.path else list(self.voices)

    @cached_property
    def _decoded(self) -> dict[tuple[Path, int], Array]:
        return {}

    def _excerpt(self, file: Path, length: int, sample_rate: int, rng: np.random.Generator) -> Array:
        if self.path:
            return read_excerpt(file, length, sample_rate, rng)
        if (file, sample_rate) not in self._decoded:  # the voices are few, and each is drawn often
            self._decoded[file, sample_rate] = read_start(file, sample_rate)
        return looped(self._decoded[file, sample_rate], length, rng)

    def _noise(self, length: int, sample_rate: int, rng: np.random.Generator) -> Array:
        if self.sound == "white":
            return rng.standard_normal(length, np.float32)
        if self.sound == "pink":
            return _pink(length, sample_rate, rng)
        wanted = self.talkers if self.sound == "babble" else 1
        excerpts = []
        for number in np.resize(rng.permutation(len(self._files)), wanted + DRAWS):
            excerpt = self._excerpt(self._files[number], length, sample_rate, rng)
            if power := speech_power(excerpt, sample_rate):
                excerpts.append((excerpt - excerpt.mean()) / np.sqrt(power))
            if len(excerpts) == wanted:
                return np.sum(excerpts, axis=0)
        raise InputError(
            f"{self.path or 'babble'}: the excerpts drawn from it are silent. Remove its silent files or stretches."
        )


def _pink(length: int, sample_rate: int, rng: np.random.Generator) -> Array:
    """Equal power in each octave."""
    from scipy import fft

    size = fft.next_fast_len(max(length, sample_rate), real=True)
    hertz = fft.rfftfreq(size, 1 / sample_rate)
    gains = (hertz >= LOWEST_PINK_HZ) / np.sqrt(np.maximum(hertz, 1))
    return fft.irfft(fft.rfft(rng.standard_normal(size)) * gains, size)[:length]
