"""ONNX files: what they declare, and sessions that are loaded once for all systems of a run."""

import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.components import Array, Arrays, Frames
from evalkit.errors import InputError, MissingExtra, first_few, import_extra

from .arrays import opening

# How protobuf writes a tensor's entry {key: "location", value: NAME}, up to the length of the name.
_EXTERNAL_WEIGHTS = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
_LOADING = threading.Lock()
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
PROBE_FRAMES = 437
ROUNDING = 1e-4  # of an output's largest value


@dataclass(frozen=True)
class Declared:
    metadata: Mapping[str, str]
    bins: int | None
    """The fixed size, if there is just one, of an input of (batch, frames, bins) or (batch, bins, frames)."""
    weight_files: tuple[str, ...]
    """Beside the model."""


def declared(path: Path) -> Declared:
    return _declared(path, _versions(path))


def session(path: Path) -> Any:
    with _LOADING:
        weights = (path.parent / name for name in declared(path).weight_files)
        return _session(path, _versions(path, *weights))


def _versions(*paths: Path) -> object:
    for path in paths:
        opening(path, 0)
    return tuple((status.st_size, status.st_ctime_ns, status.st_ino) for status in map(Path.stat, paths))


@lru_cache(maxsize=16)
def _declared(path: Path, version: object) -> Declared:
    onnx = import_extra("onnx", "onnx", "An ONNX model")
    content = path.read_bytes()
    try:
        model = onnx.load_from_string(content)
    except Exception as error:  # protobuf's, which is not ours to import
        raise InputError(f"{path}: not an ONNX model that can be loaded. {error}") from None
    if not model.graph.input:
        raise InputError(f"{path}: not an ONNX model that can be loaded. It has no input.")
    axes = model.graph.input[0].type.tensor_type.shape.dim
    sizes = [axis.dim_value for axis in axes[1:] if axis.dim_value > 0] if len(axes) == 3 else []
    names = set()
    for entry in _EXTERNAL_WEIGHTS.finditer(content):
        length = sum((byte & 127) << 7 * place for place, byte in enumerate(entry[1]))
        names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Declared(metadata, sizes[0] if len(sizes) == 1 else None, tuple(sorted(names)))


@lru_cache(maxsize=3)
def _session(path: Path, version: object) -> Any:
    try:
        return _faster_session(path) or _open(str(path))
    except MissingExtra:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path}: not an ONNX model that can be loaded. {error}") from None


def _faster_session(path: Path) -> Any:
    """Of the rewritten graph, if that gives the original's outputs for a probe. Otherwise None."""
    import onnx

    from .graphs import speed_up

    bins = declared(path).bins
    if bins is None or bins == 1 or declared(path).weight_files:
        return None
    # A random walk, so that every stretch of it differs from the others.
    probe = np.random.default_rng(0).normal(0, 0.2, (PROBE_FRAMES, bins)).cumsum(axis=0)
    with suppress(Exception):  # whatever is wrong with the model itself shows when the original runs
        model = onnx.load_from_string(path.read_bytes())
        if speed_up(model):
            original, faster = _open(str(path), optimised=False), _open(model.SerializeToString())
            inputs = inputs_for(original, probe.astype(np.float32))
            pairs = zip(original.run(None, inputs), faster.run(None, inputs), strict=True)
            if all(_agree(expected, found) for expected, found in pairs):
                return faster
    return None


def _agree(expected: Array, found: Array) -> bool:
    return expected.shape == found.shape and np.abs(found - expected).max() < ROUNDING * np.abs(expected).max()


def _open(model: str | bytes, optimised: bool = True) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import; its builds report usage by default
    runtime = import_extra("onnxruntime", "onnx", "An ONNX model")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the framework spreads recordings over the cores
    options.log_severity_level = 4  # failures are raised
    if not optimised:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inputs_for(model: Any, frames: Frames) -> Arrays:
    """A batch of one, in the order of axes that the model declares, and its length if the model takes that."""
    taken = model.get_inputs()
    signals = [entry for entry in taken if entry.type in _FLOATS]
    lengths = [entry for entry in taken if entry.type in _INTEGERS]
    if len(signals) != 1 or len(lengths) > 1 or len(signals + lengths) != len(taken):
        raise InputError(
            f"the model must take one float input, and at most one integer length. It takes "
            f"{first_few(f'{entry.name}: {entry.type}' for entry in taken)}."
        )
    (signal,) = signals
    width = frames.shape[1]
    if width == 1 and len(signal.shape) < 3:
        values = frames.ravel() if len(signal.shape) == 1 else frames.T
    elif len(signal.shape) == 2:
        values = frames
    else:
        features_first = signal.shape[1:2] == [width] and signal.shape[2:] != [width]
        values = (frames.T if features_first else frames)[None]
    inputs: Arrays = {signal.name: np.ascontiguousarray(values, _FLOATS[signal.type])}
    for entry in lengths:
        inputs[entry.name] = np.full([1] * len(entry.shape), len(frames), _INTEGERS[entry.type])
    return inputs
