"""A protocol once loaded: tables and index arrays, with no trace of the formats that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.analysis.trials import Trials
from evalkit.audio.source import Source
from evalkit.cost import Cost

Rows = NDArray[np.int64]  # row numbers in Protocol.recordings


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

    def sources(self, rows: Sequence[int] | Rows) -> list[Source]:
        raise NotImplementedError
