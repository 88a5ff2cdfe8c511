"""Tables from what is not rows of text: named arrays, and JSON lines."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError, first_few
from evalkit.tables.containers import NamedArrays
from evalkit.tables.ids import in_one_form
from evalkit.tables.layout import require_few_columns
from evalkit.tables.meaning import Meaning
from evalkit.tables.table import LABELS, Table, column_name

_CLASS_ARRAY = re.compile(r"(?:scores?_)?(.+?)s?(?:_scores?)?")


def array_table(path: Path, arrays: NamedArrays, meaning: Meaning) -> Table:
    """From one array or matrix; from an array for each column; or from an array of scores for each class."""
    if len(arrays) == 1:
        (array,) = arrays.values()
        if not array.dtype.names:
            return _matrix_table(path, np.atleast_1d(array.squeeze()))
        arrays = {name: array[name] for name in array.dtype.names}
    columns = {column_name(name): array.squeeze() for name, array in arrays.items() if array.size > 1}
    shapes = first_few(f"{name} {array.shape}" for name, array in arrays.items())
    if not columns or any(array.ndim > 1 for array in columns.values()):
        raise InputError(f"{path}: a list needs arrays of one dimension, and it has {shapes or 'none'}.")
    if len(by_class := _by_class(columns, meaning)) > 1:
        parts = [as_text(path, array).to_frame("score").with_columns(label=pl.lit(word)) for word, array in by_class]
        return Table(path, pl.concat(parts), has_header=True)
    if len({len(array) for array in columns.values()}) > 1:
        names = meaning.option("labels", '{ target = "NAME", nontarget = "NAME" }')
        raise InputError(f"{path}: its arrays differ in length: {shapes}. If each is one class's scores, add {names}.")
    return _numbered(path, {name: as_text(path, array) for name, array in columns.items()}, has_header=True)


def as_text(path: Path, array: NDArray[Any]) -> pl.Series:
    """Numbers keep every digit."""
    if array.dtype.kind in "biuf":
        numbers = np.array(array, np.float64 if array.dtype.kind == "f" else np.int64)
        return pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")
    try:
        words = pl.Series(array.tolist()).cast(pl.String)
    except TypeError, ValueError, pl.exceptions.PolarsError:
        raise InputError(f"{path}: one of its arrays holds neither real numbers nor UTF-8 text.") from None
    return in_one_form(words.str.strip_chars())


def json_table(path: Path, lines: Iterable[tuple[int, str]]) -> Table:
    """A column for each key. Numbers stay as they are written, and lists and objects become JSON text."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str).decode
    numbers, records = [], []
    for number, text in lines:
        try:
            record = decode(text)
        except (ValueError, RecursionError) as error:
            record = getattr(error, "msg", "too deep")
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: JSON is read as one whole object on each line ({record!s:.60}).")
        numbers.append(number)
        records.append(record)
    keys = dict.fromkeys(key for record in records for key in record)
    require_few_columns(path, len(keys))
    try:
        columns = {key: pl.Series([_json_cell(record.get(key)) for record in records], dtype=pl.String) for key in keys}
    except UnicodeError, TypeError:
        raise InputError(f"{path}: it has an escape that is no character.") from None
    cells = {column_name(key): each.str.strip_chars().str.normalize("NFC") for key, each in columns.items()}
    return Table(path, pl.DataFrame(cells).select(pl.all().replace("", None)), pl.Series(numbers), has_header=True)


def _json_cell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _matrix_table(path: Path, matrix: NDArray[Any]) -> Table:
    if matrix.ndim > 2:
        raise InputError(f"{path}: a list needs a row for each line, and its array has the shape {matrix.shape}.")
    columns = np.atleast_2d(matrix.T)
    require_few_columns(path, len(columns))
    return _numbered(path, {str(number): as_text(path, each) for number, each in enumerate(columns, 1)}, False)


def _by_class(columns: NamedArrays, meaning: Meaning) -> list[tuple[str, NDArray[Any]]]:
    """The arrays that are named for a class, such as `tar` or `impostor_scores`, each with its label."""
    if stated := [value for values in meaning.labels.values() for value in values]:
        return [(value, columns[column_name(value)]) for value in stated if column_name(value) in columns]
    words = {name: match[1] for name in columns if (match := _CLASS_ARRAY.fullmatch(name))}
    known = {word for word in (*LABELS, "spoof", "bonafide") if len(word) > 2}
    return [(word, columns[name]) for name, word in words.items() if word in known]


def _numbered(path: Path, columns: dict[str, pl.Series], has_header: bool) -> Table:
    cells = pl.DataFrame(columns)
    return Table(path, cells, pl.int_range(1, len(cells) + 1, eager=True), has_header)
