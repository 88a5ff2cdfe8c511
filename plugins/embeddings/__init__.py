"""Features, vectors and neural models made outside evalkit."""

from evalkit.components import Backend, FeatureExtractor, hookimpl

from .network import Onnx
from .network_inputs import Fbank, Waveform
from .stored_features import StoredFeatures
from .stored_vectors import StoredVectors


@hookimpl
def register_feature_extractors() -> list[type[FeatureExtractor]]:
    return [StoredFeatures, Waveform, Fbank]


@hookimpl
def register_backends() -> list[type[Backend]]:
    return [StoredVectors, Onnx]
