"""Completes a chain around one component, with partners from the caller or the registry."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from evalkit.chain.stages import Chain
from evalkit.components import Array, Backend, Frames, Scorer, Ubm, VectorBackend
from evalkit.components.registry import installed
from evalkit.errors import InputError


class Moments(VectorBackend):
    """Short vectors on which any transform or scorer can work, whatever is installed."""

    name = "dummy-moments"

    def embed(self, frames: Frames) -> Array:
        correlations = np.asarray(np.corrcoef(frames.T))[np.triu_indices(frames.shape[1], 1)]
        return np.concatenate([frames.mean(axis=0), np.log(frames.std(axis=0)), correlations])


def chain_around(component: Any, given: Mapping[str, Any]) -> Chain:
    """The first chain that fits. Partners that need no training come first."""
    given = {**given, component.kind: component}

    def choices(base: Any, *first: Any) -> list[Any]:
        if base.kind in given:
            return [given[base.kind]]
        return [*first, *sorted(_installed(base), key=lambda each: len(each.needs()))]

    transforms = (component,) if component.kind == "transform" else ()
    refusals = []
    for backend, ubm, scorer in product(choices(Backend, Moments()), choices(Ubm, None), choices(Scorer)):
        normalizer = given.get("normalizer")
        chain = Chain(ubm=ubm, backend=backend, transforms=transforms, scorer=scorer, normalizer=normalizer)
        try:
            chain.require_forms()
        except InputError as error:
            refusals.append(f" {error}")
        else:
            return chain
    others = " or ".join(f"{kind}=" for kind in ("ubm", "backend", "scorer") if kind not in given)
    advice = f"Pass a partner as {others}." if others else refusals[0].strip()
    raise InputError(f"nothing at hand completes a system around the {component.kind} '{component.name}'. {advice}")


def _installed(base: Any) -> Iterator[Any]:
    for kind in installed().classes(base):
        with suppress(ValueError):  # it has required options
            yield kind()
