"""The built-in metrics."""

from evalkit.components import Metric, hookimpl

from .calibration import ActDcf, Cllr, MinCllr
from .discrimination import Eer, EerHull, MinDcf, MissAtFa
from .spoofing import ADcf, SpoofEer


@hookimpl
def register_metrics() -> list[type[Metric]]:
    return [Eer, EerHull, MinDcf, ActDcf, Cllr, MinCllr, MissAtFa, ADcf, SpoofEer]
