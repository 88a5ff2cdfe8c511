"""Calibration and fusion."""

from evalkit.components import Fuser, hookimpl

from .logistic import Logistic


@hookimpl
def register_fusers() -> list[type[Fuser]]:
    return [Logistic]
