"""From scores to calibrated LLRs and to numbers: fusers and metrics."""

from typing import ClassVar

from evalkit.components.base import Component


class Fuser(Component):
    kind: ClassVar[str] = "fuser"


class Metric(Component):
    kind: ClassVar[str] = "metric"
