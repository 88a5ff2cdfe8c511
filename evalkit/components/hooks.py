"""The pluggy hooks, one per kind. Each only hands over classes or files.

A plugin is a module with `@hookimpl` functions, named in the entry-point group "evalkit".
"""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from evalkit.components.base import Component
from evalkit.components.evaluation import Fuser, Metric
from evalkit.components.features import Augmenter, FeatureExtractor
from evalkit.components.modelling import Backend, Normalizer, Scorer, Transform, Ubm
from evalkit.components.reading import Reader

hookimpl = pluggy.HookimplMarker("evalkit")
hookspec = pluggy.HookspecMarker("evalkit")

COMPONENT_HOOKS: dict[str, type[Component]] = {
    "register_readers": Reader,
    "register_augmenters": Augmenter,
    "register_feature_extractors": FeatureExtractor,
    "register_ubms": Ubm,
    "register_backends": Backend,
    "register_transforms": Transform,
    "register_scorers": Scorer,
    "register_normalizers": Normalizer,
    "register_fusers": Fuser,
    "register_metrics": Metric,
}
FILE_HOOKS = {"register_systems": "system", "register_protocols": "protocol"}


def _classes() -> Iterable[type[Component]]:
    """Component classes of the hook's kind."""
    return ()


def _files() -> Iterable[Path]:
    """TOML files, each known by its stem."""
    return ()


class Specs:
    """Holds a hook specification for every name above."""


for _name in COMPONENT_HOOKS:
    setattr(Specs, _name, staticmethod(hookspec(_classes)))
for _name in FILE_HOOKS:
    setattr(Specs, _name, staticmethod(hookspec(_files)))
