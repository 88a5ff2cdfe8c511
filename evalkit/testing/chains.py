"""UBMs, backends, transforms, scorers and normalisers, each tried inside a whole chain on the store in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from evalkit.chain import trained
from evalkit.chain.calls import calling, checked_arrays
from evalkit.chain.handles import Handle
from evalkit.chain.stages import Chain
from evalkit.chain.store import Step
from evalkit.chain.trained import Stage, TrainedChain
from evalkit.chain.training import accumulate, train
from evalkit.components import Array, Batch, Dataset, Need, Pass, Trainable
from evalkit.testing import shortcuts
from evalkit.testing.dummy import DummySpeech
from evalkit.testing.subject import Learnt, Outputs, Subject, by_row, poor_ranking


class InChain(Subject):
    def __init__(self, component: Trainable, chain: Chain, speech: DummySpeech) -> None:
        super().__init__(component)
        self.chain = chain
        self.speech = speech
        self.kind = component.kind
        self.item = "trial" if self.kind in ("scorer", "normalizer") else "example"
        self.size = speech.labels.size if self.item == "trial" else len(speech.labels)

    def learn(self, seed: int) -> Learnt:
        before = self._before
        _, handle = train(before.store, "", self.component, self._data(seed), before.upstream(self.component))
        return Learnt(handle.get(), handle.get().state)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        chain = self._with(learnt)
        if self.item == "trial":
            return by_row(f"the {self.kind}", {"score": self._scores(chain, rows)}, rows)
        models = self.speech.enrollments(rows)
        tests = self.speech.tests(rows)
        if self.kind == "ubm":
            return by_row("statistics", Step("", Handle.of(learnt.component), trained.statistics)(tests), rows)
        enrolled, summaries = chain.models([models])[0].arrays, chain.tests([tests])[0].arrays
        return by_row("an enrolment", enrolled, rows) | by_row("a test", summaries, rows)

    def training_tasks(self, learnt: Learnt) -> list[Callable[[], Outputs]]:
        def task(batch: Batch, step: Pass, number: int) -> Outputs:
            found = accumulate(Handle.of(learnt.component), batch, step)
            with calling(learnt.component):
                return {(f"'{name}' from accumulate", number): value for name, value in checked_arrays(found).items()}

        last = learnt.component.passes()[-1:]
        if not last or not (data := self._data(0)):
            return []
        return [partial(task, batch, last[0], n) for n, batch in enumerate(data.role(last[0].role).batches[:4])]

    def renamed(self) -> Subject | None:
        if any(partner.reads_ids for partner in self.chain.trainables()):
            return None
        return InChain(self.component, self.chain, replace(self.speech, telling_ids=False))

    def false_shortcut(self, learnt: Learnt) -> str | None:
        if self.kind == "scorer":
            return shortcuts.of_scorer(self._with(learnt), self.speech.tests(np.arange(len(self.speech.labels))))
        return shortcuts.of_normalizer(learnt.component) if self.kind == "normalizer" else None

    def misdirection(self, learnt: Learnt) -> str | None:
        labels = self.speech.labels.ravel()
        problem = poor_ranking(self._scores(self._with(learnt), np.arange(len(labels))), labels)
        partners = [f"the {part.kind} '{part.name}'" for part in self.chain.trainables() if part.kind != self.kind]
        return problem and f"with {' and '.join(partners)}, {problem}"

    @cached_property
    def _before(self) -> TrainedChain:
        """The partners that come before the subject, trained."""
        place = [part.kind for part in self.chain.trainables()].index(self.kind)
        return TrainedChain(self.chain).train(partial(_examples, self.speech, 0), seed=0, count=place)

    def _data(self, seed: int) -> Dataset | None:
        speech = replace(self.speech, background_speakers=self.speech.background_speakers - 1) if seed else self.speech
        return self._before.training_data(self.component, partial(_examples, speech, seed), seed)

    def _with(self, learnt: Learnt) -> TrainedChain:
        chain = self._before.then(Stage(learnt.component, Handle.of(learnt.component)))
        return chain.with_cohorts(self._data(0)) if self.kind == "normalizer" else chain

    def _scores(self, chain: TrainedChain, trials: Array) -> Array:
        """Of trials that count through (enrolments, tests). Only their models and tests are in the batches."""
        chain = chain.train(partial(_examples, self.speech, 0), seed=0)
        model_numbers, test_numbers = np.unravel_index(trials, self.speech.labels.shape)
        used_models, model_rows = _as_met(model_numbers)
        used_tests, test_rows = _as_met(test_numbers)
        enrolled = chain.enroll([self.speech.enrollments(used_models)])
        return chain.score("", enrolled, [self.speech.tests(used_tests)], model_rows, test_rows)


def _examples(speech: DummySpeech, seed: int, component: Trainable, need: Need) -> list[Batch]:
    return speech.batches(need, seed)


def _as_met(numbers: Array) -> tuple[Array, Array]:
    """The distinct numbers in order of appearance, and each number's row among them."""
    distinct, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return distinct[order], np.argsort(order)[inverse]
