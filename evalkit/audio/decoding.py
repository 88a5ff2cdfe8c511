"""From sources to mono samples: segments, channels and rates."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import xxhash

from evalkit.audio.headers import PLAIN_CODINGS, BadAudio, read_header
from evalkit.audio.source import Source, split_location
from evalkit.audio.streams import Block, Samples, Stream, open_stream, to_samples
from evalkit.errors import InputError

FINGERPRINT_SAMPLES = 2048
END_SLACK_SECONDS = 0.5
"""Lists round their times, so a segment may end this long after its file does. Kaldi allows the same."""
SAME_SOUND_CORRELATION = 0.99
DEAD_CHANNEL_POWER = 1e-6  # of the loudest channel's
_OTHER_UNITS = 'Check its start and end. If they are in another unit, give its corpus times = "ms" or "samples"'


@dataclass(frozen=True, slots=True)
class Audio:
    """A recording in memory."""

    samples: Samples
    """Mono, contiguous, in [-1, 1]."""
    sample_rate: int

    def fingerprint(self) -> int:
        """Equal for a copy in any lossless format. A few thousand samples are enough to tell sounds apart."""
        step = 1 + len(self.samples) // FINGERPRINT_SAMPLES
        return xxhash.xxh3_64_intdigest(self.samples[::step].tobytes(), seed=len(self.samples))


@dataclass(frozen=True, slots=True)
class AudioInfo:
    sample_rate: int
    channels: int
    seconds: float
    """Of the source: its segment, if it names one."""


def probe(source: Source) -> AudioInfo:
    """What the header says. Refuses all that shows without decoding, such as a missing channel or segment."""
    with _opened(source) as stream:
        _check_channel(source, stream)
        start, stop = _span(source, stream)
        return AudioInfo(stream.sample_rate, stream.channels, (stop - start) / stream.sample_rate)


def decode(sources: Sequence[Source]) -> Iterator[Audio]:
    """Each source's samples, in order, at the file's own rate.

    Neighbours that share a file open it once: only their spans are read, or, where the format cannot seek, it is
    decoded once for all of them.
    """
    for _, neighbours in groupby(sources, lambda source: (source.path, source.raw, source.command)):
        group = list(neighbours)
        with _opened(group[0]) as opened:
            stream = opened.loaded()
            assert stream.read_span is not None
            for source in group:
                _check_channel(source, stream)
                yield Audio(_mono(stream.read_span(*_span(source, stream)), stream.coding, source), stream.sample_rate)


def decode_plain(source: Source, data: memoryview) -> Audio | None:
    """From a whole file's bytes, with no system call. None unless its samples need no decoder and have no fault."""
    try:
        header = read_header(io.BytesIO(data), len(data), source.raw)
        if header is None or header.coding not in PLAIN_CODINGS or source.raw:
            return None
        stream = Stream(header.sample_rate, header.channels, header.length or 0, header.coding)
        _check_channel(source, stream)
        start, stop = _span(source, stream)
        values = np.frombuffer(data, PLAIN_CODINGS[header.coding], stream.length * stream.channels, header.offset)
        return Audio(_mono(values.reshape(-1, stream.channels)[start:stop], stream.coding, source), stream.sample_rate)
    except BadAudio:  # `decode` says what
        return None


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    """Band-limited, and kept within [-1, 1]. At an equal rate, the same array."""
    if rate == new_rate:
        return samples
    import soxr

    resampled = soxr.resample(np.ascontiguousarray(samples, np.float32), rate, new_rate, quality="HQ")
    return resampled.clip(-1, 1, out=resampled)


@contextmanager
def _opened(source: Source) -> Iterator[Stream]:
    """Whatever goes wrong inside becomes an InputError that names the file."""
    try:
        with ExitStack() as closing:
            yield open_stream(source, closing)
    except (BadAudio, InputError) as error:
        raise InputError(f"{source.path}: {error}") from None
    except OSError as error:
        if error.filename != split_location(source.path)[0]:  # a fault of the machine, such as a full disk
            raise
        raise InputError(f"{source.path}: {error.strerror}") from None


def _span(source: Source, stream: Stream) -> tuple[int, int]:
    if source.start is None and source.end is None:
        return 0, stream.length
    seconds = stream.length / stream.sample_rate
    per_second = stream.sample_rate if source.in_samples else 1
    start = (source.start or 0) / per_second
    end = seconds if source.end is None else source.end / per_second
    if not (0 <= start < seconds and start < end <= seconds + END_SLACK_SECONDS):
        backwards = source.end is not None and end <= start
        fault = "does not end after it starts" if backwards else f"is outside the file's {seconds:g} s"
        raise BadAudio(f"the segment from {start:g} to {end:g} s {fault}. {_OTHER_UNITS}")
    return round(start * stream.sample_rate), min(round(end * stream.sample_rate), stream.length)


def _check_channel(source: Source, stream: Stream) -> None:
    if source.or_mono and stream.channels == 1:
        return
    if isinstance(source.channel, int) and not 0 <= source.channel < stream.channels:
        raise BadAudio(f"channel number {source.channel + 1} was chosen, but the file has {stream.channels}")


def _mono(block: Block, coding: str, source: Source) -> Samples:
    if block.shape[1] == 1:
        return to_samples(block[:, 0], coding)
    if isinstance(source.channel, int):
        return to_samples(block[:, source.channel], coding)
    first, *others = (to_samples(channel, coding) for channel in block.T)
    if all(np.array_equal(first, other) for other in others):
        return first
    if source.channel is None and not _one_microphone(np.stack([first, *others]), source):
        raise BadAudio(
            f"its {block.shape[1]} channels differ, and may hold different speakers. "
            "Say which one to use with `channel` (a, b...), or 'mix' for their mean. A 1 alone could be a or b: "
            "`first_channel` says which"
        )
    return sum(others, first) / np.float32(block.shape[1])


def _one_microphone(channels: Samples, source: Source) -> bool:
    """Whether all channels hold one sound, apart from a codec's noise.

    A dead channel is passed over only in a whole file: in a segment of a call, it may be the one that was meant.
    """
    products = np.cov(np.diff(channels)) if channels.shape[1] > 2 else np.zeros((1, 1))  # without any common hum
    powers = np.diag(products)
    live = powers > DEAD_CHANNEL_POWER * powers.max()
    if not live.any() or (not live.all() and (source.start or source.end is not None)):
        return False
    scales = np.sqrt(powers[live])
    return bool((products[np.ix_(live, live)] / np.outer(scales, scales)).min() > SAME_SOUND_CORRELATION)
