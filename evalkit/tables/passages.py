"""From a file to numbered lines of text, a block at a time."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evalkit import limits
from evalkit.errors import InputError
from evalkit.tables.containers import GZIP, UTF16, WORKBOOK, format_of, sheet_text
from evalkit.tables.meaning import UNSTATED, Meaning

TEXT = pl.col("text")
IS_COMMENT = TEXT.str.strip_chars_start().str.starts_with("#")
_BLOCK_CHARACTERS = 8_000_000
_FIRST_BLOCK_CHARACTERS = 1_000_000  # it shows the layout, and so cannot be read in the quick way


class Passage(NamedTuple):
    first_line: int
    text: str
    """Whole lines, with no break after the last."""
    lines: int

    @classmethod
    def of(cls, text: str, first_line: int) -> Passage:
        return cls(first_line, text, text.count("\n") + 1)


def read_passages(path: Path, meaning: Meaning = UNSTATED) -> Iterator[Passage]:
    """At least one."""
    kind = format_of(path)
    done = 0
    if kind == WORKBOOK:
        yield Passage.of(sheet_text(path, meaning), 1)
        return
    opener = gzip.open if kind == GZIP or (kind is None and path.suffix.lower() == ".gz") else open
    try:
        with opener(path, "rt", encoding=meaning.encoding, errors="surrogateescape") as file:
            size = _FIRST_BLOCK_CHARACTERS
            while (text := file.read(size) + file.readline(limits.LINE_BYTES + 1)) or not done:
                passage = Passage.of(text.removesuffix("\n"), done + 1)
                size = _BLOCK_CHARACTERS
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


def lines_of(path: Path, passage: Passage, meaning: Meaning = UNSTATED) -> pl.DataFrame:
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
    too_long = block.filter(TEXT.str.len_bytes() > limits.LINE_BYTES)
    refuse_lines(path, too_long, f"it is over {limits.LINE_BYTES:,} bytes long, the limit. Is this a list?")
    return block.filter(TEXT.str.contains(r"\S"))


def _not_text(path: Path, line: int, meaning: Meaning) -> InputError:
    if (kind := format_of(path)) not in (None, GZIP, UTF16):
        return InputError(f"{path}: it is {kind}. Lists are text, JSON lines, .xlsx, .npy, .npz, .mat or HDF5.")
    encoding = meaning.option("encoding", '"utf-16"' if kind == UTF16 else '"cp1252"')
    expected = meaning.encoding.upper().removesuffix("-SIG")
    return InputError(
        f"{path}, line {line}: this is not {expected} text. Save it as UTF-8, or name its encoding, as with {encoding}."
    )


def refuse_lines(path: Path, rows: pl.DataFrame, cause: str) -> None:
    if len(rows):
        raise InputError(f"{path}, line {rows['line'][0]}: {cause}")
