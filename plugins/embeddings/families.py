"""A model's front end, from its family and from the metadata that sherpa-onnx's exporters write."""

from collections.abc import Callable, Mapping
from typing import Any

from evalkit.errors import InputError

FAMILIES: dict[str, dict[str, Any]] = {
    "wespeaker": {"use": "fbank", "window": "hamming", "scale": 32768, "subtract_mean": True},
    "3d-speaker": {"use": "fbank", "window": "povey", "scale": 1, "subtract_mean": True},
    "nemo": {"use": "nemo-mels", "window": "hanning", "standardise": True},
}
_WINDOWS = {"hann": "hanning", "hanning": "hanning", "hamming": "hamming"}
_SCALES = {"0": 32768, "1": 1}

# For each front end: a key of the metadata, the option that it states, and how to read its text.
type Keys = dict[str, tuple[str, Callable[[str], Any]]]
_ANY: Keys = {"sample_rate": ("rate", int)}
_KEYS: dict[str, Keys] = {
    "waveform": {"normalize_samples": ("scale", _SCALES.__getitem__)},
    "fbank": {
        "feat_dim": ("bins", int),
        "normalize_samples": ("scale", _SCALES.__getitem__),
        "window_type": ("window", (_WINDOWS | {"povey": "povey"}).__getitem__),
        "feature_normalize_type": ("subtract_mean", {"global-mean": True, "": False}.__getitem__),
    },
    "nemo-mels": {
        "feat_dim": ("bins", int),
        "window_size_ms": ("frame_ms", float),
        "window_stride_ms": ("hop_ms", float),
        "window_type": ("window", _WINDOWS.__getitem__),
        "feature_normalize_type": ("standardise", {"per_feature": True, "": False}.__getitem__),
    },
}


def family_in(metadata: Mapping[str, str]) -> str | None:
    framework = metadata.get("framework", "").lower()
    return framework if framework in FAMILIES else None


def stated_options(metadata: Mapping[str, str], front_end: str) -> dict[str, Any]:
    """What the metadata says about the options of that front end."""
    options = {}
    for key, (option, read) in (_ANY | _KEYS.get(front_end, {})).items():
        if key in metadata:
            try:
                options[option] = read(metadata[key])
            except KeyError, ValueError:
                raise InputError(
                    f"its metadata has {key} = '{metadata[key]}', which the features '{front_end}' cannot follow. "
                    "Give `features` yourself, with backend.metadata = false."
                ) from None
    return options
