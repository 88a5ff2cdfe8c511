"""What a run is asked to score: every system, at every sweep point and seed, on every condition."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from evalkit import limits
from evalkit.components import Component
from evalkit.errors import InputError
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.schema import BACKGROUND
from evalkit.system import SLOTS, Chain, Settings, System, SystemFile


@dataclass(frozen=True)
class Variant:
    """One system at one sweep point and seed."""

    name: str
    sweep: Mapping[str, Any]
    seed: int
    systems: Mapping[str, System]
    """By condition, since a condition's tags may change options."""


@dataclass(frozen=True)
class Plan:
    protocol: Protocol
    variants: Sequence[Variant]
    neutral_if_silent: bool = False

    def chains(self) -> Iterator[tuple[Chain, Condition, int]]:
        """Each chain, with a condition and a seed that it runs on: its own, or the one that calibrates it."""
        for variant in self.variants:
            for name, system in variant.systems.items():
                for each in filter(None, (name, self.protocol.conditions[name].calibrate_on)):
                    for chain in system.chains:
                        yield chain, self.protocol.conditions[each], variant.seed

    def components(self) -> Iterator[Component]:
        for chain, _, _ in self.chains():
            yield from chain.transforms
            yield from (part for slot in SLOTS if (part := getattr(chain, slot, None)) is not None)


def make_variants(
    protocol: Protocol,
    files: Sequence[SystemFile],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
) -> list[Variant]:
    """Configures every system at every point, so that a mistake shows before any audio is read."""
    _require_sensible(files, settings, sweep, len(seeds))
    variants, offered = [], set[str]()
    for file, values in product(files, product(*sweep.values())):
        point = dict(zip(sweep, values, strict=True))
        changes = Settings({**settings, **point}, offered)
        systems = {
            name: file.configure([name, *condition.tags], changes) for name, condition in protocol.conditions.items()
        }
        variants += [Variant(file.name, point, seed, systems) for seed in seeds]
    Settings({**settings, **sweep}, offered).require_used()
    for variant in variants:
        _require_background_in_use(protocol, variant)
    return variants


def _require_background_in_use(protocol: Protocol, variant: Variant) -> None:
    for name, system in variant.systems.items():
        for chain in system.chains:
            sets = protocol.conditions[name].set_names(chain.roles())
            if chain.background.minutes is not None and sets and BACKGROUND not in sets:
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
