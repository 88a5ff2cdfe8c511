"""Command-line options that several commands share."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalkit.errors import InputError

if TYPE_CHECKING:
    from evalkit.components.registry import Registry

ProtocolName = Annotated[str, typer.Argument(metavar="PROTOCOL", help="A built-in name or a file.")]
DataFolders = Annotated[list[str] | None, typer.Option("--data", metavar="CORPUS=DIR", help="Where a corpus is.")]
AllowCommands = Annotated[bool, typer.Option("--allow-commands", help="Run the shell commands in the lists.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change an option wherever it exists, as in ubm.components=64."),
]
NoSpeech = Annotated[
    str, typer.Option(metavar="refuse|neutral", help="For enrolments and tests with no speech: neutral scores 0.")
]
PluginFiles = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load the components in this file.")
]
CacheFolder = Annotated[
    Path | None, typer.Option("--cache", metavar="DIR", help="By default $EVALKIT_CACHE, or the user's cache folder.")
]
Jobs = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="Threads; by default, all usable CPUs.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of training, subsets and the bootstrap.")]


def load_plugins(files: Sequence[Path] | None) -> "Registry":
    from evalkit.components.registry import installed

    for file in files or []:
        installed().load_file(file)
    return installed()


def pairs(items: Sequence[str] | None, form: str) -> dict[str, str]:
    """The values of a repeated option of a form such as '--data CORPUS=DIR'."""
    found = {}
    for item in items or []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value or key in found:
            raise InputError(f"'{item}': write {form}, with each name once.")
        found[key] = value
    return found


def option_value(text: str) -> Any:
    """A number, boolean, list or table as TOML writes it, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def option_values(text: str) -> list[Any]:
    """Values between commas, which may be tables or lists with commas of their own."""
    parts, pending = [], ""
    for piece in text.split(","):
        pending += piece
        if pending.count("{") + pending.count("[") > pending.count("}") + pending.count("]"):
            pending += ","
        else:
            parts.append(pending.strip())
            pending = ""
    return [option_value(part) for part in [*parts, pending] if part]


def settings_from(changes: Sequence[str] | None) -> dict[str, Any]:
    return {key: option_value(text) for key, text in pairs(changes, "--set KEY=VALUE").items()}
