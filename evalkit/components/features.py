"""From a recording to feature frames."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit.components.base import Component
from evalkit.components.data import Frames


class FeatureExtractor(Component):
    """Give `frames_per_second` and `extract`; or, for features stored on disk, `reads_audio = False` and `load`."""

    kind: ClassVar[str] = "features"
    reads_audio: ClassVar[bool] = True
    upsamples: ClassVar[bool] = False
    """True accepts audio below its sample rate, as a neural model with a fixed rate may. Otherwise that is refused."""
    frames_per_second: ClassVar[Any]
    """A number, or a property where it depends on an option."""

    def sample_rate(self, protocol_rate: int) -> int:
        """The rate that `extract` is given, asked before any audio is read: refuse here what cannot work."""
        return protocol_rate

    def extract(self, samples: NDArray[np.float32], sample_rate: int) -> Frames:
        """Mono samples in [-1, 1] to the frames that hold speech. No frames means no usable speech."""
        raise NotImplementedError

    def load(self, location: str) -> Frames:
        """The frames stored at a recording's `path`, which may end in Kaldi's `:offset[rows]`."""
        raise NotImplementedError

    def join(self, parts: Sequence[Frames]) -> Frames:
        """One example's frames from those of its recordings, in order and of the same total length."""
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Augmenter(Component):
    """Makes altered copies of background recordings, which count as further recordings of their speakers."""

    kind: ClassVar[str] = "augment"

    copies: int = Field(default=1, ge=1, le=100)
    """Altered copies of each recording."""
    roles: tuple[str, ...] = ()
    """The data roles that get the copies. None listed means every role."""

    def alter(self, samples: NDArray[np.float32], sample_rate: int, rng: np.random.Generator) -> NDArray[np.float32]:
        raise NotImplementedError
