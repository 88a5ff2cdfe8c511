"""What a component's code is made of: its packages, the local modules that they import, and installed libraries."""

import importlib.metadata
import importlib.util
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import xxhash

from evalkit.components import watching
from evalkit.components.base import Component
from evalkit.components.distributions import with_requirements

_IMPORTED = time.time()  # no component class is older
_CODE_SUFFIXES = (".py", ".so", ".pyd")
_IMPORT = re.compile(rb"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^\n;#]+))", re.MULTILINE)
# These open files in compiled code, where no audit hook sees it.
_UNSEEN_READER = re.compile(
    rb"onnxruntime|safetensors|h5py|sherpa_onnx|tensorflow|openvino|kaldi_native_io|soundfile|jit\.load|from_pretrained"
)
_neighbours: set[str] = set()
_folders: set[str] = set()


@dataclass(frozen=True)
class Code:
    packages: dict[str, str]
    """A hash of each package that defines the class or one that it inherits from, evalkit's own apart."""
    known: bool
    """False if the class may not be what those files say, as in a notebook."""
    watched: bool
    """False if it was imported before evalkit could see what it opened."""
    helpers: dict[str, str]
    """A hash of each module that they import, and that is not an installed library."""
    libraries: frozenset[str]
    """The top-level modules of those that are."""
    files: tuple[Path, ...]
    """All that is behind those hashes."""
    unseen_reader: str | None

    def joined(self, other: Code) -> Code:
        return Code(
            packages=self.packages | other.packages,
            known=self.known and other.known,
            watched=self.watched and other.watched,
            helpers=self.helpers | other.helpers,
            libraries=self.libraries | other.libraries,
            files=self.files + other.files,
            unseen_reader=self.unseen_reader or other.unseen_reader,
        )

    def data_files(self) -> dict[str, Path]:
        """By their names within their packages."""
        return {
            f"{package}/{path.relative_to(folder).as_posix()}": path
            for package in self.packages
            for folder in getattr(sys.modules.get(package), "__path__", [])
            for path in sorted(Path(folder).rglob("*"))
            if path.suffix not in (*_CODE_SUFFIXES, ".pyc") and path.is_file()
        }

    def versions(self, named: Iterable[str]) -> dict[str, str]:
        """Of its own distributions, its libraries, the named ones, and all that those require."""
        owners = [owner for module in [*self.packages, *self.libraries] for owner in _owners().get(module, [])]
        return with_requirements([*owners, *named])


class CodeReader:
    """Reads each package once, when its first component is loaded."""

    def __init__(self) -> None:
        self.built_in: set[str] = set()
        self._source = cache(_source)

    def forget(self) -> None:
        self._source.cache_clear()

    def read(self, component: type[Component]) -> Code:
        bases = [base for base in component.__mro__ if issubclass(base, Component)]
        # A class made inside a function also depends on that call's variables.
        at_top_level = not any("<locals>" in base.__qualname__ for base in bases)
        return self.read_modules([base.__module__.partition(".")[0] for base in bases], at_top_level)

    def read_modules(self, modules: Sequence[str], at_top_level: bool = True) -> Code:
        """The first is the one that runs, and the others are what it inherits from."""
        own = {"evalkit", *self.built_in}
        packages = sorted(set(modules) - own)
        local = list(packages)
        libraries = set[str]()
        for module in local:  # grows as it goes
            for name in sorted(_imports(self._source(module)) - own - sys.stdlib_module_names - {*local, *libraries}):
                places = _places(name)
                if places and not watching.is_installed(places[0]):
                    local.append(name)
                else:
                    libraries.add(name)
        files = tuple(path for module in local for path in _code_files(module))
        known = at_top_level and all(map(self._source, packages))
        for package in packages:
            watching.watch(package)
        watched = not packages or watching.saw_import(modules[0])
        if not watched:  # the class may be older than its file
            known &= all(path.stat().st_mtime <= _IMPORTED for path in files)
        reader = _UNSEEN_READER.search(b"".join(map(self._source, local)))
        hashes = {module: xxhash.xxh3_128_hexdigest(self._source(module)) for module in local}
        return Code(
            packages={module: hashes.pop(module) for module in packages},
            known=known,
            watched=watched,
            helpers=hashes,
            libraries=frozenset(libraries),
            files=files,
            unseen_reader=reader[0].decode() if reader else None,
        )

    def own_digest(self) -> str:
        """Of evalkit and its built-in plugins."""
        return xxhash.xxh3_128_hexdigest(b"".join(map(self._source, ["evalkit", *sorted(self.built_in)])))


@contextmanager
def neighbours_importable(folder: Path) -> Iterator[None]:
    """Lets a plugin file import the modules beside it, and not their namesakes beside an earlier one."""
    while _neighbours:
        sys.modules.pop(_neighbours.pop(), None)
    # After the installed libraries, so that a neighbour hides none of them from evalkit.
    place = min((sys.path.index(each) for each in _folders if each in sys.path), default=len(sys.path))
    sys.path.insert(place, str(folder))
    _folders.add(str(folder))
    importlib.invalidate_caches()
    before = set(sys.modules)
    wrote_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for name in sys.modules.keys() - before:
            if any(Path(place).parent == folder for place in _places(name.partition(".")[0])):
                _neighbours.add(name)


_owners = cache(importlib.metadata.packages_distributions)


def _imports(source: bytes) -> set[str]:
    """Top-level names, inside functions too."""
    statements = [b"".join(found).decode("latin-1") for found in _IMPORT.findall(source)]
    return {name for statement in statements for name in re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", statement)}


def _places(module: str) -> list[str]:
    """A top-level module's file, or a package's folders, whether or not it has been imported."""
    if (loaded := sys.modules.get(module)) is not None:
        folders, file = getattr(loaded, "__path__", None), getattr(loaded, "__file__", None)
    elif (spec := importlib.util.find_spec(module)) is not None:
        folders, file = spec.submodule_search_locations, spec.origin
    else:
        return []
    return list(folders or filter(None, [file]))


def _code_files(module: str) -> list[Path]:
    places = map(Path, _places(module))
    files = [path for place in places for path in (sorted(place.rglob("*")) if place.is_dir() else [place])]
    return [path for path in files if path.suffix in _CODE_SUFFIXES and path.is_file()]


def _source(module: str) -> bytes:
    """Exports of format 1 hold a hash of exactly these bytes."""
    return b"\0".join(path.read_bytes() for path in _code_files(module))
