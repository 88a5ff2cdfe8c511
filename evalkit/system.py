"""System files: which components, with which options, for which conditions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import Field

from evalkit.components import (
    Augmenter,
    Backend,
    Component,
    FeatureExtractor,
    Fuser,
    Normalizer,
    Scorer,
    Trainable,
    Transform,
    Ubm,
)
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.options import Options, read_toml

Spec = str | dict[str, Any]
SystemSource = str | Path | Mapping[str, Any]
SLOTS: dict[str, type[Component]] = {
    base.kind: base for base in (Augmenter, FeatureExtractor, Ubm, Backend, Scorer, Normalizer, Fuser)
}


class Background(Options):
    minutes: float | None = Field(default=None, gt=0)
    """Minutes of background speech per partition, counted after VAD; by default, all."""


class _Table(Options):
    name: str | None = None
    description: str = ""
    demo: bool = False
    augment: Spec | None = None
    features: Spec | None = None
    ubm: Spec | None = None
    backend: Spec | None = None
    transforms: list[Spec] = Field(default_factory=list)
    scorer: Spec | None = None
    normalizer: Spec | None = None
    fuser: Spec | None = None
    parts: list[Spec] = Field(default_factory=list)
    shared: dict[str, Any] = Field(default_factory=dict)
    partition: bool = True
    background: Background = Field(default_factory=Background)
    when: dict[str, dict[str, Any]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Chain:
    """The components that lead from recordings to one score per trial."""

    name: str
    augment: Augmenter | None
    features: FeatureExtractor | None
    ubm: Ubm | None
    backend: Backend
    transforms: tuple[Transform, ...]
    scorer: Scorer
    normalizer: Normalizer | None
    partition: bool
    background: Background

    def trainables(self) -> list[Trainable]:
        found = [self.ubm, self.backend, *self.transforms, self.scorer, self.normalizer]
        return [component for component in found if component is not None]

    def roles(self) -> list[str]:
        return list(dict.fromkeys(need.role for component in self.trainables() for need in component.needs()))

    def options(self) -> dict[str, Any]:
        """A system table that states every option."""
        table = {slot: describe(part) for slot in SLOTS if (part := getattr(self, slot, None)) is not None}
        transforms = [describe(transform) for transform in self.transforms]
        return table | {"transforms": transforms, "partition": self.partition, "background": dict(self.background)}


@dataclass(frozen=True)
class System:
    """One chain, which the fuser calibrates; or several parts, which it fuses."""

    name: str
    chains: tuple[Chain, ...]
    fuser: Fuser
    fused: bool

    def options(self) -> dict[str, Any]:
        parts = [{"name": chain.name, **chain.options()} for chain in self.chains]
        return ({"parts": parts} if self.fused else self.chains[0].options()) | {"fuser": describe(self.fuser)}


def describe(component: Component) -> dict[str, Any]:
    return {"use": component.name, **component.model_dump(mode="json")}


@dataclass
class Settings:
    """Changes such as {"ubm.components": 64}, each for every system that has the option."""

    values: Mapping[str, Any] = field(default_factory=dict)
    offered: set[str] = field(default_factory=set)

    def under(self, prefixes: Collection[str], options: Collection[str]) -> dict[str, Any]:
        keys = {f"{prefix}.{option}".removeprefix("."): option for prefix in prefixes for option in options}
        self.offered.update(keys)
        given = [key for key in self.values if key in keys]
        for first, second in combinations(given, 2):
            if keys[first] == keys[second]:
                raise InputError(f"'{first}' and '{second}' both change one option. Keep one.")
        return {keys[key]: self.values[key] for key in given}

    def require_used(self) -> None:
        for key in self.values:
            if key not in self.offered:
                raise InputError(f"no system of this run has the option '{key}'. {suggest(key, self.offered)}")


@dataclass(frozen=True)
class SystemFile:
    name: str
    table: Mapping[str, Any]
    where: str
    folder: Path

    @classmethod
    def load(cls, source: SystemSource, folder: Path | None = None, name: str = "system") -> "SystemFile":
        """From a built-in name, a file or a table. A part's file is looked for beside the file that names it."""
        if isinstance(source, Mapping):
            name = str(source.get("name", name))
            return cls(name, source, f"system '{name}'", folder or Path.cwd())
        beside = folder is not None and (folder / source).is_file()
        path = folder / source if folder and beside else installed().find_file("system", source)
        table = read_toml(path)
        return cls(str(table.get("name", path.stem)), table, str(path), path.resolve().parent)

    def configure(self, tags: Collection[str] = (), settings: Settings | None = None) -> System:
        """The system for a condition with these tags."""
        settings = settings or Settings()
        table = self._table(tags, settings)
        default_fuser = next((fuser.name for fuser in installed().classes(Fuser) if fuser.default), None)
        fuser = self._component(Fuser, table.fuser or default_fuser or {}, ["fuser"], settings)
        chains = tuple(self._chains(tags, settings, ()))
        if len({chain.name for chain in chains}) < len(chains):
            raise InputError(f"{self.where}: two parts have one name. Give each a `name` of its own.")
        return System(self.name, chains, fuser, bool(table.parts))

    def _table(self, tags: Collection[str], settings: Settings) -> _Table:
        table = dict(self.table)
        for tag, overrides in _Table.parse(table, self.where).when.items():
            changed = _changed(table, overrides)
            parsed = _Table.parse(changed, where := f"{self.where}: when.{tag}")
            for slot in overrides.keys() & SLOTS.keys():  # also for tags that are not in use
                if (spec := getattr(parsed, slot)) is not None:
                    installed().create(SLOTS[slot], spec, f"{where}: {slot}")
            table = changed if tag in tags else table
        whole = settings.under([""], ["fuser"] if table.get("parts") else [*SLOTS, "transforms", "partition"])
        table = _changed(table, whole)
        if not table.get("parts"):
            table["background"] = {**table.get("background", {}), **settings.under(["background"], ["minutes"])}
        return _Table.parse(table, self.where)

    def _chains(self, tags: Collection[str], settings: Settings, inside: tuple[str, ...]) -> Iterator[Chain]:
        table = self._table(tags, settings)
        if table.shared and not any(isinstance(part, dict) for part in table.parts):
            raise InputError(f"{self.where}: `shared` is for `parts` that are tables, and there are none.")
        if not table.parts:
            yield self._chain(table, settings)
            return
        if self.where in inside:
            raise InputError(f"{self.where}: the system is a part of itself.")
        if extra := table.model_fields_set - {"name", "description", "demo", "parts", "shared", "fuser", "when"}:
            raise InputError(f"{self.where}: a fused system has `parts` and a `fuser`; move `{min(extra)}` to a part.")
        for number, part in enumerate(table.parts, 1):
            source = part if isinstance(part, str) else _changed(table.shared, part)
            file = SystemFile.load(source, self.folder, f"{self.name} part {number}")
            yield from file._chains(tags, settings, (*inside, self.where))

    def _chain(self, table: _Table, settings: Settings) -> Chain:
        slots = {
            slot: None if (spec := getattr(table, slot)) is None else self._component(base, spec, [slot], settings)
            for slot, base in SLOTS.items()
            if base is not Fuser
        }
        transforms = tuple(
            self._component(Transform, spec, [f"transforms.{place}", "transforms"], settings)
            for place, spec in enumerate(table.transforms)
        )
        for slot in ("backend", "scorer"):
            if slots[slot] is None:
                raise InputError(f"{self.where}: a system needs a `{slot}`. {suggest('', installed().names(slot))}")
        chain = Chain(self.name, transforms=transforms, partition=table.partition, background=table.background, **slots)  # type: ignore[arg-type]
        try:
            require_fit(chain)
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None
        return chain

    def _component(self, base: type[Any], spec: Spec, prefixes: list[str], settings: Settings) -> Any:
        where = f"{self.where}: {prefixes[0]}"
        spec = _merged(spec, settings.under(prefixes, ["use"]))
        entry = installed().entries.get((base.kind, str(spec.get("use"))))
        changes = settings.under([*prefixes, entry.name], entry.item.model_fields) if entry else {}
        component = installed().create(base, spec | changes, where)
        # A path in the file starts at the file; one from the command line, at the working directory.
        start = dict.fromkeys(changes, Path.cwd())
        return component.model_copy(
            update={key: _located(value, start.get(key, self.folder)) for key, value in component}
        )


