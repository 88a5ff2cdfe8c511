"""Results for a terminal.

Rich's own tables have no headings across columns and shorten cells to fit, so the layout is done here: intervals go
beside their values if there is room, else below them, and a table that is still too wide is cut between columns.
"""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evalkit.report.table import Cell, Column, Listing, Summary, Table
from evalkit.report.text import printable

_GAP = "  "
_TONES = {"": "", "best": "bold", "better": "bold green", "worse": "bold red"}


def terminal_text(summary: Summary, console: Console) -> Text:
    blocks = [[*_table(table, console)] for table in summary.tables]
    blocks += [[*_listing(listing, console)] for listing in summary.listings]
    if summary.notes:
        blocks.append([line for note in summary.notes for line in _wrapped(note, console, "Note: ", "yellow")])
    return Text("\n\n").join(Text("\n").join(block) for block in blocks)


def arrange(table: Table, width: int) -> list["Grid"]:
    """The fewest pieces that fit this many characters, with intervals beside their values unless that takes more."""

    def pieces(stacked: bool) -> list[Grid]:
        return [Grid(part, stacked, width) for part in table.split(lambda t: Grid(t, stacked, width).width <= width)]

    return min(pieces(False), pieces(True), key=lambda grids: (any(g.width > width for g in grids), len(grids)))


class Grid:
    """A table's characters, measured and aligned."""

    def __init__(self, table: Table, stacked: bool, room: int) -> None:
        self.table, self.stacked = table, stacked
        self.indent = _GAP if table.section_heading else ""
        labels = zip(table.label_headings, *(line.labels for line in table.lines), strict=True)
        # A very long name takes a line of its own, and leaves the numbers their room.
        sizes = ([cell_len(printable(label)) for label in column] for column in labels)
        self.label_widths = [max((size for size in column if size <= room * 0.4), default=0) for column in sizes]
        self.part_widths: dict[Column, list[int]] = {}
        self.widths: dict[Column, int] = {}
        for column in table.columns:
            cells = [line.cell(column) for line in table.lines]
            parts = [max(map(len, part)) for part in zip(*map(self._parts, cells), strict=True)]
            below = max(len(cell.compact) for cell in cells) if stacked else 0
            self.part_widths[column] = parts
            self.widths[column] = max(sum(size + 1 for size in parts if size) - 1, below, _size(column.heading))
        for name, columns in table.groups.items():
            self.widths[columns[-1]] += max(0, _size(name) - self._span(columns))
        self.margin = len(self.indent) + sum(self.label_widths) + len(_GAP) * (len(self.label_widths) - 1)
        self.width = self.margin + len(_GAP) + self._span(table.columns)

    def lines(self, rule: str) -> Iterator[Text]:
        table = self.table
        if table.groups:
            titles = [(f" {printable(name)} ", self._span(columns)) for name, columns in table.groups.items()]
            yield self._join(self._blank(), [_centered(Text(title, "bold"), span, rule) for title, span in titles])
        headings = [self._placed(Text(printable(column.heading), "bold"), column) for column in table.columns]
        yield from self._labelled(table.label_headings, headings, "bold")
        yield Text(rule * self.width, "dim")
        for section, lines in table.sections.items():
            if section:
                remark = table.remarks.get(section)
                yield Text.assemble((printable(section), "bold cyan"), (f"{_GAP}{remark}" if remark else "", "dim"))
            for line in lines:
                yield from self._labelled(line.labels, [self._cell(line.cell(c), c) for c in table.columns])
                if self.stacked and any(line.cell(column).interval for column in table.columns):
                    below = [self._placed(Text(line.cell(c).compact, "dim"), c) for c in table.columns]
                    yield self._join(self._blank(), below)
        yield Text(rule * self.width, "dim")

    def _parts(self, cell: Cell) -> tuple[str, str, str, str]:
        return cell.value, cell.spread, "" if self.stacked else cell.bracketed, cell.p_value

    def _span(self, columns: Sequence[Column]) -> int:
        return sum(self.widths[column] + len(_GAP) for column in columns) - len(_GAP)

    def _cell(self, cell: Cell, column: Column) -> Text:
        sizes = self.part_widths[column]
        value, *rest = self._parts(cell)
        parts = [Text(value.rjust(sizes[0]), _TONES[cell.tone])]
        styles = ("", "dim", _TONES[cell.tone])
        parts += [Text(p.ljust(size), style) for p, size, style in zip(rest, sizes[1:], styles, strict=True) if size]
        return self._placed(Text(" ").join(parts), column)

    def _placed(self, text: Text, column: Column) -> Text:
        return _centered(text, self.widths[column], " ")

    def _blank(self) -> Text:
        return Text(" " * self.margin)

    def _labelled(self, labels: Sequence[str], cells: list[Text], style: str = "") -> Iterator[Text]:
        start, edge = Text(self.indent, style), len(self.indent) - len(_GAP)
        for number, (label, width) in enumerate(zip(labels, self.label_widths, strict=True)):
            start.append(_GAP * bool(number) + printable(label))
            edge += len(_GAP) + width
            if start.cell_len > edge:
                yield start
                start = Text("", style)
            start.pad_right(edge - start.cell_len)
        yield self._join(start, cells)

    @staticmethod
    def _join(start: Text, cells: list[Text]) -> Text:
        line = Text(_GAP).join([start, *cells])
        line.rstrip()
        return line


def _size(text: str) -> int:
    return cell_len(printable(text))


def _centered(text: Text, width: int, fill: str) -> Text:
    spare = max(0, width - text.cell_len)
    return Text.assemble((fill * (spare - spare // 2), "dim"), text, (fill * (spare // 2), "dim"))


def _table(table: Table, console: Console) -> Iterator[Text]:
    if table.title:
        yield Text(printable(table.title), "bold")
    for number, grid in enumerate(arrange(table, console.width)):
        if number:
            yield Text()
        yield from grid.lines("-" if console.options.ascii_only else "─")
    yield from _wrapped(table.caption, console, style="dim")


def _listing(listing: Listing, console: Console) -> Iterator[Text]:
    yield Text(listing.title, "bold")
    width = max((size for label, _ in listing.entries if (size := _size(label)) <= console.width * 0.4), default=2)
    for label, text in listing.entries:
        if _size(label) > width:
            yield from _wrapped(label, console, _GAP)
            label = ""
        yield from _wrapped(text, console, _GAP + printable(label) + " " * (width - _size(label)) + _GAP)


def _wrapped(text: str, console: Console, lead: str = "", style: str = "") -> Iterator[Text]:
    """Lines that hang under the end of `lead`. They break only at spaces, so that names and numbers stay whole."""
    line, margin = lead, cell_len(lead)
    for number, word in enumerate(printable(text).split(" ")):
        if number and cell_len(line) + 1 + cell_len(word) > console.width:
            yield Text(line, style)
            line = " " * margin + word
        else:
            line += " " * bool(number) + word
    if line:
        yield Text(line, style)
