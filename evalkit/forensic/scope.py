"""Whether the case's recordings are like those that validate it: in being speech, in their state, and in voice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from evalkit.analysis.case import Check, Role
from evalkit.audio import Audio, Source, decode
from evalkit.chain.frontend import Alteration
from evalkit.components import Array, Arrays, AudioStage
from evalkit.components.registry import describe
from evalkit.engine.executor import stop_if_cancelled
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError
from evalkit.forensic.acoustics import MEASURES, measure
from evalkit.forensic.exhibits import CaseFile
from evalkit.forensic.matching import only_condition
from evalkit.forensic.survey import in_groups
from evalkit.hashing import digest
from evalkit.protocol import Protocol
from evalkit.saved.hearing import TRAITS, Hearing, least_traits
from evalkit.saved.partitions import PartitionJudge

HEARD_RECORDINGS = 128  # of each side
USUAL_RANGE = (0.02, 0.98)
DURATION_FACTOR = 2


@dataclass(frozen=True)
class Scope:
    """What some of the validation's recordings sound like, once they are cut and degraded."""

    rate: int
    measures: Mapping[Role, Array]
    """(recordings, measures)"""
    least_traits: Mapping[str, float]
    column: str | None
    partitions: Sequence[str]
    judge: PartitionJudge | None

    @classmethod
    def hear(
        cls, protocol: Protocol, stages: Mapping[Role, Sequence[AudioStage]], rate: int, seed: int, store: CachedStore
    ) -> Scope:
        condition = only_condition(protocol)
        sides: dict[Role, Array] = {
            "known": condition.enroll_rows[condition.enroll_starts[:-1]],
            "questioned": condition.test_rows,
        }
        heard: dict[Role, Arrays] = {}
        for role, all_rows in sides.items():
            rows = np.unique(all_rows)
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), HEARD_RECORDINGS)).astype(int)]
            own = [Alteration(stage, digest(describe(stage), place, seed)) for place, stage in enumerate(stages[role])]
            key = rate, seed, list(map(store.key, stages[role]))
            label = f"measuring the {role} side"
            listen = partial(_hear, own, rate)
            groups = [arrays for _, arrays in in_groups(store, label, listen, protocol.sources(rows), key)]
            heard[role] = {name: np.concatenate([each[name] for each in groups]) for name in groups[0]} | {"rows": rows}

        rows, voices, traits = (
            np.concatenate([each[name] for each in heard.values()]) for name in ("rows", "voices", "traits")
        )
        voiced = np.isfinite(voices).all(axis=1)
        partitions = []
        judge = None
        if protocol.partition:
            values = protocol.recordings[protocol.partition].to_numpy()
            partitions = sorted(set(values[condition.rows]))
            judge = PartitionJudge.fit(partitions, [voices[voiced & (values[rows] == name)] for name in partitions])
        least = least_traits([dict(zip(TRAITS, each, strict=True)) for each in traits[voiced]])
        measures = {role: own["measures"] for role, own in heard.items()}
        return cls(rate, measures, least, protocol.partition, partitions, judge)

    def not_speech(self, files: Sequence[CaseFile]) -> Iterator[str]:
        for file in files:
            traits = file.hearing.traits
            lacking = [name for name, least in self.least_traits.items() if traits[name] < least]
            if lacking or not np.isfinite(file.hearing.voice).all():
                trait = TRAITS[lacking[0] if lacking else "voicing"]
                yield f"{file.exhibit.path} does not sound like speech: {trait.lack}."

    def partition(self, files: Sequence[CaseFile], given: str | None) -> str | None:
        """The given one, or else the one that the case's voices are most like, each side counting half."""
        if given is not None or len(self.partitions) < 2:
            return given or next(iter(self.partitions), None)
        if self.judge is None:
            raise InputError(
                f"the protocol keeps each {self.column} apart, and cannot tell the case's by ear. "
                f"Give it with --partition {' or '.join(self.partitions)}."
            )
        *known, questioned = (file.hearing.voice for file in files)
        return self.judge.ranking((np.mean(known, axis=0) + questioned) / 2)[0]

    def other_partitions(self, files: Sequence[CaseFile], partition: str | None) -> Iterator[str]:
        for file in files:
            if self.judge and partition and self.judge.contradicts(file.hearing.voice, partition):
                yield (
                    f"By its {self.column}, the voice in {file.exhibit.path} is far from '{partition}', in which the "
                    f"case is compared. The validation has no trial across that divide."
                )

    def checks(self, files: Sequence[CaseFile]) -> Iterator[Check]:
        for file in files:
            role, path = file.exhibit.role, file.exhibit.path
            values = measure(file.sound, file.hearing, self.rate)
            for (name, kind), value, column in zip(MEASURES.items(), values, self.measures[role].T, strict=True):
                if len(known := column[np.isfinite(column)]):
                    ends = np.quantile(known, USUAL_RANGE)
                    low, high = ends + kind.margin * np.array([-1, 1]) * (ends if kind.relative else 1)
                    allowed = (max(low, 0) if known.min() >= 0 else low), high
                    usual = float(np.median(known))
                    yield Check(
                        role=role, path=path, measure=name, unit=kind.unit, value=value, usual=usual, allowed=allowed
                    )


def duration_check(role: Role, name: str, seconds: float, validated: Array) -> Check:
    usual = float(np.median(validated))
    allowed = usual / DURATION_FACTOR, usual * DURATION_FACTOR
    return Check(role=role, measure=name, unit="s", value=seconds, usual=usual, allowed=allowed)


def _hear(alterations: Sequence[Alteration], rate: int, sources: Sequence[Source]) -> Arrays:
    measures, voices, traits = [], [], []
    for clean in decode(sources):
        stop_if_cancelled()
        samples = clean.samples
        for alter in alterations:
            samples = alter(samples, clean.sample_rate, clean.samples)
        sound = Audio(samples, clean.sample_rate)
        hearing = Hearing.of(sound)
        measures.append(measure(sound, hearing, rate))
        voices.append(hearing.voice)
        traits.append([hearing.traits[name] for name in TRAITS])
    return {"measures": np.array(measures), "voices": np.array(voices), "traits": np.array(traits)}
