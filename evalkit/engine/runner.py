"""Carries out a plan: features for all chains, then each chain's scores, then calibration and fusion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis.scored import Decision, Scored
from evalkit.chain.calibration import Calibration
from evalkit.chain.folds import TOO_FEW, cross_validate, unweighted
from evalkit.chain.frontend import FrontEnd
from evalkit.chain.stages import BACKGROUND, USES, Chain
from evalkit.chain.store import silent
from evalkit.chain.trained import TrainedChain
from evalkit.components import Array
from evalkit.engine.accounts import decisions, id_notes
from evalkit.engine.extracting import Features
from evalkit.engine.features import extract_features
from evalkit.engine.feed import Feed, Labels
from evalkit.engine.plan import Plan, Variant
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError, first_few
from evalkit.hashing import digest
from evalkit.protocol.checks import refuse, require_sound
from evalkit.protocol.leakage import find_copies
from evalkit.protocol.model import Condition, union
from evalkit.system import System
from evalkit.text import settings
from evalkit.trials import SECONDS, Trials, checks


@dataclass(frozen=True)
class ChainScores:
    trials: Trials
    """With the seconds of speech that the chain found."""
    scores: Array
    usable: Array
    """(trials,) False where the enrolment or the test has no speech."""
    decided: list[Decision]
    notes: list[str]


class Runner:
    def __init__(self, plan: Plan, store: CachedStore) -> None:
        self.plan = plan
        self.protocol = plan.protocol
        self.store = store
        self._labels = Labels(self.protocol)
        self._indexes: dict[Features, Array] = {}
        self._scores: dict[str, ChainScores] = {}
        self._measured: dict[str, Trials] = {}
        self._latest_chain = ""
        self._trained: dict[object, TrainedChain] = {}

        feeds = [self.feed(*each) for each in plan.chains()]
        roles = {role for feed in feeds for role in feed.chain.roles()}
        reads_files = any(feed.features for feed in feeds)
        self.notes = require_sound(self.protocol, roles=roles, digests=store.contents if reads_files else None)
        wanted: dict[Features, Array] = {}
        for features, rows in (each for feed in feeds for each in feed.wanted()):
            wanted[features] = union(wanted.get(features, rows[:0]), rows)
        self.extracted = extract_features(self.protocol, wanted, store)
        self._indexes.update(self.extracted.indexes)
        if self._indexes:
            fingerprints = np.maximum.reduce([index["fingerprint"] for index in self._indexes.values()])
            copies, allowed = find_copies(self.protocol, roles, fingerprints)
            refuse(str(self.protocol.path), copies)
            self.notes += allowed
        if not plan.neutral_if_silent:
            # Speech that a degradation destroys is a result, and no fault of the user's files.
            self._refuse_silence([feed for feed in feeds if not feed.chain.degraded])

    def scored(self) -> list[Scored]:
        scored: list[Scored] = []
        progress = self.store.executor.progress if len(self.plan.variants) > 1 else silent
        with progress("all systems", len(self.plan.variants)) as advance:
            for variant in self.plan.variants:
                scored += self._scored(variant)
                advance()
        return scored

    def feed(self, chain: Chain, condition: Condition, seed: int) -> Feed:
        features = {}
        for use in USES if chain.features is not None else ():
            front_end = FrontEnd.of(chain, use, chain.sample_rate(self.protocol.sample_rate), seed)
            copies = front_end.copies(chain, seed) if use == BACKGROUND else []
            features[use] = [Features.of(each, self.store) for each in (front_end, *copies)]
        return Feed(self._labels, chain, condition, seed, features, self._indexes)

    def train(self, feed: Feed, partition: str | None) -> TrainedChain:
        """Conditions that train on the same data share one. Only the latest chain's stay in memory."""
        chain = feed.chain
        if self._latest_chain != (key := digest(chain.options(), feed.seed)):
            self._latest_chain = key
            self._trained.clear()
        data = (partition, *map(feed.condition.set_name, chain.roles()))
        if data not in self._trained:
            title = chain.name if partition is None else f"{chain.name} ({partition})"
            untrained = TrainedChain(chain, self.store, title)
            self._trained[data] = untrained.train(partial(feed.training, partition), feed.seed)
        return self._trained[data]

    def usable_scores(self, system: System, condition: str, seed: int) -> tuple[Trials, list[Array]]:
        """The trials that have speech, and each part's scores of them."""
        trials, scores, _ = _usable(self._parts(system, condition, seed))
        return trials, scores

    def calibrate(self, system: System, source: str, seed: int) -> Calibration:
        """On the trials of the condition `source`, scored with this system's options."""
        trials, scores = self.usable_scores(system, source, seed)
        try:
            return Calibration.fit(system.fuser, trials, scores, self.protocol.cost, source)
        except InputError as error:
            raise InputError(f"{system.name}: {error}") from None

    def _refuse_silence(self, feeds: Sequence[Feed]) -> None:
        silent = union(np.zeros(0, np.int64), *(feed.silent() for feed in feeds))
        if names := [repr(self._labels.ids[row]) for row in silent]:
            raise InputError(
                f"no speech was found in {len(names):,} of the enrolment and test recordings (silent, too quiet, or "
                f"shorter than a frame): {first_few(names, 100)}. Mend or remove them, or pass --no-speech neutral to "
                "score their trials as 0 and count them in the report."
            )

    def _scored(self, variant: Variant) -> Iterator[Scored]:
        for place in range(max(len(system.chains) for system in variant.systems.values())):
            for name, system in variant.systems.items():  # chain by chain, so that each is loaded once
                for chain in system.chains[place : place + 1]:
                    self._chain_scores(chain, name, variant.seed)
        for name, system in variant.systems.items():
            parts = self._parts(system, name, variant.seed)
            part_names = [chain.name for chain in system.chains]
            llrs, weights = self._calibrated(variant, name)
            scores = parts[0].scores
            notes = [*self.notes, *variant.notes]
            notes += [note for part in parts for note in part.notes]
            if silent_trials := np.count_nonzero(~np.all([part.usable for part in parts], axis=0)):
                point = f", by {variant.name} at {settings(variant.sweep)}" if variant.sweep else ""
                notes.append(f"Trials of {name} scored as 0 for having no speech{point}: {silent_trials:,}.")
            if system.fused:
                scores = unweighted([part.scores for part in parts]) if llrs is None else llrs
            if llrs is None:
                instead = " Its fusions are the mean of their parts' standardised scores." if system.fused else ""
                notes.append(f"{TOO_FEW}, so {name} has no LLRs.{instead}")
            decided = [
                decision.model_copy(update={"part": part_name if system.fused else ""})
                for part_name, part in zip(part_names, parts, strict=True)
                for decision in part.decided
            ]
            yield Scored(
                system=variant.name,
                condition=name,
                trials=_with_seconds(parts),
                scores=scores,
                llrs=llrs,
                sweep=dict(variant.sweep),
                seed=variant.seed,
                calibration=weights,
                options=system.options(),
                decided=decided,
                notes=list(dict.fromkeys(notes)),
            )

    def _calibrated(self, variant: Variant, name: str) -> tuple[Array | None, dict[str, Any] | None]:
        """A condition's LLRs, and their account."""
        system = variant.systems[name]
        calibrating = variant.calibrating(name)
        seed = variant.seed
        parts = self._parts(system, name, seed)
        names = [chain.name for chain in system.chains]
        found: tuple[Array, dict[str, Any]] | None
        if source := self.protocol.conditions[name].calibrate_on:
            trials, scores, usable = _usable(parts)
            calibration = self.calibrate(calibrating, source, seed)
            found = calibration.apply(trials, scores), calibration.describe(names)
        else:
            fitted = self._parts(calibrating, name, seed)
            trials, scores, usable = _usable(parts, fitted)
            fitted_trials, fitted_scores, _ = _usable(fitted, parts)
            cost = self.protocol.cost
            found = cross_validate(system.fuser, fitted_trials, fitted_scores, names, cost, name, (trials, scores))
        if found is None:
            return None, None
        llrs = np.zeros(len(usable))
        llrs[usable], account = found
        return llrs, account

    def _parts(self, system: System, condition: str, seed: int) -> list[ChainScores]:
        return [self._chain_scores(chain, condition, seed) for chain in system.chains]

    def _chain_scores(self, chain: Chain, condition: str, seed: int) -> ChainScores:
        key = digest(chain.options(), chain.crops, condition, seed)
        if key not in self._scores:
            self._scores[key] = self._score(self.feed(chain, self.protocol.conditions[condition], seed))
        return self._scores[key]

    def _score(self, feed: Feed) -> ChainScores:
        condition = feed.condition
        trials = feed.condition.trials
        model_index, test_index = trials.models.index, trials.tests.index
        models = feed.enrolments()
        tests = feed.tests()
        usable = np.ones(len(trials), bool)
        if rate := feed.frames_per_second:
            usable = (models.lengths > 0)[model_index] & (tests.lengths > 0)[test_index]
            seconds = models.lengths / rate, tests.lengths / rate
            trials = self._measured.setdefault(digest(condition.name, *seconds), trials.with_column(SECONDS, *seconds))

        scores = np.zeros(len(trials))
        partitions = feed.partitions
        decided: list[Decision] = []
        for partition in [None] if partitions is None else np.unique(partitions).tolist():
            chosen = usable if partitions is None else usable & (partitions == partition)[test_index]
            if chosen.any():
                trained = self.train(feed, partition)
                sides = feed.sides(models, tests, model_index[chosen], test_index[chosen])
                enrolled = trained.enroll(sides.enrolments)
                scores[chosen] = trained.score(condition.name, enrolled, sides.tests, sides.model_rows, sides.test_rows)
                decided += decisions(trained, partition or "all")

        notes = [*feed.notes(), *checks.left_out(trials), *id_notes(feed.chain)]
        return ChainScores(trials, scores, usable, decided, notes)


def _with_seconds(parts: Sequence[ChainScores]) -> Trials:
    """As the first part that reads audio measured them."""
    return next((part.trials for part in parts if SECONDS in part.trials.tests.columns), parts[0].trials)


def _usable(parts: Sequence[ChainScores], others: Sequence[ChainScores] = ()) -> tuple[Trials, list[Array], Array]:
    """The trials that every part and the others could score, each part's scores of them, and which they are."""
    usable = np.logical_and.reduce([part.usable for part in (*parts, *others)])
    trials = _with_seconds(parts)
    if not usable.all():
        trials = trials.take(usable)
    return trials, [part.scores[usable] for part in parts], usable
