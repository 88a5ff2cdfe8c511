"""Small synthetic data in which speakers really differ. All of it is read-only, as in a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evalkit.audio import Audio, resample
from evalkit.chain.frontend import FrontEnd
from evalkit.components import Array, Batch, Dataset, Evidence, FeatureExtractor, Frames, Need
from evalkit.components.data import read_only
from evalkit.demo.voices import SAMPLE_RATE, Voice, speak
from evalkit.engine.examples import PART, Examples, make_examples
from evalkit.errors import InputError
from evalkit.hashing import digest
from evalkit.trials import SECONDS, Side, Trials

FRAMES_PER_SECOND = 100
PHONE_COUNT = 8


@dataclass(frozen=True)
class DummySpeech:
    """Feature frames: a mixture of phones, which each speaker shifts and shears, and each session shifts again."""

    dimensions: int = 12
    seconds: float = 2
    """The mean length of a recording, at 100 frames a second."""
    background_speakers: int = 24
    trial_speakers: int = 12
    sessions: int = 5
    """Recordings of each speaker, at least 3. A trial speaker's first two enrol, and the others test."""
    seed: int = 0
    telling_ids: bool = True
    """False gives the same recordings ids that say nothing."""
    features: FeatureExtractor | None = None
    """Gives the frames instead, from synthetic voices. `dimensions` is then its own."""

    @cached_property
    def recordings(self) -> dict[str, Frames]:
        """Every recording's frames by its id, such as "speaker3-session1"."""
        if self.features is not None:
            return dict(self._heard(self.features))
        rng = np.random.default_rng(self.seed)
        size = self.dimensions
        phones = rng.normal(0, 0.7, (PHONE_COUNT, size))
        found = {}
        for speaker in range(self.background_speakers + self.trial_speakers):
            centres = phones + rng.normal(0, 0.3, size) + rng.normal(0, 0.2, phones.shape)
            shear = 0.6 * np.eye(size) + rng.normal(0, 0.2 / np.sqrt(size), (size, size))
            for session in range(self.sessions):
                count = round(rng.uniform(0.7, 1.3) * self.seconds * FRAMES_PER_SECOND)
                frames = rng.choice(centres, count) + rng.normal(0, 0.1, size) + rng.normal(size=(count, size)) @ shear
                found[f"speaker{speaker}-session{session}"] = read_only(frames.astype(np.float32))
        return found

    def _heard(self, features: FeatureExtractor) -> Iterator[tuple[str, Frames]]:
        rng = np.random.default_rng(self.seed)
        front_end = FrontEnd(features, features.sample_rate(SAMPLE_RATE))
        for speaker in range(self.background_speakers + self.trial_speakers):
            voice = Voice.draw("fm"[speaker % 2], rng)
            for name in (f"speaker{speaker}-session{session}" for session in range(self.sessions)):
                yield name, read_only(front_end.frames(name, Audio(speak(voice, self.seconds, rng), SAMPLE_RATE)))

    def background(self, needs: Sequence[Need] = (Need("background"),), seed: int = 0) -> Dataset:
        """Training data for a component's `needs()`, joined, cut and batched as in a run."""
        return Dataset.by_role({need.role: self.batches(need, seed) for need in needs}, seed)

    def batches(self, need: Need, seed: int) -> list[Batch]:
        parts = self._parts[self._parts["speaker"] < self.background_speakers]
        rate = FRAMES_PER_SECOND if self.features is None else self.features.frames_per_second
        if not len(examples := make_examples(parts, need, rate, seed)):
            raise InputError(f"the dummy speech has nothing for {need}. Pass a DummySpeech with more `seconds`.")
        return [self._batch(each, each.speakers.astype(np.uint64) + 1) for each in examples.batches(True)]

    def enrollments(self, rows: Sequence[int] | Array | slice = slice(None)) -> Batch:
        """An example of two recordings for each trial speaker."""
        return self._unlabelled(self._enrollments, rows)

    def tests(self, rows: Sequence[int] | Array | slice = slice(None)) -> Batch:
        return self._unlabelled(self._tests, rows)

    @property
    def labels(self) -> Array:
        """(enrolments, tests) True for a target."""
        return self._enrollments.speakers[:, None] == self._tests.speakers

    @cached_property
    def _parts(self) -> Array:
        parts = np.zeros(len(self.recordings), PART)
        parts["row"] = np.arange(len(parts))
        parts["count"] = [len(frames) for frames in self.recordings.values()]
        parts["speaker"], parts["session"] = np.divmod(parts["row"], self.sessions)
        return parts

    @cached_property
    def _enrollments(self) -> Examples:
        parts = self._parts[(self._parts["speaker"] >= self.background_speakers) & (self._parts["session"] < 2)]
        return Examples(parts, np.arange(0, len(parts) + 1, 2))

    @cached_property
    def _tests(self) -> Examples:
        parts = self._parts[self._parts["speaker"] >= self.background_speakers]
        return Examples.singles(parts[parts["session"] >= 2])

    def _unlabelled(self, examples: Examples, rows: Any) -> Batch:
        return self._batch(examples.take(np.arange(len(examples))[rows]), None)

    def _batch(self, examples: Examples, speakers: Array | None) -> Batch:
        frames = list(self.recordings.values())
        ids = list(self.recordings) if self.telling_ids else [digest(name) for name in self.recordings]

        def read(parts: Array) -> Frames:
            spans = parts[["row", "first", "count"]].tolist()
            return np.concatenate([frames[row][first : first + count] for row, first, count in spans])

        return examples.as_batch(ids, read, speakers).copy()


def dummy_audio(sample_rate: int = SAMPLE_RATE, seed: int = 0) -> dict[str, Array]:
    """Mono samples by name: three synthetic voices, digital silence, and a click shorter than any frame."""
    rng = np.random.default_rng(seed)
    sounds = {f"voice{n}": speak(Voice.draw(gender, rng), 1 + n / 2, rng) for n, gender in enumerate("fmf")}
    sounds |= {"silence": np.zeros(SAMPLE_RATE, np.float32), "click": sounds["voice0"][:8]}
    return {name: read_only(resample(samples, SAMPLE_RATE, sample_rate)) for name, samples in sounds.items()}


def dummy_scores(parts: int = 1, separation: float = 2, seed: int = 0) -> tuple[Evidence, Array]:
    """600 trials and their labels. Each part's scores are true LLRs, with classes `separation` deviations apart."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(600) < 150)
    noise = (rng.normal(size=(len(labels), parts)) + rng.normal(size=(len(labels), 1))) / np.sqrt(2)
    scores = separation * (noise + separation * (labels[:, None] - 0.5))
    seconds = rng.uniform(2, 60, (len(labels), 2))
    models = [f"speaker{trial % 20}-model{trial}" for trial in range(len(labels))]
    tests = [f"speaker{(trial + (not same)) % 20}-test{trial}" for trial, same in enumerate(labels)]
    enrolled, tested = (Side.of(ids, speaker=ids.str.extract("^(.*)-")) for ids in map(pl.Series, (models, tests)))
    trials = Trials(enrolled, tested, labels.astype(np.int8)).with_column(SECONDS, *seconds.T)
    return Evidence(read_only(scores), read_only(seconds), trials), read_only(labels)
