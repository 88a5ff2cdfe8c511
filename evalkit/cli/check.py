"""evalkit check."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import AllowCommands, Conditions, DataFolders, ProtocolName
from evalkit.cli.parsing import data_folders
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.protocol.inventory import Size


@command
def check(
    protocol: ProtocolName,
    data: DataFolders = None,
    condition: Conditions = None,
    allow_commands: AllowCommands = False,
    lists_only: Annotated[bool, typer.Option("--lists-only", help="Open no audio, as with stored vectors.")] = False,
) -> None:
    """Count a protocol's speakers, hours and trials, and list all of its problems."""
    from evalkit.protocol import load_protocol
    from evalkit.protocol.checks import refuse
    from evalkit.protocol.inventory import take_inventory

    folders = data_folders(data)
    loaded = load_protocol(protocol, data=folders, conditions=condition or (), allow_commands=allow_commands)
    inventory = take_inventory(loaded, read_files=not lists_only)
    partition = f", a background model per {loaded.partition}" if loaded.partition else ""
    print(printable(f"{loaded.name}: {loaded.sample_rate} Hz{partition}"))
    print(loaded.cost.caption, end="\n\n")
    _print_sizes(["Set", "Speakers", "Recordings", "Hours"], inventory.sets)
    _print_sizes(
        ["Condition", "Speakers", "Recordings", "Hours", "Models", "Targets", "Non-targets"], inventory.conditions
    )
    for note in inventory.notes:
        print(printable(f"Note: {note}"), flush=True)
    refuse(str(loaded.path), inventory.problems)
    print("No problems found in the lists. No audio was opened." if lists_only else "No problems found.")


def _print_sizes(headings: Sequence[str], sizes: Sequence[Size]) -> None:
    from evalkit.cli.printing import print_table

    rows = [(name, *map(_number, values[: len(headings) - 1])) for name, *values in map(astuple, sizes)]
    if rows:
        print_table(headings, rows, numbers=headings[1:])


def _number(value: float | None) -> str:
    if value is None:
        return "?"
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
