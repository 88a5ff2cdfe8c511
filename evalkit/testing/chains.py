"""UBMs, backends, transforms, scorers and normalisers, each tried inside a whole system in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.components import Array, Arrays, Batch, Dataset, Pass, Trainable
from evalkit.components.base import add_up
from evalkit.engine import pipeline, scoring
from evalkit.engine.calls import calling, checked_arrays
from evalkit.engine.handles import load_rows
from evalkit.engine.steps import Compute
from evalkit.system import Chain
from evalkit.testing.dummy import DummySpeech, ReadOnlyArrays, read_only
from evalkit.testing.subject import Learnt, Outputs, Subject, by_row, poor_ranking


def _derive(component: Any, compute: Compute, batch: Batch) -> Arrays:
    with calling(component):
        return ReadOnlyArrays(checked_arrays(compute(component, replace(batch)), batch))


class InMemory:
    """A chain's steps in the order of a run. Those that `trained` lacks are trained when first needed."""

    def __init__(self, chain: Chain, speech: DummySpeech, trained: dict[str, Any]) -> None:
        self.chain, self.speech, self.trained = chain, speech, trained

    def __getitem__(self, kind: str) -> Any:
        if kind not in self.trained:
            self.trained[kind] = self.learn(kind, seed=0).fresh().component
        return self.trained[kind]

    def learn(self, kind: str, seed: int) -> Learnt:
        """Unlike `train`, and like a run, this checks each state and makes it read-only."""
        component = self._untrained(kind)
        if (data := self.data(kind, seed)) is None:
            return Learnt(component)
        with calling(component):
            component = component.resolve(data).bind({}, **component._upstream)
            learnt = Learnt(component, checked_arrays(component.bind().start(data)))
            for step in component.passes():
                current = learnt.fresh().component
                totals = add_up(current.accumulate(batch, step) for batch in data.role(step.role))
                learnt = Learnt(component, checked_arrays(current.update(totals, step)))
        return learnt

    def data(self, kind: str, seed: int = 0) -> Dataset | None:
        if not (needs := self._untrained(kind).needs()):
            return None
        speech = replace(self.speech, background_speakers=self.speech.background_speakers - 1) if seed else self.speech
        prepare: Callable[[Batch], Batch] = {
            "backend": self.for_backend,
            "transform": partial(self.from_backend, pipeline.enroll),
            "scorer": partial(self.transformed, pipeline.enroll),
        }.get(kind, replace)  # type: ignore[assignment]
        sets = speech.background(needs, seed).others
        sets = {role: replace(data, batches=list(map(prepare, data.batches))) for role, data in sets.items()}
        return replace(sets[needs[0].role], others=sets)

    def for_backend(self, batch: Batch) -> Batch:
        return self._with_statistics(batch) if self.chain.backend.uses_statistics else batch

    def from_backend(self, compute: Compute, batch: Batch) -> Batch:
        batch = self.for_backend(batch)
        return batch.with_arrays(_derive(self["backend"], compute, batch))

    def transformed(self, compute: Compute, batch: Batch) -> Batch:
        batch = self.from_backend(compute, batch)
        if not self.chain.transforms:
            return batch
        return batch.with_arrays(_derive(self["transform"], pipeline.transform, batch))

    def models(self, batch: Batch) -> Batch:
        batch = self.transformed(pipeline.enroll, batch)
        return batch.with_arrays(_derive(self["scorer"], pipeline.enroll, batch))

    def tests(self, batch: Batch) -> Batch:
        batch = self.transformed(pipeline.summarise, batch)
        return self._with_statistics(batch) if self.chain.scorer.uses_statistics else batch

    def scores(self, trials: Array) -> Array:
        """Of trials that count through (enrolments, tests). Only their models and tests are in the batches."""
        model_numbers, test_numbers = np.unravel_index(trials, self.speech.labels.shape)
        (used_models, model_rows), (used_tests, test_rows) = _as_met(model_numbers), _as_met(test_numbers)
        models, tests = self.models(self.speech.enrollments(used_models)), self.tests(self.speech.tests(used_tests))
        scores = scoring.score_block(self["scorer"], ReadOnlyArrays(models.arrays), tests, model_rows, test_rows)
        if self.chain.normalizer is None:
            return scores
        of_models, of_tests = self._cohort_statistics(models, tests)
        return scoring.normalise(
            self["normalizer"],
            read_only(scores),
            None if of_models is None else of_models[model_rows],
            None if of_tests is None else of_tests[test_rows],
        )

    def _cohort_statistics(self, models: Batch, tests: Batch) -> tuple[Array | None, Array | None]:
        scorer, normalizer, data = self["scorer"], self["normalizer"], self.data("normalizer")
        cohorts = data.others if data else {}
        z_cohort = [self.tests(batch) for batch in cohorts.get("z-cohort", ())]
        t_cohort = [self.models(batch) for batch in cohorts.get("t-cohort", ())]

        def reduced(method: Callable[..., Array], batch: Batch) -> Array:
            return _derive(normalizer, lambda *both: {"statistics": method(*both)}, batch)["statistics"]

        of_model = partial(reduced, partial(scoring.model_statistics, scorer, z_cohort))
        of_models, of_tests = of_model(models) if z_cohort else None, None
        if t_cohort:
            of_cohort = np.concatenate([of_model(batch) for batch in t_cohort]) if z_cohort else None
            cohort = load_rows(t_cohort)
            of_tests = reduced(partial(scoring.test_statistics, scorer, cohort, of_cohort), tests)
        return of_models, of_tests

    def _with_statistics(self, batch: Batch) -> Batch:
        if batch.read_statistics:
            return batch
        return replace(batch, read_statistics=_derive(self["ubm"], pipeline.statistics, batch).copy)

    def _untrained(self, kind: str) -> Trainable:
        component = self.chain.transforms[0] if kind == "transform" else getattr(self.chain, kind)
        builds_on = {"backend": "ubm" if self.chain.ubm else None, "scorer": "backend"}.get(kind)
        return component.bind({}, **({builds_on: self[builds_on]} if builds_on else {}))


