"""What an evaluation is asked, and what can be refused before there are any scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit import limits
from evalkit.analysis.metrics import choose_metrics
from evalkit.errors import InputError, suggest
from evalkit.trials import Trials
from evalkit.trials.breakdowns import breakdowns, groups, has_columns

FEWEST_RESAMPLES = 100
FEWEST_FALSE_ALARMS = 3
"""Even with no false alarm in N trials, the rate could be 3 / N. So fewer trials support no lower one."""


@dataclass(frozen=True, kw_only=True)
class Questions:
    metrics: Sequence[str] = ()
    """Those that are shown, with intervals and differences. The gate and `choose` go by them, or by the first usual."""
    by: Sequence[str] = ()
    baseline: str | None = None
    """A system, or a sweep point as KEY=VALUE. By default, the first."""
    resamples: int = 1000
    seed: int = 0
    at_fa: float | None = None
    """Choose the threshold that gives this false-alarm rate."""
    threshold: float | None = None
    gate: bool = False
    """Find the systems that are significantly worse than the baseline."""
    choose: bool = False
    """Judge only the sweep point that is best on each condition's calibration trials."""

    def __post_init__(self) -> None:
        choose_metrics(self.metrics)
        breakdowns(self.by)
        if self.resamples and not FEWEST_RESAMPLES <= self.resamples <= limits.RESAMPLES:
            raise InputError(f"resamples must be 0, for no intervals, or {FEWEST_RESAMPLES} to {limits.RESAMPLES:,}.")
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}.")
        if self.at_fa is not None and self.threshold is not None:
            raise InputError("give a false-alarm rate or a threshold, not both.")
        if self.at_fa is not None and not 0 < self.at_fa < 1:
            raise InputError(
                f"a false-alarm rate is a fraction between 0 and 1, as 0.01 is for 1%, not {self.at_fa:g}."
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"the threshold must be a finite number, not {self.threshold}.")
        if self.gate and not self.resamples:
            raise InputError("--fail-if-worse needs a test, and so resamples.")

    @property
    def has_threshold(self) -> bool:
        return self.at_fa is not None or self.threshold is not None

    def require_known(self, names: Sequence[str]) -> None:
        """`names` are the systems, and the sweep points as KEY=VALUE."""
        if self.baseline is not None and self.baseline not in names:
            raise InputError(
                f"the baseline '{self.baseline}' is not among the systems. {suggest(self.baseline, set(names))}"
            )

    def require_columns(self, lists: Sequence[Trials]) -> None:
        """One list with a breakdown's columns will do."""
        for terms in breakdowns(self.by):
            for trials in [trials for trials in lists if has_columns(trials, terms)] or lists:
                groups(trials, terms)

    def require_nontargets(self, count: int, condition: str) -> None:
        """Of the trials on which a threshold is chosen."""
        if self.at_fa is not None and count < (needed := math.ceil(round(FEWEST_FALSE_ALARMS / self.at_fa, 6))):
            raise InputError(
                f"a false-alarm rate of {self.at_fa:g} needs at least {needed:,} non-target trials, and '{condition}' "
                f"has {count:,}. Ask for a higher rate, or add trials."
            )
