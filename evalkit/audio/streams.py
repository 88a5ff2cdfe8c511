"""Open audio files. The format comes from the content, never from the name."""

import io
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit import _g711, _gsm
from evalkit.audio.ffmpeg import Container
from evalkit.audio.headers import PLAIN_CODINGS, BadAudio, Header, check_size, cut_short, more_than_stated, read_header
from evalkit.audio.source import Source, split_location

type Samples = NDArray[np.float32]
type Block = NDArray[Any]  # (samples, channels), in the stream's coding

_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's mark
_FRAME_START = re.compile(rb"\xff[\xe2-\xfd]")  # of MP3 and AAC; samples with no header can also begin so
_FLAC_TAIL_BYTES = 16_384  # tags
_OVERSHOOT = 4
"""Lossy codecs and float files may pass full scale by this factor; more means that they use another scale."""


class Stream(NamedTuple):
    sample_rate: int
    channels: int
    length: int
    """Samples per channel."""
    coding: str
    """What blocks hold: one of PLAIN_CODINGS, or "float"."""
    read_span: Callable[[int, int], Block] | None = None
    """Samples from start to stop, where the format can seek exactly."""
    read_all: Callable[[], Block] | None = None

    def loaded(self) -> Stream:
        """The stream with a `read_span` and an exact length, decoded now if it cannot seek."""
        if self.read_all is None:
            return self
        whole = self.read_all()
        return self._replace(length=len(whole), read_span=lambda start, stop: whole[start:stop].copy(), read_all=None)


def to_samples(channel: NDArray[Any], coding: str) -> Samples:
    """One column of a block to contiguous samples in [-1, 1]."""
    if coding in ("ulaw", "alaw"):
        samples = np.empty(len(channel), np.float32)
        _g711.expand(np.ascontiguousarray(channel), coding == "alaw", samples)
        return samples
    if coding in PLAIN_CODINGS:
        samples = np.empty(len(channel), np.float32)
        _g711.scale(np.require(channel, np.int16, ["C", "A"]), samples)
        return samples
    samples = np.ascontiguousarray(channel)
    peak = np.maximum(samples.max(initial=0), -samples.min(initial=0))
    if not np.isfinite(peak):
        raise BadAudio("some samples are NaN or infinite. Mend the step that wrote the file")
    if peak > _OVERSHOOT:
        raise BadAudio(f"its float samples reach {peak:g}, where full scale is 1. Scale them to between -1 and 1")
    return samples.clip(-1, 1) if peak > 1 else samples


def open_stream(source: Source, closing: ExitStack) -> Stream:
    if source.command:
        file = _run(source.path, closing)
    elif split_location(source.path)[1]:
        file = _from_archive(source.path, closing)
    else:
        file = _open(source.path, closing)
    size = os.fstat(file.fileno()).st_size
    if size == 0:
        raise BadAudio("it gave no audio" if source.command else "the file is empty")
    if source.raw and _FRAME_START.match(os.pread(file.fileno(), 2, 0)):
        with suppress(BadAudio):
            return _ffmpeg(file, size, closing)
        file.seek(0)
    header = read_header(file, size, source.raw)
    if header is None and os.pread(file.fileno(), 4, 0) != b"fLaC":
        return _ffmpeg(file, size, closing)
    if header is None or header.coding == "other":
        return _libsndfile(file, size, header, closing)
    if header.coding == "mp3":
        return _ffmpeg(file, size, closing)
    rate = header.sample_rate
    channels = header.channels
    length = header.length or 0
    if header.coding == "shorten":
        return Stream(rate, channels, length, "pcm16", read_all=partial(_unshorten, file, header))
    if header.coding == "gsm":
        return Stream(rate, channels, length, "pcm16", read_all=partial(_read_gsm, file, header))
    if header.coding not in PLAIN_CODINGS:
        return Stream(rate, channels, length, "float", read_all=partial(_read_wide, file, header))
    return Stream(rate, channels, length, header.coding, partial(_read_plain, file, header))


def is_archived_wave(location: str) -> bool:
    """Whether 'wav.ark:OFFSET' is audio, and not features."""
    with suppress(BadAudio, OSError), ExitStack() as closing:
        return bool(_archived_size(*_at_offset(location, closing)))
    return False


def _at_offset(location: str, closing: ExitStack) -> tuple[BinaryIO, int]:
    path, suffix = split_location(location)
    file = _open(path, closing)
    return file, min(int(suffix[1:].partition("[")[0]), os.fstat(file.fileno()).st_size)


def _archived_size(archive: BinaryIO, offset: int) -> int:
    head = os.pread(archive.fileno(), 8, offset)
    if not head.startswith(b"RIFF"):
        raise BadAudio("no WAV data starts there. Is the .scp file that of this archive?")
    return 8 + int.from_bytes(head[4:], "little")


