"""Users' names as plain text in each output: never markup, a formula, a terminal command or a path."""

import os
import re
import sys
import unicodedata
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

# Control characters, line separators, lone surrogates, and the overrides that reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"^[#>+-]|[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, a bare bracket or star would be read as its argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
}
_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]|^[. -]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_NAME_BYTES = 120


def show(value: Any) -> str:
    """An option's value as it would be typed."""
    if isinstance(value, Mapping):
        return "{" + settings(value) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def settings(values: Mapping[str, Any], separator: str = ", ") -> str:
    return separator.join(f"{key}={show(value)}" for key, value in values.items())


def printable(text: str) -> str:
    """Control characters spelled out, as in '\\x1b'."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def readable(path: str | os.PathLike[str]) -> str:
    """A file's name as text, whatever the locale. Bytes that are not UTF-8 are spelled out."""
    return os.fspath(path).encode(errors="surrogateescape").decode(errors="backslashreplace")


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX)))


def spreadsheet(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


class FileNames:
    """Gives each name a file name of its own, valid on any file system, also one that ignores case."""

    def __init__(self) -> None:
        self._owners: dict[tuple[PurePosixPath, str], object] = {}

    def path(self, *names: str, suffix: str = "") -> PurePosixPath:
        """A new relative path with one part for each name. Paths share the folders whose names are the same."""
        path = PurePosixPath()
        for name in names[:-1]:
            path /= self._claim(path, name, "", owner=name)
        return path / self._claim(path, names[-1], suffix, owner=object())

    def _claim(self, folder: PurePosixPath, name: str, suffix: str, owner: object) -> str:
        stem = _UNPRINTABLE.sub("_", name).encode()[:_NAME_BYTES].decode(errors="ignore")
        encoding = sys.getfilesystemencoding()
        stem = _NOT_IN_FILE_NAMES.sub("_", stem.encode(encoding, "replace").decode(encoding))
        if not stem or _WINDOWS_DEVICE.match(stem):
            stem = "_" + stem
        candidate = stem + suffix
        copies = 1
        while self._owners.setdefault((folder, unicodedata.normalize("NFD", candidate).casefold()), owner) != owner:
            copies += 1
            candidate = f"{stem}~{copies}{suffix}"
        return candidate
