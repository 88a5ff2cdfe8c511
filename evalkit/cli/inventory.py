"""Commands that show what is installed and what is stored."""

import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.arguments import CacheFolder, command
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


def summary(entry: "Registered") -> str:
    return inspect.cleandoc(entry.item.__doc__ or "")


def option_rows(entry: "Registered") -> list[tuple[str, str, str]]:
    """Each option's name, default (as a system file writes it) and meaning, with its choices."""
    from typing import Literal, get_args, get_origin

    rows, help_lines = [], entry.item.help_lines()
    for option, field in entry.item.model_fields.items():
        default = "required" if field.is_required() else field.get_default(call_default_factory=True)
        shown = default if field.is_required() else "none" if default is None else json.dumps(default, default=str)
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        one_of = f" One of {', '.join(map(json.dumps, choices))}." if choices else ""
        rows.append((field.alias or option, shown, help_lines[option] + one_of))
    return rows


@command
def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Remove entries, but none that a run is using.")] = False,
    keep: Annotated[str | None, typer.Option(metavar="SIZE", help="Prune only down to this, such as 20GB.")] = None,
    cache: CacheFolder = None,
) -> None:
    """Show the size and the limit of the cache, or prune it, least recently used entries first."""
    from collections import Counter

    from rich.filesize import decimal

    from evalkit.cli.printing import print_table
    from evalkit.engine.cache import LIMIT_VARIABLE, Cache, parse_size

    store = Cache(cache)
    if prune or keep:
        print(f"Freed {decimal(store.prune(parse_size(keep or '0', '--keep ')))}.")
    files, sizes = Counter[str](), Counter[str]()
    for file in store.files():
        for kind in (file.kind, "total"):
            files[kind] += 1
            sizes[kind] += file.size
    print(f"{store.folder}{'' if files else ' is empty.'}")
    if files:
        kinds = sorted(files, key=lambda kind: (kind == "total", -sizes[kind]))
        print_table(("Step", "Files", "Size"), [(kind, f"{files[kind]:,}", decimal(sizes[kind])) for kind in kinds])
    if (limit := store.limit(sizes["total"])) < float("inf"):
        print(f"Each run prunes it to {decimal(int(limit))}, but spares what it used. {LIMIT_VARIABLE} changes that.")
