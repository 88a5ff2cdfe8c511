"""From feature frames to scores: UBMs, backends, vector transforms, scorers and normalisers.

    enrolment:  frames -> ubm.statistics -> backend.enroll    -> transforms -> scorer.enroll -> models
    test:       frames -> ubm.statistics -> backend.summarise -> transforms -> scorer.score_trials

Every array that passes between them has a row per example. Higher scores mean "same speaker".
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from evalkit.components.base import Trainable
from evalkit.components.data import Array, Arrays, Batch, Frames, ReadOnlyArrays, read_only
from evalkit.components.features import FeatureExtractor

type Rows = NDArray[np.intp]
SPARSE_SHARE = 1 / 32  # a score on its own costs about as much as 32 in a matrix product


def stack(rows: Iterable[Arrays]) -> Arrays:
    """Named arrays of single examples to named arrays with a row per example."""
    rows = list(rows)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def trials_by_test(test_rows: Rows) -> Iterator[tuple[int, Rows]]:
    """Each test's row, with the positions of its trials."""
    order = np.argsort(test_rows, kind="stable")
    tests, starts = np.unique(test_rows[order], return_index=True)
    return zip(tests.tolist(), np.split(order, starts[1:]), strict=False)


class Ubm(Trainable):
    """A model of speech in general, trained on background frames."""

    kind: ClassVar[str] = "ubm"
    roles: ClassVar[tuple[str, ...]] = ("ubm",)
    form: ClassVar[str]
    """What its state and statistics are, for backends to ask for."""

    def statistics(self, frames: Frames) -> Arrays:
        """One example's sufficient statistics."""
        raise NotImplementedError


class Backend(Trainable):
    """Makes speaker models. Give `enroll` and `form`, and `summarise` if tests need more than their frames."""

    kind: ClassVar[str] = "backend"
    builds_on: ClassVar[str | None] = "ubm"
    form: ClassVar[Any]
    """What its models are, for scorers to ask for: a string, or a property where it depends on the UBM."""
    ubm_forms: ClassVar[tuple[str, ...]] = ()
    """The forms of UBM that it works with. None listed means that it takes no UBM."""
    uses_frames: ClassVar[bool] = True
    """False for a backend that needs neither audio nor features."""
    uses_statistics: ClassVar[bool] = False
    """True fills `batch.statistics`, computed once for all systems that share the UBM."""
    pools_recordings: ClassVar[bool] = False
    """True gives it one recording at a time, and makes an example the mean of its recordings' arrays."""

    @classmethod
    def for_model(cls, model: str | Callable[..., Any], folder: Path) -> tuple[str, dict[str, Any]] | None:
        """If `-s MODEL` is this backend's to run: a name for the system, and its options. Paths start at `folder`."""
        return None

    def default_features(self) -> dict[str, Any] | None:
        """The table of the front end that it expects. A system's own `features` go over it."""
        return None

    def argument_names(self) -> list[str]:
        """The keys of its option `arguments`, if it has one. `--set` and `--sweep` reach them as options."""
        return []

    def settle(self, features: FeatureExtractor | None) -> Self:
        """Before any audio is read: refuse a front end that it cannot use, and fill in what the run must record."""
        return self

    @property
    def ubm(self) -> Any:
        """The system's trained UBM. Before training, it has options but no state."""
        return self._upstream["ubm"]

    @property
    def symmetric(self) -> bool:
        """Whether a test is summarised as a model is enrolled, so that one stored result serves both."""
        return type(self).summarise is type(self).enroll

    def enroll(self, batch: Batch) -> Arrays:
        """The models, a row each. Each is cached alone, so it must not depend on the rest of its batch."""
        raise NotImplementedError

    def summarise(self, batch: Batch) -> Arrays:
        """What the scorer finds in `tests.arrays`."""
        return {}


class VectorBackend(Backend):
    """Gives one vector per example, for any transform and vector scorer. Give `embed` or `embed_batch`."""

    form = "vectors"

    def embed(self, frames: Frames) -> Array:
        """(size,) from one example's frames."""
        raise NotImplementedError

    def embed_batch(self, batch: Batch) -> Array:
        """(examples, size) The batch has no speakers, since one vector serves every role."""
        return np.stack([self.embed(frames) for frames in batch.each_frames()])

    def enroll(self, batch: Batch) -> Arrays:
        return {"vectors": np.asarray(self.embed_batch(batch), np.float32)}

    summarise = enroll


class Transform(Trainable):
    """Maps vectors to vectors, after learning from background vectors if it has `roles`."""

    kind: ClassVar[str] = "transform"

    def apply(self, vectors: NDArray[np.float32]) -> Array:
        """(examples, size) to (examples, new size), each row on its own."""
        raise NotImplementedError


