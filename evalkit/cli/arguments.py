"""Command-line options that several commands share, in groups that a command takes as one parameter."""

import inspect
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalkit.errors import InputError, suggest
from evalkit.version import __version__

if TYPE_CHECKING:
    from evalkit.tables import Meaning

COST_HELP = "A preset such as sre08, evalita or voxsrc, or p_target=P,c_miss=C,c_fa=C[,normalize=true]."

Names = list[str] | None
ProtocolName = Annotated[str, typer.Argument(metavar="PROTOCOL", help="A built-in name or a file.")]
DataFolders = Annotated[Names, typer.Option("--data", metavar="CORPUS=DIR", help="Where a corpus is.")]
AllowCommands = Annotated[bool, typer.Option("--allow-commands", help="Run the shell commands in the lists.")]
CacheFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="By default $EVALKIT_CACHE, or the user's.")]
Reads = Annotated[
    Names, typer.Option("--read", metavar="FILE.KEY=VALUE", help="Say what a file means, as in key.columns.label=6.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of all that is random.")]
app = typer.Typer(
    help="Speaker-verification evaluation: run a protocol, compare systems.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evalkit {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Adds a command, with --plugin. Each parameter that is a dataclass stands for the options that are its fields."""
    own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}
    shown = [each for each in own if each.name not in groups]
    shown += [each for group in (*groups.values(), _Plugins) for each in inspect.signature(group).parameters.values()]

    @wraps(function)
    def with_groups(plugin: list[Path] | None, **values: Any) -> None:
        from evalkit.components.registry import installed

        for file in plugin or []:
            installed().load_file(file)
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        function(**values)

    with_groups.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])  # type: ignore[attr-defined]
    with_groups.__annotations__ = {each.name: each.annotation for each in shown}
    app.command(function.__name__.strip("_").replace("_", "-"))(with_groups)
    return function


@dataclass(frozen=True)
class _Plugins:
    plugin: Annotated[list[Path] | None, typer.Option(metavar="FILE.py", help="Load this file's components.")] = None


@dataclass(frozen=True)
class Training:
    """What `run` and `export` share."""

    data: DataFolders = None
    changes: Annotated[
        Names, typer.Option("--set", metavar="KEY=VALUE", help="Change an option anywhere, as in ubm.components=64.")
    ] = None
    no_speech: Annotated[
        str, typer.Option(metavar="refuse|neutral", help="For enrolments and tests with no speech: neutral scores 0.")
    ] = "refuse"
    allow_commands: AllowCommands = False
    cache: CacheFolder = None
    jobs: Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="Threads; by default all CPUs.")] = None

    def arguments(self) -> dict[str, Any]:
        changes = pairs(self.changes, "--set KEY=VALUE")
        values = dict(vars(self), data=pairs(self.data, "--data CORPUS=DIR"))
        del values["changes"]
        return values | {"settings": {key: option_value(text) for key, text in changes.items()}}


def pairs(items: Sequence[str] | None, form: str) -> dict[str, str]:
    """The values of a repeated option of a form such as '--data CORPUS=DIR'."""
    found = {}
    for item in items or []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value or key in found:
            raise InputError(f"'{item}': write {form}, with each name once.")
        found[key] = value
    return found


def meanings_of(reads: Names, subjects: Sequence[str], given: Mapping[str, Any] = {}) -> "dict[str, Meaning]":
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
    parts, pending = [], ""
    for piece in text.split(","):
        pending += piece
        if pending.count("{") + pending.count("[") > pending.count("}") + pending.count("]"):
            pending += ","
        else:
            parts.append(pending.strip())
            pending = ""
    return [option_value(part) for part in [*parts, pending] if part]
