"""The errors that reach users as one message, and helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable, Sized
from itertools import islice
from types import ModuleType


class InputError(Exception):
    """The user's input is wrong. The message names the file, line or recording, the cause, and what to do."""


class MissingExtra(InputError):
    """The fault of no recording, so it is said once."""


class PluginError(Exception):
    """A component broke its contract. The message names it, and the recording where there is one."""


class LostEntry(Exception):
    """An entry of the cache is gone, or was damaged and has been removed. Running the plan again recomputes it."""

    def __init__(self, path: object, damaged: bool = False) -> None:
        super().__init__(path, damaged)
        self.path = path
        self.damaged = damaged


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Known: {first_few(names, 20)}." if names else "None is known."


def first_few(items: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """'a, b, c and 7 more'."""
    count = len(items) if isinstance(items, Sized) else len(items := list(items))
    return separator.join(map(str, islice(items, most))) + and_more(count - most)


def and_more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs the '{extra}' extra ({error}). In evalkit's folder, run: pip install \".[{extra}]\""
        ) from error
