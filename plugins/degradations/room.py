"""Reverberation, simulated or recorded."""

import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit.components import Array, AudioStage
from evalkit.errors import InputError, import_extra

from .levels import within_full_scale
from .sounds import list_sounds, read_sound

USUAL_RT60 = 0.4
USUAL_METRES = np.array([5.0, 4.0, 3.0])
GROWTH = 0.6  # sides grow as rt60 to this power: live rooms are large, and that bounds the number of echoes
WALL_METRES = 0.3
TOLERANCE = 0.03
ATTEMPTS = 12
_SIMULATING = threading.Lock()  # so that threads wait for a room, and do not each simulate it


class Room(AudioStage):
    """Reverberation, by simulated rooms or by the user's impulse responses. The direct sound stays in place."""

    name = "room"
    shorthands: ClassVar = {"rt60": "rt60", "rooms": "path"}
    order = 20
    libraries = ("pyroomacoustics",)

    rt60: float | None = Field(0.4, ge=0.15, le=2)
    """Seconds for sound to fall by 60 dB in the simulated rooms, which need the `rooms` extra."""
    distance: float = Field(1.5, ge=0.1, le=10)
    """Metres from the speaker to the microphone."""
    rooms: int = Field(8, ge=1, le=100)
    """How many rooms are simulated. Each recording is in one of them."""
    path: Path | None = None
    """A file or folder of impulse responses, to use instead."""

    @model_validator(mode="before")
    @classmethod
    def _no_time_with_a_path(cls, values: Any) -> Any:
        has_path = isinstance(values, dict) and values.get("path") not in (None, "none")
        return {"rt60": None, **values} if has_path else values

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if (self.rt60 is None) == (self.path is None):
            raise ValueError("give either rt60 or a path to impulse responses")
        if self.rt60 and self.distance > (most := _longest_distance(self.rt60)):
            raise ValueError(f"rooms with an rt60 of {self.rt60:g} s are too small for a distance over {most:g} m")
        return self

    def alter(self, samples: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        from scipy import signal

        if not samples.any():
            return samples
        response = self._response(sample_rate, rng)
        direct = _direct_sound(response)
        heard = signal.oaconvolve(samples, response)[direct : direct + len(samples)]
        return within_full_scale(heard * (np.linalg.norm(samples) / np.linalg.norm(heard)))

    @cached_property
    def _files(self) -> list[Path]:
        assert self.path is not None
        return list_sounds(self.path)

    def _response(self, sample_rate: int, rng: np.random.Generator) -> Array:
        if self.rt60 is not None:
            with _SIMULATING:
                return _simulate(self.rt60, self.distance, sample_rate, int(rng.integers(self.rooms)))
        file = self._files[rng.integers(len(self._files))]
        if not (response := read_sound(file, sample_rate)).any():
            raise InputError(f"{file}: this impulse response is silent. Remove it.")
        return response


def _direct_sound(response: Array) -> int:
    """The first strong peak. Echoes that coincide can be stronger."""
    sizes = np.abs(np.append(response, 0))
    is_peak = sizes[:-1] >= sizes[1:]
    return int(np.argmax(is_peak & (sizes[:-1] >= 0.4 * sizes.max())))


def _sides(rt60: float) -> Array:
    return USUAL_METRES * (rt60 / USUAL_RT60) ** GROWTH


def _longest_distance(rt60: float) -> float:
    return round(0.8 * float(np.linalg.norm(0.85 * _sides(rt60)[:2] - 2 * WALL_METRES)), 1)


@lru_cache(maxsize=256)
def _simulate(rt60: float, distance: float, sample_rate: int, number: int) -> Array:
    """By image sources. Sabine's formula misses the time by up to half, so the walls are adjusted until it is met."""
    acoustics = import_extra("pyroomacoustics", "rooms", "simulating a room")
    acoustics.constants.set("num_threads", 1)  # its sums would depend on the number of CPUs
    rng = np.random.default_rng(number)
    sides = _sides(rt60) * rng.uniform(0.85, 1.15, 3)
    speaker, microphone = _places(sides, distance, rng)
    exponent, order = acoustics.inverse_sabine(rt60, sides)
    for _ in range(ATTEMPTS):
        walls = acoustics.Material(1 - np.exp(-exponent))  # by Eyring, the time is inverse to this exponent
        room = acoustics.ShoeBox(sides, fs=sample_rate, materials=walls, max_order=order)
        room.add_source(speaker).add_microphone(microphone).compute_rir()
        response = np.asarray(room.rir[0][0], np.float32)
        # The decay is not quite exponential, so both usual measures count: T20 and T30.
        times = [acoustics.experimental.measure_rt60(response, sample_rate, decay_db=fall) for fall in (20, 30)]
        ratio = np.mean(times) / rt60
        if abs(ratio - 1) < TOLERANCE:
            return response
        exponent *= ratio
    raise InputError(f"no room was found with an rt60 of {rt60:g} s at {distance:g} m. Choose a longer distance.")


def _places(sides: Array, distance: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Two points that far apart, clear of the walls, and roughly level."""
    space = sides - 2 * WALL_METRES
    direction = space * rng.uniform([0.8, 0.8, 0], [1, 1, 0.2])
    step = distance * direction / np.linalg.norm(direction)
    first = WALL_METRES + rng.uniform(0, space - step)
    return first, first + step
