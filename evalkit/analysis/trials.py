"""Trials as index arrays, and one system's scores on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from evalkit import limits
from evalkit.errors import InputError, suggest
from evalkit.tables import column_name


@dataclass(frozen=True)
class Trials:
    models: pl.Series
    """Distinct model ids, each in at least one trial."""
    tests: pl.Series
    """Distinct test ids, each in at least one trial."""
    model_index: NDArray[np.int32]
    test_index: NDArray[np.int32]
    labels: NDArray[np.bool_]
    """(trials,) each, in the list's order. True is a target."""
    model_speakers: pl.Series | None = None
    test_speakers: pl.Series | None = None
    """The speaker of each model and of each test, null where unknown."""
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The list's other columns as text, a row per trial."""
    model_columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    test_columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    """What else is known of each model and of each test, as text."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def anonymous(cls, labels: NDArray[np.bool_]) -> Self:
        """Trials of which only the labels are known."""
        nobody, index = pl.Series([""]), np.zeros(len(labels), np.int32)
        return cls(nobody, nobody, index, index, labels)

    @property
    def has_ids(self) -> bool:
        return bool((self.models != "").any() or (self.tests != "").any())

    @cached_property
    def ranks(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each model's and each test's place among the sorted ids, which no order of the list changes."""
        models, tests = (ids.rank("ordinal").to_numpy().astype(np.int64) - 1 for ids in (self.models, self.tests))
        return models, tests

    def codes(self) -> NDArray[np.int64]:
        """A number for each trial's ids and label, the same in any list of the same trials."""
        models, tests = self.ranks
        codes = (2 * len(tests) * models)[self.model_index]
        codes += (2 * tests)[self.test_index]
        codes += self.labels
        return codes

    @cached_property
    def digest(self) -> str:
        """Equal for lists of the same trials and labels, in any order."""
        digest = xxhash.xxh3_64()
        for ids in (self.models, self.tests):
            digest.update(f"{ids.sort().str.join(chr(0)).item()}\n".encode())
        codes = self.codes()
        codes.sort()
        digest.update(codes.data)
        return digest.hexdigest()

    def described(self) -> dict[str, tuple[pl.Series, NDArray[np.int32] | None]]:
        """All that is known of the trials, by name: its values, and each trial's row in them unless that is its own.

        A bare name means the trial's column, else the test's, else the model's; `model.NAME` and `test.NAME` choose.
        """
        known: dict[str, tuple[pl.Series, NDArray[np.int32] | None]] = {}
        for side, ids, speakers, table, index in (
            ("model", self.models, self.model_speakers, self.model_columns, self.model_index),
            ("test", self.tests, self.test_speakers, self.test_columns, self.test_index),
        ):
            for name, values in (({} if speakers is None else {"speaker": speakers}) | table.to_dict()).items():
                known[name] = known[f"{side}.{name}"] = values, index
            if self.has_ids:
                known[side] = ids, index
        return known | {name: (values, None) for name, values in self.columns.to_dict().items()}

    def lacking(self, by: Sequence[str]) -> list[str]:
        """Those of these columns that the trials do not have."""
        known = self.described()
        return [name for name in by if name not in known and column_name(name) not in known]

    def groups(self, by: Sequence[str]) -> list[tuple[dict[str, str], NDArray[np.uint32]]]:
        """Each combination of these columns' values, with its trials. A missing value counts as ''."""
        known, columns = self.described(), {}
        for name in self.lacking(by):
            raise InputError(f"the trials have no column '{name}' to break results down by. {suggest(name, known)}")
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


@dataclass(frozen=True)
class Scored:
    """One system's scores on one condition, at one sweep point and seed."""

    system: str
    condition: str
    trials: Trials
    scores: NDArray[np.float64]
    """Before calibration, or a fused system's output."""
    llrs: NDArray[np.float64] | None = None
    sweep: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    calibration: Mapping[str, Any] | None = None
    """{"fitted_on": condition, "on_itself": bool, and the fuser's weights}"""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Every option of the system, as {"ubm": {"use": ..., ...}, ...}."""
    resolved: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Per partition, the values that the data decided: {"f": {"backend.rank": 43, "impostors examples": 130}}."""
    notes: tuple[str, ...] = ()
    """Sentences that every report must show, such as a count of resampled files."""
