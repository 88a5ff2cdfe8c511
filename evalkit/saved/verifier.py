"""Enrols speakers and verifies recordings with an exported system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from evalkit.audio import Audio
from evalkit.chain import saving
from evalkit.chain.handles import load_rows
from evalkit.chain.saving import nest, under
from evalkit.chain.stages import ENROLL, TEST
from evalkit.chain.trained import Enrolled
from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Fuser
from evalkit.components.registry import installed
from evalkit.cost import Cost
from evalkit.direct import read_audio
from evalkit.errors import InputError, first_few
from evalkit.saved import container, requirements
from evalkit.saved.durations import ByDuration
from evalkit.saved.guards import Guards
from evalkit.saved.listening import Hearing
from evalkit.trials import SECONDS, UNLABELLED, Side, Trials

SYSTEM, SPEAKER = "evalkit system", "evalkit speaker"
SHORTEST_SECONDS = 0.5  # for judging whether it is speech
LIKELIEST = 5  # a speaker's own enrolment scores far above any other voice
Recording: TypeAlias = str | Path | Audio
Channel: TypeAlias = int | Literal["mix"] | None


@dataclass(frozen=True)
class Speaker:
    name: str
    partition: str | None
    system: str
    """The checksum of the exported system that enrolled it."""
    arrays: Arrays = field(repr=False)

    @property
    def seconds(self) -> float:
        """Of speech in its enrolment."""
        return float(self.arrays["0/seconds"][0])

    def save(self, path: str | Path, replace: bool = False) -> None:
        description = {"name": self.name, "partition": self.partition, "system": self.system}
        container.write(Path(path), SPEAKER, description, self.arrays, replace)

    @classmethod
    def load(cls, path: str | Path) -> "Speaker":
        description, arrays, _ = container.read(Path(path), SPEAKER)
        return cls(**description, arrays=arrays)


@dataclass(frozen=True)
class Verdict:
    speaker: str
    score: float
    """As in a run's score files."""
    llr: float
    """The natural-log likelihood ratio, calibrated for these durations, and within what the calibration supports."""
    accepted: bool
    """Whether the LLR reaches the Bayes threshold of the cost."""
    enrolled_seconds: float
    test_seconds: float
    """Of speech."""


class _Part:
    """One chain of an exported system, on one partition."""

    def __init__(self, description: dict[str, Any], arrays: Arrays, fuser: Fuser, where: str) -> None:
        chain = saving.load_chain(description, where)
        requirements.check(description, [*chain.components(), fuser], where)
        self._trained = saving.load(chain, description, arrays)
        self._front_ends = {use: saving.load_front_end(chain, description, use) for use in (ENROLL, TEST)}

    def enroll(self, recordings: Sequence[tuple[str, Audio]]) -> Arrays:
        """The "model", its "seconds" of speech, and its "statistics" against the z-cohort if there is one."""
        example, seconds = self._example(ENROLL, recordings)
        enrolled = self._trained.enroll([example])
        arrays = {**nest("model", load_rows(enrolled.models)), "seconds": seconds}
        return arrays if enrolled.statistics is None else arrays | {"statistics": enrolled.statistics}

    def score(self, recording: tuple[str, Audio], speakers: Sequence[Arrays]) -> tuple[Array, Array, Array]:
        """Each speaker's score and seconds of speech, and the recording's seconds."""
        known = {name: np.concatenate([speaker[name] for speaker in speakers]) for name in speakers[0]}
        enrolled = Enrolled([Batch.of(arrays=under("model", known))], known.get("statistics"))
        test, seconds = self._example(TEST, [recording])
        rows = np.arange(len(speakers))
        return self._trained.score("", enrolled, [test], rows, np.zeros_like(rows)), known["seconds"], seconds

    def _example(self, use: str, recordings: Sequence[tuple[str, Audio]]) -> tuple[Batch, Array]:
        front_end, parts = self._front_ends[use], []
        for name, sound in recordings:
            try:
                parts.append(front_end.frames(name, sound))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            if not len(parts[-1]):
                raise InputError(f"{name}: no speech was found. It is silent, too quiet, or shorter than a frame.")
        batch = Batch(
            speakers=np.array([UNKNOWN_SPEAKER], np.uint64),
            recordings=[[name for name, _ in recordings]],
            part_lengths=[list(map(len, parts))],
            sources=[parts],
            read_frames=front_end.join,
        )
        return batch, batch.lengths / front_end.extractor.frames_per_second


