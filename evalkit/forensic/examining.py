"""The steps of a case, in order, on the engine of runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalkit.analysis import Scored
from evalkit.analysis.bounds import LN_10
from evalkit.analysis.case import Check, Role, Validation
from evalkit.chain.stages import ENROLL, TEST
from evalkit.components import Array, AudioStage
from evalkit.engine.plan import Plan, Variant
from evalkit.engine.runner import Runner
from evalkit.engine.store import CachedStore
from evalkit.forensic import matching
from evalkit.forensic.calibrating import LeaveTwoOut, calibrate
from evalkit.forensic.exhibits import CaseFile
from evalkit.forensic.scope import Scope, duration_check
from evalkit.forensic.survey import survey
from evalkit.forensic.validating import validate
from evalkit.protocol import Protocol
from evalkit.protocol.checks import require_sound
from evalkit.system import System
from evalkit.trials import SECONDS, Trials

USE_OF: dict[Role, str] = {"known": ENROLL, "questioned": TEST}
LEAST_SPEECH_SECONDS = 1
type Findings = dict[str, Any]
"""Some of the fields of a `Case`."""


@dataclass(frozen=True)
class Examination:
    protocol: Protocol
    """With the validation's condition alone."""
    system: System
    files: Sequence[CaseFile]
    """The known ones, and last the questioned one."""
    degradations: Mapping[Role, Sequence[AudioStage]]
    partition: str | None
    seed: int

    @property
    def condition(self) -> str:
        return matching.only_condition(self.protocol).name

    @property
    def degraded_system(self) -> System:
        """The degradations come before the system's own audio stages, as they did for the case's files."""
        chains = []
        for chain in self.system.chains:
            audio = {use: (*self.degradations[role], *chain.audio.get(use, ())) for role, use in USE_OF.items()}
            chains.append(replace(chain, audio={**chain.audio, **{use: own for use, own in audio.items() if own}}))
        return replace(self.system, chains=tuple(chains))

    def plan(self, protocol: Protocol, system: System) -> Plan:
        variant = Variant(system.name, {}, self.seed, {self.condition: system})
        return Plan(protocol, [variant], neutral_if_silent=True)

    def examine(self, store: CachedStore) -> Findings:
        if reasons := list(self._without_speech()):
            return {"reasons": reasons}
        matched, checks = self._matched(store)
        rate = max(chain.sample_rate(self.protocol.sample_rate) for chain in self.system.chains)
        scope = Scope.hear(matched, self.degradations, rate, self.seed, store)
        if reasons := list(scope.not_speech(self.files)):
            return {"reasons": reasons}
        partition = scope.partition(self.files, self.partition)

        calibration, scored = self._validation_scores(matched, store)
        validation, notes = validate(scored, calibration.speakers, self.seed)
        trial, parts, _ = self._scores(matching.of_case(self.protocol, self.files, partition), self.system, store)
        if len(trial):
            checks += _used_seconds(trial, scored.trials)
        else:
            reasons.append("The system found no speech in the known or the questioned audio. It may be too quiet.")
        checks += scope.checks(self.files)
        reasons += [_outside(check) for check in checks if not check.passed]
        reasons += scope.other_partitions(self.files, partition)
        if not validation.cllr < 1:
            reasons.append(f"Under these conditions the system's Cllr is {validation.cllr:.3f}, which is not below 1.")

        findings = {
            "validation": validation,
            "scored": scored,
            "checks": checks,
            "partition": partition,
            "notes": notes,
        }
        if reasons:
            return findings | {"reasons": reasons}
        llr, reach = calibration.weigh(trial, parts)
        return findings | _strength(llr, reach, validation)

    def _without_speech(self) -> Iterator[str]:
        for exhibit in (file.exhibit for file in self.files):
            if exhibit.speech_seconds < LEAST_SPEECH_SECONDS:
                yield f"{exhibit.path} has under {LEAST_SPEECH_SECONDS} s of speech: it is silent, steady or short."

    def _matched(self, store: CachedStore) -> tuple[Protocol, list[Check]]:
        """The validation cut to the case's durations, once no audio of the case is found in it or the background."""
        protocol = self.protocol
        roles = {role for chain in self.system.chains for role in chain.roles()}
        require_sound(protocol, roles=roles, digests=store.contents)
        rows = matching.only_condition(protocol).rows
        surveyed = dict(survey(protocol, rows, f"validation condition '{self.condition}'", self.files, store))
        for name, rows in protocol.used_sets(roles).items():
            for _ in survey(protocol, rows, f"training set '{name}'", self.files, store):
                pass  # it refuses any recording that holds the case's audio
        exhibits = [file.exhibit for file in self.files]
        seconds = {role: sum(each.speech_seconds for each in exhibits if each.role == role) for role in USE_OF}
        matched, kept = matching.cut_to(protocol, surveyed, seconds, self.seed)
        return matched, [duration_check(role, "Speech", seconds[role], kept[role]) for role in USE_OF]

    def _validation_scores(self, matched: Protocol, store: CachedStore) -> tuple[LeaveTwoOut, Scored]:
        trials, parts, notes = self._scores(matched, self.degraded_system, store)
        if lost := len(matching.only_condition(matched).trials) - len(trials):
            notes.append(f"Validation trials left out, since the system found no speech in them: {lost:,}.")
        notes += _gender_notes(trials)
        calibration = calibrate(self.system.fuser, trials, parts, self.condition)
        llrs = calibration.llrs()
        scored = Scored(
            system=self.system.name,
            condition=self.condition,
            trials=trials,
            scores=llrs if self.system.fused else parts[0],
            llrs=llrs,
            calibration=calibration.describe([chain.name for chain in self.system.chains]),
            notes=notes,
        )
        return calibration, scored

    def _scores(self, protocol: Protocol, system: System, store: CachedStore) -> tuple[Trials, list[Array], list[str]]:
        """The trials that have speech, each part's scores of them, and notes."""
        runner = Runner(self.plan(protocol, system), store)
        feeds = [runner.feed(*each) for each in runner.plan.chains()]
        notes = [*runner.notes, *(note for feed in feeds for note in feed.notes())]
        return *runner.usable_scores(system, self.condition, self.seed), notes


def _gender_notes(trials: Trials) -> Iterator[str]:
    of_models, of_tests = (trials.column(f"{side}.gender") for side in trials.sides)
    if of_models is None or of_tests is None or not (of_models == of_tests).fill_null(False).all():
        yield (
            "The different-speaker trials may mix genders. If the relevant population is of one gender, they are too "
            "easy, and the LR is overstated."
        )


def _used_seconds(trial: Trials, validated: Trials) -> Iterator[Check]:
    for role, own, others in zip(USE_OF, trial.sides.values(), validated.sides.values(), strict=True):
        seconds = own.columns[SECONDS].item()
        yield duration_check(role, "Speech that the system used", seconds, others.columns[SECONDS].to_numpy())


def _outside(check: Check) -> str:
    low, high = check.allowed
    return (
        f"{check.path or f'The {check.role} audio'} falls outside what was validated. {check.measure}: "
        f"{check.value:.1f} {check.unit}, where the validation covers {low:.1f} to {high:.1f} {check.unit}."
    )


def _strength(llr: float, reach: float, validation: Validation) -> Findings:
    unbounded = np.array([llr, llr - reach, llr + reach]) / LN_10
    value, low, high = unbounded.clip(*validation.bounds).tolist()
    return {"log10_lr": value, "interval": (low, high), "unbounded_log10_lr": float(unbounded[0])}
