"""Audio stages that make a recording worse in a stated way."""

from evalkit.components import AudioStage, hookimpl

from .codec import Codec
from .line import Band, Clipping, Length, PacketLoss
from .noise import Noise
from .room import Room


@hookimpl
def register_audio_stages() -> list[type[AudioStage]]:
    return [Length, Noise, Room, Codec, Band, Clipping, PacketLoss]
