"""Carries out a plan: features for all chains, then each chain's scores, then calibration and fusion."""

import errno
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from evalkit.analysis.trials import Scored
from evalkit.components import Array, Arrays, Evidence
from evalkit.engine.cache import Cache, LostEntry
from evalkit.engine.calls import calling, checked_arrays, fuse
from evalkit.engine.contents import Contents
from evalkit.engine.corpus import Corpus, Labels, copies_for, rows_for
from evalkit.engine.examples import Examples
from evalkit.engine.executor import Executor, Progress, Threads, silent, single_threaded_blas
from evalkit.engine.features import View, extract_features
from evalkit.engine.keys import ComponentKeys, digest
from evalkit.engine.pipeline import Pipeline
from evalkit.engine.plan import Plan, Variant
from evalkit.engine.scoring import score
from evalkit.engine.steps import Steps
from evalkit.errors import InputError, first_few
from evalkit.protocol import require_sound
from evalkit.protocol.model import Condition
from evalkit.system import Chain, System, describe

log = logging.getLogger(__name__)
R = TypeVar("R")
ATTEMPTS = 20


@dataclass(frozen=True)
class Machinery:
    """Where and how a plan runs. None of it changes a score."""

    cache: Cache
    jobs: int | None = None
    scheduler: Any = None
    progress: Progress = silent

    def run(self, plan: Plan, work: Callable[["Runner"], R]) -> R:
        """Steps are pure, so the whole remedy for a lost cache entry is to start again and find the rest cached."""
        with self.cache.in_use(), single_threaded_blas(), self._executor(plan) as executor:
            for _ in range(ATTEMPTS):
                try:
                    return work(Runner(plan, self.cache, executor))
                except LostEntry as lost:
                    state = "damaged" if lost.damaged else "gone"
                    log.warning("the cache entry %s is %s; computing it again", lost.path, state)
                    self.cache.distrust |= lost.damaged
        raise OSError(errno.EIO, "entries of the cache keep getting lost. Check its disk", str(self.cache.folder))

    def _executor(self, plan: Plan) -> Executor:
        if self.scheduler is None:
            return Threads(self.jobs, self.progress)
        from evalkit.engine.cluster import Cluster

        used = {(component.kind, component.name) for component in plan.components()}
        return Cluster(self.scheduler, used, self.cache.folder, self.progress)


@dataclass(frozen=True)
class ChainScores:
    scores: Array
    usable: Array
    """(trials,) False where the enrolment or the test has no speech."""
    seconds: Array | None
    resolved: dict[str, dict[str, Any]]
    notes: list[str] = field(default_factory=list)


