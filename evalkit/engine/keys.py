"""All that decides a component's results: for the cache's keys and for exported systems."""

import json
import logging
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from evalkit import kernels
from evalkit.chain.calls import calling
from evalkit.components import Component, watching
from evalkit.components.code import Code
from evalkit.components.distributions import installed_versions
from evalkit.components.registry import installed
from evalkit.engine.cache import Cache
from evalkit.engine.entries import publish, scratch_file, touch
from evalkit.errors import InputError, LostEntry
from evalkit.hashing import HashFiles, digest
from evalkit.kernels.files import signatures
from evalkit.version import __version__

NUMERIC_LIBRARIES = ("numpy", "scipy", "av", "soundfile", "soxr", "desphere")
_THIS_PROCESS = uuid.uuid4().hex
log = logging.getLogger(__name__)


@cache
def versions() -> dict[str, str]:
    """Of evalkit with its built-in plugins, and of the libraries through which they compute."""
    own = {"evalkit": __version__, "evalkit code": installed().code_reader.own_digest()}
    return own | installed_versions(NUMERIC_LIBRARIES)


def code_of(component: Component) -> Code:
    return installed().code_of(component)


def fingerprint_of(component: Component) -> str:
    with calling(component):
        return component.fingerprint()


def named_paths(component: Component) -> list[str]:
    """Each file that it names, and each file in a folder that it names."""
    named = list(map(str, component.files()))
    paths = []
    for path, size in zip(named, signatures(named)[:, 0].tolist(), strict=True):
        if size < 0 and Path(path).is_dir():
            paths += [str(each) for each in sorted(Path(path).rglob("*")) if not each.is_dir()]
        else:
            paths.append(path)
    return paths


def named_files(component: Component, hash_files: HashFiles) -> dict[str, str]:
    """The hash of each of those."""
    hashes = hash_files(files := named_paths(component))
    if None in hashes:
        raise InputError(f"{component.kind} '{component.name}': cannot read {files[hashes.index(None)]}")
    return dict(zip(files, map(str, hashes), strict=True))


def dependencies(component: Component, hash_files: HashFiles) -> tuple[dict[str, str], dict[str, str]]:
    """Hashes of its package's data and of its helper modules; and versions. Neither depends on where they are."""
    code = code_of(component)
    entry = installed().entry_of(component)
    data = code.data_files()
    hashes = {"its package's data": digest(list(data), hash_files(list(map(str, data.values()))))}
    hashes |= {f"the module {name}": content for name, content in code.helpers.items()}
    return hashes, code.versions([*component.libraries, *([] if entry.built_in else entry.origin.split()[:1])])


class ComponentKeys:
    """For one run."""

    def __init__(self, cache: Cache, hash_files: HashFiles) -> None:
        self._cache = cache
        self._hash_files = hash_files
        self._platform = digest(versions(), kernels.instruction_set())
        self._keys: dict[tuple[type, str], str] = {}
        self._journals: dict[type, set[Path]] = {}

    def __call__(self, component: Component) -> str:
        identity = type(component), component.model_dump_json()
        if identity not in self._keys:
            self._keys[identity] = self._key(component)
        return self._keys[identity]

    def opened_files(self, component: Component) -> dict[str, str]:
        """The hash of each file that its plugin has been seen to open by itself."""
        journals = self._journals.get(type(component), ())
        return {path: content for journal in journals for path, content in _read_journal(journal)}

    def _key(self, component: Component) -> str:
        code = code_of(component)
        files = named_files(component, self._hash_files)
        options = component.kind, component.name, component.model_dump_json()
        key = digest(self._platform, options, files, code.packages, *dependencies(component, self._hash_files))
        if not component.is_reusable():
            return uuid.uuid4().hex
        if fingerprint := fingerprint_of(component):
            key = digest(key, fingerprint)
        if not code.packages:  # a built-in component names all that it opens
            return key
        # Where the code is matters too, since it may open files beside it.
        key = digest(key, code.files)
        key = digest(key, self._generation(component, key))
        names_files = files.keys() - {str(component.script())} or component.defines("files")
        if code.unseen_reader and not (names_files or fingerprint):
            log.warning(
                "the %s '%s' is computed anew, since its plugin uses %s, which opens files unseen. To have it reused, "
                "name those files in a Path option, or in a method `files` (which may give none).",
                component.kind,
                component.name,
                code.unseen_reader,
            )
            return uuid.uuid4().hex
        if not code.known:
            return uuid.uuid4().hex
        return key if code.watched else digest(key, _THIS_PROCESS)

    def _generation(self, component: Component, key: str) -> str:
        """A random name, kept for as long as every file in its journal is unchanged."""
        current = self._cache.path("opened", key)
        name = ""
        with suppress(LostEntry, OSError, ValueError):
            stored = current.read_text()
            opened = _read_journal(self._cache.path("opened", stored))
            if self._hash_files([path for path, _ in opened]) == [content for _, content in opened]:
                name = stored
        if not name:
            name = uuid.uuid4().hex
            _write(self._cache.path("opened", name), f"{name}\n")
            _write(current, name)
        journal = self._cache.path("opened", name)
        touch(current)
        touch(journal)
        self._journals.setdefault(type(component), set()).add(journal)
        for package in code_of(component).packages:
            watching.keep_journal(package, journal)
        return name


def _read_journal(journal: Path) -> list[tuple[str, str]]:
    """Its first line is its own name, so that an emptied one is not taken for one that lists no file."""
    lines = journal.read_text().splitlines() if journal.exists() else []
    if lines[:1] != [journal.stem]:
        raise LostEntry(journal)
    return [tuple(json.loads(line)) for line in set(lines[1:])]


def _write(path: Path, text: str) -> None:
    with scratch_file(path.parent) as file:
        file.write(text.encode())
        publish(file, path)
