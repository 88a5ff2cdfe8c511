"""Small audio files, built byte by byte."""

import struct

import numpy as np

from evalkit.audio import Source, decode


def read(path, **options):
    (audio,) = decode([Source(str(path), **options)])
    return audio


def noise(samples, channels=1):
    return np.random.default_rng(samples).integers(-9000, 9000, (samples, channels)).astype("<i2")


def tone(rate, seconds=1, hertz=440):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


def sphere(data, size=1024, **fields):
    fields = {"sample_rate": 8000, "channel_count": 1, "sample_n_bytes": 2, "sample_byte_format": "01"} | fields
    lines = [
        f"{name} {'-i' if isinstance(value, int) else f'-s{len(value)}'} {value}\n" for name, value in fields.items()
    ]
    return f"NIST_1A\n{size:7}\n{''.join(lines)}end_head\n".encode().ljust(size) + data


def wav(data, rate=8000, channels=1, declared=None, before=b"", after=b""):
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channels, rate, 16000, 2, 16)
    body = b"WAVE" + layout + before + b"data" + struct.pack("<I", len(data) if declared is None else declared)
    size = len(body) + (0 if declared == 0 else len(data + after))
    return b"RIFF" + struct.pack("<I", size) + body + data + after
