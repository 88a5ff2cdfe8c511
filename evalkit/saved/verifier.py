"""Enrols speakers and verifies recordings with an exported system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from evalkit.audio import Audio
from evalkit.chain.saving import nest, under
from evalkit.chain.stages import ENROLL, TEST
from evalkit.components import Arrays, Fuser
from evalkit.components.registry import installed
from evalkit.cost import Cost
from evalkit.direct import read_audio
from evalkit.errors import InputError, first_few
from evalkit.saved import container
from evalkit.saved.durations import ByDuration
from evalkit.saved.guards import Guards
from evalkit.saved.hearing import Hearing
from evalkit.saved.part import Named, Part
from evalkit.system import SystemFile, SystemSource
from evalkit.trials import SECONDS, UNLABELLED, Side, Trials

SYSTEM, SPEAKER = "evalkit system", "evalkit speaker"
SHORTEST_SECONDS = 0.5  # for judging whether it is speech
LIKELIEST = 5  # a speaker's own enrolment scores far above any other voice
type Recording = str | Path | Audio
type Channel = int | Literal["mix"] | None


@dataclass(frozen=True)
class Speaker:
    """An enrolled speaker. `save` writes its file, and `Speaker.load` reads one."""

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
    def load(cls, path: str | Path) -> Speaker:
        description, arrays, _ = container.read(Path(path), SPEAKER)
        return cls(**description, arrays=arrays)


@dataclass(frozen=True)
class Verdict:
    """One speaker against one recording."""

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


class Verifier:
    """An exported system. A recording is a file, or `Audio(samples, sample_rate)`; channels count from 0.

    An export holds no code. If it was made with a Python encoder, `model` gives that again.
    """

    def __init__(self, path: str | Path, model: SystemSource | None = None) -> None:
        if model is not None:
            SystemFile.load(model).configure()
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
        self._parts: dict[str | None, list[Part]] = {}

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
        sounds = [_read(recording, channel) for recording in recordings]
        names = first_few(name for name, _ in sounds)
        hearings = [self._hear(*sound) for sound in sounds]
        voice = np.mean([hearing.voice for hearing in hearings], axis=0)
        partition = self._guards.partition(names, voice, partition, self.partitions)
        arrays = self._models(partition, sounds)
        if other := self._guards.other_partition(voice, partition):
            arrays |= nest(self._stand_in(other), self._models(other, sounds))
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
        sound = _read(recording, channel)
        choices = sorted({each.partition for each in speakers if each.partition})
        self._require_length(sound.name, TEST, len(sound.audio.samples) / sound.audio.sample_rate)
        hearing = self._hear(*sound)
        partition = self._guards.partition(sound.name, hearing.voice, partition, choices)
        speakers = [speaker for speaker in speakers if speaker.partition == partition]
        for speaker in speakers:
            self._require_length(f"the enrolment of '{speaker.name}'", ENROLL, speaker.seconds)

        # Two voices that are both more like another partition's would match merely by being unlike this one's.
        other = self._guards.other_partition(hearing.voice, partition)
        groups: dict[str | None, list[tuple[Speaker, Arrays]]] = {}
        for speaker in speakers:
            stand_in = under(self._stand_in(other), speaker.arrays) if other else {}
            groups.setdefault(other if stand_in else partition, []).append((speaker, stand_in or speaker.arrays))
        threshold = Cost.of(cost or self.cost).threshold
        verdicts = [each for key, own in groups.items() for each in self._verdicts(key, own, sound, hearing, threshold)]
        return sorted(verdicts, key=lambda verdict: (-round(verdict.llr, 9), -verdict.score))

    def _models(self, partition: str | None, sounds: Sequence[Named]) -> Arrays:
        arrays: Arrays = {}
        for number, part in enumerate(self._parts_of(partition)):
            arrays |= nest(str(number), part.enroll(sounds))
        return arrays

    def _stand_in(self, partition: str) -> str:
        """Where a speaker keeps its models in that partition, if its voice is most like those."""
        return f"as partition {self.partitions.index(partition)}"

    def _verdicts(
        self,
        partition: str | None,
        enrolled: Sequence[tuple[Speaker, Arrays]],
        sound: Named,
        hearing: Hearing,
        threshold: float,
    ) -> list[Verdict]:
        speakers = [speaker for speaker, _ in enrolled]
        parts = []
        for number, part in enumerate(self._parts_of(partition)):
            parts.append(part.score(sound, [under(str(number), arrays) for _, arrays in enrolled]))
        first_scores, seconds = parts[0]
        self._require_length(sound.name, TEST, seconds)
        for place in np.argsort(first_scores)[-LIKELIEST:]:
            speaker = speakers[place]
            if self._is_enrolled_on(speaker, sound, hearing, speaker.seconds == seconds):
                raise InputError(f"{sound.name}: '{speaker.name}' was enrolled on it. Verify other audio.")

        rows = np.arange(len(speakers), dtype=np.int32)
        models = Side(pl.Series([speaker.name for speaker in speakers]), rows)
        tests = Side(pl.Series([sound.name]), np.zeros_like(rows))
        trials = Trials(models, tests, np.full(len(rows), UNLABELLED, np.int8))
        trials = trials.with_column(SECONDS, [speaker.seconds for speaker in speakers], [seconds])
        of_parts = [scores for scores, _ in parts]
        llrs = self._calibration.apply(trials, of_parts)
        scores = self._calibration.whole.apply(trials, of_parts) if self._description["fused"] else first_scores
        return [
            Verdict(speaker.name, score, llr, llr >= threshold, speaker.seconds, seconds)
            for speaker, score, llr in zip(speakers, scores.tolist(), llrs.tolist(), strict=True)
        ]

    def _hear(self, name: str, sound: Audio) -> Hearing:
        if len(sound.samples) < SHORTEST_SECONDS * sound.sample_rate or not sound.samples.any():
            raise InputError(f"{name}: no speech was found. It is silent, or shorter than {SHORTEST_SECONDS} s.")
        hearing = Hearing.of(sound)
        self._guards.require_speech(name, hearing)
        return hearing

    def _require_length(self, name: str, use: str, seconds: float) -> None:
        if seconds < (least := self._calibration.least_seconds[use]):
            raise InputError(
                f"{name}: {seconds:.1f} s is too short: the calibration holds from {least:.1f} s of speech."
            )

    def _is_enrolled_on(self, speaker: Speaker, sound: Named, hearing: Hearing, as_long: bool) -> bool:
        if onsets := under("onsets", speaker.arrays):
            return any(map(hearing.is_part_of, onsets.values()))
        if not as_long:  # a speaker of format 1 shows only whether the whole recording gives its model
            return False
        again = self._models(speaker.partition, [sound])
        return all(np.allclose(array, speaker.arrays[name], atol=1e-4) for name, array in again.items())

    def _parts_of(self, partition: str | None) -> list[Part]:
        if partition not in self._parts:
            self._parts[partition] = [
                Part(trained, under(f"{number}/{place}", self._arrays), self._calibration.whole.fuser, self._where)
                for number, part in enumerate(self._description["parts"])
                for place, trained in enumerate(part)
                if trained["partition"] in (None, partition)
            ]
        return self._parts[partition]


def _read(recording: Recording, channel: Channel) -> Named:
    if not isinstance(recording, Audio):
        return Named(str(recording), read_audio(recording, channel=channel))
    samples = np.asarray(recording.samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(
            f"samples must be one channel of finite floats in [-1, 1], not {samples.dtype} {samples.shape}."
        )
    return Named("the given samples", Audio(samples.astype(np.float32), recording.sample_rate))
