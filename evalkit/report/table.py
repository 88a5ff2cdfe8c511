"""What every renderer draws. All text is plain here: each renderer escapes it in its own way."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple, Self


@dataclass(frozen=True)
class Cell:
    value: str = ""
    spread: str = ""
    interval: tuple[str, str] | None = None
    p_value: str = ""
    tone: Literal["", "best", "better", "worse"] = ""

    @property
    def bracketed(self) -> str:
        return f"[{self.interval[0]}, {self.interval[1]}]" if self.interval else ""

    @property
    def signed(self) -> bool:
        return bool(self.interval and self.interval[0].startswith(("+", "-")))

    @property
    def compact(self) -> str:
        """The interval in the least room, as in '.015-.040'. Between signed numbers a dash would read as a sign."""
        if not self.interval:
            return ""
        low, high = self.interval
        if all(re.fullmatch(r"[+-]?0\.\d{3,}", end) for end in self.interval):
            low, high = low.replace("0.", "."), high.replace("0.", ".")
        return f"[{low},{high}]" if self.signed else f"{low}\N{EN DASH}{high}"

    def bare(self) -> Self:
        """Without its interval, and with only the star of its p-value."""
        return replace(self, interval=None, p_value="*" if self.p_value.endswith("*") else "")


class Column(NamedTuple):
    heading: str
    group: str = ""
    """A heading above this column and its like neighbours."""


class Line(NamedTuple):
    section: str
    labels: tuple[str, ...]
    cells: dict[Column, Cell]

    def cell(self, column: Column) -> Cell:
        return self.cells.get(column, Cell())


@dataclass(frozen=True)
class ResultTable:
    title: str
    section_heading: str
    """Empty where the lines are not in sections."""
    label_headings: tuple[str, ...]
    columns: list[Column]
    lines: list[Line]
    remarks: dict[str, str] = field(default_factory=dict)
    """A few words on each section."""
    caption: str = ""
    minor: bool = False
    """Whether a terminal leaves it out when it is long."""

    @property
    def sections(self) -> dict[str, list[Line]]:
        """Labels that only repeat the line above are blank."""
        sections: dict[str, list[Line]] = {}
        above: dict[str, tuple[str, ...]] = {}
        for line in self.lines:
            repeats = len(line.labels) > 1 and above.get(line.section, ())[:1] == line.labels[:1]
            above[line.section] = line.labels
            shown = line._replace(labels=("", *line.labels[1:])) if repeats else line
            sections.setdefault(line.section, []).append(shown)
        return sections

    @property
    def groups(self) -> dict[str, list[Column]]:
        """Empty where no column has a group."""
        names = dict.fromkeys(column.group for column in self.columns if column.group)
        return {name: [column for column in self.columns if column.group == name] for name in names}

    @property
    def bold_note(self) -> str:
        """For outputs that are sure to show bold type."""
        tones = {cell.tone for line in self.lines for cell in line.cells.values()}
        return "Bold: the best value, whether or not by a significant margin." if "best" in tones else ""

    def only(self, columns: Collection[Column]) -> Self:
        """These columns, and the lines that have something in them."""
        lines = [line for line in self.lines if any(column in line.cells for column in columns)]
        return replace(self, columns=[column for column in self.columns if column in columns], lines=lines)

    def bare(self) -> Self:
        lines = [line._replace(cells={at: cell.bare() for at, cell in line.cells.items()}) for line in self.lines]
        return replace(self, lines=lines)

    def split(self, fits: Callable[[Self], bool]) -> list[Self]:
        """The fewest tables that each fit, or hold one column. Columns with one heading stay together if they can."""
        units: list[list[Column]] = []
        for heading in dict.fromkeys(column.heading for column in self.columns):
            alike = [column for column in self.columns if column.heading == heading]
            units += [alike] if fits(self.only(alike)) else [[column] for column in alike]
        for size in dict.fromkeys(math.ceil(len(units) / count) for count in range(1, len(units) + 1)):
            parts = [self.only([*chain(*units[start : start + size])]) for start in range(0, len(units), size)]
            if size == 1 or all(map(fits, parts)):
                return parts
        return []


class Listing(NamedTuple):
    title: str
    entries: list[tuple[str, str]]


class Summary(NamedTuple):
    tables: list[ResultTable]
    """The main one comes first."""
    listings: list[Listing]
    notes: list[str]
    verdict: Sequence[str] = ()
