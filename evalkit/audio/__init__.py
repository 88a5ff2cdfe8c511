"""Reading recordings: any supported file to mono samples. Every function may be called from many threads."""

from evalkit.audio.decoding import Audio, AudioInfo, decode, probe, resample
from evalkit.audio.source import Source, split_location

__all__ = ["Audio", "AudioInfo", "Source", "decode", "probe", "resample", "split_location"]
