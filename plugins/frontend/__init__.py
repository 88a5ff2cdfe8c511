"""Cepstral features."""

from evalkit.components import FeatureExtractor, hookimpl

from .mfcc import Mfcc


@hookimpl
def register_feature_extractors() -> list[type[FeatureExtractor]]:
    return [Mfcc]
