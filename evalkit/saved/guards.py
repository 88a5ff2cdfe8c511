"""Refuses the audio for which an exported system's LLRs would mean nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from evalkit.audio import Source, decode
from evalkit.chain.store import Executor
from evalkit.components import Array, Arrays, Rows
from evalkit.errors import InputError
from evalkit.protocol import Protocol
from evalkit.saved.hearing import TRAITS, VOICE_SIZE, Hearing, least_traits
from evalkit.saved.partitions import PartitionJudge

HEARD_RECORDINGS = 200  # of each partition


@dataclass(frozen=True)
class Guards:
    least: Mapping[str, float]
    """Of each trait of speech."""
    judge: PartitionJudge | None
    column: str | None
    partitions: Sequence[str]

    @classmethod
    def load(cls, description: Mapping[str, Any], arrays: Arrays, partitions: Sequence[str]) -> Guards:
        judge = PartitionJudge(partitions, **arrays) if arrays else None
        if "traits" not in description and partitions == ["f", "m"]:  # format 1
            judge = PartitionJudge.by_pitch(VOICE_SIZE)
        least = description.get("traits", {name: trait.least for name, trait in TRAITS.items()})
        return cls(least, judge, description["partition_column"], partitions)

    def require_speech(self, name: str, hearing: Hearing) -> None:
        for trait, value in hearing.traits.items():
            if value < self.least[trait]:
                raise InputError(f"{name}: this does not sound like speech: {TRAITS[trait].lack}.")

    def other_partition(self, voice: Array, partition: str | None) -> str | None:
        """The one that the voice is most like, if that is another."""
        likest = self.judge.ranking(voice)[0] if self.judge else None
        return None if likest == partition else likest

    def partition(self, name: str, voice: Array, given: str | None, choices: Sequence[str]) -> str | None:
        """The given one, or else the one of the choices that the voice is most like."""
        if not choices:
            return None
        if given is None and self.judge is not None:
            given = next(each for each in self.judge.ranking(voice) if each in choices)
        elif given is None and len(choices) == 1:
            given = choices[0]
        if given is None or given not in choices:
            raise InputError(
                f"the system has a model for each {self.column}. "
                f"Say which one the voice belongs to, with --partition {' or '.join(choices)}."
            )
        if self.judge is not None and self.judge.contradicts(voice, given):
            raise InputError(
                f"{name}: by its {self.column}, this voice sounds like '{self.judge.ranking(voice)[0]}', and far from "
                f"'{given}'. The calibration saw no such trial. Enrol without --partition, or export with "
                "--set partition=false."
            )
        return given


def learn(
    protocol: Protocol, rows: Rows, partitions: Sequence[str], executor: Executor
) -> tuple[dict[str, float], Arrays]:
    """What `Guards.load` needs, from some of these recordings: each speaker's first, then their second, and so on."""
    table = protocol.recordings[rows].with_columns(row=rows).sort("id")
    table = table.sort(pl.int_range(pl.len()).over("speaker"), maintain_order=True)
    groups = [table.filter(table[protocol.partition or ""] == name) for name in partitions] or [table]
    traits, voices = [], []
    for group in groups:
        tasks = [partial(_hear, source) for source in protocol.sources(group["row"].head(HEARD_RECORDINGS).to_numpy())]
        heard = [each for each in executor.map("listening to the recordings", tasks) if np.isfinite(each[1]).all()]
        traits += [own for own, _ in heard]
        voices.append(np.array([voice for _, voice in heard]))
    judge = PartitionJudge.fit(partitions, voices)
    return least_traits(traits), judge.arrays() if judge else {}


def _hear(source: Source) -> tuple[dict[str, float], Array]:
    hearing = Hearing.of(next(decode([source])))
    return hearing.traits, hearing.voice