class Verifier:
    """An exported system. A recording is a file, or `Audio(samples, sample_rate)`; channels count from 0."""

    def __init__(self, path: str | Path) -> None:
        self._where = str(path)
        self._description, self._arrays, self._checksum = container.read(Path(path), SYSTEM)
        self.name: str = self._description["name"]
        self.calibrated_on: str = self._description["calibrated_on"]
        self.cost = Cost.of(self._description["cost"])
        self.partition_column: str | None = self._description["partition_column"]
        self.partitions: list[str] = sorted(
            {trained["partition"] for part in self._description["parts"] for trained in part} - {None}
        )
        fuser = installed().create(Fuser, self._description["fuser"], self._where)
        self._calibration = ByDuration.load(fuser, self._description, self._arrays)
        self._guards = Guards.load(self._description, under("judge", self._arrays), self.partitions)
        self._parts: dict[str | None, list[_Part]] = {}

    def enroll(
        self,
        name: str,
        recordings: Recording | Sequence[Recording],
        partition: str | None = None,
        channel: Channel = None,
    ) -> Speaker:
        """Where the system has a background model per partition, such as gender, the voice chooses by default."""
        recordings = [recordings] if isinstance(recordings, str | Path | Audio) else recordings
        if not recordings:
            raise InputError(f"give at least one recording of '{name}'.")
        sounds, arrays = [_read(recording, channel) for recording in recordings], Arrays()
        names, hearings = first_few(name for name, _ in sounds), [self._hear(*sound) for sound in sounds]
        voice = np.mean([hearing.voice for hearing in hearings], axis=0)
        partition = self._guards.partition(names, voice, partition, self.partitions)
        for number, part in enumerate(self._parts_of(partition)):
            arrays |= nest(str(number), part.enroll(sounds))
        self._require_length(names, ENROLL, arrays["0/seconds"][0])
        arrays |= {f"onsets/{number}": hearing.onsets.astype(np.float16) for number, hearing in enumerate(hearings)}
        return Speaker(name, partition, self._checksum, arrays)

    def verify(
        self,
        recording: Recording,
        speakers: Speaker | Sequence[Speaker],
        partition: str | None = None,
        channel: Channel = None,
        cost: Cost | str | None = None,
    ) -> list[Verdict]:
        """A verdict for each speaker of the recording's partition, the most likely first."""
        speakers = [speakers] if isinstance(speakers, Speaker) else speakers
        if not speakers:
            raise InputError("give at least one enrolled speaker.")
        for speaker in speakers:
            if speaker.system != self._checksum:
                raise InputError(f"'{speaker.name}' was enrolled with another export than {self._where}. Enrol again.")
        # Calibration has seen no trial across partitions, so an LLR for one would mean nothing.
        sound, choices = _read(recording, channel), sorted({each.partition for each in speakers if each.partition})
        self._require_length(sound[0], TEST, len(sound[1].samples) / sound[1].sample_rate)
        hearing = self._hear(*sound)
        partition = self._guards.partition(sound[0], hearing.voice, partition, choices)
        speakers = [speaker for speaker in speakers if speaker.partition == partition]
        found = [
            part.score(sound, [under(str(number), speaker.arrays) for speaker in speakers])
            for number, part in enumerate(self._parts_of(partition))
        ]
        first_scores, *seconds = found[0]
        self._require_length(sound[0], TEST, seconds[1][0])
        for speaker in speakers:
            self._require_length(f"the enrolment of '{speaker.name}'", ENROLL, speaker.seconds)
        for place in np.argsort(first_scores)[-LIKELIEST:]:
            if self._is_enrolled_on(speakers[place], sound, hearing, speakers[place].seconds == seconds[1][0]):
                raise InputError(f"{sound[0]}: '{speakers[place].name}' was enrolled on it. Verify other audio.")
        rows = np.arange(len(speakers), dtype=np.int32)
        models = Side(pl.Series([speaker.name for speaker in speakers]), rows)
        tests = Side(pl.Series([sound[0]]), np.zeros_like(rows))
        trials = Trials(models, tests, np.full(len(rows), UNLABELLED, np.int8)).with_column(SECONDS, *seconds)
        parts = [scores for scores, _, _ in found]
        llrs = self._calibration.apply(trials, parts)
        scores = self._calibration.whole.apply(trials, parts) if self._description["fused"] else first_scores
        threshold = Cost.of(cost or self.cost).threshold
        numbers = np.column_stack([scores, llrs, seconds[0], np.repeat(seconds[1], len(rows))]).tolist()
        verdicts = [
            Verdict(speaker.name, score, llr, llr >= threshold, enrolled_seconds, test_seconds)
            for speaker, (score, llr, enrolled_seconds, test_seconds) in zip(speakers, numbers, strict=True)
        ]
        return sorted(verdicts, key=lambda verdict: (-round(verdict.llr, 9), -verdict.score))

    def _hear(self, name: str, sound: Audio) -> Hearing:
        if (seconds := len(sound.samples) / sound.sample_rate) < SHORTEST_SECONDS or not sound.samples.any():
            raise InputError(f"{name}: no speech was found. It is silent, or too short at {seconds:.2g} s.")
        hearing = Hearing.of(sound)
        self._guards.require_speech(name, hearing)
        return hearing

    def _require_length(self, name: str, use: str, seconds: float) -> None:
        if seconds < (least := self._calibration.least_seconds[use]):
            raise InputError(
                f"{name}: {seconds:.1f} s is too short: the calibration holds from {least:.1f} s of speech."
            )

    def _is_enrolled_on(self, speaker: Speaker, sound: tuple[str, Audio], hearing: Hearing, as_long: bool) -> bool:
        if onsets := under("onsets", speaker.arrays):
            return any(map(hearing.is_part_of, onsets.values()))
        if not as_long:  # a speaker of format 1 shows only whether the whole recording gives its model
            return False
        again = nest("0", self._parts_of(speaker.partition)[0].enroll([sound]))
        return all(np.allclose(array, speaker.arrays[name], atol=1e-4) for name, array in again.items())

    def _parts_of(self, partition: str | None) -> list[_Part]:
        if partition not in self._parts:
            self._parts[partition] = [
                _Part(trained, under(f"{number}/{place}", self._arrays), self._calibration.whole.fuser, self._where)
                for number, part in enumerate(self._description["parts"])
                for place, trained in enumerate(part)
                if trained["partition"] in (None, partition)
            ]
        return self._parts[partition]


def _read(recording: Recording, channel: Channel) -> tuple[str, Audio]:
    if not isinstance(recording, Audio):
        return str(recording), read_audio(recording, channel=channel)
    samples = np.asarray(recording.samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(
            f"samples must be one channel of finite floats in [-1, 1], not {samples.dtype} {samples.shape}."
        )
    return "the given samples", Audio(samples.astype(np.float32), recording.sample_rate)
