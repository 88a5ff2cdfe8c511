"""The errors that reach users as one message, and helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(Exception):
    """The user's input is wrong. The message names the file, line or recording, the cause, and what to do."""


class PluginError(Exception):
    """A component broke its contract. The message names it, and the recording where there is one."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Known: {first_few(names, 20)}." if names else "None is known."


def first_few(items: Iterable[object], most: int = 5) -> str:
    """'a, b, c and 7 more'."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error}). In evalkit's folder, run: pip install \".[{extra}]\""
        ) from error
