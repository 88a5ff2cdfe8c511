"""What a run is asked to score: every system, at every sweep point and seed, on every condition."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import product
from typing import Any

from evalkit import limits
from evalkit.chain.stages import Chain
from evalkit.components import Backend, Batch, Component
from evalkit.components.registry import installed
from evalkit.engine.degrading import Degradations
from evalkit.errors import InputError
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.schema import BACKGROUND_SET
from evalkit.system import Settings, System, SystemFile


@dataclass(frozen=True)
class Variant:
    """One system at one sweep point and seed."""

    name: str
    sweep: Mapping[str, Any]
    seed: int
    systems: Mapping[str, System]
    """By condition, since a condition's tags may change options."""
    notes: Sequence[str] = ()
    undegraded: Mapping[str, System] = field(default_factory=dict)

    def calibrating(self, condition: str) -> System:
        """The system as it scores the trials on which a condition is calibrated."""
        return self.undegraded.get(condition, self.systems[condition])


@dataclass(frozen=True)
class Plan:
    protocol: Protocol
    variants: Sequence[Variant]
    neutral_if_silent: bool = False

    def chains(self) -> Iterator[tuple[Chain, Condition, int]]:
        """Each chain, with a condition and a seed that it runs on: its own, or the one that calibrates it."""
        for variant in self.variants:
            for name, system in variant.systems.items():
                condition = self.protocol.conditions[name]
                yield from ((chain, condition, variant.seed) for chain in system.chains)
                if condition.calibrate_on or variant.calibrating(name) is not system:
                    source = self.protocol.conditions[condition.calibrate_on or name]
                    yield from ((chain, source, variant.seed) for chain in variant.calibrating(name).chains)

    def components(self) -> Iterator[Component]:
        return (component for chain, _, _ in self.chains() for component in chain.components())


def make_variants(
    protocol: Protocol,
    files: Sequence[SystemFile],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
) -> list[Variant]:
    """Configures every system at every point, so that a mistake shows before any audio is read."""
    _require_sensible(files, settings, sweep, len(seeds))
    variants: list[Variant] = []
    offered: set[str] = set()
    for file, values in product(files, product(*sweep.values())):
        point = dict(zip(sweep, values, strict=True))
        changes = Settings({**settings, **point})
        degradations = Degradations.of(protocol, changes)
        systems, undegraded = {}, {}
        for name, condition in protocol.conditions.items():
            system = file.configure([name, *condition.tags], changes)
            systems[name] = degradations.judged(system, condition)
            undegraded[name] = degradations.calibrating(system, condition)
        offered |= changes.offered
        notes = [*_unused_tags(changes.tags, protocol), *degradations.note(point)]
        point = {key: value for key, value in point.items() if key in changes.offered}
        if not any(variant.name == file.name and variant.sweep == point for variant in variants):
            variants += [Variant(file.name, point, seed, systems, notes, undegraded) for seed in seeds]
    Settings({**settings, **sweep}, offered).require_used()
    for variant in variants:
        _require_options_in_use(protocol, variant)
    backends = [chain.backend for each in variants for system in each.systems.values() for chain in system.chains]
    for backend in {type(backend): backend for backend in backends}.values():
        _require_data_behind_ids(backend)
    return variants


def _unused_tags(sections: set[tuple[str, str]], protocol: Protocol) -> Iterator[str]:
    """A system may have sections for other protocols, so only what looks like a slip is refused."""
    shipped = {str(entry.item) for entry in installed().entries.values() if entry.kind == "system"}
    for where, tag in sorted(sections):
        if tag not in protocol.tags and where not in shipped:
            alike = [known for known in protocol.tags if re.findall(r"\d+", known) == re.findall(r"\d+", tag)]
            near = [each for each in alike if SequenceMatcher(None, tag.lower(), each.lower()).ratio() >= 0.75]
            if near:
                raise InputError(
                    f"{where}: when.{tag}: the protocol has no such condition or tag. Did you mean '{near[0]}'?"
                )
            yield f"{where}: when.{tag} is not used, since the protocol has no such condition or tag."


def _require_data_behind_ids(backend: Backend) -> None:
    """With no frames, a backend can only look ids up. One that also knows a made-up id scores their spelling."""
    if backend.uses_frames or backend.reads_ids:
        return
    try:
        backend.bind().enroll(replace(Batch.of(vectors=[[0]]), recordings=[["no-such-recording"]]))
    except Exception:
        return
    raise InputError(
        f"the backend '{backend.name}' reads no audio, and gives a model for any id, so its scores come from ids that "
        "may name the speakers. If that is meant, set `reads_ids = True` in its class."
    )


def _require_options_in_use(protocol: Protocol, variant: Variant) -> None:
    for name, system in variant.systems.items():
        if system.fuser.reads_seconds() and not any(chain.features for chain in system.chains):
            raise InputError(
                f"{system.name}: its fuser needs the seconds of speech, and it reads no audio or features."
            )
        for chain in system.chains:
            sets = protocol.conditions[name].set_names(chain.roles())
            if chain.background.minutes is not None and sets and BACKGROUND_SET not in sets:
                raise InputError(
                    f"background.minutes would change nothing: on '{name}', {chain.name} trains only on "
                    f"{', '.join(map(repr, sets))}. Make that set the protocol's [background]."
                )


def _require_sensible(
    files: Sequence[SystemFile], settings: Mapping[str, Any], sweep: Mapping[str, Sequence[Any]], repeats: int
) -> None:
    names = [file.name for file in files]
    if not names:
        raise InputError("name at least one system. `evalkit plugins` lists the built-in ones.")
    for file in files:
        if names.count(file.name) > 1:
            raise InputError(f"{file.where}: two systems are called '{file.name}'. Give one another `name`.")
    if repeats < 1:
        raise InputError("repeats must be at least 1.")
    if (points := repeats * math.prod(map(len, sweep.values()))) > limits.SWEEP_POINTS:
        raise InputError(f"sweeps and repeats give {points:,} points; the limit is {limits.SWEEP_POINTS:,}.")
    for key, values in sweep.items():
        if key in settings:
            raise InputError(f"'{key}' is both set and swept. Keep one.")
        if not values or any(value in values[:place] for place, value in enumerate(values)):
            raise InputError(f"the sweep of '{key}' needs one or more values, each once.")
