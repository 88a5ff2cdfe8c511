"""SPHERE and WAV headers.

They are parsed here because libsndfile believes a file's length over its header, so that it reads a file cut short
without complaint, and because plain samples are then one read away.
"""

import re
import struct
from typing import BinaryIO, NamedTuple

from evalkit import _gsm, limits
from evalkit.errors import suggest

PLAIN_CODINGS = {"ulaw": "u1", "alaw": "u1", "pcm16": "<i2", "pcm16-be": ">i2"}
"""The codings that need no decoder, with their types on disk."""
SAMPLE_BYTES = {coding: int(dtype[-1]) for coding, dtype in PLAIN_CODINGS.items()}

_SPELLINGS = {"mulaw": "ulaw", "mu-law": "ulaw", "u-law": "ulaw", "a-law": "alaw"}
_SPHERE_FIELD = re.compile(rb"^(sample_\w+|channel_count) +-\w+ +(\S+)", re.MULTILINE)
_SPHERE_HEADER_BYTES = 1 << 20
_WAV_CODINGS = {(1, 16): "pcm16", (6, 8): "alaw", (7, 8): "ulaw"}  # by format tag and bits
_WAV_GSM = 0x31
_WAV_PADDED_TAGS = (0x02, 0x11, _WAV_GSM)  # ADPCM and GSM fill up their last block
_WAV_EXTENSIBLE = 0xFFFE
_WAV_CHUNKS = 1_000
_WAV_MP3 = 0x55
_PADDING_BYTES = 1024  # some writers fill up a block
_SIGNATURE = re.compile(
    rb"fLaC|\.snd|OggS|FORM|RF64|RIFX|riff|caff|ID3[\2-\4]|#!AMR|\x1aE\xdf\xa3|0&\xb2u|(?s:....)ftyp"
)


class BadAudio(Exception):
    """What is wrong with a file. The caller adds its name."""


class Header(NamedTuple):
    sample_rate: int
    channels: int
    length: int | None
    """Samples per channel; None leaves that to the decoder."""
    coding: str
    """One of PLAIN_CODINGS, "shorten", "gsm", "mp3", "other", or libsndfile's subtype and byte order."""
    offset: int
    """Where the samples start."""


def check_size(sample_rate: int, channels: int, length: int) -> None:
    """Refuse what a header claims, before any memory is set aside for it."""
    lowest, highest = limits.SAMPLE_RATES
    if not lowest <= sample_rate <= highest:
        raise BadAudio(f"a sample rate of {sample_rate:,} Hz is outside the limits of {lowest:,} to {highest:,} Hz")
    if not 1 <= channels <= limits.AUDIO_CHANNELS:
        raise BadAudio(f"the header gives {channels:,} channels, outside the limits of 1 to {limits.AUDIO_CHANNELS}")
    if length > limits.RECORDING_HOURS * 3600 * sample_rate or length * channels > limits.RECORDING_SAMPLES:
        raise BadAudio(
            f"it claims {length / sample_rate / 3600:,.1f} hours ({length * channels:,} samples), and the limit is "
            f"{limits.RECORDING_HOURS} hours or {limits.RECORDING_SAMPLES:,} samples. If that is true, split the file"
        )


def cut_short(declared: int, present: int, unit: str) -> BadAudio:
    return BadAudio(f"cut short: the header declares {declared:,} {unit}, and {present:,} are there. Copy it again")


def more_than_stated() -> BadAudio:
    return BadAudio("it goes on past the end that its header states, as joined files do. Join them with an audio tool")


def read_header(file: BinaryIO, size: int, raw: str | None) -> Header | None:
    """None for a format that is left to the libraries. A file's own header wins over `raw`."""
    magic = file.read(16)
    if magic.startswith(b"NIST_1A"):
        header = _sphere(file, magic, size)
    elif magic.startswith(b"RIFF") and magic[8:12] == b"WAVE":
        header = _wav(file, size)
    elif raw is not None and not _SIGNATURE.match(magic):
        header = _raw(raw, size)
    else:
        return None
    check_size(header.sample_rate, header.channels, header.length or 0)
    return header


