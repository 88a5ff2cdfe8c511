"""The user's noises and impulse responses."""

from pathlib import Path

import numpy as np

from evalkit.audio import Source, decode, probe, resample
from evalkit.components import Array
from evalkit.errors import InputError
from evalkit.tables import AUDIO_FILES, find_files

START_SECONDS = 60


def list_sounds(path: Path) -> list[Path]:
    """The audio files below a folder, or the file itself."""
    if path.is_file():
        return [path]
    if not (names := find_files(path, *AUDIO_FILES)):
        raise InputError(f"{path} holds no audio file.")
    return [path / name for name in names]


def read_sound(file: Path, sample_rate: int, start: float | None = None, end: float | None = None) -> Array:
    """Its first channel."""
    sound = next(decode([Source(str(file), 0, start, end)]))
    return resample(sound.samples, sound.sample_rate, sample_rate)


def read_excerpt(file: Path, length: int, sample_rate: int, rng: np.random.Generator) -> Array:
    """(length,) From a random place. A shorter file is repeated."""
    wanted = length / sample_rate
    there = probe(Source(str(file), 0)).seconds
    if there > wanted:
        start = rng.uniform(0, there - wanted)
        return np.resize(read_sound(file, sample_rate, start, start + wanted), length)
    return looped(read_sound(file, sample_rate), length, rng)


def read_start(file: Path, sample_rate: int) -> Array:
    return read_sound(file, sample_rate, 0, min(START_SECONDS, probe(Source(str(file), 0)).seconds))


def looped(sound: Array, length: int, rng: np.random.Generator) -> Array:
    """(length,) From a random place."""
    return np.resize(np.roll(sound, rng.integers(max(1, len(sound)))), length)
