"""The interfaces that plugins implement."""

from evalkit.components.base import Component, Pass, Trainable, train
from evalkit.components.data import UNKNOWN_SPEAKER, Array, Arrays, Batch, Dataset, Frames, Need
from evalkit.components.evaluation import Evidence, Fuser, Metric
from evalkit.components.features import Augmenter, FeatureExtractor
from evalkit.components.hooks import hookimpl
from evalkit.components.modelling import (
    Backend,
    Normalizer,
    Rows,
    Scorer,
    Transform,
    Ubm,
    VectorBackend,
    stack,
)
from evalkit.components.parallel import in_parallel
from evalkit.components.reading import Reader
from evalkit.components.roc import Roc

__all__ = [
    "UNKNOWN_SPEAKER",
    "Array",
    "Arrays",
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
    "VectorBackend",
    "hookimpl",
    "in_parallel",
    "stack",
    "train",
]
