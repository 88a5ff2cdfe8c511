"""Cepstral features, and the energy VAD."""

from evalkit.components import FeatureExtractor, Vad, hookimpl

from .energy import Energy
from .mfcc import Mfcc


@hookimpl
def register_feature_extractors() -> list[type[FeatureExtractor]]:
    return [Mfcc]


@hookimpl
def register_vads() -> list[type[Vad]]:
    return [Energy]
