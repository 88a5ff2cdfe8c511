"""From scores to calibrated LLRs and to numbers: fusers and metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from evalkit.components.base import Component
from evalkit.components.data import Array, Arrays
from evalkit.components.roc import Roc
from evalkit.cost import Cost

if TYPE_CHECKING:
    from evalkit.trials import Trials


@dataclass(frozen=True)
class Evidence:
    """What a fuser knows of each trial."""

    scores: Array
    """(trials, parts): a column per fused system, or one column to calibrate."""
    seconds: Array | None = None
    """(trials, 2): the seconds of speech in the enrolment and in the test, where known."""
    trials: Trials | None = None
    """Their table. `fit` gets targets and non-targets; `apply` gets any trials, with no classes or speakers."""


class Fuser(Component):
    """Learns from development trials how to turn one or more systems' scores into natural-log likelihood ratios."""

    kind: ClassVar[str] = "fuser"
    default: ClassVar[bool] = False
    """Whether it calibrates the systems that name no fuser. The first one registered wins."""

    def reads_seconds(self) -> bool:
        """True refuses a system that has none, before it is scored."""
        return False

    def fit(self, evidence: Evidence, labels: Array, cost: Cost) -> Arrays:
        """The weights. `labels` is (trials,), True for a target."""
        raise NotImplementedError

    def apply(self, state: Arrays, evidence: Evidence) -> Array:
        """(trials,) LLRs."""
        raise NotImplementedError

    def describe(self, state: Arrays, part_names: Sequence[str]) -> dict[str, Any]:
        """The weights as JSON values, for reports."""
        return {name: values.tolist() for name, values in state.items()}


class Metric(Component):
    """One number from a system's ROC. It gets intervals and paired tests with no further code."""

    kind: ClassVar[str] = "metric"
    label: ClassVar[str] = ""
    """Its heading in tables and plots; by default, its name."""
    lower_is_better: ClassVar[bool] = True
    percent: ClassVar[bool] = False
    """Whether the value is a fraction that tables show as a percentage."""
    decimals: ClassVar[int] = 3
    rule: ClassVar[str] = ""
    """A sentence for captions, where rival definitions exist."""
    needs_llrs: ClassVar[bool] = False
    """True gives `measure` the ROC of the calibrated LLRs, and leaves the metric out where there are none."""
    default: ClassVar[bool] = True
    """Whether tables show it unasked."""
    vectorized: ClassVar[bool] = False
    """True promises that `measure` reduces only the last axis, so that one call can serve many resamples."""

    def heading(self) -> str:
        """Override this where the label depends on an option."""
        return self.label or self.name

    def bounds(self, cost: Cost) -> tuple[float, float]:
        """The least and the most that it can be. Intervals are skewed away from these."""
        return -math.inf, math.inf

    def opponents(self) -> Mapping[str, float]:
        """The classes that stand against the targets, each with its share of the false-alarm rate."""
        return {"nontarget": 1}

    def measure(self, roc: Roc, cost: Cost) -> float | Array:
        """The value. Both classes of trial are present."""
        raise NotImplementedError
