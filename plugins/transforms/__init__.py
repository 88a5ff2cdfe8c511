"""Vector transforms, and the two scorers that work in the spaces that they make."""

from evalkit.components import Scorer, Transform, hookimpl

from .cosine import Cosine
from .discriminant import Lda, Wccn
from .domain import DomainNorm
from .nap import Nap
from .plda import Plda
from .scaling import BackgroundNorm, LengthNorm, RankNorm
from .soft_nap import SoftNap


@hookimpl
def register_transforms() -> list[type[Transform]]:
    return [Nap, SoftNap, RankNorm, BackgroundNorm, Lda, Wccn, LengthNorm, DomainNorm]


@hookimpl
def register_scorers() -> list[type[Scorer]]:
    return [Cosine, Plda]
