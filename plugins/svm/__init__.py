"""Support vector machines, and the two expansions that they classically score."""

from evalkit.components import Backend, Scorer, hookimpl

from .glds import Glds
from .machine import Svm
from .supervector import Supervector


@hookimpl
def register_backends() -> list[type[Backend]]:
    return [Supervector, Glds]


@hookimpl
def register_scorers() -> list[type[Scorer]]:
    return [Svm]
