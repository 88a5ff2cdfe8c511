"""The pluggy hooks, one per kind. Each only hands over classes or files.

A plugin is a module with `@hookimpl` functions, named in the entry-point group "evalkit".
"""

from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import pluggy

from evalkit.components.base import Component
from evalkit.components.evaluation import Fuser, Metric
from evalkit.components.features import AudioStage, Augmenter, FeatureExtractor, Vad
from evalkit.components.modelling import Backend, Normalizer, Scorer, Transform, Ubm
from evalkit.components.reading import Reader

hookimpl = pluggy.HookimplMarker("evalkit")
hookspec = pluggy.HookspecMarker("evalkit")

COMPONENT_HOOKS: dict[str, type[Component]] = {
    "register_readers": Reader,
    "register_audio_stages": AudioStage,
    "register_augmenters": Augmenter,
    "register_vads": Vad,
    "register_feature_extractors": FeatureExtractor,
    "register_ubms": Ubm,
    "register_backends": Backend,
    "register_transforms": Transform,
    "register_scorers": Scorer,
    "register_normalizers": Normalizer,
    "register_fusers": Fuser,
    "register_metrics": Metric,
}
FILE_HOOKS = {"register_systems": "system", "register_recipes": "recipe", "register_protocols": "protocol"}


def _offers() -> Iterable[type[Component] | Path]:
    """Component classes of the hook's kind; or TOML files, each known by its stem."""
    return ()


SPECS = SimpleNamespace(**dict.fromkeys([*COMPONENT_HOOKS, *FILE_HOOKS], hookspec(_offers)))