def _as_met(numbers: Array) -> tuple[Array, Array]:
    """The distinct numbers in order of appearance, and each number's row among them."""
    distinct, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return distinct[order], np.argsort(order)[inverse]


class InChain(Subject):
    def __init__(self, component: Trainable, chain: Chain, speech: DummySpeech) -> None:
        super().__init__(component)
        self.kind, self.speech = component.kind, speech
        self.item = "trial" if self.kind in ("scorer", "normalizer") else "example"
        self.size = speech.labels.size if self.item == "trial" else len(speech.labels)
        self._partners = InMemory(chain, speech, {})  # only ever asked for the steps before the subject

    def learn(self, seed: int) -> Learnt:
        return self._partners.learn(self.kind, seed)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        steps = self._with(learnt)
        if self.item == "trial":
            return by_row(f"the {self.kind}", {"score": steps.scores(rows)}, rows)
        models, tests = self.speech.enrollments(rows), self.speech.tests(rows)
        if self.kind == "ubm":
            return by_row("statistics", _derive(learnt.component, pipeline.statistics, tests), rows)
        enrolled, summaries = steps.transformed(pipeline.enroll, models), steps.transformed(pipeline.summarise, tests)
        return by_row("an enrolment", enrolled.arrays, rows) | by_row("a test", summaries.arrays, rows)

    def training_tasks(self, learnt: Learnt) -> list[Callable[[], Outputs]]:
        def accumulate(batch: Batch, step: Pass, number: int) -> Outputs:
            with calling(learnt.component):
                found = checked_arrays(learnt.component.accumulate(replace(batch), step))
            return {(f"'{name}' from accumulate", number): value for name, value in found.items()}

        last = learnt.component.passes()[-1:]
        if not last or not (data := self._partners.data(self.kind)):
            return []
        return [partial(accumulate, batch, last[0], n) for n, batch in enumerate(data.role(last[0].role).batches[:4])]

    def misdirection(self, learnt: Learnt) -> str | None:
        steps, labels = self._with(learnt), self.speech.labels.ravel()
        problem = poor_ranking(steps.scores(np.arange(len(labels))), labels)
        partners = [f"the {part.kind} '{part.name}'" for part in steps.chain.trainables() if part.kind != self.kind]
        return problem and f"with {' and '.join(partners)}, {problem}"

    def _with(self, learnt: Learnt) -> InMemory:
        chain = self._partners.chain
        kinds = [part.kind for part in chain.trainables()]
        before = {kind: self._partners[kind] for kind in kinds[: kinds.index(self.kind)]}
        return InMemory(chain, self.speech, before | {self.kind: learnt.component})
