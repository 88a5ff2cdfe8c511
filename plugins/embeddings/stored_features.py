"""Feature frames that another tool computed."""

import math
import struct
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from evalkit.audio import split_location
from evalkit.components import Array, FeatureExtractor, Frames
from evalkit.errors import InputError

from . import kaldi
from .arrays import finite_floats, load_npy, opening

_HTK_HEADER = struct.Struct(">iiHH")  # frames, period in 100 ns, bytes per frame, kind
_HTK_COMPRESSED, _HTK_CHECKSUM = 0x400, 0x1000
_HTK_INTEGER_KINDS = (0, 5, 10)  # waveforms, integer reflection coefficients, VQ indexes


class StoredFeatures(FeatureExtractor):
    """Reads each recording's `path` as HTK, .npy or Kaldi features, and uses every frame as it is."""

    name: ClassVar[str] = "stored"
    reads_audio: ClassVar[bool] = False

    frame_ms: PositiveFloat = 10
    """The step between frames, which turns frame counts into seconds of speech."""

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.frame_ms

    def load(self, location: str) -> Frames:
        name, suffix = split_location(location)
        path = Path(name)
        head = opening(path, _HTK_HEADER.size)
        if suffix or head.startswith(kaldi.BINARY):
            frames = kaldi.read_object(path, suffix)
        elif head.startswith(np.lib.format.MAGIC_PREFIX):
            frames = load_npy(path)
        else:
            frames = self._read_htk(path, head)
        if frames.ndim != 2 or (len(frames) and not frames.shape[1]):
            raise InputError(f"{location}: features need a row per frame, but the shape is {frames.shape}.")
        return finite_floats(frames, location)

    def _read_htk(self, path: Path, head: bytes) -> Array:
        count, period, frame_bytes, kind = _HTK_HEADER.unpack(head.ljust(_HTK_HEADER.size, b"\0"))
        compressed = bool(kind & _HTK_COMPRESSED)
        size = path.stat().st_size - _HTK_HEADER.size - (2 if kind & _HTK_CHECKSUM else 0)
        sound = frame_bytes and not frame_bytes % (2 if compressed else 4) and count >= (4 if compressed else 0)
        if not sound or count * frame_bytes != size or kind & 63 in _HTK_INTEGER_KINDS:
            raise InputError(
                f"{path}: not .npy or big-endian HTK features, or cut short. For a Kaldi archive, write "
                "ARCHIVE:OFFSET as feats.scp does; for audio, choose features that read it."
            )
        if not math.isclose(period / 10_000, self.frame_ms, rel_tol=0.01):
            raise InputError(
                f"{path}: its frames are {period / 10_000:g} ms apart, not {self.frame_ms:g}. Set features.frame_ms."
            )
        data = opening(path, size, _HTK_HEADER.size)
        if not compressed:
            return np.frombuffer(data, ">f4").reshape(count, frame_bytes // 4)
        # Stored as scale * value - offset in int16, after those two float vectors, which count as four frames.
        scale, offset = np.frombuffer(data, ">f4", frame_bytes).reshape(2, -1)
        with np.errstate(all="ignore"):
            return (np.frombuffer(data, ">i2", offset=4 * frame_bytes).reshape(-1, len(scale)) + offset) / scale