def _located(value: Any, start: Path) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_located(item, start) for item in value)
    return (start / value.expanduser()).resolve() if isinstance(value, Path) else value


def _changed(table: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = dict(table)
    for key, value in changes.items():
        if key in (*SLOTS, "transforms") and value in (None, "none"):
            changed.pop(key, None)
        else:
            changed[key] = _merged(table.get(key), {"use": value} if key in SLOTS and isinstance(value, str) else value)
    return changed


def _merged(base: Any, change: Any) -> Any:
    """A table of options goes over the base's, unless it uses another component."""
    base = {"use": base} if isinstance(base, str) else base
    if isinstance(base, dict) and isinstance(change, dict) and change.get("use", base.get("use")) == base.get("use"):
        return base | change
    return change


def require_fit(chain: Chain) -> None:
    """Refuse components that cannot work together."""
    backend, ubm, scorer = chain.backend, chain.ubm, chain.scorer
    if backend.uses_frames != (chain.features is not None):
        raise InputError(f"the backend '{backend.name}' {'needs' if backend.uses_frames else 'takes no'} `features`.")
    if chain.augment is not None and not (chain.features is not None and chain.features.reads_audio):
        raise InputError("`augment` needs `features` that are computed from audio.")
    if chain.features is None and chain.background.minutes is not None:
        raise InputError("background.minutes counts feature frames, and this system has no `features`.")
    if ubm is None and (backend.ubm_forms or backend.uses_statistics or scorer.uses_statistics):
        raise InputError(f"the backend '{backend.name}' with the scorer '{scorer.name}' needs a `ubm`.")
    if ubm is not None and ubm.form not in backend.ubm_forms:
        wanted = f"a UBM of the form {' or '.join(backend.ubm_forms)}" if backend.ubm_forms else "no `ubm`"
        raise InputError(f"the backend '{backend.name}' takes {wanted}, but '{ubm.name}' is a {ubm.form}.")
    form = backend.bind(ubm=ubm).form
    if chain.transforms and form != "vectors":
        raise InputError(f"transforms need vectors, but the backend '{backend.name}' gives {form} models.")
    if form not in scorer.forms:
        fitting = [other.name for other in installed().classes(Scorer) if form in other.forms]
        raise InputError(
            f"the scorer '{scorer.name}' cannot score the {form} models of the backend '{backend.name}'. "
            f"Scorers that can: {', '.join(fitting) or 'none'}."
        )
    for role in chain.augment.roles if chain.augment is not None else ():
        if role not in chain.roles():
            raise InputError(f"augment: no component here has the role '{role}'. {suggest(role, chain.roles())}")
