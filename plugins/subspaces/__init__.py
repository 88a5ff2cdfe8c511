"""Factor analysis of GMM supervectors: JFA, i-vectors, and linear scoring."""

from evalkit.components import Backend, Scorer, hookimpl

from .ivector import Ivector
from .jfa import Jfa
from .linear import Linear


@hookimpl
def register_backends() -> list[type[Backend]]:
    return [Jfa, Ivector]


@hookimpl
def register_scorers() -> list[type[Scorer]]:
    return [Linear]
