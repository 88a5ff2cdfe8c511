"""Trials as index arrays, with all that is known of their models and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from evalkit import limits
from evalkit.errors import InputError, suggest
from evalkit.tables import column_name

NONTARGET, TARGET, SPOOF, UNLABELLED = range(4)
CLASS_NAMES = pl.Series(["nontarget", "target", "spoof", "unlabelled"])


@dataclass(frozen=True)
class Side:
    """The models of a list, or its tests."""

    ids: pl.Series
    """Distinct, and each in at least one trial."""
    index: NDArray[np.int32]
    """(trials,) Each trial's row in `ids`."""
    speakers: pl.Series | None = None
    """Of each id; null where unknown."""
    seconds: pl.Series | None = None
    """Of each id's speech, as the system that scored it found."""
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """What else is known of each id, as text."""
    audio: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A row per recording of each `id`: its `recording`, `path`, `channel`, `start` and `end`, as text."""

    @classmethod
    def of(cls, ids: pl.Series, speakers: pl.Series | None = None) -> Self:
        """From a value per trial. Ids keep the order of their first use."""
        firsts = ids.arg_unique()
        distinct = ids.gather(firsts) + ""  # a copy, which does not keep a whole file's text alive
        index = ids.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()
        return cls(distinct, index, None if speakers is None else speakers.gather(firsts))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """Each id's place among the sorted ids, which no order of the list changes."""
        return self.ids.rank("ordinal").to_numpy().astype(np.int64) - 1

    @property
    def trial_ids(self) -> pl.Series:
        return self.ids.gather(self.index)

    def facts(self) -> dict[str, pl.Series]:
        """By name, with a value for each id."""
        known = {"speaker": self.speakers, "seconds": self.seconds}
        return {name: values for name, values in known.items() if values is not None} | self.columns.to_dict()

    def take(self, trials: NDArray[Any]) -> "Side":
        index = self.index[trials]
        used = np.bincount(index, minlength=len(self)) > 0
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        kept = pl.Series(used)
        return Side(
            ids=self.ids.filter(kept),
            index=renumbered[index],
            speakers=None if self.speakers is None else self.speakers.filter(kept),
            seconds=None if self.seconds is None else self.seconds.filter(kept),
            columns=self.columns.filter(kept) if self.columns.width else self.columns,
            audio=self.audio,
        )


