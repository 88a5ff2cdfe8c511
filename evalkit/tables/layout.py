"""Works out a list's separator, header and width from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit import limits
from evalkit.errors import InputError
from evalkit.tables.table import GENDERS, LABELS, column_name

SPACES = " "  # as a separator, any run of white space
_SEPARATORS = ("\t", ";", ",", SPACES)
_TITLE_LINES = 20
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)

type Lines = Sequence[tuple[int, str]]  # each one's number and text


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: list[str]
    header_line: int = 0
    """0 where there is no header."""

    @property
    def gender_place(self) -> int | None:
        """A gender in its place shows that a row's words before it are whole cells, so free text may end the row."""
        return next((place for place, name in enumerate(self.columns[:-1]) if name in ("gender", "sex")), None)


def cell_pattern(separator: str) -> str:
    """Matches one cell and the separator after it, in a line that has had a last separator added."""
    quoted = '"(?:[^"]|"")*"'
    if separator == SPACES:
        return rf"{quoted}\s|\S+\s"
    return f" *{quoted} *[{separator}]|[^{separator}]*[{separator}]"


def find_layout(path: Path, head: Lines, names: Collection[str], separator: str | None, headed: bool) -> Layout:
    """`headed` says that such files mostly have a header, so that one known word makes one."""
    separators = _SEPARATORS if separator is None else (separator,)
    known = {_joined(name) for name in names}
    content = [line for line in head if not line[1].lstrip().startswith("#")]
    layout = (
        _under_header(path, content, known, separators, headed)
        or _under_commented_header(path, head, content, known, separators)
        or _without_header([text for _, text in content], separator)
    )
    require_few_columns(path, len(layout.columns))
    return layout


def require_few_columns(path: Path, count: int) -> None:
    if count > limits.LIST_COLUMNS:
        raise InputError(f"{path}: it has {count:,} columns; the limit is {limits.LIST_COLUMNS:,}.")


def _under_header(
    path: Path, content: Lines, known: set[str], separators: Sequence[str], headed: bool
) -> Layout | None:
    """The header is the line that names the most known columns; a title may well use two of the words."""
    best = None
    most = (0, 0.0)
    for index, (_, text) in enumerate(content[:_TITLE_LINES]):
        for separator in separators:
            cells = _split(text, separator)
            count = len(known.intersection(map(_joined, cells)))
            below = _usual_width([_split(text, separator) for _, text in content[index + 1 :][:5]])
            if separator == SPACES and "\t" in text and len(cells) > below:  # names with spaces, between tabs
                continue
            over_values = index == 0 and _names_values_below(cells, known, content[1:2], separator)
            alone = count == 1 and (over_values or (headed and len(cells) == below > 1))
            fits = len(cells) >= below or _ends_in_free_text(cells, content[index + 1 :][:5], separator)
            if (count > 1 or alone) and (rank := (fits, count + count / len(cells))) > most:
                if _names_are_data(cells, known, content, separator):
                    continue
                best = (index, separator, cells)
                most = rank
    if best is None:
        return None
    index, separator, cells = best
    rows = [_split(text, separator) for _, text in content[index + 1 :]]
    for number, text in content[:index]:
        if _resembles(_split(text, separator), rows):
            raise InputError(
                f"{path}, line {number}: this looks like data, but the header is on line {content[index][0]}. "
                "Move it below the header, or start it with #."
            )
    return _named(path, content[index][0], separator, cells)


def _names_values_below(cells: list[str], known: set[str], below: Lines, separator: str) -> bool:
    """One known word makes a header only if it stands over a number or label, since it could be an id."""
    values = _split(below[0][1], separator) if below else []
    named = [value for cell, value in zip(cells, values, strict=False) if _joined(cell) in known]
    return not any(map(_is_value, cells)) and any(map(_is_value, named))


def _ends_in_free_text(cells: list[str], below: Lines, separator: str) -> bool:
    place = Layout(separator, list(map(column_name, cells))).gender_place
    rows = [_split(text, separator) for _, text in below]
    return place is not None and all(len(row) > place and row[place].lower() in GENDERS for row in rows)


def _names_are_data(cells: list[str], known: set[str], content: Lines, separator: str) -> bool:
    """'utt1 utt2 target' is a trial where other lines have such ids and labels too, as in 'utt1 utt3 nontarget'."""

    def kind(cell: str) -> str:
        return "a label" if cell.lower() in LABELS and cell.isalpha() else re.sub(r"\d+", "0", cell)

    rows = [row for _, text in content if (row := _split(text, separator)) != cells]
    kinds = {kind(cell) for row in rows for cell in row if len(row) == len(cells) or kind(cell) != cell}  # no titles
    return all(kind(cell) in kinds for cell in cells if _joined(cell) in known)


def _under_commented_header(
    path: Path,
    head: Lines,
    content: Lines,
    known: set[str],
    separators: Sequence[str],
) -> Layout | None:
    """'# model test score', as NumPy writes it."""
    comments = [line for line in head if content and line[0] < content[0][0]]
    for number, text in comments[-1:]:  # the last, if any
        for separator in separators:
            cells = _split(text.lstrip("# "), separator)
            named = sum(_joined(cell) in known for cell in cells)
            if len(cells) == len(_split(content[0][1], separator)) and named > max(1, 0.7 * len(cells)):
                return _named(path, number, separator, cells)
    return None


def _without_header(texts: Sequence[str], separator: str | None) -> Layout:
    separator = separator or next((each for each in _SEPARATORS[:-1] if _separates(each, texts)), SPACES)
    width = _usual_width([_split(text, separator) for text in texts])
    return Layout(separator, [str(position + 1) for position in range(width)])


def _separates(separator: str, texts: Sequence[str]) -> bool:
    """Not so for the comma of 'model test 0,5' and 'model a,b', or the tab of 'model test<tab>target'."""
    rows = [_split(text, separator) for text in texts]
    width = _usual_width(rows)
    if separator == "," and any(len(row) == 1 for row in rows) and all(re.match(r"[^,\s]+\s", text) for text in texts):
        return False
    if width != 2:
        return width > 2
    spaced = [[word for word in text.split() if word != separator] for text in texts]
    if separator == "," and all(_NUMBER.fullmatch(words[-1]) for words in spaced if len(words) > 1):
        return all(len(words) < 2 or words[-2].endswith(",") for words in spaced)
    return not all(len(words) > 2 and (_is_value(words[0]) or _is_value(words[-1])) for words in spaced)


def _named(path: Path, line: int, separator: str, cells: list[str]) -> Layout:
    columns = [column_name(cell) or str(position + 1) for position, cell in enumerate(cells)]
    # Polars would read a name such as "*" as a pattern.
    columns = [f"_{name}" if name.startswith(("*", "^")) else name for name in columns]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{path}, line {line}: two columns are called '{repeated[0]}'. Rename or remove one.")
    return Layout(separator, columns, line)


def _resembles(cells: list[str], rows: list[list[str]]) -> bool:
    return len(cells) == _usual_width(rows) and any(
        cell and (cell == other or (_is_value(cell) and _is_value(other)))
        for row in rows
        for cell, other in zip(cells, row, strict=False)
    )


def _split(text: str, separator: str) -> list[str]:
    """The cells up to the last that is not empty."""
    cells = [cell[:-1].strip().strip('"').strip() for cell in re.findall(cell_pattern(separator), text + separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(len(row) for row in rows if row)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _is_value(cell: str) -> bool:
    return cell.lower() in LABELS or bool(_NUMBER.fullmatch(cell))


def _joined(name: str) -> str:
    return column_name(name).replace("_", "")
