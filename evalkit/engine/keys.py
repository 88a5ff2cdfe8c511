"""Cache keys: hashes of a step's inputs, options and code."""

import importlib.metadata
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import xxhash

import evalkit
from evalkit import kernels
from evalkit.components import Component
from evalkit.components.registry import installed, source_digest
from evalkit.errors import InputError

NUMERIC_LIBRARIES = (
    *("numpy", "scipy", "scikit-learn", "soundfile", "soxr", "desphere", "av"),
    *("kaldi-native-io", "kaldi-native-fbank", "onnxruntime", "torch", "jax"),
)


def digest(*parts: object) -> str:
    """Of arrays, and of values whose `repr` tells all about them."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = np.ascontiguousarray(part).tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


@cache
def versions() -> dict[str, str]:
    """Of everything but plugins that could change a number."""
    found = {"evalkit": evalkit.__version__, "evalkit code": source_digest("evalkit")}
    for library in NUMERIC_LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[library] = importlib.metadata.version(library)
    return found


class ComponentKeys:
    """Keys of components for one run, given a way to hash the files that they name."""

    def __init__(self, file_digests: Callable[[Sequence[str]], list[str | None]]) -> None:
        self._file_digests = file_digests
        self._platform = digest(versions(), kernels.instruction_set())
        self._this_run = uuid.uuid4().hex

    def __call__(self, component: Component) -> str:
        files = [str(path) for path in component.files()]
        contents = self._file_digests(files)
        if None in contents:
            raise InputError(f"{component.kind} '{component.name}': cannot read {files[contents.index(None)]}")
        # Code with no file, as in a notebook, may have changed at any time: its results serve this run alone.
        code = installed().entries[component.kind, component.name].code or self._this_run
        return digest(
            self._platform, code, component.kind, component.name, component.model_dump_json(), files, contents
        )
