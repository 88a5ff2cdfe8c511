"""One trained chain held in memory, as arrays and a description that can be saved."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.audio import Audio, Source
from evalkit.components import (
    UNKNOWN_SPEAKER,
    Arrays,
    Backend,
    Batch,
    Component,
    FeatureExtractor,
    Scorer,
    Trainable,
    Transform,
)
from evalkit.components.registry import DISTRIBUTION, installed
from evalkit.engine import scoring
from evalkit.engine.calls import calling, checked_arrays
from evalkit.engine.features import View, view_frames
from evalkit.engine.handles import load_rows
from evalkit.engine.pipeline import Pipeline, statistics, transform
from evalkit.errors import InputError
from evalkit.hashing import hash_file
from evalkit.saved.container import nest, under
from evalkit.system import SLOTS, describe


def pack_chain(pipeline: Pipeline, view: View) -> tuple[dict[str, Any], Arrays]:
    """Everything that the pipeline has learnt, with its cohorts."""
    handles = [pipeline.ubm, pipeline.backend, *pipeline.transforms, pipeline.scorer, pipeline.normalizer]
    trained: list[Trainable] = [handle.get() for handle in handles if handle is not None]
    arrays: Arrays = {}
    for place, component in enumerate(trained):
        arrays |= nest(str(place), component.state)
    cohorts = scoring.Cohorts(pipeline)
    if cohorts.models is not None:
        arrays |= nest("t-cohort", load_rows([chunk.batch for chunk in cohorts.models]))
    if cohorts.model_statistics is not None:
        arrays["t-cohort statistics"] = cohorts.model_statistics
    if cohorts.tests is not None:
        probe = replace(pipeline.models(pipeline.cohorts["z-cohort"][:1])[0].batch).arrays
        with_frames = _reads_frames(pipeline.scorer.get(), probe, cohorts.tests[0].batch)
        for number, chunk in enumerate(cohorts.tests):
            arrays |= nest(f"z-cohort/{number}", _pack_tests(replace(chunk.batch), pipeline.scorer.get(), with_frames))
    description = {
        "features": describe(view.extractor),
        "sample_rate": view.sample_rate,
        "components": [[component.kind, describe(component)] for component in trained],
        "code": _outside_code([view.extractor, *trained]),
        "z_batches": len(cohorts.tests or []),
        "files": {str(path): _content(path) for component in (view.extractor, *trained) for path in component.files()},
    }
    return description, arrays


def _outside_code(components: Iterable[Component]) -> dict[str, str | None]:
    """Built-in components keep their meaning across releases. Of any other, only the same code is known to."""
    entries = [installed().entries[component.kind, component.name] for component in components]
    return {f"{one.kind} '{one.name}'": one.code for one in entries if not one.origin.startswith(f"{DISTRIBUTION} ")}


def _content(path: Path) -> str:
    return (hash_file(str(path)) or b"").hex()


def _reads_frames(scorer: Scorer, models: Arrays, tests: Batch) -> bool:
    """A cohort's frames are large, so they are saved only for a scorer that is seen to ask for them."""
    asked = []

    def read(example: int) -> Any:
        asked.append(example)
        return tests.frames(example)

    scoring.score_block(scorer, models, replace(tests, read_frames=read), np.zeros(1, np.intp), np.zeros(1, np.intp))
    return bool(asked)


def _pack_tests(tests: Batch, scorer: Scorer, with_frames: bool) -> Arrays:
    arrays = {"speakers": tests.speakers, "lengths": tests.lengths, **nest("arrays", tests.arrays)}
    arrays |= nest("statistics", tests.statistics) if scorer.uses_statistics else {}
    return arrays | ({"frames": np.concatenate(list(tests.each_frames()))} if with_frames else {})


def _unpack_tests(arrays: Arrays) -> Batch:
    lengths = arrays["lengths"]
    frames = np.split(arrays["frames"], np.cumsum(lengths)[:-1]).__getitem__ if "frames" in arrays else None
    readers = frames, partial(under, "statistics", arrays), partial(under, "arrays", arrays)
    return Batch(arrays["speakers"], [["of the cohort"]] * len(lengths), lengths[:, None].tolist(), *readers)


