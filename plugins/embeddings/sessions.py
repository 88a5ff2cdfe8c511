"""ONNX files: what they declare, and sessions that are loaded once for all systems of a run."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, import_extra

from .arrays import opening

# How protobuf writes a tensor's entry {key: "location", value: NAME}, up to the length of the name.
_EXTERNAL_WEIGHTS = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
_LOADING = threading.Lock()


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
    onnx, content = import_extra("onnx", "onnx", "An ONNX model"), path.read_bytes()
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


@lru_cache(maxsize=2)
def _session(path: Path, version: object) -> Any:
    return open_session(path)


def open_session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import; its builds report usage by default
    runtime = import_extra("onnxruntime", "onnx", "An ONNX model")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the framework spreads recordings over the cores
    options.log_severity_level = 4  # failures are raised
    try:
        return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path}: not an ONNX model that can be loaded. {error}") from None
