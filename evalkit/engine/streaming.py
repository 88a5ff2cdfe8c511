"""Frames that the cache does not hold, such as waveforms: made again from the audio whenever they are read."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evalkit.audio import Audio, Source, decode
from evalkit.chain.frontend import FrontEnd
from evalkit.components import Frames
from evalkit.errors import InputError

_latest = threading.local()


@dataclass(frozen=True)
class StreamedAudio:
    """The recordings of one batch, by their rows in the protocol."""

    names: Mapping[int, str]
    sources: Mapping[int, Source]

    def frames(self, front_end: FrontEnd, row: int, index: np.void) -> Frames:
        """`index` is what the feature step found."""
        source = self.sources[row]
        sound = self._sound(row)
        frames = front_end.frames(self.names[row], sound, index["key"])
        same_sound = source.command or sound.fingerprint() == index["fingerprint"]  # a command may dither
        if not same_sound or len(frames) != index["frames"]:
            raise InputError(f"{source.path}: its audio has changed during the run. Run again.")
        return frames

    def _sound(self, row: int) -> Audio:
        """A file that cannot seek is decoded whole, so a thread keeps all of the batch's segments of its latest."""
        if getattr(_latest, "owner", None) is not self or row not in _latest.sounds:
            rows = [other for other, source in self.sources.items() if source.path == self.sources[row].path]
            _latest.sounds = dict(zip(rows, decode([self.sources[other] for other in rows]), strict=True))
            _latest.owner = self
        return _latest.sounds[row]
