"""Plain tables, for commands that show something other than results."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from evalkit.text import printable


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[str] = ()) -> None:
    """The columns named in `numbers` are set to the right, and never wrap."""
    columns = [
        Column(heading, justify="right", no_wrap=True) if heading in numbers else Column(heading, overflow="fold")
        for heading in headings
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table, "")
