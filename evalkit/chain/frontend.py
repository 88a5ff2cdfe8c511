"""The stages that see one recording at a time: audio stages, resampling, VAD and features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evalkit import kernels
from evalkit.audio import Audio, resample
from evalkit.chain.calls import calling, checked_arrays
from evalkit.chain.stages import Chain
from evalkit.components import Array, AudioStage, Component, FeatureExtractor, Frames, Windows
from evalkit.components.data import read_only
from evalkit.components.registry import describe
from evalkit.errors import InputError, PluginError
from evalkit.hashing import digest

VAD_HOP_SECONDS = 0.01  # for a front end that does not apply a VAD itself
VAD_WINDOW_HOPS = 3
type Signals = dict[tuple[object, ...], Array]
"""One recording's samples after some stages, kept so that front ends which begin alike share them."""


@dataclass(frozen=True)
class Alteration:
    stage: AudioStage
    seed: str
    """Holds options and no code or version, so that every system and release hears the same audio."""

    def __call__(self, samples: Array, sample_rate: int, recording_seed: object) -> Array:
        rng = np.random.default_rng(int(digest(self.seed, recording_seed), 16))
        with calling(self.stage):
            altered = checked_arrays({"samples": self.stage.alter(read_only(samples), sample_rate, rng)})["samples"]
            if altered.ndim != 1:
                raise PluginError(f"gave shape {altered.shape}, not (samples,)")
        return np.ascontiguousarray(altered, np.float32)


@dataclass(frozen=True)
class FrontEnd:
    extractor: FeatureExtractor
    """With its VAD."""
    sample_rate: int
    stages: tuple[Alteration, ...] = ()
    """Applied at the recording's own rate."""
    copy: Alteration | None = None
    """Makes an augmented copy, at the front end's rate."""
    crop: float | None = None
    """Seconds to keep, after the stages, from a place that the samples decide."""

    @classmethod
    def of(cls, chain: Chain, use: str, rate: int, seed: int) -> Self:
        assert chain.features is not None
        stages = enumerate(chain.audio.get(use, ()))
        alterations = tuple(Alteration(stage, digest(describe(stage), place, seed)) for place, stage in stages)
        return cls(chain.features.with_vad(chain.vad), rate, alterations, crop=chain.crops.get(use))

    def copies(self, chain: Chain, seed: int) -> list[Self]:
        """One for each of the augmenter's copies."""
        if chain.augment is None:
            return []
        # Neither the number of copies nor their roles changes what one copy is.
        recipe = chain.augment.model_copy(update={"copies": 1, "roles": ()})
        seeds = [digest(describe(recipe), copy, seed) for copy in range(chain.augment.copies)]
        return [replace(self, copy=Alteration(recipe, each)) for each in seeds]

    @property
    def alterations(self) -> list[Alteration]:
        return [*self.stages, self.copy] if self.copy else list(self.stages)

    def components(self) -> list[Component]:
        vads = [vad for vad in self.extractor._upstream.values() if vad is not None]
        return [*(each.stage for each in self.alterations), *vads, self.extractor]

    def frames(self, name: str, sound: Audio, key: bytes = b"", signals: Signals | None = None) -> Frames:
        """`key` stands for the recording's content, and seeds its copies."""
        samples = self._samples(sound, key, {} if signals is None else signals)
        with calling(self.extractor, f"recording '{name}'"):
            return _checked(self.extractor.extract(self._speech(samples), self.sample_rate))

    def frames_of_each(self, heard: Sequence[tuple[Audio, bytes, Signals]]) -> list[Frames]:
        """For an extractor that has `extract_each`. Its errors name no recording: `frames` tells which."""
        recordings = [self._samples(*each) for each in heard]
        with calling(self.extractor):
            found = self.extractor.extract_each(list(map(self._speech, recordings)), self.sample_rate)
            if len(found) != len(recordings):
                raise PluginError(f"gave {len(found)} matrices for {len(recordings)} recordings")
            return list(map(_checked, found))

    def stored_frames(self, name: str, location: str) -> Frames:
        with calling(self.extractor, f"recording '{name}'"):
            return _checked(self.extractor.load(location))

    def join(self, parts: Sequence[Frames]) -> Frames:
        if len(parts) == 1 and not self.extractor.joins_singles():
            return parts[0]
        with calling(self.extractor):
            return np.ascontiguousarray(self.extractor.join(list(map(read_only, parts))), np.float32)

    def _samples(self, sound: Audio, key: bytes, signals: Signals) -> Array:
        rate = self.sample_rate
        if sound.sample_rate < rate and not self.extractor.upsamples:
            raise InputError(
                f"its sample rate is {sound.sample_rate} Hz, below the {rate} Hz in use, so the upper band would be "
                "empty. Lower the protocol's sample_rate."
            )
        samples = sound.samples
        history = tuple[object, ...]()
        for stage in self.stages:
            history += (stage.seed,)
            if history not in signals:  # seeded by the samples, which `verify` knows too
                signals[history] = stage(samples, sound.sample_rate, sound.samples)
            samples = signals[history]
        history += (rate,)
        if history not in signals:
            signals[history] = resample(samples, sound.sample_rate, rate)
        samples = signals[history]
        if self.crop is not None:
            length = round(self.crop * rate)
            start = sound.fingerprint() % max(1, len(samples) - length)
            return read_only(samples[start : start + length])
        if self.copy is not None:
            history += (self.copy.seed,)
            if history not in signals:
                signals[history] = self.copy(samples, rate, np.bytes_(key))  # the seed depends on the type too
        return read_only(signals[history])

    def _speech(self, samples: Array) -> Array:
        """The middle hop of each window that holds speech, unless the extractor sees to that."""
        if self.extractor.applies_vad or self.extractor._upstream.get("vad") is None:
            return samples
        hop = round(VAD_HOP_SECONDS * self.sample_rate)
        speech = self.extractor.find_speech(Windows(samples, self.sample_rate, VAD_WINDOW_HOPS * hop, hop))
        middles = samples[VAD_WINDOW_HOPS // 2 * hop :][: len(speech) * hop]
        return read_only(middles[np.repeat(speech, hop)])


def _checked(found: object) -> Frames:
    frames = np.ascontiguousarray(found, np.float32)
    if frames.ndim != 2 or (len(frames) and not frames.shape[1]):
        raise PluginError(f"gave shape {frames.shape}, not (frames, dimensions)")
    if not kernels.all_finite(frames):
        raise PluginError("gave NaN or infinity")
    return frames
