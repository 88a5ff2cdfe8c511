"""The checks, written once for all kinds. Each compares the component's results with its own first ones."""

import operator
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np

from evalkit.components import (
    Array,
    AudioStage,
    Backend,
    Component,
    FeatureExtractor,
    Fuser,
    Metric,
    Reader,
    Scorer,
    Ubm,
    Vad,
)
from evalkit.engine.entries import FileEntry
from evalkit.engine.executor import single_threaded_blas
from evalkit.errors import InputError, PluginError
from evalkit.testing import singles
from evalkit.testing.chains import InChain
from evalkit.testing.dummy import DummySpeech
from evalkit.testing.partners import chain_around
from evalkit.testing.subject import Learnt, Outputs, Subject

THREADS, THREAD_ROUNDS = 4, 3
BATCH_ROUNDING = 1e-4  # of an output's range: how far float32 sums may move when the batch changes


class ConformanceError(AssertionError):
    """A component failed the check named in `check`."""

    def __init__(self, component: Component, check: str, why: str) -> None:
        super().__init__(f"the {component.kind} '{component.name}' fails the check '{check}': {why}")
        self.check = check


def check(
    component: Component | type[Component],
    *,
    features: FeatureExtractor | None = None,
    ubm: Ubm | type[Ubm] | None = None,
    backend: Backend | type[Backend] | None = None,
    scorer: Scorer | type[Scorer] | None = None,
    speech: DummySpeech | None = None,
    sample: str | Path | Sequence[str | Path] = (),
    parts: int = 2,
) -> None:
    """Raise `ConformanceError` unless the component, a class or an instance with options, keeps its contract.

    `ubm`, `backend` and `scorer` are its partners in a system; by default, installed ones that fit. `features` makes
    the dummy frames from synthetic voices, as a backend on waveforms needs, and `speech` changes their sizes.
    `sample` is a corpus for a reader, or files for a front end that reads no audio. `parts` is
    the number of systems that a fuser is given.
    """
    __tracebackhide__ = True
    given = {"ubm": ubm, "backend": backend, "scorer": scorer}
    partners = {kind: _instance(partner) for kind, partner in given.items() if partner is not None}
    paths = [Path(path) for path in ([sample] if isinstance(sample, str | Path) else sample)]
    speech = speech or DummySpeech()
    speech = replace(speech, features=_instance(features)) if features else speech
    subject = _subject(_instance(component), partners, speech, paths, parts)
    try:
        with single_threaded_blas():
            _Checks(subject).run()
    except ConformanceError as error:
        raise error.with_traceback(None) from error.__cause__  # pytest then shows the plugin's lines, not ours


def _instance(component: Any) -> Any:
    if not isinstance(getattr(component, "name", None), str):
        raise InputError(f"{component!r} is not a component with a `name`.")
    return component if isinstance(component, Component) else component.parse({}, f"'{component.name}'")


def _subject(component: Any, partners: dict[str, Any], speech: DummySpeech, sample: list[Path], parts: int) -> Subject:
    if not sample and (isinstance(component, Reader) or not getattr(component, "reads_audio", True)):
        raise InputError(f"the {component.kind} '{component.name}' reads files of its own. Pass some as sample=.")
    match component:
        case Reader():
            return singles.ReadingSample(component, sample[0])
        case AudioStage() | Vad():
            return singles.Listening(component)
        case FeatureExtractor():
            return singles.Extracting(component, sample)
        case Fuser():
            return singles.Fusing(component, parts)
        case Metric():
            return singles.Measuring(component)
    return InChain(component, chain_around(component, partners), speech)


