"""GMM-UBM and VQ-UBM: background models, MAP adaptation and their scorers; and Fisher vectors."""

from evalkit.components import Backend, Scorer, Ubm, hookimpl

from .adaptation import Map
from .fisher import Fisher
from .gmm import Gmm
from .scorers import Llr, Mse
from .vq import Vq


@hookimpl
def register_ubms() -> list[type[Ubm]]:
    return [Gmm, Vq]


@hookimpl
def register_backends() -> list[type[Backend]]:
    return [Map, Fisher]


@hookimpl
def register_scorers() -> list[type[Scorer]]:
    return [Llr, Mse]
