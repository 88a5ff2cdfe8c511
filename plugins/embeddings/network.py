"""A neural speaker model in ONNX form."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from evalkit.components import Array, Arrays, Batch, Frames, VectorBackend
from evalkit.errors import InputError, first_few, import_extra, suggest

from .arrays import finite_floats, opening

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# How protobuf writes a tensor's entry {key: "location", value: NAME}, up to the length of the name.
_EXTERNAL_WEIGHTS = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


class Onnx(VectorBackend):
    """Runs an ONNX model on each recording's features, on the CPU. An enrolment is the mean of its recordings."""

    name: ClassVar[str] = "onnx"
    libraries: ClassVar[tuple[str, ...]] = ("onnxruntime",)
    pools_recordings: ClassVar[bool] = True

    path: Path
    """The model file."""
    output: str | None = None
    """The name of the output that is the embedding, if the model has several."""

    def files(self) -> Sequence[Path]:
        """The model, and the files in which it keeps weights."""
        if not self.path.is_file():
            return [self.path]
        content, names = self.path.read_bytes(), set()
        for entry in _EXTERNAL_WEIGHTS.finditer(content):
            length = sum((byte & 127) << 7 * place for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
        return [self.path, *(self.path.parent / name for name in sorted(names))]

    def embed_batch(self, batch: Batch) -> Array:
        named = zip(batch.recordings, batch.each_frames(), strict=True)
        vectors = [self._run(frames, names[0]) for names, frames in named]
        if len({len(vector) for vector in vectors}) > 1:
            raise InputError(f"{self.path}: its output's size follows the recording's length. Choose a pooled output.")
        return np.stack(vectors)

    def embed(self, frames: Frames) -> Array:
        return self._run(frames, "these frames")

    def _run(self, frames: Frames, recording: str) -> Array:
        inputs, output = self._inputs(frames), self._output
        try:
            (result,) = self._session.run([output], inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"{self.path}: the model failed on {recording} ({len(frames):,} frames of {frames.shape[1]}). "
                f"Check that `features` is what it was trained on. {' '.join(str(error).split())}"
            ) from None
        result = np.asarray(result)
        if result.size < 2 or result.size != max(result.shape):
            raise InputError(f"{self.path}: output '{output}' has the shape {result.shape}, not that of one embedding.")
        return finite_floats(result.ravel(), f"{self.path}: the embedding of {recording}")

    def _inputs(self, frames: Frames) -> Arrays:
        """A batch of one, in the order of axes that the model declares, and its length if the model takes that."""
        declared = self._session.get_inputs()
        signals = [entry for entry in declared if entry.type in _FLOATS]
        lengths = [entry for entry in declared if entry.type in _INTEGERS]
        if len(signals) != 1 or len(lengths) > 1 or len(signals + lengths) != len(declared):
            raise InputError(
                f"{self.path}: the model must take one float input, and at most one integer length. It takes "
                f"{first_few(f'{entry.name}: {entry.type}' for entry in declared)}."
            )
        (signal,), width = signals, frames.shape[1]
        if width == 1 and len(signal.shape) < 3:
            values = frames.ravel() if len(signal.shape) == 1 else frames.T
        elif len(signal.shape) == 2:
            values = frames
        else:
            features_first = signal.shape[1:2] == [width] and signal.shape[2:] != [width]
            values = (frames.T if features_first else frames)[None]
        inputs: Arrays = {signal.name: np.ascontiguousarray(values, _FLOATS[signal.type])}
        for entry in lengths:
            inputs[entry.name] = np.full([1] * len(entry.shape), len(frames), _INTEGERS[entry.type])
        return inputs

    @cached_property
    def _output(self) -> str:
        names = [entry.name for entry in self._session.get_outputs()]
        if self.output is None and len(names) > 1:
            raise InputError(f"{self.path}: say which output is the embedding with `output`: {first_few(names, 20)}.")
        if self.output not in (None, *names):
            raise InputError(f"{self.path}: it has no output '{self.output}'. {suggest(str(self.output), names)}")
        return self.output or names[0]

    @cached_property
    def _session(self) -> Any:
        opening(self.path, 0)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import; its builds report usage by default
        runtime = import_extra("onnxruntime", "onnx", "The onnx backend")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # the framework spreads recordings over the cores
        options.log_severity_level = 4  # failures are raised
        try:
            return runtime.InferenceSession(str(self.path), options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"{self.path}: not an ONNX model that can be loaded. {error}") from None
