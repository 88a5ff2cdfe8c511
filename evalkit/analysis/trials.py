"""Trials as index arrays, and one system's scores on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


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