@dataclass(frozen=True)
class Trials:
    models: Side
    tests: Side
    classes: NDArray[np.int8]
    """(trials,) TARGET, NONTARGET, SPOOF or UNLABELLED, in the list's order."""
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The list's other columns as text, a row per trial."""
    source: str = "the trials"
    lines: pl.Series | None = None
    """What messages call the list, and each trial's line in it."""

    def __post_init__(self) -> None:
        for array in (self.classes, self.models.index, self.tests.index):
            array.flags.writeable = False  # metrics and fusers see them

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def anonymous(cls, classes: NDArray[Any]) -> Self:
        """Trials of which only the classes are known. True and False will do for those."""
        nobody = Side(pl.Series([""]), np.zeros(len(classes), np.int32))
        return cls(nobody, nobody, classes.astype(np.int8))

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
        return bool((self.models.ids != "").any() or (self.tests.ids != "").any())

    def count(self, trial_class: int) -> int:
        return int(np.count_nonzero(self.classes == trial_class))

    def take(self, rows: NDArray[Any]) -> "Trials":
        """The trials that a mask or row numbers choose."""
        rows = np.arange(len(self))[rows]
        columns = self.columns[rows] if self.columns.width else self.columns
        lines = None if self.lines is None else self.lines.gather(rows)
        return Trials(self.models.take(rows), self.tests.take(rows), self.classes[rows], columns, self.source, lines)

    def judged(self) -> "Trials":
        return self if self.is_judged.all() else self._judged

    @cached_property
    def _judged(self) -> "Trials":
        return self.take(self.is_judged)

    def with_seconds(self, of_models: NDArray[Any], of_tests: NDArray[Any]) -> "Trials":
        models = replace(self.models, seconds=pl.Series(of_models))
        tests = replace(self.tests, seconds=pl.Series(of_tests))
        return replace(self, models=models, tests=tests)

    def blind(self) -> "Trials":
        """With no class and no speaker."""
        models, tests = (
            replace(side, speakers=None, columns=side.columns.drop("speaker", strict=False))
            for side in (self.models, self.tests)
        )
        return replace(self, models=models, tests=tests, classes=np.full(len(self), UNLABELLED, np.int8))

    def codes(self) -> NDArray[np.int64]:
        """A number for each trial's ids and label, the same in any list of the same trials."""
        codes = (2 * len(self.tests) * self.models.ranks)[self.models.index]
        codes += (2 * self.tests.ranks)[self.tests.index]
        codes += self.labels
        return codes

    @cached_property
    def digest(self) -> str:
        """Equal for lists of the same targets and non-targets, in any order."""
        judged = self.judged() if self.is_judged.any() else self
        digest = xxhash.xxh3_64()
        for side in (judged.models, judged.tests):
            digest.update(f"{side.ids.sort().str.join(chr(0)).item()}\n".encode())
        codes = judged.codes()
        codes.sort()
        digest.update(codes.data)
        return digest.hexdigest()

    def described(self) -> dict[str, tuple[pl.Series, NDArray[np.int32] | None]]:
        """All that is known of the trials, by name: its values, and each trial's row in them unless that is its own.

        A bare name means the trial's column, else the test's, else the model's; `model.NAME` and `test.NAME` choose.
        """
        known: dict[str, tuple[pl.Series, NDArray[np.int32] | None]] = {}
        for role, side in (("model", self.models), ("test", self.tests)):
            for name, values in side.facts().items():
                known[name] = known[f"{role}.{name}"] = values, side.index
            if self.has_ids:
                known[role] = side.ids, side.index
        return known | {name: (values, None) for name, values in self.columns.to_dict().items()}

    def to_frame(self) -> pl.DataFrame:
        """A row per trial: `model`, `test`, `class`, each side's facts and `paths`, and the list's other columns."""
        columns = {"model": self.models.trial_ids, "test": self.tests.trial_ids}
        columns["class"] = CLASS_NAMES.gather(self.classes)
        for role, side in (("model", self.models), ("test", self.tests)):
            facts = side.facts()
            if side.audio.width:
                paths = side.audio.group_by("id").agg("path")
                facts["paths"] = side.ids.to_frame("id").join(paths, "id", "left", maintain_order="left")["path"]
            columns |= {f"{role}.{name}": values.gather(side.index) for name, values in facts.items()}
        return pl.DataFrame(columns | {each.name: each for each in self.columns if each.name not in columns})

    def lacking(self, by: Sequence[str]) -> list[str]:
        """Those of these columns that the trials do not have."""
        known = self.described()
        return [name for name in by if name not in known and column_name(name) not in known]

    def groups(self, by: Sequence[str]) -> list[tuple[dict[str, str], NDArray[np.uint32]]]:
        """Each combination of these columns' values, with its trials. A missing value counts as ''."""
        known = self.described()
        for name in self.lacking(by):
            raise InputError(f"the trials have no column '{name}' to break results down by. {suggest(name, known)}")
        columns = {}
        for number, name in enumerate(by):
            values, index = known.get(name) or known[column_name(name)]
            values = values.cast(pl.String).fill_null("")
            values = values.cast(pl.Enum(values.unique().sort()))
            columns[str(number)] = values if index is None else values.gather(index)
        if not columns:
            return []
        found = pl.DataFrame(columns).with_row_index().group_by(*columns).agg("index").sort(*columns)
        if len(found) > limits.BREAKDOWN_GROUPS:
            raise InputError(
                f"a breakdown by {' and '.join(by)} has {len(found):,} groups, and the limit is "
                f"{limits.BREAKDOWN_GROUPS:,}. Choose a column with fewer values."
            )
        names = found.drop("index").rows()
        return [(dict(zip(by, names[i], strict=True)), rows.to_numpy()) for i, rows in enumerate(found["index"])]
