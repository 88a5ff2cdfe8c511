"""The file format of saved systems and speakers: safetensors, with a JSON description in its metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from evalkit.components import Arrays
from evalkit.errors import InputError
from evalkit.hashing import digest
from evalkit.new_files import write_whole

VERSION = 2  # adds audio stages, a VAD, guards, durations and a plugin's dependencies, which format 1 lacks


def require_free(path: Path, replace: bool) -> None:
    if not (folder := next(parent for parent in path.absolute().parents if parent.exists())).is_dir():
        raise InputError(f"{path} cannot be written, since {folder} is not a folder.")
    if path.is_dir() or (path.exists() and not replace):
        raise InputError(f"{path} exists. Choose another name" + ("." if path.is_dir() else ", or pass --replace."))


def write(path: Path, kind: str, description: dict[str, Any], arrays: Arrays, replace: bool) -> None:
    require_free(path, replace)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(description)
    metadata = {"kind": kind, "format": str(VERSION), "description": text, "checksum": _checksum(text, arrays)}
    write_whole(path, safetensors.numpy.save(arrays, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays, str]:
    """The description, the arrays, and a checksum that identifies both."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise InputError(f"{path}: it is not an {kind}, but {metadata.get('kind', 'another file')}.")
            if int(metadata["format"]) > VERSION:
                raise InputError(
                    f"{path}: it has format {metadata['format']}, and this release reads {VERSION}. Upgrade evalkit."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            text, checksum = metadata["description"], metadata["checksum"]
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: it is damaged, or not an {kind} ({error}).") from None
    if _checksum(text, arrays) != checksum:
        raise InputError(f"{path}: it is damaged, since its checksum does not match.")
    return json.loads(text), arrays, checksum


def _checksum(text: str, arrays: Arrays) -> str:
    return digest(*(part for name in sorted(arrays) for part in (_bytes(name), arrays[name])), _bytes(text))


def _bytes(text: str) -> Any:
    return np.frombuffer(text.encode(), np.uint8)
