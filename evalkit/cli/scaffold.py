"""evalkit new-plugin."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.app import command

_KINDS = "backend, scorer, transform, normalizer, ubm, features, vad, audio, augment, fuser, metric or reader."


@command
def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Of the component and its system, as in my-backend.")],
    kind: Annotated[str, typer.Option("--kind", metavar="KIND", help=_KINDS)] = "backend",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The package's folder; by default NAME.")] = None,
) -> None:
    """Write an installable plugin with a working example and a test."""
    from evalkit.scaffold import Plugin
    from evalkit.text import printable

    plugin = Plugin(name, kind)
    folder = out or Path(name)
    files = plugin.write(folder)
    # Pip takes a bare word for a name on PyPI.
    place = printable(shlex.quote(str(folder) if folder.is_absolute() or folder == Path() else f"./{folder}"))
    print(f"Wrote the {kind} '{name}' to {place}:", f"{files[0]}  <- your code goes here", *files[1:], sep="\n  ")
    print("\nNext:", f"pip install -e {place} pytest", f"pytest {place}", "evalkit demo", plugin.command, sep="\n  ")
