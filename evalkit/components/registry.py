"""Finds components, systems and protocols by name, whichever plugin brought them."""

import importlib.metadata
import logging
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pluggy
import xxhash

from evalkit.components.base import Component
from evalkit.components.hooks import COMPONENT_HOOKS, FILE_HOOKS, Specs
from evalkit.errors import InputError, suggest

DISTRIBUTION = "evalkit-speaker"
IN_PYTHON = "registered in Python"
_IMPORTED = time.time()  # no component class is older
C = TypeVar("C", bound=Component)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    item: Any  # a component class, or the path of a system or protocol
    origin: str
    code: str | None = None
    """A hash of a component's source, taken when it was loaded. None where there is no file to hash."""

    def is_called(self, name: str) -> bool:
        """By its name alone, or as KIND:NAME."""
        return name in (self.name, f"{self.kind}:{self.name}")


class Registry:
    """A plugin that fails to load, or takes a name in use, is named in `problems`; the others still work."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self.problems: list[str] = []
        self.plugin_files: list[Path] = []
        self._source_digest = cache(source_digest)

    def load_installed(self) -> None:
        points = [
            (f"{point.dist.name} {point.dist.version}" if point.dist else point.name, point)
            for point in importlib.metadata.entry_points(group="evalkit")
        ]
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
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            # Compiled from source: a .pyc of the same second and size would hide an edit.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
            if not self.add_plugin(module, str(path)):
                for item in vars(module).values():
                    if _is_component(item) and item.__module__ == name:
                        self._add(self._entry(item, str(path)))
        except Exception as error:
            raise InputError(f"{path}: the plugin failed to load: {error!r}") from error
        self.plugin_files.append(path)

    def add_plugin(self, plugin: object, origin: str) -> bool:
        """Call a plugin's hooks. Says whether it has any."""
        manager = pluggy.PluginManager("evalkit")
        manager.add_hookspecs(Specs)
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
                    self._add(Entry(kind, path.stem, path, origin))
        return bool(manager.get_hookcallers(plugin))

    def register(self, component: type[C]) -> type[C]:
        """Add one class. Defining it again, as a rerun notebook cell does, replaces it."""
        if not _is_component(component):
            raise TypeError(f"{component!r} is not a component class with a `name`")
        self._source_digest.cache_clear()
        entry = self._entry(component, IN_PYTHON)
        # The class may be older than its file, as in a notebook that did not reload the module after an edit.
        if any(path.stat().st_mtime > _IMPORTED for name in _packages(component) for path in _code_files(name)):
            entry = replace(entry, code=None)
        if (old := self.entries.get((entry.kind, entry.name), entry)).origin != entry.origin:
            raise InputError(f"the {entry.kind} name '{entry.name}' is in use by {old.origin}. Choose another.")
        self.entries[entry.kind, entry.name] = entry
        return component

    def names(self, kind: str) -> list[str]:
        return [name for entry_kind, name in self.entries if entry_kind == kind]

    def classes(self, base: type[C]) -> list[type[C]]:
        return [self.entries[base.kind, name].item for name in self.names(base.kind)]

    def create(self, base: type[C], spec: str | Mapping[str, Any], where: str) -> C:
        """A component from its name, or from a table such as {use = "name", option = 1}."""
        options = {"use": spec} if isinstance(spec, str) else dict(spec)
        name = options.pop("use", None)
        if not isinstance(name, str):
            raise InputError(f'{where}: say which {base.kind} with use = "NAME". {self._hint(base.kind, "")}')
        if (base.kind, name) not in self.entries:
            raise InputError(f"{where}: there is no {base.kind} called '{name}'. {self._hint(base.kind, name)}")
        component: type[C] = self.entries[base.kind, name].item
        return component.parse(options, f"{where} ({name})")

    def find_file(self, kind: str, name_or_path: str | Path) -> Path:
        """A system's or protocol's file, from its built-in name, its path, or a folder that has KIND.toml."""
        if isinstance(name_or_path, str) and (kind, name_or_path) in self.entries:
            return self.entries[kind, name_or_path].item
        for path in (Path(name_or_path), Path(name_or_path, f"{kind}.toml")):
            if path.is_file():
                return path
        raise InputError(
            f"'{name_or_path}' is neither a {kind} file nor a {kind}'s name. {self._hint(kind, str(name_or_path))}"
        )

    def _entry(self, component: type[Component], origin: str) -> Entry:
        for attribute in sorted(component.__class_vars__):
            if not hasattr(component, attribute):
                raise TypeError(f"{component.__name__} must set `{attribute}`")
        digests = [self._source_digest(package) for package in _packages(component)]
        # A class made inside a function also depends on that call's variables.
        known = all(digests) and not any("<locals>" in cls.__qualname__ for cls in component.__mro__)
        return Entry(component.kind, component.name, component, origin, " ".join(digests) if known else None)

    def _hint(self, kind: str, name: str) -> str:
        return " ".join([suggest(name, self.names(kind)), *(f"Note: {problem}." for problem in self.problems)])

    def _add(self, entry: Entry) -> None:
        owner = self.entries.setdefault((entry.kind, entry.name), entry)
        if owner.item != entry.item:
            self._report(
                f"{entry.origin}: its {entry.kind} '{entry.name}' is ignored, since {owner.origin} has that name"
            )

    def _report(self, problem: str) -> None:
        self.problems.append(problem)
        log.warning("%s", problem)


def source_digest(module_name: str) -> str:
    """A hash of all the code of a module or package; empty for one with no file, such as a notebook."""
    code = [path.read_bytes() for path in _code_files(module_name)]
    return xxhash.xxh3_128_hexdigest(b"\0".join(code)) if code else ""


def _code_files(module_name: str) -> list[Path]:
    module = sys.modules.get(module_name)
    files = [path for folder in getattr(module, "__path__", []) for path in sorted(Path(folder).rglob("*"))]
    if not files and (file := getattr(module, "__file__", None)):
        files = [Path(file)]
    return [path for path in files if path.suffix in (".py", ".so", ".pyd") and path.is_file()]


def _packages(component: type[Component]) -> list[str]:
    """Those that define the class and the components that it inherits from."""
    names = {cls.__module__.partition(".")[0] for cls in component.__mro__ if issubclass(cls, Component)}
    return sorted(names - {"evalkit"})


def _is_component(item: object) -> bool:
    return isinstance(item, type) and issubclass(item, Component) and hasattr(item, "name")


@cache
def installed() -> Registry:
    """The registry of this process, with every installed plugin."""
    registry = Registry()
    registry.load_installed()
    return registry
