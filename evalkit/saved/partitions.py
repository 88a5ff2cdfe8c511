"""Which partition, such as a gender, a voice belongs to: a linear discriminant on its pitch and spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.components import Array, Arrays

LEAST_ACCURACY = 0.85  # on its own recordings; a partition such as a language cannot be heard this way
FEWEST_RECORDINGS = 20
LEAST_LIMIT = 0.75  # well past halfway


@dataclass(frozen=True)
class PartitionJudge:
    names: Sequence[str]
    centres: Array
    """(partitions, size)"""
    precision: Array
    limits: Array
    """(partitions, partitions) How far a voice of each one may lie on the way to each other one's centre."""

    @classmethod
    def fit(cls, names: Sequence[str], voices: Sequence[Array]) -> PartitionJudge | None:
        """`voices` has (recordings, size) for each name. Centres are medians, since some labels are wrong."""
        if len(names) < 2 or min(map(len, voices)) < FEWEST_RECORDINGS:
            return None
        centres = np.array([np.median(own, axis=0) for own in voices])
        deviations = [own - centre for own, centre in zip(voices, centres, strict=True)]
        covariance = np.cov(np.concatenate(deviations).T)
        precision = np.linalg.pinv(covariance + 0.1 * np.diag(np.diag(covariance)))
        judge = cls(names, centres, precision, np.ones((len(names), len(names))))
        right = []
        for place, own in enumerate(voices):
            furthest = np.max([judge._way(voice, place) for voice in own], axis=0)
            judge.limits[place] = np.maximum(furthest, LEAST_LIMIT)
            right.append(np.mean([judge.ranking(voice)[0] == names[place] for voice in own]))
        return judge if min(right) >= LEAST_ACCURACY else None

    @classmethod
    def by_pitch(cls, size: int) -> PartitionJudge:
        """For genders, where no recordings are at hand: adults' usual pitches are 200 and 120 Hz."""
        median_pitch = np.eye(size)[1]
        centres = np.outer(np.log([200, 120]), median_pitch)
        precision = np.diag(median_pitch)
        return cls(["f", "m"], centres, precision, np.full((2, 2), 0.9))

    def arrays(self) -> Arrays:
        return {"centres": self.centres, "precision": self.precision, "limits": self.limits}

    def ranking(self, voice: Array) -> list[str]:
        """The most alike first."""
        gaps = voice - self.centres
        return [self.names[place] for place in np.argsort(np.einsum("pi,ij,pj->p", gaps, self.precision, gaps))]

    def contradicts(self, voice: Array, name: str) -> bool:
        """Whether it lies further towards another partition than this one's own voices did."""
        own = self.names.index(name)
        return bool(np.any(self._way(voice, own) > self.limits[own]))

    def _way(self, voice: Array, start: int) -> Array:
        """(partitions,) 0 at the centre of `start`, and 1 at each other one's."""
        steps = self.centres - self.centres[start]
        lengths = np.einsum("pi,ij,pj->p", steps, self.precision, steps)
        return (voice - self.centres[start]) @ self.precision @ steps.T / np.maximum(lengths, 1e-12)
