"""What a user can say of a file, in a protocol or on the command line, in place of any guess."""

import codecs
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, PrivateAttr, field_validator

from evalkit.options import Options


def _as_texts(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(each) if isinstance(each, int | float) else each for each in values]


type Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]  # one value, or a list of them


class Filter(Options):
    where: dict[str, Texts] = Field(default_factory=dict)
    """Keep the rows in which every one of these columns has the value, or one of the values.

    Case matters only in ids, speakers and sessions. Columns with no name are 1, 2...
    """
    exclude: dict[str, Texts] = Field(default_factory=dict)
    """Leave out the rows in which any of these columns has the value, or one of the values."""


class Meaning(Filter):
    columns: dict[str, PositiveInt | str] | Texts = ()
    """Each role's column, by name or by number from 1, as in { score = "cos", label = 6 }. The others are still found.

    Or the names of the first columns of a list with no header; a last one that ends in ... repeats.
    """
    skip: int = Field(default=0, ge=0)
    """Rows to pass over at the top, such as a header that `columns` replaces."""
    labels: dict[Literal["target", "nontarget", "spoof", "bonafide"], Texts] = Field(default_factory=dict)
    """The values of `target`, `nontarget` and `spoof`, or of `bonafide` and `spoof`, as in { target = [1, 2] }."""
    times: Literal["s", "ms", "samples", "ignore"] | PositiveFloat | None = None
    """The unit of starts and ends: "s", "ms", "samples", or how many make a second. "ignore" takes whole files."""
    first_channel: Literal[0, 1] | None = None
    """The number of a file's first channel."""
    in_order: bool = False
    """Scores follow the key row by row."""
    targets_only: bool = False
    """A key lists the target trials, and every other trial is a non-target."""
    equal_scores_once: bool = False
    """Equal scores of one class are one recording's, as where a table of trials gives a countermeasure's scores."""
    separator: Literal["\t", ";", ",", " ", "|"] | None = None
    """A space stands for any run of white space."""
    encoding: str = "utf-8-sig"
    """Of text, such as "cp1252" or "utf-16"."""
    sheet: str | PositiveInt | None = None
    """The name or number of a workbook's sheet."""

    _subject: str = PrivateAttr(default="")

    @field_validator("encoding")
    @classmethod
    def _require_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding called '{encoding}'") from None
        return codecs.lookup(encoding).name

    @classmethod
    def of_command(cls, subject: str, values: Mapping[str, Any]) -> Self:
        """From the options --read SUBJECT.KEY=VALUE."""
        meaning = cls.parse(values, f"--read {subject}")
        meaning._subject = subject
        return meaning

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are given by name or number."""
        return {role: str(column) for role, column in self.columns.items()} if isinstance(self.columns, dict) else {}

    @property
    def leading(self) -> tuple[str, ...]:
        """The columns that are given in order."""
        return () if isinstance(self.columns, dict) else self.columns

    def option(self, key: str, value: str) -> str:
        """For a refusal: what the user would add. `value` is TOML."""
        if not self._subject:
            return f"{key} = {value} beside its `path` in the protocol"
        bare = value.strip('"').replace(" ", "") or value
        return f"--read {shlex.quote(f'{self._subject}.{key}={bare}')}"


UNSTATED = Meaning.model_construct()
