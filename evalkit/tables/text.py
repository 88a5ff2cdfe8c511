"""The one reader of lists. It works a block at a time, so memory follows the table and not the file."""

import itertools
from collections.abc import Collection
from pathlib import Path

import polars as pl

from evalkit.errors import InputError
from evalkit.tables.cells import plain_rows, repeated_rows, rows_of, split_lines
from evalkit.tables.containers import WORKBOOK, format_of, read_arrays
from evalkit.tables.layout import find_layout
from evalkit.tables.meaning import UNSTATED, Meaning
from evalkit.tables.passages import IS_COMMENT, TEXT, lines_of, read_passages
from evalkit.tables.records import array_table, json_table
from evalkit.tables.table import Table

_HEAD_LINES = 100
_JSON_START = r'^\s*(\[\s*)?(\{\s*("|$)|\[\s*$)'


def read_table(
    path: Path,
    names: Collection[str] = (),
    *,
    separator: str | None = None,
    meaning: Meaning = UNSTATED,
    headed: bool = False,
) -> Table:
    """Read text split by tabs, semicolons, commas or spaces; JSON lines; a workbook; or a file of arrays.

    `names` are the words that its header may use: a line near the top with two of them (or one, if `headed`) is the
    header, and what is above it is a title. With no such line, columns are called "1", "2"...
    """
    repeats = any(name.endswith("...") for name in meaning.leading[-1:])
    return _read(path, names, separator, meaning, headed, len(meaning.leading) - 1 if repeats else 0)


def read_pairs(
    path: Path, names: Collection[str] = (), *, separator: str | None = None, meaning: Meaning = UNSTATED
) -> Table:
    """Read lines of any length, 'a b c', as the rows (a, b) and (a, c) of columns "1" and "2".

    A list with a header is read as by `read_table`.
    """
    return _read(path, names, separator, meaning, False, 0 if meaning.roles else 1)


def read_lines(path: Path) -> Table:
    """Read whole lines into the column "text", for formats that split them in their own way."""
    rows = pl.concat(lines_of(path, passage) for passage in read_passages(path)).filter(~IS_COMMENT)
    return _filled(Table(path, rows.select(TEXT.str.strip_chars()), rows["line"]))


def _read(
    path: Path, names: Collection[str], separator: str | None, meaning: Meaning, headed: bool, fixed: int
) -> Table:
    """With no header, each cell after the first `fixed` gives a row of its own. 0 keeps rows whole."""
    if (arrays := read_arrays(path)) is not None:
        return _filled(array_table(path, arrays, meaning)).meant(meaning)
    passages = read_passages(path, meaning)
    first = lines_of(path, next(passages), meaning)
    blocks = itertools.chain([first], (lines_of(path, passage, meaning) for passage in passages))
    like_json = first.head(_HEAD_LINES).filter(~IS_COMMENT)["text"].str.contains(_JSON_START)
    if like_json.head(1).any() or 2 * like_json.sum() > len(like_json):
        return _filled(json_table(path, pl.concat(blocks).filter(~IS_COMMENT).iter_rows())).meant(meaning)
    separator = "\t" if format_of(path) == WORKBOOK else meaning.separator or separator
    named = [name for name in meaning.roles.values() if not name.isdecimal()]
    header_words = () if meaning.leading else [*named, *names]
    layout = find_layout(path, _head(first), header_words, separator, headed or bool(named))
    if fixed and not layout.header_line:
        table = repeated_rows(path, layout, (split_lines(path, block, layout) for block in blocks), fixed)
        return _filled(table).meant(meaning)
    parts = [rows_of(path, first, layout)]
    parts += [plain_rows(each, layout) or rows_of(path, lines_of(path, each, meaning), layout) for each in passages]
    cells, lines = pl.concat(part.cells for part in parts), pl.concat([part.lines for part in parts])
    return _filled(Table(path, cells, lines, layout.header_line > 0, layout.separator)).meant(meaning)


def _head(block: pl.DataFrame) -> list[tuple[int, str]]:
    """The first lines. Of each run of comments only the last can matter, as a header."""
    comment = IS_COMMENT.cast(pl.Int32)
    return block.filter(comment + comment.shift(-1, fill_value=0) < 2).head(_HEAD_LINES).rows()


def _filled(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.path}: the list is empty{', but for its header' if table.has_header else ''}.")
    return table
