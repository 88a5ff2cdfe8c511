"""Real codecs, through FFmpeg and libsndfile, in memory."""

import io
from fractions import Fraction
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit.audio import resample
from evalkit.components import Array, AudioStage

TAIL_SECONDS = 0.3  # of silence, to push the last samples through any codec


class Coding(NamedTuple):
    encoder: str
    sample_rates: tuple[int, ...]
    usual_kbps: float
    kbps: tuple[float, ...] = ()
    """Its only bit rates; or with `is_range`, the least and the most."""
    is_range: bool = False
    look_ahead: int = 0
    """Samples of delay that the encoder does not declare."""


_MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
CODINGS = {
    "mu-law": Coding("pcm_mulaw", (8000,), 64),
    "a-law": Coding("pcm_alaw", (8000,), 64),
    "gsm": Coding("GSM610", (8000,), 13),
    "g722": Coding("g722", (16000,), 64),
    "g723.1": Coding("g723_1", (8000,), 6.3, look_ahead=60),
    "g726": Coding("g726", (8000,), 32, (16, 24, 32, 40)),
    "opus": Coding("libopus", (8000, 12000, 16000, 24000, 48000), 16, (6, 128), is_range=True),
    "mp3": Coding("libmp3lame", _MPEG_RATES, 32, (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160)),
    "aac": Coding("aac", _MPEG_RATES, 32, (12, 128), is_range=True),
}


class Codec(AudioStage):
    """Encodes and decodes with a real codec. The result is aligned with the input, and as long."""

    name = "codec"
    shorthands: ClassVar = {"codec": "format", "kbps": "kbps"}
    order = 60
    libraries = ("av", "soundfile", "soxr")

    format: Literal["mu-law", "a-law", "gsm", "g722", "g723.1", "g726", "opus", "mp3", "aac"] = "gsm"
    """Audio is resampled to a rate that the codec takes, and back. "opus:6" also gives the bit rate."""
    kbps: float | None = Field(None, gt=0)
    """The bit rate, for g726 (by default 32), opus (16), mp3 (32) and aac (32)."""

    @model_validator(mode="before")
    @classmethod
    def _split_bit_rate(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and ":" in str(values.get("format"))):
            return values
        name, _, kbps = values["format"].partition(":")
        return {"kbps": float(kbps), **values, "format": name}

    @model_validator(mode="after")
    def _require_its_bit_rate(self) -> Self:
        coding = CODINGS[self.format]
        known = coding.kbps or (coding.usual_kbps,)
        if self.kbps is None or self.kbps in known or (coding.is_range and known[0] < self.kbps < known[1]):
            return self
        listed = (" to " if coding.is_range else ", ").join(f"{each:g}" for each in known)
        raise ValueError(f"{self.format} has no bit rate of {self.kbps:g} kbps, only {listed}")

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        if not len(samples):
            return samples
        coding = CODINGS[self.format]
        kbps = self.kbps or coding.usual_kbps
        rates = [rate for rate in coding.sample_rates if self._carries(rate, kbps)]
        rate = next((rate for rate in rates if rate >= sample_rate), rates[-1])
        sent = resample(np.pad(samples, (0, round(TAIL_SECONDS * sample_rate))), sample_rate, rate)
        if self.format == "gsm":
            received = _through_libsndfile(sent, rate, coding)
        else:
            received, rate = _through_ffmpeg(sent, rate, coding, kbps)
        return resample(received, rate, sample_rate)[: len(samples)].clip(-1, 1)

    def _carries(self, rate: int, kbps: float) -> bool:
        """At other sample rates, these encoders would take another bit rate and not say so."""
        if self.format == "mp3":
            return kbps <= 64 if rate < 16000 else rate < 32000 or kbps >= 32
        return self.format != "aac" or 0.7 * rate <= 1000 * kbps <= 4 * rate


def _through_libsndfile(samples: Array, rate: int, coding: Coding) -> Array:
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, _as_integers(samples), rate, coding.encoder, format="WAV")
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def _through_ffmpeg(samples: Array, rate: int, coding: Coding, kbps: float) -> tuple[Array, int]:
    """The decoded samples without the codec's delay, and their rate."""
    import av

    packets, header = encode(samples, rate, coding, kbps)
    decoder: Any = av.AudioCodecContext.create(av.Codec(coding.encoder, "w").canonical_name, "r")
    decoder.sample_rate = rate
    decoder.layout = "mono"
    decoder.extradata = header
    decoder.pkt_timebase = Fraction(1, rate)
    if coding.encoder == "g726":
        decoder.options = {"bits_per_coded_sample": str(round(1000 * kbps / rate))}
    frames = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    if decoded.dtype == np.int16:
        decoded = decoded / np.float32(32768)
    # An encoder declares its delay by starting before time 0. A decoder may already have dropped that much.
    delay = -frames[0].pts * frames[0].sample_rate // rate + coding.look_ahead
    return decoded[delay:], frames[0].sample_rate


def encode(samples: Array, rate: int, coding: Coding, kbps: float) -> tuple[list[Any], bytes | None]:
    """The packets, and the header that a decoder needs."""
    import av

    encoder: Any = av.AudioCodecContext.create(coding.encoder, "w")
    encoder.sample_rate = rate
    encoder.layout = "mono"
    encoder.time_base = Fraction(1, rate)
    encoder.format = encoder.codec.audio_formats[0]
    encoder.bit_rate = round(1000 * kbps)
    if coding.encoder == "libopus":
        encoder.options = {"application": "voip", "vbr": "off"}
    # Silence pushes the last packets out. Flushing would not do: at high bit rates, MP3's overflows a buffer.
    packets: list[Any] = []
    start = 0
    step = rate // 2
    while not packets or packets[-1].pts < len(samples):
        piece = _as_integers(samples[start : start + step])
        frame = av.AudioFrame.from_ndarray(np.pad(piece, (0, step - len(piece)))[None], "s16", "mono")
        frame.sample_rate = rate
        frame.pts = start
        frame.time_base = encoder.time_base
        packets += encoder.encode(frame)
        start += step
    return [packet for packet in packets if packet.pts < len(samples)], encoder.extradata


def _as_integers(samples: Array) -> Array:
    return np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)
