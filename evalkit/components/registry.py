"""Finds components, systems and protocols by name, whichever plugin brought them."""

import importlib.metadata
import logging
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy
import xxhash

from evalkit.components import watching
from evalkit.components.base import Component
from evalkit.components.code import Code, CodeReader, neighbours_importable
from evalkit.components.distributions import DISTRIBUTION
from evalkit.components.evaluation import Fuser
from evalkit.components.hooks import COMPONENT_HOOKS, FILE_HOOKS, SPECS
from evalkit.errors import InputError, suggest
from evalkit.hashing import signature

IN_PYTHON = "registered in Python"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    kind: str
    name: str
    item: Any  # a component class, or the path of a system or protocol
    origin: str
    code: Code | None = None
    """A component's, as it was when it was loaded."""

    @property
    def built_in(self) -> bool:
        return self.origin.startswith(f"{DISTRIBUTION} ")

    def is_called(self, name: str) -> bool:
        """By its name alone, or as KIND:NAME."""
        return name in (self.name, f"{self.kind}:{self.name}")


@dataclass(frozen=True)
class Script:
    """A Python file, as it was loaded."""

    module: ModuleType
    code: Code
    signatures: Mapping[str, object]

    def is_stale(self) -> bool:
        """Whether its code has changed on disk since, or a file that it has opened."""
        then = {**self.signatures, **watching.opened(self.module.__name__)}
        return any(signature(path) != then[path] for path in then)


