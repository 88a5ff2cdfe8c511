"""The one reader of text lists. It works a block at a time, so memory follows the table and not the file."""

import gzip
import itertools
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from evalkit import limits
from evalkit.errors import InputError
from evalkit.tables.layout import SPACES, Layout, cell_pattern, find_layout
from evalkit.tables.table import Table

_BLOCK_CHARACTERS = 8_000_000
_HEAD_LINES = 100
_TEXT, _LINE, _CELLS = pl.col("text"), pl.col("line"), pl.col("cells")
_IS_COMMENT = _TEXT.str.strip_chars_start().str.starts_with("#")


def read_table(path: Path, names: Collection[str] = (), *, separator: str | None = None) -> Table:
    """Read a list split by tabs, semicolons, commas or spaces, gzipped if its name ends in .gz.

    `names` are the words that its header may use: a line near the top with two of them is the header, and what
    is above it is a title. With no such line, columns are called "1", "2"...
    """
    return _table(path, *_open(path, names, separator))


def read_pairs(path: Path, names: Collection[str] = (), *, separator: str | None = None) -> Table:
    """Read lines of any length, 'a b c', as the rows (a, b) and (a, c) of columns "1" and "2".

    A list with a header is read as by `read_table`.
    """
    layout, blocks = _open(path, names, separator)
    if layout.header_line:
        return _table(path, layout, blocks)
    rows = pl.concat(blocks).select("line", first=_CELLS.list.first(), rest=_CELLS.list.slice(1))
    _refuse(path, rows.filter(pl.col("rest").list.join("") == ""), "it has one id, and needs two or more.")
    rows = rows.explode("rest").select("line", _clean(pl.col("first")).alias("1"), _clean(pl.col("rest")).alias("2"))
    rows = rows.drop_nulls("2")
    return _filled(Table(path, rows.drop("line"), rows["line"], separator=layout.separator))


def read_lines(path: Path) -> Table:
    """Read whole lines into the column "text", for formats that split them in their own way."""
    rows = pl.concat(_blocks(path)).filter(~_IS_COMMENT)
    return _filled(Table(path, rows.select(_TEXT.str.strip_chars()), rows["line"]))


def _table(path: Path, layout: Layout, blocks: Iterator[pl.DataFrame]) -> Table:
    parts = [(_columns(path, block, layout), block["line"]) for block in blocks]
    cells, lines = pl.concat(part[0] for part in parts), pl.concat([part[1] for part in parts])
    return _filled(Table(path, cells, lines, layout.header_line > 0, layout.separator))


def _filled(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.path}: the list is empty{', but for its header' if table.has_header else ''}.")
    return table


def _open(path: Path, names: Collection[str], separator: str | None) -> tuple[Layout, Iterator[pl.DataFrame]]:
    """The layout, and blocks of the rows below the header, each row a `line` and a list of `cells`."""
    blocks = _blocks(path)
    first = next(blocks)
    comment = _IS_COMMENT.cast(pl.Int32)
    # Of each run of comments only the last can matter, as a header.
    head = first.filter(comment + comment.shift(-1, fill_value=0) < 2).head(_HEAD_LINES)
    layout = find_layout(path, head.rows(), names, separator)
    return layout, (_split(path, block, layout) for block in itertools.chain([first], blocks))