class SavedChain:
    def __init__(self, description: dict[str, Any], arrays: Arrays, where: str) -> None:
        for path, content in description["files"].items():
            if _content(Path(path)) != content:
                raise InputError(f"{where}: it was exported with {path}, which is now missing or different.")
        extractor = installed().create(FeatureExtractor, description["features"], where)
        self._view = View(Path(), extractor, description["sample_rate"])
        self._parts: dict[str, Any] = {}
        self._transforms: list[Any] = []
        for place, (kind, spec) in enumerate(description["components"]):
            component: Any = installed().create(SLOTS.get(kind, Transform), spec, where)
            upstream = {Backend.kind: "ubm", Scorer.kind: "backend"}.get(kind)
            bound = component.bind(under(str(place), arrays), **{k: v for k, v in self._parts.items() if k == upstream})
            if kind == Transform.kind:
                self._transforms.append(bound)
            else:
                self._parts[kind] = bound
        for name, code in _outside_code([extractor, *self._parts.values(), *self._transforms]).items():
            if code != description["code"].get(name):
                raise InputError(f"{where}: the code of the {name} has changed since the export. Export it again.")
        self._z_cohort = [_unpack_tests(under(f"z-cohort/{n}", arrays)) for n in range(description["z_batches"])]
        self._t_cohort, self._t_statistics = under("t-cohort", arrays), arrays.get("t-cohort statistics")

    def enroll(self, recordings: Sequence[tuple[str, Audio]]) -> Arrays:
        """The "model", its "statistics" against the z-cohort if there is one, and its "seconds" of speech."""
        scorer, batch = self._parts["scorer"], self._through_backend(recordings, "enroll")
        with calling(scorer):
            model = checked_arrays(scorer.enroll(batch), batch)
        arrays = {**nest("model", model), "seconds": self._seconds(batch)}
        if self._z_cohort:
            normalizer = self._parts["normalizer"]
            arrays["statistics"] = scoring.model_statistics(
                scorer, self._z_cohort, normalizer, batch.with_arrays(model)
            )
        return arrays

    def score(self, recording: tuple[str, Audio], speakers: Sequence[Arrays]) -> tuple[Any, Any]:
        """Each speaker's score, and (speakers, 2) the seconds of speech in the enrolment and the test."""
        enrolled = {name: np.concatenate([speaker[name] for speaker in speakers]) for name in speakers[0]}
        scorer, test = self._parts["scorer"], self._through_backend([recording], "summarise")
        scores = scoring.score_all(scorer, under("model", enrolled), test)[:, 0]
        if (normalizer := self._parts.get("normalizer")) is not None:
            of_test = None
            if self._t_cohort:
                of_test = scoring.test_statistics(scorer, self._t_cohort, self._t_statistics, normalizer, test)
                of_test = np.repeat(of_test, len(speakers), axis=0)
            scores = scoring.normalise(normalizer, scores, enrolled.get("statistics"), of_test)
        return scores, np.column_stack(np.broadcast_arrays(enrolled["seconds"], self._seconds(test)))

    def _seconds(self, batch: Batch) -> Any:
        return batch.lengths / self._view.extractor.frames_per_second

    def _through_backend(self, recordings: Sequence[tuple[str, Audio]], method: str) -> Batch:
        """A batch of one example, whose arrays are the backend's after every transform."""
        parts = [self._frames(name, sound) for name, sound in recordings]
        frames, names = [self._view.extractor.join(parts)], [name for name, _ in recordings]
        batch = Batch(np.array([UNKNOWN_SPEAKER], np.uint64), [names], [list(map(len, parts))], frames.__getitem__)
        if (ubm := self._parts.get("ubm")) is not None:
            batch = replace(batch, read_statistics=partial(statistics, ubm, batch))
        with calling(self._parts["backend"]):
            batch = batch.with_arrays(checked_arrays(getattr(self._parts["backend"], method)(batch), batch))
        for component in self._transforms:
            with calling(component):
                batch = batch.with_arrays(transform(component, batch))
        return batch

    def _frames(self, name: str, sound: Audio) -> Any:
        try:
            frames = view_frames(self._view, name, b"", Source(name), sound, {})
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if not len(frames):
            raise InputError(f"{name}: no speech was found. It is silent, too quiet, or shorter than a frame.")
        return frames
