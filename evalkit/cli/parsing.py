"""From the text of options to values."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalkit.errors import InputError, suggest

if TYPE_CHECKING:
    from evalkit.tables import Meaning


def pairs(items: Sequence[str] | None, form: str) -> dict[str, str]:
    """The values of a repeated option of a form such as '--data CORPUS=DIR'."""
    found = {}
    for item in items or []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value or key in found:
            raise InputError(f"'{item}': write {form}, with each name once.")
        found[key] = value
    return found


def meanings_of(
    reads: Sequence[str] | None, subjects: Sequence[str], given: Mapping[str, Any] = {}
) -> dict[str, Meaning]:
    """From --read SUBJECT.KEY=VALUE. The keys are those of a list's table in a protocol."""
    from evalkit.tables import Meaning

    stated = {key: option_value(text) for key, text in pairs(reads, "--read FILE.KEY=VALUE").items()}
    tables: dict[str, Any] = {subject: {} for subject in subjects}
    for key, value in {**given, **stated}.items():
        subject, _, option = key.partition(".")
        if subject not in subjects or not option:
            raise InputError(f"--read {key}: write the file's kind, a dot and a key. {suggest(subject, subjects)}")
        name, _, inner = option.partition(".")
        table = tables[subject]
        if inner or isinstance(value, dict):
            earlier = table.get(name, {})
            value = (earlier if isinstance(earlier, dict) else {}) | ({inner: value} if inner else value)
        table[name] = value.split(",") if name == "columns" and isinstance(value, str) else value
    return {subject: Meaning.of_command(subject, table) for subject, table in tables.items()}


def option_value(text: str) -> Any:
    """A number, boolean, list or table as TOML writes it, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def option_values(text: str) -> list[Any]:
    """Values between commas, which may be tables or lists with commas of their own."""
    parts = []
    pending = ""
    for piece in text.split(","):
        pending += piece
        if pending.count("{") + pending.count("[") > pending.count("}") + pending.count("]"):
            pending += ","
        else:
            parts.append(pending.strip())
            pending = ""
    return [option_value(part) for part in [*parts, pending] if part]


def parse_channel(text: str | None) -> Any:
    channels = {None: None, "a": 0, "b": 1, "mix": "mix"}
    if (key := text and text.lower()) not in channels:
        raise InputError(f"--channel {text}: choose A (the first), B or mix.")
    return channels[key]


def data_folders(items: Sequence[str] | None) -> dict[str, str]:
    return pairs(items, "--data CORPUS=DIR")