class Runner:
    def __init__(self, plan: Plan, cache: Cache, executor: Executor) -> None:
        self.plan, self.protocol = plan, plan.protocol
        contents = Contents(cache, executor)
        self.steps = Steps(cache, executor, ComponentKeys(contents))
        self._labels = Labels(self.protocol)
        self._scores: dict[str, ChainScores] = {}
        self._pipelines: tuple[str, dict[object, Pipeline]] = ("", {})

        views = {view for chain, _, seed in plan.chains() for view in self.views(chain, seed)}
        roles = {role for chain, _, _ in plan.chains() for role in chain.roles()}
        self.notes = require_sound(self.protocol, roles=roles, digests=contents if views else None)
        self._indexes = extract_features(self.protocol, self._wanted_features(), cache, contents, executor)
        if not plan.neutral_if_silent:
            self._refuse_silence()

    def scored(self) -> list[Scored]:
        return [one for variant in self.plan.variants for one in self._scored(variant)]

    def views(self, chain: Chain, seed: int) -> list[View]:
        """The chain's front end on the recordings, then on each augmented copy."""
        extractor, augmenter = chain.features, chain.augment
        if extractor is None:
            return []
        with calling(extractor):
            rate = extractor.sample_rate(self.protocol.sample_rate)
        key, folder = digest(self.steps.keys(extractor), rate), self.steps.cache.folder / "features"
        views = [View(folder / key, extractor, rate)]
        if augmenter is not None:
            # Neither the number of copies nor their roles changes what one copy is.
            recipe = augmenter.model_copy(update={"copies": 1, "roles": ()})
            for copy in range(augmenter.copies):
                alteration = digest(describe(recipe), copy, seed)  # seeds the copy, so it holds no code or version
                own = folder / digest(key, self.steps.keys(recipe), alteration)
                views.append(View(own, extractor, rate, augmenter, alteration))
        return views

    def corpus(self, chain: Chain, seed: int) -> Corpus:
        return Corpus(self._labels, chain, self.views(chain, seed), self._indexes, seed)

    def partitions(self, chain: Chain, condition: Condition) -> Array | None:
        """The partition of each of the condition's tests."""
        return self._labels.partitions[condition.test_rows] if chain.partition and self.protocol.partition else None

    def pipeline(self, chain: Chain, condition: Condition, seed: int, partition: str | None) -> Pipeline:
        """Conditions that train on the same data share one. Only the latest chain's stay in memory."""
        if self._pipelines[0] != (key := digest(chain.options(), seed)):
            self._pipelines = key, {}
        data = (partition, *(condition.roles.get(role) for role in chain.roles()))
        if data not in self._pipelines[1]:
            self._pipelines[1][data] = Pipeline(self.steps, self.corpus(chain, seed), condition, partition)
        return self._pipelines[1][data]

    def fit(self, variant: Variant, name: str, source: str) -> Arrays:
        """The fuser's weights for a condition, from its own options on the trials of the condition `source`."""
        system = variant.systems[name]
        evidence, usable = _evidence(self._parts(system, source, variant.seed))
        labels = self.protocol.conditions[source].trials.labels[usable]
        with calling(system.fuser, f"the condition '{source}' of {variant.name}"):
            return checked_arrays(system.fuser.fit(evidence, labels, self.protocol.cost))

    def _wanted_features(self) -> dict[View, Array]:
        masks: dict[View, Array] = {}
        for chain, condition, seed in self.plan.chains():
            for copy, view in enumerate(self.views(chain, seed)):
                mask = masks.setdefault(view, np.zeros(len(self.protocol.recordings), bool))
                if not copy:
                    mask[condition.enroll_rows] = mask[condition.test_rows] = True
                for role in chain.roles():
                    if copy <= copies_for(chain, role):
                        mask[rows_for(self.protocol, condition, role)] = True
        return {view: np.flatnonzero(mask) for view, mask in masks.items()}

    def _refuse_silence(self) -> None:
        pairs = {
            (view, condition.name)
            for chain, condition, seed in self.plan.chains()
            for view in self.views(chain, seed)[:1]
        }
        silent = np.zeros(len(self.protocol.recordings), bool)
        for view, name in pairs:
            rows = self.protocol.conditions[name].rows
            silent[rows] |= self._indexes[view]["frames"][rows] == 0
        if names := [repr(self._labels.ids[row]) for row in np.flatnonzero(silent)]:
            raise InputError(
                f"no speech was found in {len(names):,} of the enrolment and test recordings (silent, too quiet, or "
                f"shorter than a frame): {first_few(names, 100)}. Mend or remove them, or pass --no-speech neutral to "
                "score their trials as 0 and count them in the report."
            )

    def _scored(self, variant: Variant) -> Iterator[Scored]:
        for place in range(max(len(system.chains) for system in variant.systems.values())):
            for name, system in variant.systems.items():  # chain by chain, so that each is loaded once
                for chain in system.chains[place : place + 1]:
                    self._chain_scores(chain, self.protocol.conditions[name], variant.seed)
        for name, system in variant.systems.items():
            parts, llrs, calibration = self._parts(system, name, variant.seed), None, None
            names = [chain.name for chain in system.chains]
            if source := self.protocol.conditions[name].calibrate_on or (name if system.fused else None):
                state = self.fit(variant, name, source)
                evidence, usable = _evidence(parts)
                llrs = np.zeros(len(usable))
                llrs[usable] = fuse(system.fuser, state, evidence)
                calibration = {"fitted_on": source, "on_itself": source == name, **system.fuser.describe(state, names)}
            resolved: dict[str, dict[str, Any]] = {}
            for part_name, part in zip(names, parts, strict=True):
                for partition, values in part.resolved.items():
                    prefix = f"{part_name}: " * system.fused
                    resolved.setdefault(partition, {}).update({prefix + key: value for key, value in values.items()})
            yield Scored(
                variant.name,
                name,
                self.protocol.conditions[name].trials,
                llrs if system.fused and llrs is not None else parts[0].scores,
                llrs,
                variant.sweep,
                variant.seed,
                calibration,
                system.options(),
                resolved,
                tuple(dict.fromkeys([*self.notes, *(note for part in parts for note in part.notes)])),
            )

    def _parts(self, system: System, condition: str, seed: int) -> list[ChainScores]:
        return [self._chain_scores(chain, self.protocol.conditions[condition], seed) for chain in system.chains]

    def _chain_scores(self, chain: Chain, condition: Condition, seed: int) -> ChainScores:
        key = digest(chain.options(), condition.name, seed)
        if key not in self._scores:
            self._scores[key] = self._score(chain, condition, seed)
        return self._scores[key]

    def _score(self, chain: Chain, condition: Condition, seed: int) -> ChainScores:
        corpus, trials = self.corpus(chain, seed), condition.trials
        models, tests = corpus.enrolments(condition), corpus.tests(condition)
        usable, seconds = np.ones(len(trials), bool), None
        if rate := corpus.frames_per_second:
            seconds = np.column_stack([models.lengths[trials.model_index], tests.lengths[trials.test_index]]) / rate
            usable = seconds.all(axis=1)

        # Examples are batched in the order of their ids, so that the order of a list changes nothing.
        model_order, test_order = trials.models.rank("dense").to_numpy(), self._labels.order[condition.test_rows]
        partitions = self.partitions(chain, condition)
        scores, resolved = np.zeros(len(trials)), {}
        for partition in [None] if partitions is None else np.unique(partitions).tolist():
            chosen = usable if partitions is None else usable & (partitions == partition)[trials.test_index]
            if chosen.any():
                pipeline = self.pipeline(chain, condition, seed, partition)
                own_models, model_rows = _in_order(models, trials.model_index[chosen], model_order)
                own_tests, test_rows = _in_order(tests, trials.test_index[chosen], test_order)
                chunks = corpus.evaluation_chunks(own_models), corpus.evaluation_chunks(own_tests)
                scores[chosen] = score(pipeline, condition.name, *chunks, model_rows, test_rows)
                resolved[partition or "all"] = pipeline.resolved
        return ChainScores(scores, usable, seconds, resolved, self._notes(corpus, condition, usable))

    def _notes(self, corpus: Corpus, condition: Condition, usable: Array) -> list[str]:
        if not corpus.views:
            return []
        view, notes = corpus.views[0], []
        index = self._indexes[view]
        rates = index["sample_rate"][index["sample_rate"] > 0]
        if len(other := rates[rates != view.sample_rate]):
            found = first_few(np.unique(other))
            notes.append(f"Recordings resampled to {view.sample_rate} Hz: {len(other):,} (from {found} Hz).")
        trained_on = [rows_for(self.protocol, condition, role) for role in corpus.chain.roles()]
        for what, sets in (("Background", trained_on), ("Enrolment", [condition.enroll_rows])):
            rows = np.unique(np.concatenate([np.empty(0, np.int64), *sets]))
            if names := [self._labels.ids[row] for row in rows[index["frames"][rows] == 0]]:
                notes.append(f"{what} recordings left out for having no speech: {len(names):,} ({first_few(names)}).")
        if not usable.all():
            notes.append(f"Trials of {condition.name} scored as 0 for having no speech: {np.sum(~usable):,}.")
        return notes


def _evidence(parts: list[ChainScores]) -> tuple[Evidence, Array]:
    """Of the trials that every part could score, and which those are."""
    usable = np.logical_and.reduce([part.usable for part in parts])
    seconds = next((part.seconds[usable] for part in parts if part.seconds is not None), None)
    return Evidence(np.column_stack([part.scores[usable] for part in parts]), seconds), usable


def _in_order(examples: Examples, index: Array, ranks: Array) -> tuple[Examples, Array]:
    """The examples that `index` names, sorted by rank, and `index` renumbered to match."""
    used = np.flatnonzero(np.bincount(index, minlength=len(examples)))
    used = used[np.argsort(ranks[used], kind="stable")]
    rows = np.empty(len(examples), np.intp)
    rows[used] = np.arange(len(used))
    return examples.take(used), rows[index]
