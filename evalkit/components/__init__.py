"""The interfaces that plugins implement. `evalkit.components.background` has helpers for those that learn."""

from evalkit.components.base import Component, Pass, Trainable
from evalkit.components.data import UNKNOWN_SPEAKER, Array, Arrays, Batch, Dataset, Frames, Need
from evalkit.components.evaluation import Evidence, Fuser, Metric
from evalkit.components.features import AudioStage, Augmenter, FeatureExtractor, Vad, Windows
from evalkit.components.hooks import hookimpl
from evalkit.components.modelling import Backend, Normalizer, Rows, Scorer, Transform, Ubm, VectorBackend, stack
from evalkit.components.parallel import in_parallel
from evalkit.components.reading import Reader
from evalkit.components.registry import load_script
from evalkit.components.roc import Roc

__all__ = [
    "UNKNOWN_SPEAKER",
    "Array",
    "Arrays",
    "AudioStage",
    "Augmenter",
    "Backend",
    "Batch",
    "Component",
    "Dataset",
    "Evidence",
    "FeatureExtractor",
    "Frames",
    "Fuser",
    "Metric",
    "Need",
    "Normalizer",
    "Pass",
    "Reader",
    "Roc",
    "Rows",
    "Scorer",
    "Trainable",
    "Transform",
    "Ubm",
    "Vad",
    "VectorBackend",
    "Windows",
    "hookimpl",
    "in_parallel",
    "load_script",
    "stack",
]