class _Checks:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.everything = np.arange(subject.size)
        with self._checking("shapes and finite values"):
            self.learnt = subject.learn(seed=0)
            self.first = self._outputs(self.learnt.fresh())

    def run(self) -> None:
        checks = {
            "repeatability": self.repeatability,
            "independence": self.independence,
            "recording ids": self.recording_ids,
            "save and load": self.save_and_load,
            "thread safety": self.thread_safety,
            "shortcuts": lambda: self.subject.false_shortcut(self.learnt.fresh()),
            "score direction": lambda: self.subject.misdirection(self.learnt.fresh()),
        }
        for name, find_problem in checks.items():
            with self._checking(name):
                problem = find_problem()
            if problem:
                raise ConformanceError(self.subject.component, name, problem)

    def repeatability(self) -> str | None:
        advice = "Draw random numbers only from the generator that it is given, and keep nothing between calls."
        again = self.subject.learn(seed=0).fresh()
        for when in ("when all is done again", "on a second call"):
            if problem := self._difference(self._outputs(again), when, advice):
                return problem
        return None

    def independence(self) -> str | None:
        item = self.subject.item
        order = np.random.default_rng(0).permutation(self.everything)
        companies = {
            f"when the {item}s come in another order": order,
            f"among fewer {item}s": order[: len(order) // 3 + 1],
            "when it comes alone": order[-1:],
        }
        advice = f"A result must depend on its own {item} only: how a run makes batches is not yours to rely on."
        found = (
            self._difference(self.subject.outputs(self.learnt.fresh(), rows), when, advice, BATCH_ROUNDING)
            for when, rows in companies.items()
        )
        return next(filter(None, found), None)

    def recording_ids(self) -> str | None:
        if self.subject.component.reads_ids or (renamed := self.subject.renamed()) is None:
            return None
        advice = "Ids often name the speaker. If it is meant to read them, set `reads_ids = True`."
        try:
            found = renamed.outputs(renamed.learn(seed=0).fresh(), self.everything)
        except (InputError, PluginError) as error:
            return f"with other ids, {error}. {advice}"
        return self._difference(found, "when the recordings have other ids", advice)

    def save_and_load(self) -> str | None:
        """Training on other data in between shows up anything learnt that is kept outside the state."""
        component = self.learnt.component
        with tempfile.TemporaryDirectory() as folder:
            FileEntry(Path(folder, "state")).write(self.learnt.state)
            self.subject.learn(seed=1)
            state = FileEntry(Path(folder, "state")).read()
        loaded = type(component).model_validate_json(component.model_dump_json(by_alias=True))
        if upstream := getattr(component, "_upstream", None):
            loaded = loaded.bind(**upstream)
        advice = "All that it learns must be in the arrays that it returns, and its options must survive JSON."
        return self._difference(self._outputs(Learnt(loaded, state).fresh()), "once saved and loaded", advice)

    def thread_safety(self) -> str | None:
        if not self.subject.component.thread_safe:
            return None
        advice = "Write to nothing that calls share, or set `thread_safe = False`."
        alone = [task() for task in self._tasks()]
        for _ in range(THREAD_ROUNDS):
            start = Barrier(THREADS)  # on a busy machine, one thread could otherwise end before the next begins
            with _eager_switching(), ThreadPoolExecutor(THREADS, initializer=start.wait) as pool:
                together = list(pool.map(operator.call, self._tasks()))
            for found, expected in zip(together, alone, strict=True):
                if problem := self._difference(found, "when threads share the component", advice, expected=expected):
                    return problem
        return None

    def _tasks(self) -> list[Callable[[], Outputs]]:
        """On one new object, so that what it builds on first use is raced for too."""
        learnt = self.learnt.fresh()
        shares = [np.roll(self.everything, -start)[::2] for start in range(THREADS)]
        return [partial(self.subject.outputs, learnt, rows) for rows in shares] + self.subject.training_tasks(learnt)

    def _outputs(self, learnt: Learnt) -> Outputs:
        return self.subject.outputs(learnt, self.everything)

    def _difference(
        self, found: Outputs, when: str, advice: str, tolerance: float = 0, expected: Outputs | None = None
    ) -> str | None:
        expected = self.first if expected is None else expected
        for (what, row), value in found.items():
            before = expected[what, row]
            subject = f"{what} for {self.subject.item} {row}"
            if before.shape != value.shape:
                return f"{subject} has the shape {value.shape} {when}, and had {before.shape}. {advice}"
            if np.array_equal(value, before):
                continue
            if value.dtype.kind == "U":
                return f"{subject} changes {when}. {advice}"
            gap = np.abs(value.astype(float) - before).max()
            if not tolerance or gap > tolerance * self._ranges[what]:
                return f"{subject} changes by {gap:.3g} {when}. {advice}"
        return None

    @cached_property
    def _ranges(self) -> dict[str, float]:
        values: dict[str, list[Array]] = {}
        for (what, _), value in self.first.items():
            values.setdefault(what, []).append(np.ravel(value))
        return {what: float(np.ptp(np.concatenate(each, dtype=float))) for what, each in values.items()}

    @contextmanager
    def _checking(self, name: str) -> Iterator[None]:
        component = self.subject.component
        try:
            yield
        except Exception as error:
            why = str(error).removeprefix(f"{component.kind} '{component.name}' ")
            if "read-only" in why:
                name = "inputs left unchanged"
                why = f"{why}. Other steps and threads see the same data: make a copy."
            raise ConformanceError(component, name, why) from error.__cause__


@contextmanager
def _eager_switching() -> Iterator[None]:
    """Python usually lets a thread run for 5 ms, which is longer than most calls here."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
