"""A chain on one partition: trains its stages in order, turns examples into models and tests, and scores them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from evalkit.chain import scoring
from evalkit.chain.cohorts import Cohorts
from evalkit.chain.handles import Handle
from evalkit.chain.pooling import means
from evalkit.chain.scoring import Batches
from evalkit.chain.stages import Chain
from evalkit.chain.store import Reading, Step, Store
from evalkit.chain.training import train
from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Dataset, Need, Trainable, VectorBackend, stack
from evalkit.errors import InputError
from evalkit.hashing import digest

type TrainingData = Callable[[Trainable, Need], Batches]
"""Gives the background examples that a component asks for."""


@dataclass(frozen=True)
class Stage:
    component: Trainable
    """With its "auto" options resolved."""
    trained: Handle[Any]
    examples: Mapping[str, int] = field(default_factory=dict)
    """How many it had in each role."""


@dataclass(frozen=True)
class Enrolled:
    models: Batches
    statistics: Array | None
    """Each model's, against the normaliser's z-cohort."""


@dataclass(frozen=True)
class TrainedChain:
    chain: Chain
    store: Store = field(default_factory=Store)
    title: str = ""
    stages: tuple[Stage, ...] = ()
    """The first of `chain.trainables()`: all of them, once training is done."""
    cohorts: Cohorts | None = None

    def train(self, source: TrainingData, seed: int, count: int | None = None) -> Self:
        """With the remaining stages trained too, or only up to the first `count`."""
        for component in self.chain.trainables()[len(self.stages) : count]:
            data = self.training_data(component, source, seed)
            label = f"{self.title}: training {component.name}"
            try:
                resolved, trained = train(self.store, label, component, data, self.upstream(component))
                examples = {role: len(own) for role, own in data.others.items()} if data else {}
                self = self.then(Stage(resolved, trained, examples)).with_cohorts(data)
            except InputError as error:
                raise InputError(f"{self.title}: {error}".removeprefix(": ")) from None
        return self

    def training_data(self, component: Trainable, source: TrainingData, seed: int) -> Dataset | None:
        """For the next stage: what the stages so far make of its examples. Cohorts come as they are."""
        batches = {need.role: source(component, need) for need in component.needs()}
        if component.kind != "normalizer":
            batches = {role: self.models(own) for role, own in batches.items()}
        return Dataset.by_role(batches, seed) if batches else None

    def then(self, stage: Stage) -> Self:
        return replace(self, stages=(*self.stages, stage))

    def restore(self, component: Trainable, state: Arrays) -> Self:
        """With a next stage that was trained elsewhere."""
        upstream = {kind: other.get() for kind, other in self.upstream(component).items()}
        return self.then(Stage(component, Handle.of(component.bind(state, **upstream))))

    def with_cohorts(self, data: Dataset | None) -> Self:
        """If the last stage is a normaliser, with its data made into models and tests."""
        if self.stages[-1].component.kind != "normalizer":
            return self
        sets = {role: own.batches for role, own in data.others.items()} if data else {}
        z_cohort, t_cohort = sets.get("z-cohort", []), sets.get("t-cohort", [])
        cohorts = Cohorts(self.scorer, self.stages[-1].trained, self.tests(z_cohort), self.models(t_cohort))
        if self.chain.symmetric and _same_examples(z_cohort, t_cohort):
            return replace(self, cohorts=replace(cohorts, symmetric=True))
        statistics = cohorts.of_models(self.store, self.title, cohorts.models)
        return replace(self, cohorts=replace(cohorts, statistics=statistics))

    @property
    def scorer(self) -> Handle[Any]:
        return next(stage.trained for stage in self.stages if stage.component.kind == "scorer")

    def enroll(self, examples: Batches) -> Enrolled:
        models = self.models(examples)
        if self.cohorts is None:
            return Enrolled(models, None)
        if self.cohorts.symmetric:  # the store then has them ready where the same batches are tested
            return Enrolled(models, self.cohorts.of_tests(self.store, self.title, self.tests(examples)))
        return Enrolled(models, self.cohorts.of_models(self.store, self.title, models))

    def score(self, label: str, enrolled: Enrolled, examples: Batches, model_rows: Array, test_rows: Array) -> Array:
        """(trials,) Normalised scores. The rows count models and test examples through their batches."""
        tests = self.tests(examples)
        label = f"{self.title}: scoring {label}"
        scores = scoring.raw_scores(self.store, label, self.scorer, enrolled.models, tests, model_rows, test_rows)
        if self.cohorts is None:
            return scores
        of_models = enrolled.statistics
        of_tests = self.cohorts.of_tests(self.store, self.title, tests)
        return self.cohorts.normalise(
            scores,
            of_models=None if of_models is None else of_models[model_rows],
            of_tests=None if of_tests is None else of_tests[test_rows],
        )

    def models(self, batches: Batches) -> Batches:
        """Batches whose arrays are the models that the stages so far give."""
        for stage in self.stages:
            batches = self._through(stage, batches, as_tests=False)
        return batches

    def tests(self, batches: Batches) -> Batches:
        for stage in self.stages:
            batches = self._through(stage, batches, as_tests=True)
        return batches

    def _through(self, stage: Stage, batches: Batches, as_tests: bool) -> Batches:
        backend, scorer = self.chain.backend, self.chain.scorer
        match stage.component.kind:
            case "ubm" if backend.uses_statistics or (as_tests and scorer.uses_statistics):
                return self._derive(stage, "statistics", statistics, batches)
            case "backend" if backend.symmetric or not as_tests:
                return self._derive(stage, "models", enroll, batches)
            case "backend" if isinstance(backend, VectorBackend) or backend.defines("summarise"):
                return self._derive(stage, "summaries", summarise, batches)
            case "transform":
                return self._derive(stage, "transformed vectors", transform, batches)
            case "scorer" if scorer.defines("enroll") and not as_tests:
                return self._derive(stage, "scorer models", enroll, batches)
        return batches

    def _derive(self, stage: Stage, name: str, compute: Callable[..., Arrays], batches: Batches) -> Batches:
        component = stage.component
        features = self.chain.features
        pools = component.kind == "backend" and self.chain.pools_recordings
        step = Step(name, stage.trained, compute, most_frames=features.most_frames if pools and features else None)
        inputs = [batch.apart() for batch in batches] if pools else batches
        if component.kind == "ubm" or isinstance(component, VectorBackend):
            # An example's vector is then the same in any role.
            inputs = [replace(batch, speakers=np.full_like(batch.speakers, UNKNOWN_SPEAKER)) for batch in inputs]

        readings: list[Reading]
        if component.streams and component.thread_safe:  # else its lock could be taken out of order
            readings = [partial(step, batch) for batch in inputs]
        elif component.kind in ("ubm", "backend"):
            readings = self.store.per_example(f"{self.title}: {name}", step, inputs)
        else:
            readings = self.store.per_batch(f"{self.title}: {name}", step, inputs)

        derived = []
        for batch, reading in zip(batches, readings, strict=True):
            if pools:
                reading = partial(means, reading, list(map(len, batch.recordings)))
            changes: dict[str, Any] = {"read_statistics" if component.kind == "ubm" else "read_arrays": reading}
            derived.append(replace(batch, key=digest(step.key, batch.key), **changes))
        return derived

    def upstream(self, component: Trainable) -> dict[str, Handle[Any]]:
        trained = {stage.component.kind: stage.trained for stage in self.stages}
        return {kind: handle for kind, handle in trained.items() if kind == component.builds_on}


def _same_examples(batches: Batches, others: Batches) -> bool:
    """Only a run's batches have keys to tell that by."""
    keys = [batch.key for batch in batches]
    return bool(keys) and all(keys) and keys == [batch.key for batch in others]


def statistics(ubm: Any, batch: Batch) -> Arrays:
    return stack(ubm.statistics(frames) for frames in batch.each_frames())


def enroll(component: Any, batch: Batch) -> Arrays:
    return component.enroll(batch)


def summarise(backend: Any, batch: Batch) -> Arrays:
    return backend.summarise(batch)


def transform(component: Any, batch: Batch) -> Arrays:
    return {"vectors": np.asarray(component.apply(batch.vectors), np.float32)}
