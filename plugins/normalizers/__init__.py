"""Score normalisation against cohorts."""

from evalkit.components import Normalizer, hookimpl

from .cohorts import AsNorm, SNorm, TNorm, ZNorm, ZtNorm


@hookimpl
def register_normalizers() -> list[type[Normalizer]]:
    return [ZNorm, TNorm, ZtNorm, SNorm, AsNorm]
