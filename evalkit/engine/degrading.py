"""Degradations that a condition or a run states, such as test.snr = 10. They come before a system's own stages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit.components import AudioStage
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.options import located
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.voices import background_voices
from evalkit.system import Settings, System
from evalkit.text import settings

SIDES = ("enroll", "test")
CALIBRATION = "calibration"
_NONE = (None, "none")


@dataclass(frozen=True)
class Degradations:
    protocol: Protocol
    asked: Mapping[str, Any]
    """By the run, for every condition. They go over a condition's own."""
    matched: bool
    """Whether the trials that calibrate get them too."""

    @classmethod
    def of(cls, protocol: Protocol, changes: Settings) -> Degradations:
        calibration = changes.under([""], [CALIBRATION]).get(CALIBRATION, "clean")
        if calibration not in ("clean", "matched"):
            raise InputError(f"{CALIBRATION} must be 'clean' or 'matched', not '{calibration}'.")
        return cls(protocol, changes.under([""], known_keys()), calibration == "matched")

    def judged(self, system: System, condition: Condition) -> System:
        return self._applied(system, condition, self.asked)

    def calibrating(self, system: System, condition: Condition) -> System:
        """As it scores the trials on which this condition is calibrated."""
        if self.matched:
            return self.judged(system, condition)
        if condition.calibrate_on is None:
            return system
        return self._applied(system, self.protocol.conditions[condition.calibrate_on], {})

    def note(self, swept: Mapping[str, Any]) -> list[str]:
        """Since a table shows only the swept values."""
        if not any(value not in _NONE for value in self.asked.values()):
            return []
        fixed = {key: value for key, value in self.asked.items() if key not in swept}
        stated = f" ({settings(fixed)})" if fixed else ""
        fitted = "with" if self.matched else "without"
        return [f"The audio is degraded{stated}. Calibration and fusion are fitted {fitted} that degradation."]

    def _applied(self, system: System, condition: Condition, asked: Mapping[str, Any]) -> System:
        stages = {side: self._stages(side, condition, asked) for side in SIDES}
        if not any(stages.values()):
            return system
        chains = []
        for chain in system.chains:
            if chain.features is None or not chain.features.reads_audio:
                raise InputError(f"{chain.name} reads stored features or vectors, so its audio cannot be degraded.")
            longer = {side: (*own, *chain.audio.get(side, ())) for side, own in stages.items() if own}
            chains.append(replace(chain, degraded=True, audio={**chain.audio, **longer}))
        return replace(system, chains=tuple(chains))

    def _stages(self, side: str, condition: Condition, asked: Mapping[str, Any]) -> list[AudioStage]:
        """A stage with any value of "none" is left out, so that a sweep can start from clean audio."""
        where = f"{self.protocol.path}: conditions.{condition.name}.degrade"
        stated = {f"{use}.{key}": value for use, own in condition.degrade.items() for key, value in own.items()}
        if unknown := stated.keys() - known_keys():
            key = min(unknown)
            raise InputError(f"{where}: there is no degradation called '{key}'. {suggest(key, known_keys())}")
        values = stated | dict(asked)
        stages = []
        for kind in _degrading():
            keys = {f"{side}.{short}": option for short, option in kind.shorthands.items()}
            keys = {key: option for key, option in keys.items() if key in values}
            if not keys or any(values[key] in _NONE for key in keys):
                continue
            spec = {"use": kind.name} | {option: values[key] for key, option in keys.items()}
            stated_at = " and ".join(keys) if keys.keys() & asked.keys() else where
            stage = installed().create(AudioStage, spec, stated_at)
            for key, option in keys.items():
                start = Path.cwd() if key in asked else self.protocol.path.parent
                stage = stage.model_copy(update={option: located(getattr(stage, option), start)})
            stages.append(stage.with_background(partial(background_voices, self.protocol)))
        return stages


def known_keys() -> list[str]:
    return [f"{side}.{short}" for side in SIDES for kind in _degrading() for short in kind.shorthands]


def _degrading() -> list[type[AudioStage]]:
    return sorted((kind for kind in installed().classes(AudioStage) if kind.shorthands), key=lambda kind: kind.order)
