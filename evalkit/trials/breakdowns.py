"""Splits trials into groups, by their columns' values or by bins of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit import limits
from evalkit.errors import InputError, suggest
from evalkit.tables import column_name
from evalkit.text import show
from evalkit.trials.table import SECONDS, Trials

MOST_PLAIN_NUMBERS = 12
"""A column with more is cut at its quartiles."""
EACH = "each"
_NAMES = ("model", "test", "speaker", "session")  # never amounts, though they may be numbers
_SIDES = {"enroll": "model", "enrol": "model"}

type Groups = list[tuple[dict[str, str], NDArray[np.uint32]]]


@dataclass(frozen=True)
class Term:
    """One column to group by: NAME, NAME:EDGE:EDGE... for bins, or NAME:each for no bins."""

    name: str
    edges: tuple[float, ...] | None = None
    """None leaves it to the values."""

    @classmethod
    def parse(cls, text: str) -> Self:
        name, *edges = text.split(":")
        if edges == [EACH]:
            return cls(name, ())
        try:
            numbers = tuple(map(float, edges))
        except ValueError:  # the colon is a part of the name
            return cls(text)
        if not np.isfinite(numbers).all() or (np.diff(numbers) <= 0).any():
            raise InputError(f"--by {text}: give the bins' edges in rising order, as in {name}:5:10:20.")
        return cls(name, numbers or None)

    def column(self, trials: Trials) -> str | None:
        """Its name among the trials' columns, if they have it."""
        side, dot, bare = column_name(self.name).rpartition(".")
        prefix = _SIDES.get(side, side) + dot
        known = trials.names()
        candidates = (self.name, column_name(self.name), prefix + bare, prefix + SECONDS if bare == "seconds" else "")
        return next((name for name in candidates if name in known), None)

    def values(self, trials: Trials) -> pl.Series:
        """Text, or for bins an Enum in their order. A missing value counts as ''."""
        column = self.column(trials)
        if column is None or (values := trials.column(column)) is None or values.dtype.is_nested():
            known = [each for each in trials.names() if not each.endswith("paths")]
            raise InputError(
                f"the trials have no column '{self.name}' to break results down by. {suggest(self.name, known)}"
            )
        numbers = values.cast(pl.Float64, strict=False).fill_nan(None)
        numeric = numbers.null_count() == values.null_count()
        if self.edges and not numeric:
            word = values.filter(numbers.is_null()).drop_nulls()[0]
            raise InputError(f"--by {self.name}: bins need numbers, and that column has '{word}'.")
        edges = self.edges
        if edges is None and numeric and not column.endswith(_NAMES) and numbers.n_unique() > MOST_PLAIN_NUMBERS:
            edges = _quartiles(numbers)
        return _binned(numbers, edges) if edges else values.cast(pl.String).fill_null("")


def breakdowns(by: Sequence[str]) -> list[tuple[Term, ...]]:
    """Items are crossed, and the names between one item's commas each give a breakdown of their own."""
    choices = [[Term.parse(text.strip()) for text in item.split(",")] for item in by]
    return list(product(*choices)) if by else []


def has_columns(trials: Trials, terms: Sequence[Term]) -> bool:
    return all(term.column(trials) for term in terms)


def groups(trials: Trials, terms: Sequence[Term]) -> Groups:
    """Each combination of the terms' values, with its trials."""
    names = [term.name for term in terms]
    columns = {str(number): term.values(trials) for number, term in enumerate(terms)}
    found = pl.DataFrame(columns).with_row_index().group_by(*columns).agg("index").sort(*columns)
    if len(found) > limits.BREAKDOWN_GROUPS:
        raise InputError(
            f"a breakdown by {' and '.join(names)} has {len(found):,} groups, and the limit is "
            f"{limits.BREAKDOWN_GROUPS:,}. Choose a column with fewer values."
        )
    values = found.drop("index").rows()
    return [
        (dict(zip(names, own, strict=True)), rows.to_numpy()) for own, rows in zip(values, found["index"], strict=True)
    ]


def sides_taken(trials: Trials, terms: Sequence[Term]) -> Iterator[str]:
    """A note for each column that both sides have, and on which they differ."""
    for term in terms:
        column = term.column(trials)
        if column is None or column in trials.columns:
            continue
        of_models, of_tests = (trials.column(f"{side}.{column}") for side in trials.sides)
        if of_models is not None and of_tests is not None and not of_models.equals(of_tests):
            taken, other = ("model", "test") if column in trials.of_models else ("test", "model")
            yield f"Groups are by the {taken}'s {term.name}. For the {other}'s, give --by {other}.{term.name}."


def _quartiles(numbers: pl.Series) -> tuple[float, ...]:
    """Rounded to a tenth of the middle half's width, or finer."""
    finite = numbers.filter(numbers.is_finite()).to_numpy()
    cuts = np.quantile(finite, [0.25, 0.5, 0.75])
    width = np.ptp(cuts) or np.ptp(finite)
    return tuple(np.unique(cuts.round(1 - int(np.floor(np.log10(width))))).tolist())


def _binned(numbers: pl.Series, edges: Sequence[float]) -> pl.Series:
    """A bin holds its lower edge."""
    texts = list(map(show, edges))
    names = [f"under {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"{texts[-1]} or more", ""]
    bins = np.searchsorted(edges, numbers.to_numpy(), side="right")
    bins[numbers.is_null().to_numpy()] = len(names) - 1
    return pl.Series(names, dtype=pl.Enum(names)).gather(bins)
