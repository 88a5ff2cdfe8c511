"""A protocol once loaded: tables and index arrays, with no trace of the formats that they came from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.audio.source import Source
from evalkit.components import Rows
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.protocol.schema import BACKGROUND_SET
from evalkit.trials import Trials

MIX = -1  # as a channel number


def union(*parts: Rows) -> Rows:
    """Sorted and distinct. Counting is much quicker than hashing, for row numbers."""
    return np.flatnonzero(np.bincount(np.concatenate(parts)))


@dataclass(frozen=True)
class Condition:
    name: str
    trials: Trials
    enroll_rows: Rows
    enroll_starts: NDArray[np.int64]
    """Model m of `trials.models` is enrolled on enroll_rows[enroll_starts[m] : enroll_starts[m + 1]]."""
    test_rows: Rows
    """The recording of each of `trials.tests`."""
    roles: Mapping[str, str]
    """The set that each data role uses here. A role that is not listed uses "background"."""
    tags: tuple[str, ...] = ()
    calibrate_on: str | None = None
    allow_leakage: tuple[str, ...] = ()
    """Sets, or the calibration condition, that may share speakers or audio with this one."""
    text_dependent: bool = False
    degrade: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict)
    """For "enroll" and "test": the degradations' values, as in {"snr": 10}."""
    problems: tuple[str, ...] = ()
    """What loading found wrong. `require_sound` reports it."""

    @property
    def rows(self) -> Rows:
        """Every recording that it uses, once."""
        return union(self.enroll_rows, self.test_rows)

    @property
    def enroll_models(self) -> NDArray[np.int64]:
        """The model of each of `enroll_rows`."""
        return np.repeat(np.arange(len(self.trials.models)), np.diff(self.enroll_starts))

    @property
    def speakers(self) -> pl.Series:
        return pl.concat([self.trials.models.speakers, self.trials.tests.speakers]).drop_nulls()

    def set_name(self, role: str) -> str:
        return self.roles.get(role, BACKGROUND_SET)

    def set_names(self, roles: Collection[str] | None) -> list[str]:
        """The sets that these roles use here. None stands for every role."""
        if roles is None:
            return sorted({BACKGROUND_SET, *self.roles.values()})
        return sorted({self.set_name(role) for role in roles})


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    path: Path
    sample_rate: int
    partition: str | None
    """The column of `recordings` whose values each get a background model of their own."""
    cost: Cost
    recordings: pl.DataFrame
    """Text columns `id`, `speaker` and `session` (null where unknown; each unique across corpora), and the rest."""
    sets: Mapping[str, Rows]
    """Training data by name. "background" is one of them, if the protocol has any."""
    conditions: Mapping[str, Condition]
    audio: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A row per recording, with the fields of `Source` in their order. The path is null where there is none."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """What is wrong with the times or channel of a row. `require_sound` reports it, for the rows that a run reads."""
    allow_commands: bool = False
    set_problems: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What loading found wrong with each set. `require_sound` reports it, for the sets that a run uses."""
    notes: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()
    """The names and tags of all its conditions, loaded or not."""

    def used_sets(self, roles: Collection[str] | None) -> dict[str, Rows]:
        """Those that these data roles use in any condition. None stands for every role."""
        names = {name for condition in self.conditions.values() for name in condition.set_names(roles)}
        return {name: rows for name, rows in self.sets.items() if name in names}

    def used_rows(self, roles: Collection[str] | None) -> Rows:
        return union(*self.used_sets(roles).values(), *(condition.rows for condition in self.conditions.values()))

    def sources(self, rows: Sequence[int] | Rows) -> list[Source]:
        audio = self.audio[np.asarray(rows, np.int64)]
        if (barred := ~self.readable(rows)).any():
            name = self.recordings["id"][int(rows[int(barred.argmax())])]
            raise InputError(
                f"recording '{name}' has no path, or is a shell command and --allow-commands is not given."
            )
        if self.faults and (faulty := self.faults.keys() & set(rows)):
            raise InputError(self.faults[min(faulty)])
        return [Source(path, "mix" if channel == MIX else channel, *rest) for path, channel, *rest in audio.iter_rows()]

    def readable(self, rows: Sequence[int] | Rows) -> NDArray[np.bool_]:
        """Marks the rows that have a file, or a command that may be run."""
        audio = self.audio[np.asarray(rows, np.int64)]
        return (audio["path"].is_not_null() & (~audio["command"] | self.allow_commands)).to_numpy()