class Registry:
    """A plugin that fails to load, or takes a name in use, is named in `problems`; the others still work."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Registered] = {}
        self.problems: list[str] = []
        self.plugin_files: list[Path] = []
        self.code_reader = CodeReader()
        self._scripts: dict[Path, Script] = {}

    def load_installed(self) -> None:
        points = [
            (f"{point.dist.name} {point.dist.version}" if point.dist else point.name, point)
            for point in importlib.metadata.entry_points(group="evalkit")
        ]
        for origin, point in points:
            package = point.module.partition(".")[0]
            if origin.split()[0] == DISTRIBUTION:
                self.code_reader.built_in.add(package)
            else:
                watching.watch(package)
        # A name stays with its first owner, so installing a plugin never changes what a built-in name means.
        for origin, point in sorted(points, key=lambda pair: (pair[0].split()[0] != DISTRIBUTION, pair[0])):
            try:
                self.add_plugin(point.load(), origin)
            except Exception as error:
                self._report(f"plugin '{point.value}' ({origin}) failed to load: {error!r}")

    def load_file(self, path: Path) -> None:
        """Load a plugin that is one Python file: its hooks or, if it has none, every component that it defines."""
        path = path.resolve()
        if path in self.plugin_files:
            return
        name = f"evalkit_file_{xxhash.xxh3_64_hexdigest(bytes(path))}"
        sys.modules.pop(name, None)
        watching.watch(name)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        self.code_reader.forget()
        try:
            with neighbours_importable(path.parent):
                # Compiled from source: a .pyc of the same second and size would hide an edit.
                exec(compile(path.read_bytes(), path, "exec"), vars(module))
            if not self.add_plugin(module, str(path)):
                for item in vars(module).values():
                    if _is_component(item) and item.__module__ == name:
                        self._add(self._entry(item, str(path)))
        except Exception as error:
            raise InputError(f"{path}: the plugin failed to load: {error!r}") from error
        self.plugin_files.append(path)
        code = self.code_reader.read_modules([name])
        self._scripts[path] = Script(module, code, {str(file): signature(str(file)) for file in code.files})

    def script(self, path: Path, refresh: bool = False) -> Script:
        path = path.resolve()
        if refresh and path in self.plugin_files and self._scripts[path].is_stale():
            self.plugin_files.remove(path)
        self.load_file(path)
        return self._scripts[path]

    def code_of(self, component: Component) -> Code:
        """Of its class, and of the script that it runs."""
        code = self.entry_of(component).code
        script = component.script()
        assert code is not None
        return code if script is None else code.joined(self.script(script).code)

    def add_plugin(self, plugin: object, origin: str) -> bool:
        """Call a plugin's hooks. Says whether it has any."""
        manager = pluggy.PluginManager("evalkit")
        manager.add_hookspecs(SPECS)  # type: ignore[arg-type]
        manager.register(plugin)
        manager.check_pending()
        for hook, base in COMPONENT_HOOKS.items():
            for classes in getattr(manager.hook, hook)():
                for item in classes:
                    if not (_is_component(item) and issubclass(item, base)):
                        raise TypeError(f"{hook} gave {item!r}, not a subclass of {base.__name__} with a `name`")
                    self._add(self._entry(item, origin))
        for hook, kind in FILE_HOOKS.items():
            for paths in getattr(manager.hook, hook)():
                for path in map(Path, paths):
                    self._add(Registered(kind, path.stem, path, origin))
        return bool(manager.get_hookcallers(plugin))

    def register[C: Component](self, component: type[C]) -> type[C]:
        """Add one class. Defining it again, as a rerun notebook cell does, replaces it."""
        if not _is_component(component):
            raise TypeError(f"{component!r} is not a component class with a `name`")
        self.code_reader.forget()
        entry = self._entry(component, IN_PYTHON)
        if (old := self.entries.get((entry.kind, entry.name), entry)).origin != entry.origin:
            raise InputError(f"the {entry.kind} name '{entry.name}' is in use by {old.origin}. Choose another.")
        self.entries[entry.kind, entry.name] = entry
        return component

    def entry_of(self, component: Component) -> Registered:
        return self.entries[component.kind, component.name]

    def find(self, base: type[Component], name: object) -> Any:
        """The class of that name among those of this kind or a narrower one, if there is one."""
        return next((each for each in self.classes(base) if each.name == name), None)

    def names(self, kind: str) -> list[str]:
        return [name for entry_kind, name in self.entries if entry_kind == kind]

    def classes[C: Component](self, base: type[C]) -> list[type[C]]:
        items = (entry.item for entry in self.entries.values())
        return [item for item in items if isinstance(item, type) and issubclass(item, base)]

    def create[C: Component](self, base: type[C], spec: str | Mapping[str, Any], where: str) -> C:
        """A component from its name, or from a table such as {use = "name", option = 1}."""
        options = {"use": spec} if isinstance(spec, str) else dict(spec)
        name = options.pop("use", None)
        if (component := self.find(base, name)) is None:
            problem = f"there is no {base.kind} called '{name}'" if name else f'say which {base.kind} with use = "NAME"'
            names = [each.name for each in self.classes(base)]
            raise InputError(f"{where}: {problem}. {self._hint(str(name or ''), names)}")
        return component.parse(options, f"{where} ({name})")

    def default_fuser(self) -> str:
        return next((fuser.name for fuser in self.classes(Fuser) if fuser.default), "")

    def find_file(self, kind: str, name_or_path: str | Path) -> Path:
        """A system's or protocol's file, from its built-in name, its path, or a folder that has KIND.toml."""
        if isinstance(name_or_path, str) and (kind, name_or_path) in self.entries:
            return self.entries[kind, name_or_path].item
        for path in (Path(name_or_path), Path(name_or_path, f"{kind}.toml")):
            if path.is_file():
                return path
        hint = self._hint(str(name_or_path), self.names(kind))
        raise InputError(f"'{name_or_path}' is neither a {kind} file nor a {kind}'s name. {hint}")

    def _entry(self, component: type[Component], origin: str) -> Registered:
        for attribute in sorted(component.__class_vars__ - {"batch_size"}):
            if not hasattr(component, attribute):
                raise TypeError(f"{component.__name__} must set `{attribute}`")
        return Registered(component.kind, component.name, component, origin, self.code_reader.read(component))

    def _hint(self, name: str, known: list[str]) -> str:
        return " ".join([suggest(name, known), *(f"Note: {problem}." for problem in self.problems)])

    def _add(self, entry: Registered) -> None:
        owner = self.entries.setdefault((entry.kind, entry.name), entry)
        if owner.item != entry.item:
            self._report(
                f"{entry.origin}: its {entry.kind} '{entry.name}' is ignored, since {owner.origin} has that name"
            )

    def _report(self, problem: str) -> None:
        self.problems.append(problem)
        log.warning("%s", problem)


def load_script(path: Path, refresh: bool = False) -> ModuleType:
    """A user's Python file, run once. `refresh` runs it again if it has changed: ask for that only before a run."""
    return installed().script(path, refresh).module


def parse_spec(spec: str) -> dict[str, str]:
    """A component on the command line, NAME or NAME:OPTION=VALUE,..., as the table that a system file would have."""
    name, _, settings = spec.partition(":")
    options = (setting.partition("=") for setting in settings.split(",") if setting)
    return {option: value for option, _, value in options} | {"use": name}


def describe(component: Component) -> dict[str, Any]:
    """The table from which `create` makes it again."""
    return {"use": component.name, **component.model_dump(mode="json")}


def _is_component(item: object) -> bool:
    return isinstance(item, type) and issubclass(item, Component) and hasattr(item, "name")


@cache
def installed() -> Registry:
    """The registry of this process, with every installed plugin."""
    registry = Registry()
    registry.load_installed()
    return registry
