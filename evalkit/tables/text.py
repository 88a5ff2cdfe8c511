"""The one reader of lists. It works a block at a time, so memory follows the table and not the file."""

import gzip
import itertools
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evalkit import limits
from evalkit.errors import InputError
from evalkit.tables.containers import GZIP, UTF16, WORKBOOK, format_of, read_arrays, sheet_text
from evalkit.tables.ids import numbered
from evalkit.tables.layout import SPACES, Layout, cell_pattern, find_layout
from evalkit.tables.meaning import UNSTATED, Meaning
from evalkit.tables.records import array_table, json_table
from evalkit.tables.table import GENDERS, Table

_BLOCK_CHARACTERS = 8_000_000
_FIRST_BLOCK_CHARACTERS = 1_000_000  # it shows the layout, and so cannot be read in the quick way
_HEAD_LINES = 100
_NOT_PLAIN = '"#\0 \t\v\f\r'
_TEXT, _LINE, _CELLS = pl.col("text"), pl.col("line"), pl.col("cells")
_JSON_START = r'^\s*(\[\s*)?(\{\s*("|$)|\[\s*$)'
_IS_FILLED = _TEXT.str.contains(r"\S")
_IS_COMMENT = _TEXT.str.strip_chars_start().str.starts_with("#")


class _Passage(NamedTuple):
    first_line: int
    text: str
    """Whole lines, with no break after the last."""
    lines: int

    @classmethod
    def of(cls, text: str, first_line: int) -> "_Passage":
        return cls(first_line, text, text.count("\n") + 1)


