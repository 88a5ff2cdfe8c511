"""Small synthetic data in which speakers really differ. All of it is read-only, as in a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Dataset, Evidence, Frames, Need
from evalkit.demo.voices import SAMPLE_RATE, Voice, speak
from evalkit.engine.examples import PART, Examples, make_examples
from evalkit.errors import InputError

FRAMES_PER_SECOND = 100
PHONES = 8


def read_only(array: Array) -> Array:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


class ReadOnlyArrays(Arrays):
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        super().__init__({name: read_only(array) for name, array in arrays.items()})

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ValueError("this dict of arrays is read-only")

    __setitem__ = __delitem__ = clear = pop = setdefault = update = _refuse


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

    @cached_property
    def recordings(self) -> dict[str, Frames]:
        """Every recording's frames by its id, such as "speaker3-session1"."""
        rng, size = np.random.default_rng(self.seed), self.dimensions
        phones, found = rng.normal(0, 0.7, (PHONES, size)), {}
        for speaker in range(self.background_speakers + self.trial_speakers):
            centres = phones + rng.normal(0, 0.3, size) + rng.normal(0, 0.2, phones.shape)
            shear = 0.6 * np.eye(size) + rng.normal(0, 0.2 / np.sqrt(size), (size, size))
            for session in range(self.sessions):
                count = round(rng.uniform(0.7, 1.3) * self.seconds * FRAMES_PER_SECOND)
                frames = rng.choice(centres, count) + rng.normal(0, 0.1, size) + rng.normal(size=(count, size)) @ shear
                found[f"speaker{speaker}-session{session}"] = read_only(frames.astype(np.float32))
        return found

    def background(self, needs: Sequence[Need] = (Need("background"),), seed: int = 0) -> Dataset:
        """Training data for a component's `needs()`, joined, cut and batched as in a run."""
        parts, sets = self._parts[self._parts["speaker"] < self.background_speakers], {}
        for need in needs:
            if not len(examples := make_examples(parts, need, FRAMES_PER_SECOND, seed)):
                raise InputError(f"the dummy speech has nothing for {need}. Pass a DummySpeech with more `seconds`.")
            sets[need.role] = Dataset([self._batch(each, each.speakers + 1) for each in examples.batches(True)], seed)
        return replace(sets[needs[0].role], others=sets)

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
        parts["row"], parts["count"] = np.arange(len(parts)), [len(frames) for frames in self.recordings.values()]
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
        chosen = examples.take(np.arange(len(examples))[rows])
        return self._batch(chosen, np.full(len(chosen), UNKNOWN_SPEAKER))

    def _batch(self, examples: Examples, speakers: Array) -> Batch:
        ids, frames = zip(*self.recordings.items(), strict=True)
        groups = [each[["row", "first", "count"]].tolist() for each in np.split(examples.parts, examples.starts[1:-1])]
        joined = [np.concatenate([frames[row][first:][:count] for row, first, count in group]) for group in groups]
        return Batch(
            read_only(speakers.astype(np.uint64)),
            [[ids[row] for row, _, _ in group] for group in groups],
            [[count for _, _, count in group] for group in groups],
            [read_only(each) for each in joined].__getitem__,
        )


def dummy_audio(sample_rate: int = SAMPLE_RATE, seed: int = 0) -> dict[str, Array]:
    """Mono samples by name: three synthetic voices, digital silence, and a click shorter than any frame."""
    from evalkit.audio import resample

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
    return Evidence(read_only(scores), read_only(rng.uniform(2, 60, (len(labels), 2)))), read_only(labels)
