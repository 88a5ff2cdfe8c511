"""Metrics of verification under spoofing attacks."""

from pydantic import PositiveFloat

from evalkit.components import Array, Metric, Roc
from evalkit.cost import Cost

from .discrimination import Eer


class SpoofEer(Eer):
    """The equal error rate of targets against spoofs."""

    name = "spoof_eer"
    label = "spoof EER"
    rule = ""

    def opponents(self) -> dict[str, float]:
        return {"spoof": 1}


class ADcf(Metric):
    """The least cost of misses, accepted non-targets and accepted spoofs at one threshold (Shim et al., 2024).

    The defaults are those of ASVspoof 5. It is divided by the cost of the better of always accepting and rejecting.
    """

    name = "a_dcf"
    label = "a-DCF"
    rule = "a-DCF: its minimum, normalised; by default at ASVspoof 5's priors and costs."
    decimals = 4
    vectorized = True

    p_target: PositiveFloat = 0.9405
    """The prior of a target."""
    p_nontarget: PositiveFloat = 0.0095
    """The prior of a non-target."""
    p_spoof: PositiveFloat = 0.05
    """The prior of a spoof."""
    c_miss: PositiveFloat = 1
    """The cost of rejecting a target."""
    c_fa: PositiveFloat = 10
    """The cost of accepting a non-target."""
    c_spoof: PositiveFloat = 10
    """The cost of accepting a spoof."""

    def opponents(self) -> dict[str, float]:
        return {"nontarget": self.c_fa * self.p_nontarget, "spoof": self.c_spoof * self.p_spoof}

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, 1

    def measure(self, roc: Roc, cost: Cost) -> Array:
        miss = self.c_miss * self.p_target
        false_alarm = sum(self.opponents().values())
        return (miss * roc.p_miss + false_alarm * roc.p_fa).min(-1) / min(miss, false_alarm)
