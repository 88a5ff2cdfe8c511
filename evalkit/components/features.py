"""From a recording to feature frames: audio stages, voice activity detection and front ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit.components.base import Component
from evalkit.components.data import Array, Frames, join_frames, read_only
from evalkit.errors import PluginError


class AudioStage(Component):
    """Changes a recording before the front end: a degradation, a codec, an enhancer."""

    kind: ClassVar[str] = "audio"
    shorthands: ClassVar[dict[str, str]] = {}
    """Makes it a degradation that conditions can state: {"snr": "snr_db"} gives the keys test.snr and enroll.snr."""
    order: ClassVar[int] = 0
    """Its place among a condition's degradations, from the speaker's mouth to the file."""

    def with_background(self, voices: Callable[[], Sequence[Path]]) -> Self:
        """As a degradation, it may ask for files of background speakers, one of each."""
        return self

    def alter(self, samples: NDArray[np.float32], sample_rate: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """New mono samples at the same rate, of any length. Draw only from `rng`."""
        raise NotImplementedError


class Augmenter(AudioStage):
    """An audio stage that can also add copies of background recordings, as further recordings of their speakers."""

    kind: ClassVar[str] = "augment"

    copies: int = Field(default=1, ge=1, le=100)
    """Altered copies of each recording."""
    roles: tuple[str, ...] = ()
    """The data roles that get the copies. None listed means every role."""


@dataclass(frozen=True)
class Windows:
    """A recording as a front end frames it. Window w is samples[w * hop : w * hop + length]."""

    samples: NDArray[np.float32]
    sample_rate: int
    length: int
    hop: int
    known_variances: Array | None = None
    """From a front end that has them anyway."""

    def __len__(self) -> int:
        return max(0, 1 + (len(self.samples) - self.length) // self.hop)

    @property
    def variances(self) -> Array:
        """(windows,) Of each window's samples, with the divisor length - 1."""
        if self.known_variances is not None:
            return read_only(self.known_variances)
        if not len(self):
            return np.empty(0, np.float32)
        return np.lib.stride_tricks.sliding_window_view(self.samples, self.length)[:: self.hop].var(axis=1, ddof=1)


class Vad(Component):
    """Says where a recording holds speech."""

    kind: ClassVar[str] = "vad"

    def detect(self, windows: Windows) -> NDArray[np.bool_]:
        """(windows,) True for speech."""
        raise NotImplementedError

    def speech(self, windows: Windows) -> NDArray[np.bool_]:
        """`detect`, checked."""
        speech = np.asarray(self.detect(windows))
        if speech.dtype != bool or speech.shape != (len(windows),):
            raise PluginError(f"gave {speech.dtype} {speech.shape}, not a bool for each of {len(windows)} windows")
        return speech


class FeatureExtractor(Component):
    """Give `frames_per_second` and `extract`; or, for features stored on disk, `reads_audio = False` and `load`."""

    kind: ClassVar[str] = "features"
    reads_audio: ClassVar[bool] = True
    upsamples: ClassVar[bool] = False
    """True accepts audio below its sample rate, as a neural model with a fixed rate may. Otherwise that is refused."""
    feeds_a_network: ClassVar[bool] = False
    """True makes any vector backend embed each recording alone, as networks are trained to, and enrol on the mean."""
    most_frames: ClassVar[Any] = None
    """For such a network: a longer recording is embedded in equal windows, and becomes their mean."""
    streams: ClassVar[bool] = False
    """True if its frames are not worth storing, as samples are not. They are then made again whenever they are read."""
    applies_vad: ClassVar[bool] = False
    """True if `extract` calls `find_speech`. Otherwise a system's VAD cuts the samples before it gets them."""
    frames_per_second: ClassVar[Any]
    """A number, or a property where it depends on an option."""

    def sample_rate(self, protocol_rate: int) -> int:
        """The rate that `extract` is given, asked before any audio is read: refuse here what cannot work."""
        return protocol_rate

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        """Mono samples in [-1, 1] to the frames that hold speech. No frames means no usable speech."""
        raise NotImplementedError

    def extract_each(self, recordings: Sequence[NDArray[np.float32]], sample_rate: int) -> Sequence[Frames]:
        """What `extract` gives for each, to the byte. Optional: it serves corpora of very short recordings."""
        raise NotImplementedError

    def load(self, location: str) -> Frames:
        """The frames stored at a recording's `path`, which may end in Kaldi's `:offset[rows]`."""
        raise NotImplementedError

    def join(self, parts: Sequence[Frames]) -> Frames:
        """One example's frames from those of its recordings, in order and of the same total length."""
        return join_frames(parts)

    def joins_singles(self) -> bool:
        """Whether `join` must see an example of one recording too."""
        return self.defines("join")

    def default_vad(self) -> Vad | None:
        """For a system that names none."""
        return None

    def with_vad(self, vad: Vad | None) -> Self:
        bound = self.model_construct(**dict(self))
        bound._bound = {"vad": vad}
        return bound

    def find_speech(self, windows: Windows) -> NDArray[np.bool_]:
        """(windows,) By the system's VAD. With none, every window is speech."""
        upstream = self._upstream
        vad = upstream["vad"] if upstream else self.default_vad()
        return np.ones(len(windows), bool) if vad is None else vad.speech(windows)
