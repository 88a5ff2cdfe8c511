"""Notices the files that outside plugins open by themselves, such as checkpoints, through Python's audit hook.

A file is put down to a plugin whose code is on the stack, and to all of its components, since one may load what
another uses. It goes into their journals at once, and so before any result that depends on it is stored.
"""

import json
import os
import re
import sys
import sysconfig
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from evalkit.hashing import hash_file, signature

_INSTALLED = re.compile(rf"^{re.escape(sysconfig.get_path('stdlib'))}/|/(site|dist)-packages(/|$)")
_NO_INPUT = re.compile(rf"^/(dev|etc|proc|sys)/|\.(dist|egg)-info/|^{re.escape(str(Path(__file__).parents[1]))}/")
_FRAMEWORK = re.compile(r"evalkit\.(?!audio|direct|options|tables|trials)")  # the others read files for plugins too
_EVENTS = frozenset(["open", "subprocess.Popen", "tempfile.mkstemp", "tempfile.mkdtemp"])

_opened: dict[str, dict[str, tuple[object, str]]] = {}  # by package and path: the file's signature and its line
_watched_from_start: set[str] = set()
_temporary: set[str] = set()
journals: set[tuple[str, Path]] = set()


def watch(package: str) -> None:
    if not _opened:
        sys.addaudithook(_hook)  # only now, since it slows the interpreter a little
    if package not in sys.modules:
        _watched_from_start.add(package)
        _opened[package] = {}
    _opened.setdefault(package, {})


def saw_import(package: str) -> bool:
    return package in _watched_from_start


def opened(package: str) -> dict[str, object]:
    """The signature that each of its files had when it was last opened."""
    return {path: then for path, (then, _) in list(_opened.get(package, {}).items())}


def is_installed(path: str) -> bool:
    """Such a file is covered by its library's version."""
    return bool(_INSTALLED.search(path))


def keep_journal(package: str, journal: Path) -> None:
    """Add to this file a line of JSON, [path, hash], for each file that the package has opened or will."""
    if (package, journal) not in journals:
        watch(package)
        journals.add((package, journal))
        with suppress(FileNotFoundError):
            lines = {line for _, line in list(_opened[package].values())}
            _append(journal, "".join(lines - set(journal.read_text().splitlines(keepends=True))))


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (package := _package_at(sys._getframe().f_back)) is None:
        return
    if event.startswith("tempfile"):
        _temporary.add(os.fsdecode(arguments[0]))
    elif event == "subprocess.Popen":  # another program may read whatever its arguments name
        for word in " ".join(map(os.fsdecode, arguments[1])).split() + list(arguments[1]):
            if os.path.isfile(word):  # noqa: PTH113 (false on any error)
                _notice(package, os.fsdecode(word))
    elif not isinstance(arguments[0], int) and arguments[2] & os.O_ACCMODE != os.O_WRONLY:
        _notice(package, os.fsdecode(arguments[0]))


def _package_at(frame: FrameType | None) -> str | None:
    """A script that registers a class does much else, so only what evalkit asks of it counts."""
    package = None
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if _FRAMEWORK.match(module):
            return package
        if package is None and module.partition(".")[0] in _opened:
            package = module.partition(".")[0]
        frame = frame.f_back
    return package if package in _watched_from_start else None


def _notice(package: str, path: str) -> None:
    with suppress(ValueError):
        path = source_from_cache(path) if path.endswith(".pyc") else path
    if is_installed(path) or _NO_INPUT.search(path) or _temporary & {path, *map(str, Path(path).parents)}:
        return
    now = signature(path)
    if now is not None and _opened[package].get(path, (None,))[0] != now:
        line = json.dumps([path, hash_file(path)]) + "\n"
        for owner, journal in list(journals):
            if owner == package:
                _append(journal, line)
        _opened[package][path] = now, line


def _append(journal: Path, lines: str) -> None:
    """A journal that is gone stays so: a new one would lack the earlier lines."""
    if not lines:  # the cache may be read-only
        return
    with suppress(FileNotFoundError), os.fdopen(os.open(journal, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(lines)
