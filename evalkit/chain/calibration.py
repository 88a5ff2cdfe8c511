"""From one or more chains' scores to LLRs: for runs, exported systems and score files alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evalkit.chain.calls import calling, checked_arrays, per_trial
from evalkit.components import Array, Arrays, Evidence, Fuser
from evalkit.components.data import ReadOnlyArrays, read_only
from evalkit.cost import Cost
from evalkit.trials import SECONDS, UNLABELLED, Trials


@dataclass(frozen=True)
class Calibration:
    fuser: Fuser
    state: Arrays
    fitted_on: str

    @classmethod
    def fit(cls, fuser: Fuser, trials: Trials, parts: Sequence[Array], cost: Cost, fitted_on: str) -> Self:
        """`parts` has each chain's scores. Only targets and non-targets count."""
        judged_parts = parts if trials.judged is trials else [scores[trials.is_judged] for scores in parts]
        evidence = _evidence(trials.judged, judged_parts)
        with calling(fuser, f"the condition '{fitted_on}'"):
            return cls(fuser, checked_arrays(fuser.fit(evidence, read_only(trials.judged.labels), cost)), fitted_on)

    def apply(self, trials: Trials, parts: Sequence[Array]) -> Array:
        """(trials,) The fuser sees no class and no speaker, so those cannot change an LLR."""
        blind = replace(trials.without("speaker"), classes=np.full(len(trials), UNLABELLED, np.int8))
        evidence = _evidence(blind, parts)
        with calling(self.fuser):
            return per_trial(self.fuser.apply(ReadOnlyArrays(self.state), evidence), len(trials), "LLRs")

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        """As results hold it."""
        with calling(self.fuser):
            weights = self.fuser.describe(ReadOnlyArrays(self.state), tuple(names))
        return {"fitted_on": self.fitted_on, **weights, "parts": list(names)}


def _evidence(trials: Trials, parts: Sequence[Array]) -> Evidence:
    seconds = [
        side.columns[SECONDS].to_numpy()[side.index] for side in trials.sides.values() if SECONDS in side.columns
    ]
    return Evidence(read_only(np.column_stack(parts)), read_only(np.column_stack(seconds)) if seconds else None, trials)
