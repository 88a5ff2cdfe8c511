"""System files: which components, with which options, for which conditions."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from evalkit import recipes
from evalkit.chain.calls import calling
from evalkit.chain.stages import SLOTS, USES, Background, Chain
from evalkit.components import AudioStage, Backend, Component, Fuser, Transform
from evalkit.components.registry import describe, installed
from evalkit.errors import InputError, suggest
from evalkit.options import Options, has_path, located, read_toml
from evalkit.text import readable

type Spec = str | dict[str, Any]
type SystemSource = recipes.Model | Mapping[str, Any]
_SLOTS: dict[str, type[Component]] = SLOTS | {"fuser": Fuser}
_WITH_DEFAULTS = ("vad", "features")  # the front end and the backend may bring these


class SystemSpec(Options):
    """A component is its name, or a table such as { use = "gmm", components = 64 }."""

    name: str | None = None
    """By default, the file's stem."""
    description: str = ""
    """A sentence for reports."""
    demo: bool = False
    """True makes `evalkit demo` run it, if a plugin has registered it."""
    audio: dict[Literal["background", "enroll", "test"], list[Spec] | Spec] = Field(default_factory=dict)
    """Stages for `background`, `enroll` and `test` audio. They run in order, at the file's rate, before the VAD."""
    augment: Spec | None = None
    """Adds altered copies of background recordings to the training data."""
    vad: Spec | None = None
    """Finds the speech. By default the front end's own; "none" keeps everything."""
    features: Spec | None = None
    """The front end."""
    ubm: Spec | None = None
    """The model of speech in general, for a backend that needs one."""
    backend: Spec | None = None
    """Makes models or vectors. Required, unless the system has `parts`."""
    transforms: list[Spec] = Field(default_factory=list)
    """Applied to vectors, in order."""
    scorer: Spec | None = None
    """Compares tests with models. Required with a `backend`."""
    normalizer: Spec | None = None
    """Rescales scores against cohorts."""
    fuser: Spec | None = None
    """Calibrates or fuses, in place of the default one."""
    parts: list[Spec] = Field(default_factory=list)
    """Makes a fused system of names, files, models or inline tables. A part that is fused gives its own parts."""
    shared: dict[str, Any] = Field(default_factory=dict)
    """What the inline parts have in common. Each part's own keys go over it."""
    partition: bool = True
    """False trains one model on all of the background, whatever the protocol's `partition`."""
    background: Background = Field(default_factory=Background)
    """`background.minutes` trains on that much speech for each partition."""
    when: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Overrides for the conditions with a tag or name, in the file's order. "none" removes a component."""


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


