"""Z-, T-, ZT-, S- and adaptive S-norm: each standardises a score by the mean and deviation of cohort scores."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Dataset, Need, Normalizer
from evalkit.components.background import CohortSize, choose_rank, joined
from evalkit.errors import InputError
from evalkit.kernels import searches


class CohortNormalizer(Normalizer):
    def resolve(self, data: Dataset) -> Self:
        for role in self.roles:
            if len(data.role(role)) < 2:
                raise InputError(
                    f"it needs a cohort of at least 2, but the role '{role}' has {len(data.role(role))}. "
                    "Add speakers to that set."
                )
        return self

    def model_statistics(self, scores: Array) -> Array:
        return self.moments(scores, "z-cohort")

    def test_statistics(self, scores: Array, cohort_statistics: Array | None) -> Array:
        return self.moments(scores, "t-cohort")

    def moments(self, scores: Array, role: str) -> Array:
        """(rows, 2) Each row's mean and standard deviation. NaN marks a score to leave out."""
        counts, means, deviations = searches.top_moments(scores, self.highest_used() or scores.shape[1])
        if (counts < 2).any():
            raise InputError(
                f"without a cohort model's own speaker, fewer than 2 examples are left in the role "
                f"'{role}'. Add speakers to that set."
            )
        if (flat := deviations <= 1e-6 * np.abs(means)).any():
            raise InputError(
                f"the role '{role}' gives one model or test the constant score {means[flat][0]:.6g}, "
                "so there is no spread to divide by. Check that set for copies of one recording, or add speakers."
            )
        return np.column_stack([means, deviations])


def _standardise(scores: Array, moments: Array | None) -> Array:
    assert moments is not None
    return (scores - moments[:, 0]) / moments[:, 1]


class ZNorm(CohortNormalizer):
    """Standardises by the model's scores on a cohort of impostor segments."""

    name = "z-norm"
    roles: ClassVar[tuple[str, ...]] = ("z-cohort",)

    z_seconds: PositiveFloat | None = None
    """Join each speaker's recordings into Z-norm segments with this much speech; unset, use single recordings."""
    max_segments: CohortSize = 1000
    """Use at most this many Z-norm segments, taken from each speaker in turn."""

    def needs(self) -> list[Need]:
        return [joined("z-cohort", self.z_seconds, self.max_segments)]

    def apply(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        return _standardise(scores, of_models)


class TNorm(CohortNormalizer):
    """Standardises by the test's scores on a cohort of impostor models."""

    name = "t-norm"
    roles: ClassVar[tuple[str, ...]] = ("t-cohort",)

    t_seconds: PositiveFloat | None = None
    """Join each speaker's recordings into T-norm models with this much speech; unset, use single recordings."""
    max_models: CohortSize = 300
    """Use at most this many T-norm models, taken from each speaker in turn."""

    def needs(self) -> list[Need]:
        return [joined("t-cohort", self.t_seconds, self.max_models)]

    def apply(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        return _standardise(scores, of_tests)


class TwoCohorts(TNorm, ZNorm):
    roles = ("z-cohort", "t-cohort")

    def needs(self) -> list[Need]:
        return [*ZNorm.needs(self), *TNorm.needs(self)]


class ZtNorm(TwoCohorts):
    """Z-norm, then T-norm on cohort models that are Z-normalised themselves."""

    name = "zt-norm"

    def test_statistics(self, scores: Array, cohort_statistics: Array | None) -> Array:
        return self.moments(_standardise(scores, cohort_statistics), "t-cohort")

    def apply(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        return _standardise(_standardise(scores, of_models), of_tests)


class SNorm(TwoCohorts):
    """The mean of the Z-normalised and the T-normalised score."""

    name = "s-norm"
    symmetric = True

    def apply(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        return (_standardise(scores, of_models) + _standardise(scores, of_tests)) / 2


class AsNorm(SNorm):
    """Adaptive S-norm: S-norm on the highest cohort scores of each model and of each test."""

    name = "as-norm"

    max_models: CohortSize = 1000
    """Use at most this many T-norm models, taken from each speaker in turn."""
    top: CohortSize | Literal["auto"] = "auto"
    """How many of the highest scores count. "auto" is a third of the smaller cohort, from 10 to 300."""

    def resolve(self, data: Dataset) -> Self:
        smaller = min(len(data.role(role)) for role in self.roles)
        resolved = super().resolve(data)
        top = choose_rank(self, "top", min(300, max(10, smaller // 3)), smaller, "the size of the smaller cohort")
        return resolved.model_copy(update={"top": top})

    def highest_used(self) -> int:
        return int(self.top)
