"""The application, and how a function becomes one of its commands."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from evalkit.version import __version__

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
