"""Trials as index arrays, with all that is known of their models and tests."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from evalkit.tables import column_name
from evalkit.tables.ids import numbered

NONTARGET, TARGET, SPOOF, UNLABELLED = range(4)
CLASS_NAMES = pl.Series(["nontarget", "target", "spoof", "unlabelled"])
COUNTERMEASURE_NAMES = pl.Series(["spoof", "bonafide"])
SECONDS = "speech_seconds"
LISTED_TEST = "listed_test"
"""The column of test ids as their list spells them, where a reader has respelled them."""


@dataclass(frozen=True)
class Side:
    """The models of a list, or its tests."""

    ids: pl.Series
    """Distinct, and each in at least one trial."""
    index: NDArray[np.int32]
    """(trials,) Each trial's row in `ids`."""
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """What is known of each id: `speaker`, the `speech_seconds` that the system found, and any other, as text."""

    @classmethod
    def of(cls, ids: pl.Series, **columns: pl.Series) -> Self:
        """From values for each trial. Ids keep the order of their first use."""
        firsts, index = numbered(ids)
        distinct = ids.gather(firsts) + ""  # a copy, which does not keep a whole file's text alive
        return cls(distinct, index, pl.DataFrame({name: values.gather(firsts) for name, values in columns.items()}))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """Each id's place among the sorted ids, which no order of the list changes."""
        ranks = np.empty(len(self), np.int64)
        ranks[self.order] = np.arange(len(self))
        return ranks

    @cached_property
    def order(self) -> NDArray[np.uint32]:
        """The rows that sort the ids."""
        return self.ids.arg_sort().to_numpy()

    @property
    def trial_ids(self) -> pl.Series:
        return self.ids.gather(self.index)

    @property
    def speakers(self) -> pl.Series:
        """Null where unknown."""
        return self.columns.get_column("speaker", default=self.ids.clear(len(self)))

    def with_column(self, name: str, values: Any) -> Side:
        return replace(self, columns=pl.DataFrame(self.columns.to_dict() | {name: values}))

    def take(self, trials: NDArray[Any]) -> Side:
        index = self.index[trials]
        used = np.bincount(index, minlength=len(self)) > 0
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        kept = pl.Series(used)
        columns = self.columns.filter(kept) if self.columns.width else self.columns
        return Side(self.ids.filter(kept), renumbered[index], columns)


class _Sorted(NamedTuple):
    digest: str
    has_repeats: bool


@dataclass(frozen=True)
class Trials:
    """A list of trials. Metrics find it in `roc.trials`, and fusers in `evidence.trials`."""

    models: Side
    tests: Side
    classes: NDArray[np.int8]
    """(trials,) TARGET, NONTARGET, SPOOF or UNLABELLED, in the list's order."""
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The list's other columns as text, a row per trial."""
    source: str = "the trials"
    lines: pl.Series | None = None
    """What messages call the list, and each trial's line in it."""
    audio: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Each recording of each `side` and `id`, as text: its `recording`, `path`, `channel`, `start` and `end`."""
    countermeasure: bool = False
    """Whether the targets are bona fide recordings, and the non-targets are spoofs."""
    of_models: frozenset[str] = frozenset()
    """The columns whose bare name means the model's."""

    def __post_init__(self) -> None:
        for array in (self.classes, self.models.index, self.tests.index):
            array.flags.writeable = False  # metrics and fusers see them

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def anonymous(cls, classes: NDArray[Any], **fields: Any) -> Self:
        """Trials with no ids. True and False will do as their classes."""
        nobody = Side(pl.Series([""]), np.zeros(len(classes), np.int32))
        return cls(nobody, nobody, classes.astype(np.int8), **fields)

    @property
    def sides(self) -> dict[str, Side]:
        return {"model": self.models, "test": self.tests}

    @property
    def labels(self) -> NDArray[np.bool_]:
        """True for a target."""
        return self.classes == TARGET

    @property
    def is_judged(self) -> NDArray[np.bool_]:
        """True for a target or a non-target: the trials that error rates count."""
        return self.classes <= TARGET

    @property
    def has_ids(self) -> bool:
        return any((side.ids != "").any() for side in self.sides.values())

    def count(self, trial_class: int) -> int:
        return int(np.count_nonzero(self.classes == trial_class))

    def take(self, chosen: NDArray[Any]) -> Trials:
        """The trials that a mask or row numbers choose."""
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        models = self.models.take(rows)
        tests = self.tests.take(rows)
        columns = self.columns[rows] if self.columns.width else self.columns
        return replace(self, models=models, tests=tests, classes=self.classes[rows], columns=columns, lines=None)

    @property
    def judged(self) -> Trials:
        return self if self._only_judged is None else self._only_judged

    @cached_property
    def _only_judged(self) -> Trials | None:
        """None if all are. A table that kept itself would hold its memory until the next full collection."""
        return None if self.is_judged.all() else self.take(self.is_judged)

    def with_column(self, name: str, of_models: Any, of_tests: Any) -> Trials:
        """With a value for each model and each test."""
        models = self.models.with_column(name, of_models)
        return replace(self, models=models, tests=self.tests.with_column(name, of_tests))

    def without(self, name: str) -> Trials:
        models, tests = (replace(side, columns=side.columns.drop(name, strict=False)) for side in self.sides.values())
        return replace(self, models=models, tests=tests)

    def codes(self) -> NDArray[np.int64]:
        """A number for each trial's ids and label, the same in any list of the same trials."""
        codes = (2 * len(self.tests) * self.models.ranks)[self.models.index]
        codes += (2 * self.tests.ranks)[self.tests.index]
        codes += self.labels
        return codes

    @property
    def digest(self) -> str:
        """Equal for lists of the same targets and non-targets, in any order."""
        return (self.judged or self)._in_order.digest

    @property
    def has_repeats(self) -> bool:
        """Whether any model meets one test twice."""
        return self._in_order.has_repeats

    @cached_property
    def _in_order(self) -> _Sorted:
        """Both come from one sorting, which is slow for a long list."""
        digest = xxhash.xxh3_64()
        for side in self.sides.values():
            digest.update(f"{side.ids.gather(side.order).str.join(chr(0)).item()}\n".encode())
        codes = self.codes()
        codes.sort()
        digest.update(codes.data)
        codes >>= 1
        return _Sorted(digest.hexdigest(), has_repeats=bool((codes[1:] == codes[:-1]).any()))

    def column(self, name: str) -> pl.Series | None:
        """A value per trial. A bare name is the list's column, else the test's, else the model's.

        `model.NAME` and `test.NAME` choose a side, and `model.paths` and `test.paths` have its audio files.
        """
        known = self._known()
        if (found := known.get(name) or known.get(column_name(name))) is None:
            return None
        values, index = found
        return values if index is None else values.gather(index)

    def names(self) -> list[str]:
        """Those that `column` takes."""
        return list(self._known())

    def _known(self) -> dict[str, tuple[pl.Series, NDArray[np.int32] | None]]:
        known: dict[str, tuple[pl.Series, NDArray[np.int32] | None]] = {}
        for role, side in self.sides.items():
            columns = side.columns.to_dict()
            if self.audio.width:
                paths = self.audio.filter(side=role).group_by("id").agg("path")
                columns["paths"] = side.ids.to_frame("id").join(paths, "id", "left", maintain_order="left")["path"]
            for name, values in columns.items():
                known[f"{role}.{name}"] = values, side.index
                if role == "model" or name not in self.of_models:
                    known[name] = values, side.index
            if self.has_ids:
                known[role] = side.ids, side.index
        return known | {name: (values, None) for name, values in self.columns.to_dict().items()}
