"""Silero VAD, from its makers' ONNX file."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evalkit.audio import resample
from evalkit.components import Array, Vad, Windows
from evalkit.errors import InputError, MissingExtra

from .sessions import session

CHUNK_MS, CONTEXT_MS = 32, 4  # the model hears each chunk after the end of the one before
NARROW_RATE, WIDE_RATE = 8_000, 16_000
STATE_SHAPE = (2, 1, 128)
HYSTERESIS = 0.15


class Silero(Vad):
    """Silero's neural VAD, version 5 or later. It tells speech from noise and music, which energy cannot."""

    name: ClassVar[str] = "silero"
    libraries: ClassVar[tuple[str, ...]] = ("onnxruntime",)

    path: Path | None = None
    """The file silero_vad.onnx; by default, that of the installed package silero-vad."""
    threshold: float = Field(0.5, gt=HYSTERESIS, lt=1)
    """Speech starts at this probability, and lasts until the probability is 0.15 lower."""
    min_silence_ms: float = Field(100, ge=0)
    """A shorter pause counts as speech."""
    min_speech_ms: float = Field(250, ge=0)
    """Shorter speech is dropped."""
    pad_ms: float = Field(30, ge=0)
    """Kept on each side of speech."""

    def files(self) -> Sequence[Path]:
        if self.path is not None:
            return [self.path]
        package = importlib.util.find_spec("silero_vad")  # not imported, since that needs PyTorch
        if package is None or package.origin is None:
            raise MissingExtra("Silero VAD needs its model. Run `pip install --no-deps silero-vad`, or set vad.path.")
        return [Path(package.origin).parent / "data" / "silero_vad.onnx"]

    def detect(self, windows: Windows) -> Array:
        centres = (np.arange(len(windows)) * windows.hop + windows.length / 2) * 1000 / windows.sample_rate
        speech = np.zeros(len(windows), bool)
        for start, end in self.spans(self.probabilities(windows.samples, windows.sample_rate)):
            first, last = np.searchsorted(centres, [start, end])
            speech[first:last] = True
        return speech

    def probabilities(self, samples: Array, sample_rate: int) -> Array:
        """(chunks,) Of speech in each 32 ms."""
        rate = NARROW_RATE if sample_rate <= NARROW_RATE else WIDE_RATE
        size, context = rate * CHUNK_MS // 1000, rate * CONTEXT_MS // 1000
        samples = resample(samples, sample_rate, rate)
        padded = np.pad(samples, (context, -len(samples) % size))[None]
        model = self._model()
        found = []
        inputs = {"state": np.zeros(STATE_SHAPE, np.float32), "sr": np.array(rate, np.int64)}
        for start in range(0, len(samples), size):
            inputs["input"] = padded[:, start : start + context + size]
            probability, inputs["state"] = model.run(None, inputs)
            found.append(probability.item())
        return np.array(found)

    def spans(self, probabilities: Array) -> list[tuple[float, float]]:
        """The start and end of each stretch of speech, in milliseconds."""
        spans: list[list[float]] = []
        speaking = False
        for chunk, probability in enumerate(probabilities.tolist()):
            speaking = probability >= self.threshold - (HYSTERESIS if speaking else 0)
            start = chunk * CHUNK_MS
            if speaking and spans and start - spans[-1][1] <= self.min_silence_ms:
                spans[-1][1] = start + CHUNK_MS
            elif speaking:
                spans.append([start, start + CHUNK_MS])
        return [(start - self.pad_ms, end + self.pad_ms) for start, end in spans if end - start >= self.min_speech_ms]

    def _model(self) -> Any:
        (path,) = map(Path, self.files())
        model = session(path)
        if {entry.name for entry in model.get_inputs()} != {"input", "state", "sr"}:
            raise InputError(f"{path}: not the file silero_vad.onnx of Silero VAD 5 or later.")
        return model
