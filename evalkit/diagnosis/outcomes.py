"""One system's decisions on one condition, with who speaks in each trial."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.analysis.contests import ALL, Contest, left_out, official_roc
from evalkit.analysis.measuring import measure
from evalkit.analysis.metrics import Chosen
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import Subset
from evalkit.analysis.thresholds import lowest_threshold
from evalkit.cost import Cost
from evalkit.trials.units import find_units


@dataclass(frozen=True)
class Outcomes:
    scored: Scored
    """On the trials that the figures count."""
    cost: Cost
    threshold: float
    speakers: pl.Series | None
    """The names of the numbers in `frame`. None where the labels are not about speakers."""
    frame: pl.DataFrame
    """For each trial: `row`, `target`, `score`, `wrong`, `strength`, `model_speaker` and `test_speaker`."""

    @classmethod
    def of(cls, scored: Scored, cost: Cost, threshold: float | None) -> Self:
        """With no threshold, at the equal error rate's."""
        scored = scored.keeping(scored.trials.is_judged & ~left_out(scored.trials, cost))
        trials, scores = scored.trials, scored.scores
        threshold = _equal_error_threshold(scored, cost) if threshold is None else threshold
        units = find_units(trials) if trials.has_ids and not trials.countermeasure else None
        columns = {
            "target": trials.labels,
            "score": scores,
            "wrong": (scores >= threshold) != trials.labels,
            "strength": _strength(scores, trials.labels),
        }
        if units is None or units.source == "none":
            return cls(scored, cost, threshold, None, pl.DataFrame(columns).with_row_index("row"))
        columns["model_speaker"], columns["test_speaker"] = units.in_trials(trials)
        return cls(scored, cost, threshold, units.names(trials), pl.DataFrame(columns).with_row_index("row"))

    @cached_property
    def errors(self) -> tuple[int, int]:
        """The misses and the false alarms."""
        wrong = self.frame.filter("wrong")["target"]
        return int(wrong.sum()), int((~wrong).sum())

    def name(self, speakers: str) -> pl.Expr:
        """From a column of speakers' numbers."""
        return pl.lit(self.speakers).gather(pl.col(speakers)).alias(speakers)

    def involving(self, speakers: pl.Series) -> NDArray[np.bool_]:
        """Marks the trials with one of these speakers' numbers on either side."""
        sides = pl.col("model_speaker", "test_speaker").is_in(speakers.implode())
        return self.frame.select(pl.any_horizontal(sides)).to_series().to_numpy()

    def without(self, marked: NDArray[Any], metrics: Chosen) -> dict[str, float | None]:
        """The figures of the other trials. Their LLRs stay as they were calibrated."""
        subset = Subset(self.scored.trials, self.cost, {}, np.flatnonzero(~marked))
        measured = measure(self.scored, subset, metrics, self.cost)
        return {**measured.values, **dict.fromkeys(measured.undefined)}


def _equal_error_threshold(scored: Scored, cost: Cost) -> float:
    roc = official_roc(scored, cost)
    contest = Contest.of(scored.trials, ALL, cost)
    rate = np.interp(0, roc.p_miss - roc.p_fa, roc.p_fa)
    return lowest_threshold(scored.scores, contest, min(float(rate), 1 - 1 / len(scored.scores)))


def _strength(scores: NDArray[Any], labels: NDArray[np.bool_]) -> NDArray[Any]:
    """On a scale that all systems and conditions share: the LLR, if both classes were normal and equally wide."""
    scores = scores / (np.abs(scores).max() or 1)  # so that no square overflows
    targets, nontargets = scores[labels], scores[~labels]
    gap = abs(targets.mean() - nontargets.mean())
    variance = max((targets.var() + nontargets.var()) / 2, 1e-4 * gap**2) or 1
    return (scores - (targets.mean() + nontargets.mean()) / 2) * gap / variance
