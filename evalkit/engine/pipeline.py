"""One chain on one partition: trains its components in order, then turns examples into models and tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from evalkit.components import Arrays, Backend, Batch, Scorer, Trainable, Transform, Ubm, stack
from evalkit.engine.corpus import Chunk, Corpus
from evalkit.engine.examples import FEWER_PIECES, PIECES
from evalkit.engine.handles import Handle
from evalkit.engine.steps import Compute, Steps
from evalkit.errors import InputError
from evalkit.protocol.model import Condition

T = TypeVar("T", bound=Trainable)
Chunks = Sequence[Chunk]


def statistics(ubm: Ubm, batch: Batch) -> Arrays:
    return stack(ubm.statistics(frames) for frames in batch.each_frames())


def enroll(component: Backend | Scorer, batch: Batch) -> Arrays:
    return component.enroll(batch)


def summarise(backend: Backend, batch: Batch) -> Arrays:
    return backend.summarise(batch)


def transform(component: Transform, batch: Batch) -> Arrays:
    return {"vectors": np.asarray(component.apply(batch.vectors), np.float32)}


class Pipeline:
    def __init__(self, steps: Steps, corpus: Corpus, condition: Condition, partition: str | None) -> None:
        self.steps, self.chain = steps, corpus.chain
        self._corpus, self._condition, self._partition = corpus, condition, partition
        self.title = self.chain.name + ("" if partition is None else f" ({partition})")
        self.resolved: dict[str, Any] = {}
        """What the data decided: "auto" options, and the number of examples in each role."""
        self.cohorts: Mapping[str, Chunks] = {}

        chain = self.chain
        self.ubm = None if chain.ubm is None else self._train(chain.ubm, self._data(chain.ubm, list))
        data = self._data(chain.backend, self._for_backend)
        self.backend = self._train(chain.backend, data, **({"ubm": self.ubm} if self.ubm else {}))
        self.transforms: list[Handle[Transform]] = []
        for component in chain.transforms:
            self.transforms.append(self._train(component, self._data(component, self._backend_models)))
        self.scorer = self._train(chain.scorer, self._data(chain.scorer, self._backend_models), backend=self.backend)
        self.normalizer = None
        if chain.normalizer is not None:
            self.cohorts = self._data(chain.normalizer, list)
            self.normalizer = self._train(chain.normalizer, self.cohorts)

    def models(self, chunks: Chunks) -> Chunks:
        """Chunks whose arrays are what the scorer takes as models."""
        chunks = self._backend_models(chunks)
        if type(self.chain.scorer).enroll is Scorer.enroll:
            return chunks
        return self._derive("scorer models", self.scorer, enroll, chunks)

    def tests(self, chunks: Chunks) -> Chunks:
        """Chunks that the scorer takes as tests."""
        backend = type(self.chain.backend)
        if backend.summarise is backend.enroll:
            chunks = self._backend_models(chunks)
        elif backend.summarise is not Backend.summarise:
            chunks = self._transformed(self._derive("summaries", self.backend, summarise, self._for_backend(chunks)))
        return self._with_statistics(chunks) if self.chain.scorer.uses_statistics else chunks

    def _backend_models(self, chunks: Chunks) -> Chunks:
        return self._transformed(self._derive("models", self.backend, enroll, self._for_backend(chunks)))

    def _transformed(self, chunks: Chunks) -> Chunks:
        for trained in self.transforms:
            chunks = self._derive("transformed vectors", trained, transform, chunks)
        return chunks

    def _for_backend(self, chunks: Chunks) -> Chunks:
        return self._with_statistics(chunks) if self.chain.backend.uses_statistics else chunks

    def _with_statistics(self, chunks: Chunks) -> Chunks:
        if self.ubm is None or chunks[0].batch.read_statistics:
            return chunks
        return self._derive("statistics", self.ubm, statistics, chunks, into="read_statistics")

    def _derive(
        self, what: str, trained: Handle[Any], compute: Compute, chunks: Chunks, into: str = "read_arrays"
    ) -> Chunks:
        found = self.steps.derive(f"{self.title}: {what}", trained, compute, chunks, what.replace(" ", "-"))
        return [
            Chunk(key, replace(chunk.batch, **{into: entry.read}), entry)  # type: ignore[arg-type]
            for chunk, (key, entry) in zip(chunks, found, strict=True)
        ]

    def _data(self, component: Trainable, prepare: Callable[[Chunks], Chunks]) -> dict[str, Chunks]:
        data, pieces = {}, PIECES if isinstance(component, Ubm) else FEWER_PIECES
        for need in component.needs():
            chunks = self._corpus.training(need, self._condition, self._partition, pieces)
            self.resolved[f"{need.role} examples"] = sum(len(chunk.batch) for chunk in chunks)
            data[need.role] = prepare(chunks)
        return data

    def _train(self, component: T, data: Mapping[str, Chunks], **upstream: Handle[Any]) -> Handle[T]:
        label = f"{self.title}: training {component.name}"
        try:
            resolved, trained = self.steps.train(label, component, data, upstream, self._corpus.seed)
        except InputError as error:
            raise InputError(f"{self.title}: {error}") from None
        prefix = component.name if isinstance(component, Transform) else component.kind
        before, after = component.model_dump(mode="json"), resolved.model_dump(mode="json")
        self.resolved |= {f"{prefix}.{option}": value for option, value in after.items() if value != before[option]}
        return trained
