"""Compressed containers, through FFmpeg."""

from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from evalkit.audio.headers import BadAudio, check_size, cut_short, more_than_stated

# Listed, so that FFmpeg cannot take a file for a playlist and open what that names.
_FORMATS = "aac,aiff,amr,asf,au,avr,caf,flac,ircam,matroska,mov,mp3,ogg,pvf,voc,w64,wav"
_ESTIMATING = ("aac", "amr", "mp3")  # where no header states the length, FFmpeg guesses it from the first bit rate
_SLACK_SECONDS = 0.25  # a stated length may include the encoder's delay
_SLACK_BYTES = 4096


class Container:
    def __init__(self, file: BinaryIO, size: int, closing: ExitStack) -> None:
        import av

        file.seek(0)
        try:
            opened = av.open(file, "r", options={"format_whitelist": _FORMATS})
        except av.FFmpegError, OSError:
            raise BadAudio(
                "not audio that can be read, or cut short. For samples with no header, declare the coding, as in "
                'raw = "alaw:8000"'
            ) from None
        self._container: Any = closing.enter_context(opened)
        if not self._container.streams.audio or self._container.streams.audio[0].codec_context is None:
            raise BadAudio("it has no audio track that can be decoded")
        self._track: Any = self._container.streams.audio[0]
        self._codec: Any = self._track.codec_context
        self._size = size
        self.sample_rate: int = self._codec.rate
        self.channels: int = self._codec.layout.nb_channels
        self.stated_length = round((self._track.duration or 0) * (self._track.time_base or 0) * self.sample_rate)
        self.states_all = self._container.format.name.startswith("mov") and self.stated_length > 0
        """Other formats may hold more than they state, as when files were joined."""
        check_size(self.sample_rate, self.channels, self.stated_length)

    def read(self) -> NDArray[np.float32]:
        """(samples, channels)"""
        import av

        rate, track = self.sample_rate, self._track
        to_float = av.AudioResampler("fltp", self._codec.layout, rate)
        pieces: list[NDArray[Any]] = [np.empty((self.channels, 0), np.float32)]
        count = coded_bytes = 0
        try:
            for packet in self._container.demux(track):
                coded_bytes += packet.size
                for frame in packet.decode():
                    count += frame.samples
                    check_size(rate, self.channels, count)
                    pieces += [piece.to_ndarray() for piece in to_float.resample(frame)]
        except (av.FFmpegError, ValueError) as error:
            raise BadAudio(f"damaged or cut short ({error}). Copy it again") from None

        stated_bytes = self.stated_length / rate * (self._codec.bit_rate or 0) / 8
        estimated = self._container.format.name in _ESTIMATING and stated_bytes < 1.05 * coded_bytes
        if count < self.stated_length - _SLACK_SECONDS * rate and not estimated:
            raise cut_short(self.stated_length, count, "samples")
        if self._container.format.name == "aiff" and self._size > 1.5 * coded_bytes + _SLACK_BYTES:
            raise more_than_stated()
        padded = self._codec.name == "vorbis" and 0 < count - self.stated_length < _SLACK_SECONDS * rate
        return np.concatenate(pieces, axis=1).T[: self.stated_length if padded else None]
