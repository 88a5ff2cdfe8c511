"""A table as aligned characters.

Rich's own tables have no headings across columns and shorten cells to fit, so the aligned is done here: intervals go
beside their values if there is room, else below them, and a table that is still too wide is cut between columns.
"""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from evalkit.report.table import Cell, Column, ResultTable
from evalkit.text import printable

GAP = "  "
LABEL_SHARE = 0.4
"""A label wider than this share of the room takes a line of its own, and leaves the numbers theirs."""
_TONES = {"": "", "best": "bold", "better": "bold green", "worse": "bold red"}


def alignments(table: ResultTable, room: int) -> list[list[Aligned]]:
    """The ways to fit a table into this many characters, each as its pieces, the best first."""

    def pieces(stacked: bool, tight: bool) -> list[Aligned]:
        parts = table.split(lambda part: Aligned(part, room, stacked, tight).width <= room)
        return [Aligned(part, room, stacked, tight) for part in parts]

    ways = [pieces(stacked, tight) for stacked in (False, True) for tight in (False, True)]
    return sorted(ways, key=lambda way: (any(aligned.width > room for aligned in way), len(way)))


class Aligned:
    """`stacked` puts intervals below their values, and `tight` lets the last label's heading overhang its column."""

    def __init__(self, table: ResultTable, room: int, stacked: bool, tight: bool) -> None:
        self.table = table
        self.stacked = stacked
        self.indent = GAP if table.section_heading else ""
        headings = (*table.label_headings[:-1], "") if tight else table.label_headings
        sizes = (map(width_of, column) for column in zip(headings, *(line.labels for line in table.lines), strict=True))
        self.label_widths = [max((n for n in column if n <= room * LABEL_SHARE), default=0) for column in sizes]
        self.part_widths: dict[Column, list[int]] = {}
        self.widths: dict[Column, int] = {}
        for column in table.columns:
            cells = [line.cell(column) for line in table.lines]
            parts = [max(map(len, part)) for part in zip(*map(self._parts, cells), strict=True)]
            below = max(len(cell.compact) for cell in cells) if stacked else 0
            self.part_widths[column] = parts
            self.widths[column] = max(sum(size + 1 for size in parts if size) - 1, below, width_of(column.heading))
        for name, columns in table.groups.items():
            self.widths[columns[-1]] += max(0, width_of(name) - self._span(columns))
        self.margin = len(self.indent) + sum(self.label_widths) + len(GAP) * (len(self.label_widths) - 1)
        self.width = self.margin + len(GAP) + self._span(table.columns)

    @property
    def height(self) -> int:
        return len(self.table.lines) * (2 if self.stacked else 1)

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
                yield Text.assemble((printable(section), "bold cyan"), (f"{GAP}{remark}" if remark else "", "dim"))
            for line in lines:
                yield from self._labelled(line.labels, [self._cell(line.cell(c), c) for c in table.columns])
                if self.stacked and any(line.cell(column).interval for column in table.columns):
                    below = [self._placed(Text(line.cell(c).compact, "dim"), c) for c in table.columns]
                    yield self._join(self._blank(), below)
        yield Text(rule * self.width, "dim")

    def _parts(self, cell: Cell) -> tuple[str, str, str, str]:
        interval = cell.compact if cell.signed else cell.bracketed
        return cell.value, cell.spread, "" if self.stacked else interval, cell.p_value

    def _span(self, columns: Sequence[Column]) -> int:
        return sum(self.widths[column] + len(GAP) for column in columns) - len(GAP)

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
        start = Text(self.indent, style)
        edge = len(self.indent) - len(GAP)
        for number, (label, width) in enumerate(zip(labels, self.label_widths, strict=True)):
            start.append((GAP if number else "") + printable(label))
            edge += len(GAP) + width
            if start.cell_len > edge:
                yield start
                start = Text("", style)
            start.pad_right(edge - start.cell_len)
        yield self._join(start, cells)

    @staticmethod
    def _join(start: Text, cells: list[Text]) -> Text:
        line = Text(GAP).join([start, *cells])
        line.rstrip()
        return line


def width_of(text: str) -> int:
    return cell_len(printable(text))


def _centered(text: Text, width: int, fill: str) -> Text:
    spare = max(0, width - text.cell_len)
    return Text.assemble((fill * (spare - spare // 2), "dim"), text, (fill * (spare // 2), "dim"))