def _blocks(path: Path) -> Iterator[pl.DataFrame]:
    """The lines that are not blank, as `line` and `text`, in at least one block."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    done = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while (text := file.read(_BLOCK_CHARACTERS) + file.readline(limits.LINE_BYTES + 1)) or not done:
                block = _numbered(path, text.removesuffix("\n"), done + 1)
                if done <= limits.LIST_ROWS // 8 < done + block.height:  # count the rest before it fills the memory
                    with opener(path, "rb") as raw:
                        _require_few_lines(path, raw)
                done += block.height
                yield block.filter(_TEXT.str.contains(r"\S"))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _require_few_lines(path: Path, file: Any) -> None:
    lines = 0
    while block := file.read(_BLOCK_CHARACTERS):
        lines += block.count(b"\n") or block.count(b"\r")
        if lines > limits.LIST_ROWS:
            raise InputError(f"{path}: it has over {limits.LIST_ROWS:,} lines, the limit. Split it.")


def _numbered(path: Path, text: str, first_line: int) -> pl.DataFrame:
    try:
        whole = pl.Series("text", [text.encode()]).cast(pl.String)
        bad = text.find("\0")
    except UnicodeEncodeError as error:
        bad = error.start
    if bad >= 0:
        line = first_line + text.count("\n", 0, bad)
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file with the UTF-8 encoding.")
    if not text.isascii():  # joined files keep a byte-order mark at each seam
        whole = whole.str.replace_all("[\ufeff\u200b]", "").str.normalize("NFC")
    block = whole.str.split("\n").explode().to_frame().with_row_index("line", first_line)
    too_long = block.filter(_TEXT.str.len_bytes() > limits.LINE_BYTES)
    _refuse(path, too_long, f"it is over {limits.LINE_BYTES:,} bytes long, the limit. Is this a list?")
    return block


def _split(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    block = block.filter(layout.header_line < _LINE)
    if block["text"].str.contains("#", literal=True).any():
        block = _without_comments(path, block, layout)
    if separator != SPACES:
        block = block.filter(_TEXT.str.contains(rf'[^\s"{separator}]'))
    if block["text"].str.contains('"', literal=True).any():
        return _split_quoted(path, block, separator)
    if separator == SPACES and block["text"].str.contains(r"^ | $|  |[\s&&[^ ]]").any():
        block = block.with_columns(_TEXT.str.strip_chars().str.replace_all(r"\s\s+|[\s&&[^ ]]", " "))
    return block.select("line", cells=_TEXT.str.split(separator))


def _split_quoted(path: Path, block: pl.DataFrame, separator: str) -> pl.DataFrame:
    cell = pl.element().str.strip_suffix(separator).str.strip_chars()
    block = block.select("line", cells=(_TEXT + separator).str.extract_all(cell_pattern(separator)).list.eval(cell))
    unclosed = block.filter(_CELLS.list.eval(pl.element().str.contains('^"([^"]|"")*$')).list.any())
    _refuse(path, unclosed, "a quote is not closed. Close it, and keep each row on one line.")
    inside = pl.element().str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
    return block.with_columns(_CELLS.list.eval(inside.fill_null(pl.element())))


def _without_comments(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    gaps = _TEXT.str.strip_chars_end(" ").str.count_matches(r"\s+" if layout.separator == SPACES else layout.separator)
    whole_row = gaps == len(layout.columns) - 1
    unclear = block.filter(_TEXT.str.contains(r"^#[^\s#]") & whole_row)
    _refuse(path, unclear, "this may be a comment, or a row whose id starts with #. Add a space after #, or quotes.")
    block = block.filter(~_IS_COMMENT)
    if layout.separator == SPACES:
        return block.with_columns(_TEXT.str.replace(r'\s#\s[^"]*$', ""))
    return block


def _columns(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    width = len(layout.columns)
    others = f"the header (line {layout.header_line})" if layout.header_line else "most lines"
    longer = block.filter(_CELLS.list.len() > width)
    uneven = longer.filter(_CELLS.list.slice(width).list.join("").str.strip_chars() != "")
    if layout.separator == SPACES:  # nothing shows which cell is the missing one
        uneven = block.filter(_CELLS.list.len() != width)
    if len(uneven):
        cause = f"it has {len(uneven['cells'][0])} cell(s), against {width} in {others}."
        _refuse(path, uneven, f"{cause} Is a cell missing, or does one hold the separator and need quotes?")
    cells = block.select(
        _clean(_CELLS.list.get(position, null_on_oob=True)).alias(name) for position, name in enumerate(layout.columns)
    )
    return pl.DataFrame([_shared(column) for column in cells])


def _clean(cell: pl.Expr) -> pl.Expr:
    return cell.str.strip_chars().replace("", None)


def _shared(column: pl.Series) -> pl.Series:
    """Store each long id once: a trial list repeats them. Polars keeps up to 12 bytes in the cell itself."""
    if (column.str.len_bytes() > 12).any() and 2 * len(words := column.unique().drop_nulls()) < len(column):
        return column.replace_strict(words, words + "", default=None)
    return column


def _refuse(path: Path, rows: pl.DataFrame, cause: str) -> None:
    if len(rows):
        raise InputError(f"{path}, line {rows['line'][0]}: {cause}")