def _raw(declaration: str, size: int) -> Header:
    coding, _, rate = (part.strip() for part in declaration.lower().partition(":"))
    coding = _SPELLINGS.get(coding, coding)
    if coding not in PLAIN_CODINGS:
        raise BadAudio(f"raw = '{declaration}' has an unknown coding. {suggest(coding, PLAIN_CODINGS)}")
    if not re.fullmatch("[0-9]{1,9}", rate):
        raise BadAudio(f"raw = '{declaration}' needs a sample rate in Hz, as in '{coding}:8000'")
    return Header(int(rate), 1, size // SAMPLE_BYTES[coding], coding, 0)


def _sphere(file: BinaryIO, magic: bytes, size: int) -> Header:
    stated = magic[8:].strip()
    if not stated.isdigit() or not len(magic) < (offset := int(stated)) <= _SPHERE_HEADER_BYTES:
        raise BadAudio("damaged SPHERE header: its second line is not a header size")
    if offset > size:
        raise cut_short(offset, size, "bytes of header")
    text, end, _ = file.read(offset - len(magic)).partition(b"end_head")
    if not end:
        raise BadAudio("damaged SPHERE header: it has no end_head")
    fields = {name.decode(): value.decode("latin-1").lower() for name, value in _SPHERE_FIELD.findall(text)}

    def number(name: str, default: str = "") -> int:
        whole = re.fullmatch(r"([0-9]{1,18})(\.0*)?", fields.get(name, default))
        if whole is None:
            raise BadAudio(f"damaged SPHERE header: {name} is missing or not a whole number")
        return int(whole[1])

    rate, channels, length = number("sample_rate"), number("channel_count", "1"), number("sample_count", "0")
    unstated = "ulaw" if fields.get("sample_n_bytes") == "1" else "pcm"  # as in the oldest telephone corpora
    coding, _, compression = fields.get("sample_coding", unstated).partition(",")
    coding = _SPELLINGS.get(coding, coding)
    order = fields.get("sample_byte_format", "")
    if compression.startswith("embedded-shorten"):
        return Header(rate, channels, length, "shorten", offset)
    if compression or coding not in ("pcm", "ulaw", "alaw") or "pack" in order:
        raise BadAudio(f"SPHERE coded as {fields.get('sample_coding', order)!r} is not supported. Convert it to WAV")
    width = number("sample_n_bytes") if coding == "pcm" else 1
    if coding == "pcm":
        rising = "0123".startswith(order)
        falling = "3210".endswith(order)
        if not 1 <= width <= 4 or (width > 1 and (len(order) < 2 or not (rising or falling))):
            raise BadAudio("damaged SPHERE header: sample_n_bytes and sample_byte_format give no known order of bytes")
        if width == 2:
            coding = "pcm16" if rising else "pcm16-be"
        else:
            subtype = "PCM_S8" if width == 1 else f"PCM_{8 * width}"
            coding = f"{subtype} {'LITTLE' if rising else 'BIG'}"
    if (declared := length * channels * width) > size - offset:
        raise cut_short(declared, size - offset, "bytes of samples")
    if not length or size - offset - declared > _PADDING_BYTES:
        file.seek(offset + declared)
        if length and b"NIST_1A" in file.read(_PADDING_BYTES):
            raise more_than_stated()
        length = (size - offset) // (max(channels, 1) * width)
    return Header(rate, channels, length, coding, offset)


def _wav(file: BinaryIO, size: int) -> Header:
    chunks: dict[bytes, bytes] = {}
    offset = 12
    for _ in range(_WAV_CHUNKS):
        file.seek(offset)
        chunk = file.read(48)
        if len(chunk) < 8:
            raise BadAudio("cut short or damaged: the WAV file ends before its samples start. Copy it again")
        name, declared = struct.unpack_from("<4sI", chunk)
        offset += 8
        if name == b"data":
            break
        chunks[name] = chunk[8 : 8 + declared]
        offset += declared + declared % 2
    else:
        raise BadAudio("damaged WAV header: it has no data chunk")
    if len(layout := chunks.get(b"fmt ", b"")) < 16:
        raise BadAudio("damaged WAV header: no format chunk comes before the samples")
    tag, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", layout)
    if tag == _WAV_EXTENSIBLE:
        tag = int.from_bytes(layout[24:26], "little")
    coding = _WAV_CODINGS.get((tag, bits), "mp3" if tag == _WAV_MP3 else "other")

    # A program that writes to a pipe cannot go back to fill in the size, and leaves 0, or about 2 or 4 GiB.
    # A recorder that crashes leaves the size that it wrote last.
    unfinished = _samples_follow(file, offset + declared + declared % 2, size, any_will_do=not declared)
    streamed = unfinished or declared == 0xFFFFFFFF or 0x7FFF0000 <= declared <= 0x80000000
    if unfinished and coding == "other":
        raise BadAudio("its WAV header was never finished, and declares too few samples. Save the file again")
    if declared > size - offset and not streamed:
        raise cut_short(declared, size - offset, "bytes of samples")
    length = None
    if coding in PLAIN_CODINGS:
        present = size - offset if unfinished else min(declared, size - offset)
        length = present // (SAMPLE_BYTES[coding] * max(channels, 1))
    elif tag in _WAV_PADDED_TAGS and channels == 1 and not streamed:
        length = int.from_bytes(chunks.get(b"fact", b"")[:4], "little") or None
        if tag == _WAV_GSM:
            coded = declared // _gsm.BLOCK_BYTES * _gsm.BLOCK_SAMPLES
            coding = "gsm"
            length = length or coded
            if length > coded:
                raise cut_short(length, coded, "samples")
    return Header(rate, channels, length, coding, offset)


def _samples_follow(file: BinaryIO, end: int, size: int, any_will_do: bool) -> bool:
    """Whether what follows a WAV file's stated samples is more of them, and not padding, a chunk or a tag."""
    if size - end <= (0 if any_will_do else _PADDING_BYTES):
        return False
    file.seek(end)
    after = file.read(8)
    if after.startswith(b"RIFF"):
        raise more_than_stated()
    chunk = re.fullmatch(rb"[\w ]{4}", after[:4]) and int.from_bytes(after[4:], "little") <= size - end
    return not (chunk or after.startswith((b"ID3", b"APETAGEX")))
