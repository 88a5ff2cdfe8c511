"""From numbered lines to rows of cells."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evalkit import limits
from evalkit.tables.ids import numbered
from evalkit.tables.layout import SPACES, Layout, cell_pattern
from evalkit.tables.passages import IS_COMMENT, TEXT, Passage, refuse_lines
from evalkit.tables.table import GENDERS, Table

_LINE, _CELLS = pl.col("line"), pl.col("cells")
_NOT_PLAIN = '"#\0 \t\v\f\r'


class Cells(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series


def rows_of(path: Path, block: pl.DataFrame, layout: Layout) -> Cells:
    rows = split_lines(path, block, layout)
    return Cells(pl.DataFrame(list(map(_shared, _columns(path, rows, layout)))), rows["line"])


def plain_rows(passage: Passage, layout: Layout) -> Cells | None:
    """What `rows_of` gives, many times sooner, if every line is just its cells with single separators between them."""
    text = passage.text
    separator = layout.separator
    if not text.isascii() or any(each in text for each in _NOT_PLAIN if each != separator):
        return None
    header = separator.join(map(str, range(len(layout.columns))))
    try:
        cells = pl.read_csv(f"{header}\n{text}".encode(), separator=separator, quote_char=None, infer_schema=False)
    except pl.exceptions.PolarsError, ValueError:
        return None
    if cells.height != passage.lines or any(column.has_nulls() for column in cells):
        return None
    if sum(cells.select(pl.all().str.len_bytes().max() + 1).row(0)) > limits.LINE_BYTES:
        return None
    lines = pl.int_range(passage.first_line, passage.first_line + cells.height, dtype=pl.UInt32, eager=True)
    columns = {name: _shared(column) for name, column in zip(layout.columns, cells, strict=True)}
    return Cells(pl.DataFrame(columns), lines.alias("line"))


def repeated_rows(path: Path, layout: Layout, blocks: Iterator[pl.DataFrame], fixed: int) -> Table:
    rows = pl.concat(blocks).with_columns(rest=_CELLS.list.slice(fixed))
    has = "one id, and needs two" if fixed == 1 else f"too few cells, and needs {fixed + 1}"
    refuse_lines(path, rows.filter(pl.col("rest").list.join("") == ""), f"it has {has} or more.")
    leading = [_clean(_CELLS.list.get(place)).alias(str(place + 1)) for place in range(fixed)]
    last = str(fixed + 1)
    rows = rows.select("line", *leading, "rest").explode("rest").rename({"rest": last})
    rows = rows.with_columns(_clean(pl.col(last))).drop_nulls(last)
    return Table(path, rows.drop("line"), rows["line"], separator=layout.separator)


def split_lines(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    block = block.filter(layout.header_line < _LINE)
    if block["text"].str.contains("#", literal=True).any():
        block = _without_comments(path, block, layout)
    if separator != SPACES:
        block = block.filter(TEXT.str.contains(rf'[^\s"{separator}]'))
    if block["text"].str.contains('"', literal=True).any():
        return _split_quoted(path, block, layout)
    if separator == SPACES and block["text"].str.contains(r"^ | $|  |[\s&&[^ ]]").any():
        block = block.with_columns(TEXT.str.strip_chars().str.replace_all(r"\s\s+|[\s&&[^ ]]", " "))
    return block.select("line", cells=TEXT.str.split(separator))


def _split_quoted(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    rows = _quoted_cells(block, layout)
    if rows["unclosed"].any() and layout.separator != SPACES:
        rows = _quoted_cells(_with_breaks_joined(block, rows["unclosed"], layout), layout)
    refuse_lines(path, rows.filter("unclosed"), "a quote is not closed. Close it.")
    inside = pl.element().str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
    return rows.select("line", _CELLS.list.eval(inside.fill_null(pl.element())))


def _quoted_cells(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    cells = (TEXT + separator).str.extract_all(cell_pattern(separator))
    # Between the right number of tabs, a lone quote is text, as in a transcript.
    literal = TEXT.str.count_matches("\t") == len(layout.columns) - 1 if separator == "\t" else pl.lit(False)
    cells = pl.when(literal).then(TEXT.str.split(separator)).otherwise(cells)
    cell = pl.element().str.strip_suffix(separator).str.strip_chars()
    rows = block.select("line", cells=cells.list.eval(cell), literal=literal)
    opened = _CELLS.list.eval(pl.element().str.contains('^"([^"]|"")*$')).list.any()
    return rows.with_columns(unclosed=opened & ~pl.col("literal"))


def _with_breaks_joined(block: pl.DataFrame, unclosed: pl.Series, layout: Layout) -> pl.DataFrame:
    """A quoted cell may go on over the next lines, but not over one that could be a row."""
    rows: list[tuple[int, str]] = []
    is_open = False
    for (line, text), opens in zip(block.iter_rows(), unclosed, strict=True):
        if is_open and text.count(layout.separator) < len(layout.columns) - 1:
            rows[-1] = rows[-1][0], f"{rows[-1][1]} {text}"
            is_open = rows[-1][1].count('"') % 2 == 1
        else:
            rows.append((line, text))
            is_open = opens
    return pl.DataFrame(rows, block.schema, orient="row")


def _without_comments(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    gaps = TEXT.str.strip_chars_end(" ").str.count_matches(r"\s+" if layout.separator == SPACES else layout.separator)
    whole_row = gaps == len(layout.columns) - 1
    unclear = block.filter(TEXT.str.contains(r"^#[^\s#]") & whole_row)
    refuse_lines(
        path, unclear, "this may be a comment, or a row whose id starts with #. Add a space after #, or quotes."
    )
    block = block.filter(~IS_COMMENT)
    if layout.separator == SPACES:
        return block.with_columns(TEXT.str.replace(r'\s#\s[^"]*$', ""))
    return block


def _columns(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    width = len(layout.columns)
    if layout.separator == SPACES and layout.gender_place is not None:
        block = _with_free_text(block, layout.gender_place, width)
    others = f"the header (line {layout.header_line})" if layout.header_line else "most lines"
    longer = block.filter(_CELLS.list.len() > width)
    uneven = longer.filter(_CELLS.list.slice(width).list.join("").str.strip_chars() != "")
    if layout.separator == SPACES:  # nothing shows which cell is the missing one
        uneven = block.filter(_CELLS.list.len() != width)
    if len(uneven):
        cause = f"it has {len(uneven['cells'][0])} cell(s), against {width} in {others}."
        refuse_lines(path, uneven, f"{cause} Is a cell missing, or does one hold the separator and need quotes?")
    return block.select(
        _clean(_CELLS.list.get(position, null_on_oob=True)).alias(name) for position, name in enumerate(layout.columns)
    )


def _with_free_text(block: pl.DataFrame, gender_place: int, width: int) -> pl.DataFrame:
    """The last cell takes any number of words, in rows whose gender is in its place."""
    gender = _CELLS.list.get(gender_place, null_on_oob=True).str.to_lowercase()
    joined = pl.concat_list(_CELLS.list.head(width - 1), _CELLS.list.slice(width - 1).list.join(" "))
    aligned = gender.is_in(list(GENDERS)) & (_CELLS.list.len() >= width - 1)
    return block.with_columns(cells=pl.when(aligned).then(joined).otherwise(_CELLS))


def _clean(cell: pl.Expr) -> pl.Expr:
    return cell.str.strip_chars().replace("", None)


def _shared(column: pl.Series) -> pl.Series:
    """Store each long id once: a trial list repeats them. Polars keeps up to 12 bytes in the cell itself."""
    has_numbers = column.head(1).cast(pl.Float64, strict=False).is_not_null().any()  # those seldom repeat
    if has_numbers or not (column.str.len_bytes() > 12).any():
        return column
    firsts, index = numbered(column)
    return (column.gather(firsts) + "").gather(index) if 2 * len(firsts) < len(column) else column