@dataclass
class Settings:
    """Changes such as {"ubm.components": 64}, each for every system that has the option."""

    values: Mapping[str, Any] = field(default_factory=dict)
    offered: set[str] = field(default_factory=set)
    tags: set[tuple[str, str]] = field(default_factory=set)
    """Each `when` section that was met, after its file."""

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
    def load(cls, source: SystemSource, folder: Path | None = None, name: str = "system") -> SystemFile:
        """From a built-in name, a file, a table or a model. A part is looked for beside the file that names it."""
        start = folder or Path.cwd()
        if not isinstance(source, Mapping):
            source = recipes.short_form(source, start) or source
        if isinstance(source, Mapping):
            table = _with_model(source, start)
            name = str(table.get("name", name))
            return cls(name, table, f"system '{name}'", start)
        assert not callable(source)
        beside = folder is not None and (folder / source).is_file()
        path = folder / source if folder and beside else installed().find_file("system", source)
        table = read_toml(path)
        start = path.resolve().parent
        name = str(table.get("name", readable(path.stem)))
        try:
            return cls(name, _with_model(table, start), str(path), start)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def configure(self, tags: Collection[str] = (), settings: Settings | None = None) -> System:
        """The system for a condition with these tags."""
        settings = settings or Settings()
        table = self._table(tags, settings)
        fuser = self._component(Fuser, table.fuser or installed().default_fuser(), ["fuser"], settings)
        chains = tuple(self._chains(tags, settings, ()))
        if len({chain.name for chain in chains}) < len(chains):
            raise InputError(f"{self.where}: two parts have one name. Give each a `name` of its own.")
        return System(self.name, chains, fuser, bool(table.parts))

    def _table(self, tags: Collection[str], settings: Settings) -> SystemSpec:
        table = dict(self.table)
        for tag, overrides in SystemSpec.parse(table, self.where).when.items():
            settings.tags.add((self.where, tag))
            changed = _changed(table, overrides)
            where = f"{self.where}: when.{tag}"
            parsed = SystemSpec.parse(changed, where)
            for slot in overrides.keys() & _SLOTS.keys():  # also for tags that are not in use
                spec = getattr(parsed, slot)
                if spec is not None and (slot not in _WITH_DEFAULTS or "use" in _as_table(spec)):
                    installed().create(_SLOTS[slot], spec, f"{where}: {slot}")
            if tag in tags:
                table = changed
        whole = settings.under([""], ["fuser"] if table.get("parts") else [*_SLOTS, "transforms", "partition"])
        table = _changed(table, whole)
        if not table.get("parts"):
            table["background"] = {**table.get("background", {}), **settings.under(["background"], ["minutes"])}
            table["audio"] = {**table.get("audio", {}), **settings.under(["audio"], USES)}
        return SystemSpec.parse(table, self.where)

    def _chains(self, tags: Collection[str], settings: Settings, inside: tuple[str, ...]) -> Iterator[Chain]:
        table = self._table(tags, settings)
        if table.shared and not any(isinstance(part, dict) for part in table.parts):
            raise InputError(f"{self.where}: `shared` is for `parts` that are tables, and there are none.")
        if not table.parts:
            yield self._chain(table, settings)
            return
        if self.where in inside:
            raise InputError(f"{self.where}: the system is a part of itself.")
        given = {key for key in table.model_fields_set if getattr(table, key) not in (None, [])}
        if extra := given - {"name", "description", "demo", "parts", "shared", "fuser", "when"}:
            raise InputError(f"{self.where}: a fused system has `parts` and a `fuser`; move `{min(extra)}` to a part.")
        for number, part in enumerate(table.parts, 1):
            source = part if isinstance(part, str) else _changed(table.shared, part)
            file = SystemFile.load(source, self.folder, f"{self.name} part {number}")
            yield from file._chains(tags, settings, (*inside, self.where))

    def _chain(self, table: SystemSpec, settings: Settings) -> Chain:
        slots: dict[str, Any] = {
            slot: self._component(base, spec, [slot], settings)
            for slot, base in SLOTS.items()
            if slot not in _WITH_DEFAULTS and (spec := getattr(table, slot)) is not None
        }
        for slot in ("backend", "scorer"):
            if slot not in slots:
                raise InputError(f"{self.where}: a system needs a `{slot}`. {suggest('', installed().names(slot))}")
        slots["backend"], slots["features"] = self._with_front_end(slots["backend"], table, settings)
        by_use = sorted(table.audio.items())
        audio = {use: self._list(AudioStage, specs, f"audio.{use}", settings) for use, specs in by_use}
        chain = Chain(
            name=self.name,
            audio={use: stages for use, stages in audio.items() if stages},
            vad=self._vad(table, slots.get("features"), settings),
            transforms=self._list(Transform, table.transforms, "transforms", settings),
            partition=table.partition,
            background=table.background,
            **slots,
        )
        try:
            chain.require_fit()
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None
        return chain

    def _with_front_end(self, backend: Backend, table: SystemSpec, settings: Settings) -> tuple[Backend, Any]:
        """The system's `features` go over those that the backend expects, and the backend has the last word."""
        with self._asking(backend):
            spec = backend.default_features()
        if table.features is not None:
            spec = _merged(spec, _as_table(table.features))
        features = self._component(SLOTS["features"], spec, ["features"], settings) if spec else None
        with self._asking(backend):
            return backend.settle(features), features

    @contextmanager
    def _asking(self, backend: Backend) -> Iterator[None]:
        try:
            with calling(backend):
                yield
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None

    def _vad(self, table: SystemSpec, features: Any, settings: Settings) -> Any:
        """The system's choice goes over the front end's default."""
        default = features and features.default_vad()
        spec = default and describe(default)
        if "vad" in table.model_fields_set:
            spec = table.vad and _merged(spec, _as_table(table.vad))
        return self._component(SLOTS["vad"], spec, ["vad"], settings) if spec else None

    def _list(self, base: type[Any], specs: list[Spec] | Spec, key: str, settings: Settings) -> tuple[Any, ...]:
        if not isinstance(specs, list):
            specs = [] if specs == "none" else [specs]
        return tuple(self._component(base, spec, [f"{key}.{place}", key], settings) for place, spec in enumerate(specs))

    def _component(self, base: type[Any], spec: Spec, prefixes: list[str], settings: Settings) -> Any:
        where = f"{self.where}: {prefixes[0]}"
        spec = _merged(spec, settings.under(prefixes, ["use"]))
        found = installed().find(base, spec.get("use"))
        changes = settings.under([*prefixes, found.name], found.model_fields) if found else {}
        component = installed().create(base, spec | changes, where)
        # A path in the file starts at the file; one from the command line, at the working directory.
        start = dict.fromkeys(changes, Path.cwd())
        given = {key: value for key, value in component if key in component.model_fields_set or has_path(value)}
        component = component.model_copy(
            update={key: located(value, start.get(key, self.folder)) for key, value in given.items()}
        )
        if not isinstance(component, Backend):
            return component
        with self._asking(component):
            names = set(component.argument_names()) - found.model_fields.keys()
        if arguments := settings.under([*prefixes, found.name], names):
            component = component.model_copy(update={"arguments": dict(component)["arguments"] | arguments})
        return component


def _with_model(table: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """`model` and `recipe` stand for a whole system, and the table's other keys go over it."""
    if "model" not in table:
        return table
    own = {key: value for key, value in table.items() if key not in ("model", "recipe")}
    return _changed(recipes.system_table(table["model"], table.get("recipe"), folder), own)


def _changed(table: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = dict(table)
    for key, value in changes.items():
        if key in (*_SLOTS, "transforms") and value in (None, "none"):
            changed[key] = [] if key == "transforms" else None
        else:
            changed[key] = _merged(table.get(key), _as_table(value) if key in _SLOTS else value)
    return changed


def _as_table(spec: Any) -> Any:
    return {"use": spec} if isinstance(spec, str) else spec


def _merged(base: Any, change: Any) -> Any:
    """A table of options goes over the base's, unless it uses another component."""
    base = _as_table(base)
    if isinstance(base, dict) and isinstance(change, dict) and change.get("use", base.get("use")) == base.get("use"):
        return base | change
    return change
