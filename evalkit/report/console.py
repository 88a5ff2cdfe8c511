"""Results for a terminal."""

from collections.abc import Iterator
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evalkit.report.aligned import GAP, LABEL_SHARE, Aligned, alignments, width_of
from evalkit.report.table import Listing, ResultTable, Summary
from evalkit.text import printable

# So that the main figures stay on the screen: the most lines of a minor table, and of one that is given in pieces.
_FEW_LINES = 8
_FEW_LINES_IN_PIECES = 4
_ELSEWHERE = "report.html or --table markdown"


def terminal_text(summary: Summary, console: Console) -> Text:
    """The verdict comes last, where the screen stops."""
    tables = [table for table in summary.tables if not table.minor or len(table.lines) <= _FEW_LINES]
    blocks = [[*_table(table, console)] for table in tables] + [[*_listing(one, console)] for one in summary.listings]
    if left := [table.title for table in summary.tables if table not in tables]:
        blocks.append([*_wrapped(f"Also in {_ELSEWHERE}: {'; '.join(left).lower()}.", console, style="dim")])
    if summary.notes:
        blocks.append([line for note in summary.notes for line in _wrapped(note, console, "Note: ", "yellow")])
    if summary.verdict:
        blocks.append([line for sentence in summary.verdict for line in _wrapped(sentence, console, style="bold")])
    return Text("\n\n").join(Text("\n").join(block) for block in blocks)


def _table(table: ResultTable, console: Console) -> Iterator[Text]:
    if table.title:
        yield Text(printable(table.title), "bold")
    ways = alignments(table, console.width)
    pieces = ways[0]
    caption = table.caption
    if len(pieces) > 1 and sum(aligned.height for aligned in pieces) > _FEW_LINES_IN_PIECES and table.bare() != table:
        pieces = _brief(table, [way[0] for way in ways], console.width)
        caption += f" All intervals: {_ELSEWHERE}."
    for number, aligned in enumerate(pieces):
        if number:
            yield Text()
        yield from aligned.lines("-" if console.options.ascii_only else "─")
    yield from _wrapped(caption, console, style="dim")


def _brief(table: ResultTable, starts: list[Aligned], room: int) -> list[Aligned]:
    """The first metrics in full, at least two if they fit, and then the others' values alone."""

    def rank(aligned: Aligned) -> tuple[bool, bool, int, int]:
        metrics = len({column.heading for column in aligned.table.columns})
        return aligned.width > room, metrics < 2, aligned.height, -metrics

    first = min(starts, key=rank)
    rest = table.only([column for column in table.columns if column not in first.table.columns])
    return [first, *alignments(replace(rest.bare(), remarks={}), room)[0]]


def _listing(listing: Listing, console: Console) -> Iterator[Text]:
    yield Text(listing.title, "bold")
    sizes = [width_of(label) for label, _ in listing.entries]
    width = max((size for size in sizes if size <= console.width * LABEL_SHARE), default=2)
    for label, text in listing.entries:
        if width_of(label) > width:
            yield from _wrapped(label, console, GAP)
            label = ""
        yield from _wrapped(text, console, GAP + printable(label) + " " * (width - width_of(label)) + GAP)


def _wrapped(text: str, console: Console, lead: str = "", style: str = "") -> Iterator[Text]:
    """Lines that hang under the end of `lead`. They break only at spaces, so that names and numbers stay whole."""
    line = lead
    margin = cell_len(lead)
    for number, word in enumerate(printable(text).split(" ")):
        if number and cell_len(line) + 1 + cell_len(word) > console.width:
            yield Text(line, style)
            line = " " * margin + word
        else:
            line += f" {word}" if number else word
    if line:
        yield Text(line, style)