class _Rows(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series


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
    rows = pl.concat(_lines(path, passage) for passage in _passages(path)).filter(~_IS_COMMENT)
    return _filled(Table(path, rows.select(_TEXT.str.strip_chars()), rows["line"]))


def _read(
    path: Path, names: Collection[str], separator: str | None, meaning: Meaning, headed: bool, fixed: int
) -> Table:
    """With no header, each cell after the first `fixed` gives a row of its own. 0 keeps rows whole."""
    if (arrays := read_arrays(path)) is not None:
        return _filled(array_table(path, arrays, meaning)).meant(meaning)
    passages = _passages(path, meaning)
    first = _lines(path, next(passages), meaning)
    blocks = itertools.chain([first], (_lines(path, passage, meaning) for passage in passages))
    like_json = first.head(_HEAD_LINES).filter(~_IS_COMMENT)["text"].str.contains(_JSON_START)
    if like_json.head(1).any() or 2 * like_json.sum() > len(like_json):
        return _filled(json_table(path, pl.concat(blocks).filter(~_IS_COMMENT).iter_rows())).meant(meaning)
    separator = "\t" if format_of(path) == WORKBOOK else meaning.separator or separator
    named = [name for name in meaning.roles.values() if not name.isdecimal()]
    layout = find_layout(
        path, _head(first), () if meaning.leading else [*named, *names], separator, headed or bool(named)
    )
    if fixed and not layout.header_line:
        table = _repeated(path, layout, (_split(path, block, layout) for block in blocks), fixed)
        return _filled(table).meant(meaning)
    parts = [_rows(path, first, layout)]
    parts += [_plain_rows(each, layout) or _rows(path, _lines(path, each, meaning), layout) for each in passages]
    cells, lines = pl.concat(part.cells for part in parts), pl.concat([part.lines for part in parts])
    return _filled(Table(path, cells, lines, layout.header_line > 0, layout.separator)).meant(meaning)


def _head(block: pl.DataFrame) -> list[tuple[int, str]]:
    """The first lines. Of each run of comments only the last can matter, as a header."""
    comment = _IS_COMMENT.cast(pl.Int32)
    return block.filter(comment + comment.shift(-1, fill_value=0) < 2).head(_HEAD_LINES).rows()


def _rows(path: Path, block: pl.DataFrame, layout: Layout) -> _Rows:
    rows = _split(path, block, layout)
    return _Rows(pl.DataFrame(list(map(_shared, _columns(path, rows, layout)))), rows["line"])


def _plain_rows(passage: _Passage, layout: Layout) -> _Rows | None:
    """What `_rows` gives, many times sooner, if every line is just its cells with single separators between them."""
    text, separator = passage.text, layout.separator
    if not text.isascii() or any(each in text for each in _NOT_PLAIN if each != separator):
        return None
    header = separator.join(map(str, range(len(layout.columns))))
    try:
        cells = pl.read_csv(f"{header}\n{text}".encode(), separator=separator, quote_char=None, infer_schema=False)
    except (pl.exceptions.PolarsError, ValueError):
        return None
    if cells.height != passage.lines or any(column.has_nulls() for column in cells):
        return None
    if sum(cells.select(pl.all().str.len_bytes().max() + 1).row(0)) > limits.LINE_BYTES:
        return None
    lines = pl.int_range(passage.first_line, passage.first_line + cells.height, dtype=pl.UInt32, eager=True)
    columns = {name: _shared(column) for name, column in zip(layout.columns, cells, strict=True)}
    return _Rows(pl.DataFrame(columns), lines.alias("line"))


def _repeated(path: Path, layout: Layout, blocks: Iterator[pl.DataFrame], fixed: int) -> Table:
    rows = pl.concat(blocks).with_columns(rest=_CELLS.list.slice(fixed))
    has = "one id, and needs two" if fixed == 1 else f"too few cells, and needs {fixed + 1}"
    _refuse(path, rows.filter(pl.col("rest").list.join("") == ""), f"it has {has} or more.")
    leading = [_clean(_CELLS.list.get(place)).alias(str(place + 1)) for place in range(fixed)]
    last = str(fixed + 1)
    rows = rows.select("line", *leading, "rest").explode("rest").rename({"rest": last})
    rows = rows.with_columns(_clean(pl.col(last))).drop_nulls(last)
    return Table(path, rows.drop("line"), rows["line"], separator=layout.separator)


def _filled(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.path}: the list is empty{', but for its header' if table.has_header else ''}.")
    return table


def _passages(path: Path, meaning: Meaning = UNSTATED) -> Iterator[_Passage]:
    """At least one."""
    kind, done = format_of(path), 0
    if kind == WORKBOOK:
        yield _Passage.of(sheet_text(path, meaning), 1)
        return
    opener = gzip.open if kind == GZIP or (kind is None and path.suffix.lower() == ".gz") else open
    try:
        with opener(path, "rt", encoding=meaning.encoding, errors="surrogateescape") as file:
            size = _FIRST_BLOCK_CHARACTERS
            while (text := file.read(size) + file.readline(limits.LINE_BYTES + 1)) or not done:
                passage, size = _Passage.of(text.removesuffix("\n"), done + 1), _BLOCK_CHARACTERS
                if done <= limits.LIST_ROWS // 8 < done + passage.lines:  # count the rest before it fills memory
                    with opener(path, "rb") as raw:
                        _require_few_lines(path, raw)
                done += passage.lines
                yield passage
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _require_few_lines(path: Path, file: Any) -> None:
    lines = 0
    while block := file.read(_BLOCK_CHARACTERS):
        lines += block.count(b"\n") or block.count(b"\r")
        if lines > limits.LIST_ROWS:
            raise InputError(f"{path}: it has over {limits.LIST_ROWS:,} lines, the limit. Split it.")


def _lines(path: Path, passage: _Passage, meaning: Meaning = UNSTATED) -> pl.DataFrame:
    """Those that are not blank, as `line` and `text`."""
    first_line, text, _ = passage
    try:
        whole = pl.Series("text", [text.encode()]).cast(pl.String)
        bad = text.find("\0")
    except UnicodeEncodeError as error:
        bad = error.start
    if bad >= 0:
        raise _not_text(path, first_line + text.count("\n", 0, bad), meaning)
    if not text.isascii():  # joined files keep a byte-order mark at each seam
        whole = whole.str.replace_all("[\ufeff\u200b]", "").str.normalize("NFC")
    block = whole.str.split("\n").explode().to_frame().with_row_index("line", first_line)
    too_long = block.filter(_TEXT.str.len_bytes() > limits.LINE_BYTES)
    _refuse(path, too_long, f"it is over {limits.LINE_BYTES:,} bytes long, the limit. Is this a list?")
    return block.filter(_IS_FILLED)


def _not_text(path: Path, line: int, meaning: Meaning) -> InputError:
    if (kind := format_of(path)) not in (None, GZIP, UTF16):
        return InputError(f"{path}: it is {kind}. Lists are text, JSON lines, .xlsx, .npy, .npz, .mat or HDF5.")
    encoding = meaning.option("encoding", '"utf-16"' if kind == UTF16 else '"cp1252"')
    expected = meaning.encoding.upper().removesuffix("-SIG")
    return InputError(
        f"{path}, line {line}: this is not {expected} text. Save it as UTF-8, or name its encoding, as with {encoding}."
    )


def _split(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    block = block.filter(layout.header_line < _LINE)
    if block["text"].str.contains("#", literal=True).any():
        block = _without_comments(path, block, layout)
    if separator != SPACES:
        block = block.filter(_TEXT.str.contains(rf'[^\s"{separator}]'))
    if block["text"].str.contains('"', literal=True).any():
        return _split_quoted(path, block, layout)
    if separator == SPACES and block["text"].str.contains(r"^ | $|  |[\s&&[^ ]]").any():
        block = block.with_columns(_TEXT.str.strip_chars().str.replace_all(r"\s\s+|[\s&&[^ ]]", " "))
    return block.select("line", cells=_TEXT.str.split(separator))


def _split_quoted(path: Path, block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    rows = _quoted_cells(block, layout)
    if rows["unclosed"].any() and layout.separator != SPACES:
        rows = _quoted_cells(_with_breaks_joined(block, rows["unclosed"], layout), layout)
    _refuse(path, rows.filter("unclosed"), "a quote is not closed. Close it.")
    inside = pl.element().str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
    return rows.select("line", _CELLS.list.eval(inside.fill_null(pl.element())))


def _quoted_cells(block: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    cells = (_TEXT + separator).str.extract_all(cell_pattern(separator))
    # Between the right number of tabs, a lone quote is text, as in a transcript.
    literal = _TEXT.str.count_matches("\t") == len(layout.columns) - 1 if separator == "\t" else pl.lit(False)
    cells = pl.when(literal).then(_TEXT.str.split(separator)).otherwise(cells)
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
    if layout.separator == SPACES and layout.gender_place is not None:
        block = _with_free_text(block, layout.gender_place, width)
    others = f"the header (line {layout.header_line})" if layout.header_line else "most lines"
    longer = block.filter(_CELLS.list.len() > width)
    uneven = longer.filter(_CELLS.list.slice(width).list.join("").str.strip_chars() != "")
    if layout.separator == SPACES:  # nothing shows which cell is the missing one
        uneven = block.filter(_CELLS.list.len() != width)
    if len(uneven):
        cause = f"it has {len(uneven['cells'][0])} cell(s), against {width} in {others}."
        _refuse(path, uneven, f"{cause} Is a cell missing, or does one hold the separator and need quotes?")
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


def _refuse(path: Path, rows: pl.DataFrame, cause: str) -> None:
    if len(rows):
        raise InputError(f"{path}, line {rows['line'][0]}: {cause}")