def _from_archive(location: str, closing: ExitStack) -> BinaryIO:
    """One entry of a Kaldi wave archive, as a file of its own."""
    archive, offset = _at_offset(location, closing)
    size = min(_archived_size(archive, offset), os.fstat(archive.fileno()).st_size - offset)
    entry = closing.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    entry.write(os.pread(archive.fileno(), size, offset))
    entry.seek(0)
    return entry


def _open(path: str, closing: ExitStack) -> BinaryIO:
    if "\0" in path or not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 (opening a pipe would wait for ever)
        raise BadAudio("not a file")
    return closing.enter_context(open(path, "rb", buffering=0))  # noqa: PTH123


def _run(command: str, closing: ExitStack) -> BinaryIO:
    output = closing.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    command = command.rstrip().removesuffix("|")
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise BadAudio(f"the command failed with status {done.returncode}: {said}".removesuffix(": "))
    output.seek(0)
    return output


def _read_plain(file: BinaryIO, header: Header, start: int, stop: int) -> Block:
    block = np.empty((stop - start, header.channels), PLAIN_CODINGS[header.coding])
    file.seek(header.offset + start * header.channels * block.itemsize)
    space = block.reshape(-1).view(np.uint8)
    while len(space):  # one read gives 2 GiB at most
        if not (count := file.readinto(space)):  # type: ignore[attr-defined]
            raise BadAudio("the file shrank while it was being read")
        space = space[count:]
    return block


def _read_gsm(file: BinaryIO, header: Header) -> Block:
    file.seek(header.offset)
    return _gsm.decode(file.read())[: header.length, None]


def _read_wide(file: BinaryIO, header: Header) -> Block:
    """SPHERE's rarer widths, most of whose headers libsndfile refuses."""
    import soundfile

    file.seek(header.offset)
    subtype, endian = header.coding.split()
    layout = {"samplerate": header.sample_rate, "channels": header.channels, "subtype": subtype, "endian": endian}
    samples, _ = soundfile.read(io.BytesIO(file.read()), dtype="float32", always_2d=True, format="RAW", **layout)
    return samples[: header.length]


def _unshorten(file: BinaryIO, header: Header) -> Block:
    import desphere

    file.seek(0)
    try:
        wav = desphere.transcode_bytes(file.read())
    except (desphere.DesphereError, OverflowError) as error:
        raise BadAudio(f"its shortened samples are damaged or cut short ({error}). Copy it again") from None
    plain = read_header(decoded := io.BytesIO(wav), len(wav), None)
    assert plain is not None and plain.length is not None and header.length is not None
    if plain.length < header.length:
        raise cut_short(header.length, plain.length, "samples")
    return _read_plain(decoded, plain, 0, plain.length)


def _libsndfile(file: BinaryIO, size: int, header: Header | None, closing: ExitStack) -> Stream:
    """WAV's other codings, and FLAC: it seeks in them exactly."""
    import soundfile

    file.seek(0)
    try:
        # A descriptor, since soundfile would go by a name's extension; its own, since a failure closes it.
        sound = closing.enter_context(soundfile.SoundFile(os.dup(file.fileno())))
    except soundfile.LibsndfileError as error:
        raise BadAudio(f"damaged or cut short ({error.error_string.rstrip('.')}). Copy it again") from None
    if sound.frames == _UNKNOWN_LENGTH:  # written to a pipe
        return _ffmpeg(file, size, closing)
    length = sound.frames if header is None or header.length is None else header.length
    if length > sound.frames:
        raise cut_short(length, sound.frames, "samples")
    check_size(sound.samplerate, sound.channels, length)
    seeks = sound.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))

    def read(start: int, stop: int) -> Block:
        try:
            if seeks:
                sound.seek(start)
            block = sound.read(stop - start, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise BadAudio(f"damaged or cut short ({error.error_string.rstrip('.')}). Copy it again") from None
        if len(block) < stop - start:
            raise cut_short(length, start + len(block), "samples")
        # Its descriptor shares this file's position, which shows how far it got.
        if header is None and stop == length and file.tell() < size - _FLAC_TAIL_BYTES:
            raise more_than_stated()
        return block

    stream = Stream(sound.samplerate, sound.channels, length, "float")
    return stream._replace(read_span=read) if seeks else stream._replace(read_all=partial(read, 0, length))


def _ffmpeg(file: BinaryIO, size: int, closing: ExitStack) -> Stream:
    container = Container(file, size, closing)
    stream = Stream(container.sample_rate, container.channels, container.stated_length, "float", None, container.read)
    return stream if container.states_all else stream.loaded()
