"""Features, vectors and neural models made outside evalkit."""

from evalkit.components import Backend, FeatureExtractor, Vad, hookimpl

from .network import Onnx
from .network_inputs import Fbank, NemoMels, Waveform
from .python import Python
from .silero import Silero
from .stored_features import StoredFeatures
from .stored_vectors import StoredVectors


@hookimpl
def register_feature_extractors() -> list[type[FeatureExtractor]]:
    return [StoredFeatures, Waveform, Fbank, NemoMels]


@hookimpl
def register_backends() -> list[type[Backend]]:
    return [StoredVectors, Onnx, Python]


@hookimpl
def register_vads() -> list[type[Vad]]:
    return [Silero]