class Scorer(Trainable):
    """Compares tests with models. Give `score_block` or, to work one test at a time, `score_test`."""

    kind: ClassVar[str] = "scorer"
    builds_on: ClassVar[str | None] = "backend"
    forms: ClassVar[tuple[str, ...]] = ("vectors",)
    """The forms of backend that it works with."""
    uses_statistics: ClassVar[bool] = False
    """True fills `tests.statistics`."""
    symmetric: ClassVar[bool] = False
    """True if a score stays the same when the enrolment and the test change places."""

    @property
    def backend(self) -> Any:
        """The system's trained backend."""
        return self._upstream["backend"]

    def enroll(self, batch: Batch) -> Arrays:
        """The models in the shape that scoring wants, from the backend's in `batch.arrays`."""
        return batch.arrays

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        """(models, tests) Every model against every test."""
        raise NotImplementedError

    def score_test(self, models: Arrays, rows: Rows, tests: Batch, test: int) -> Array:
        """(rows,) Those rows of the models against one test of the batch."""
        raise NotImplementedError

    def score_pairs(self, models: Arrays, tests: Batch, model_rows: Rows, test_rows: Rows) -> Array:
        """(trials,) What `score_block` gives at those places. Optional: it serves lists that fill little of a block."""
        raise NotImplementedError

    def highest(self, models: Arrays, count: int) -> Callable[[Batch], Array]:
        """Optional, for large cohorts: a function from tests to rows that hold their `count` highest scores.

        The rows may hold some lower scores too, in any order, and NaN.
        """
        raise NotImplementedError

    def score_trials(self, models: Arrays, tests: Batch, model_rows: Rows, test_rows: Rows) -> Array:
        """(trials,) The framework's entry point for a list of trials."""
        if not self.defines("score_test"):
            used, block_rows = np.unique(model_rows, return_inverse=True)
            sparse = len(model_rows) < SPARSE_SHARE * len(used) * len(tests)
            if sparse and self.keeps("score_pairs", "score_block"):
                return self.score_pairs(models, tests, model_rows, test_rows)
            chosen = {name: array if len(array) == len(used) else array[used] for name, array in models.items()}
            return self._checked_block(ReadOnlyArrays(chosen), tests)[block_rows, test_rows]
        scores = np.empty(len(model_rows))
        for test, trials in trials_by_test(test_rows):
            found = self.score_test(models, read_only(model_rows[trials]), tests, test)
            if np.shape(found) != trials.shape:
                raise ValueError(f"score_test gave shape {np.shape(found)}, not {trials.shape}")
            scores[trials] = found
        return scores

    def score_all(self, models: Arrays, tests: Batch) -> Array:
        """(models, tests) The framework's entry point for a cohort."""
        if not (self.defines("score_test") or self.defines("score_trials")):
            return self._checked_block(models, tests)
        shape = _count(models), len(tests)
        model_rows, test_rows = map(read_only, np.indices(shape).reshape(2, -1))
        return np.reshape(self.score_trials(models, tests, model_rows, test_rows), shape)

    def _checked_block(self, models: Arrays, tests: Batch) -> Array:
        block = np.asarray(self.score_block(models, tests))
        shape = (_count(models), len(tests))
        if block.shape != shape:
            raise ValueError(f"score_block gave shape {block.shape}, not {shape}")
        return block


def _count(models: Arrays) -> int:
    return len(next(iter(models.values())))


class Normalizer(Trainable):
    """Rescales scores by how each model, each test, or both score against a cohort.

    The role "z-cohort" is scored as tests against every model, and "t-cohort" is enrolled and scored against
    every test. With both roles, the t-cohort's models get model statistics too; there NaN stands where the two
    cohorts share a speaker.
    """

    kind: ClassVar[str] = "normalizer"
    symmetric: ClassVar[bool] = False
    """True if both methods below give the same statistics of the same scores, with no `cohort_statistics`."""

    def highest_used(self) -> int | None:
        """If only that many of a test's highest cohort scores count. It may then get rows with those, and NaN."""
        return None

    def model_statistics(self, scores: Array) -> Array:
        """(models, k) from (models, z-cohort)."""
        raise NotImplementedError

    def test_statistics(self, scores: Array, cohort_statistics: Array | None) -> Array:
        """(tests, k) from (tests, t-cohort), and the t-cohort's own model statistics if there is a z-cohort."""
        raise NotImplementedError

    def apply(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        """(trials,) from raw scores and each trial's row of both statistics."""
        raise NotImplementedError
