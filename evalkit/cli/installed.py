"""evalkit plugins and show."""

import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.app import command
from evalkit.errors import InputError, suggest

if TYPE_CHECKING:
    from evalkit.components.registry import Registered


@command
def plugins() -> None:
    """List every component, system and protocol, with its origin."""
    from itertools import groupby

    from evalkit.cli.printing import print_table
    from evalkit.components.hooks import COMPONENT_HOOKS, FILE_HOOKS
    from evalkit.components.registry import installed

    kinds = [*FILE_HOOKS.values(), *(base.kind for base in COMPONENT_HOOKS.values())]
    entries = sorted(installed().entries.values(), key=lambda entry: (kinds.index(entry.kind), entry.origin))
    rows = [
        (kind, ", ".join(entry.name for entry in group), origin)
        for (kind, origin), group in groupby(entries, lambda entry: (entry.kind, entry.origin))
    ]
    print_table(("Kind", "Names", "Origin"), rows)
    print("`evalkit show NAME` prints a file, or a component's options.")


@command
def show(name: Annotated[str, typer.Argument(help="A system, model, protocol or component; or KIND:NAME.")]) -> None:
    """Print a system's or protocol's file, to copy, or a component's options."""
    from evalkit.cli.printing import print_table
    from evalkit.components.registry import installed
    from evalkit.recipes import short_form

    entries = installed().entries.values()
    found = [entry for entry in entries if entry.is_called(name)]
    if not found and short_form(name, Path.cwd()):
        print(system_file(name), end="")
        return
    if not found:
        raise InputError(f"nothing is called '{name}'. {suggest(name, {entry.name for entry in entries})}")
    if files := [entry for entry in found if isinstance(entry.item, Path)]:
        print(files[0].item.read_text(encoding="utf-8"), end="")
        for other in found:
            if other is not files[0]:
                typer.echo(f"For the {other.kind} of that name: evalkit show {other.kind}:{other.name}", err=True)
        return
    for entry in found:
        print(f"{entry.name} ({entry.kind}, from {entry.origin})\n{summary(entry)}\n")
        if rows := option_rows(entry):
            print_table(("Option", "Default", "Meaning"), rows)


def system_file(model: str) -> str:
    """What a model is short for, with its front end and all that the backend has settled."""
    import tomli_w

    from evalkit.components.registry import describe
    from evalkit.system import SystemFile

    file = SystemFile.load(model)
    (chain,) = file.configure().chains
    table = dict(file.table)
    for component in filter(None, (chain.features, chain.backend)):
        table[component.kind] = {option: value for option, value in describe(component).items() if value is not None}
    return tomli_w.dumps(table)


def summary(entry: Registered) -> str:
    return inspect.cleandoc(entry.item.__doc__ or "")


def option_rows(entry: Registered) -> list[tuple[str, str, str]]:
    """Each option's name, default (as a system file writes it) and meaning, with its choices."""
    from typing import Literal, get_args, get_origin

    from evalkit.options import declared_type

    rows = []
    help_lines = entry.item.help_lines()
    for option, field in entry.item.model_fields.items():
        if field.is_required():
            shown = "required"
        else:
            default = field.get_default(call_default_factory=True)
            shown = "none" if default is None else json.dumps(default, default=str)
        declared = declared_type(field)
        choices = get_args(declared) if get_origin(declared) is Literal else ()
        one_of = f" One of {', '.join(map(json.dumps, choices))}." if choices else ""
        rows.append((field.alias or option, shown, help_lines[option] + one_of))
    return rows
