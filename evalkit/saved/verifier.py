"""Enrols speakers and verifies recordings with an exported system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from evalkit.audio import Audio
from evalkit.components import Arrays, Evidence, Fuser
from evalkit.components.registry import installed
from evalkit.cost import Cost
from evalkit.direct import read_audio
from evalkit.engine.calls import fuse
from evalkit.errors import InputError
from evalkit.saved import container
from evalkit.saved.chain import SavedChain

SYSTEM, SPEAKER = "evalkit system", "evalkit speaker"
Recording: TypeAlias = str | Path | Audio
Channel: TypeAlias = int | Literal["mix"] | None


@dataclass(frozen=True)
class Speaker:
    name: str
    partition: str | None
    system: str
    """The checksum of the exported system that enrolled it."""
    arrays: Arrays = field(repr=False)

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
    """The calibrated natural-log likelihood ratio."""
    accepted: bool
    """Whether the LLR reaches the Bayes threshold of the cost."""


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
        self._fuser = installed().create(Fuser, self._description["fuser"], self._where)
        self._chains: dict[str | None, list[SavedChain]] = {}

    def enroll(
        self,
        name: str,
        recordings: Recording | Sequence[Recording],
        partition: str | None = None,
        channel: Channel = None,
    ) -> Speaker:
        """A system with a background model per partition (such as gender) needs the speaker's."""
        recordings = [recordings] if isinstance(recordings, str | Path | Audio) else recordings
        if not recordings:
            raise InputError(f"give at least one recording of '{name}'.")
        partition = self._partition(partition, self.partitions)
        sounds, arrays = [_read(recording, channel) for recording in recordings], Arrays()
        for number, chain in enumerate(self._chains_of(partition)):
            arrays |= container.nest(str(number), chain.enroll(sounds))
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
        partition = self._partition(partition, sorted({speaker.partition for speaker in speakers if speaker.partition}))
        speakers, sound = [speaker for speaker in speakers if speaker.partition == partition], _read(recording, channel)
        parts = [
            chain.score(sound, [container.under(str(number), speaker.arrays) for speaker in speakers])
            for number, chain in enumerate(self._chains_of(partition))
        ]
        evidence = Evidence(np.column_stack([scores for scores, _ in parts]), parts[0][1])
        llrs = fuse(self._fuser, container.under("fuser", self._arrays), evidence)
        scores = llrs if self._description["fused"] else evidence.scores[:, 0]
        threshold = Cost.of(cost or self.cost).threshold
        verdicts = [
            Verdict(speaker.name, score, llr, llr >= threshold)
            for speaker, score, llr in zip(speakers, scores.tolist(), llrs.tolist(), strict=True)
        ]
        return sorted(verdicts, key=lambda verdict: -verdict.llr)

    def _partition(self, given: str | None, choices: Sequence[str]) -> str | None:
        if not choices or (given is None and len(choices) == 1):
            return choices[0] if choices else None
        if given not in choices:
            raise InputError(
                f"{self.name} has a model for each {self.partition_column}. "
                f"Say which one the voice belongs to, with --partition {' or '.join(choices)}."
            )
        return given

    def _chains_of(self, partition: str | None) -> list[SavedChain]:
        if partition not in self._chains:
            self._chains[partition] = [
                SavedChain(trained, container.under(f"{number}/{place}", self._arrays), self._where)
                for number, part in enumerate(self._description["parts"])
                for place, trained in enumerate(part)
                if trained["partition"] in (None, partition)
            ]
        return self._chains[partition]


def _read(recording: Recording, channel: Channel) -> tuple[str, Audio]:
    if not isinstance(recording, Audio):
        return str(recording), read_audio(recording, channel=channel)
    samples = np.asarray(recording.samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(
            f"samples must be one channel of finite floats in [-1, 1], not {samples.dtype} {samples.shape}."
        )
    return "the given samples", Audio(samples.astype(np.float32), recording.sample_rate)
