"""A neural speaker model in ONNX form."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evalkit.components import Array, Batch, FeatureExtractor, Frames, VectorBackend
from evalkit.errors import InputError, first_few, suggest

from . import sessions
from .arrays import finite_floats
from .families import FAMILIES, family_in, stated_options
from .hub import download

_MODEL = re.compile(r"(?P<hub>hf:)?(?P<file>.+\.onnx)(@(?P<revision>[^:]+))?(:(?P<family>[\w-]+))?", re.IGNORECASE)
_NEMO_OUTPUT = "embs"  # beside its logits


class Onnx(VectorBackend):
    """Runs an ONNX model on each recording's features, on the CPU. An enrolment is the mean of its recordings."""

    name: ClassVar[str] = "onnx"
    libraries: ClassVar[tuple[str, ...]] = ("onnxruntime",)
    pools_recordings: ClassVar[bool] = True
    batch_size: ClassVar[int] = 1

    path: Path | None = None
    """The model file."""
    hub: str | None = Field(None, pattern=r"^[^/]+/[^/]+/.+")
    """In place of a path: ORG/REPO/FILE.onnx on the Hugging Face hub."""
    revision: str | None = None
    """The hub's branch, tag or commit. A run records the commit."""
    family: Literal["wespeaker", "3d-speaker", "nemo"] | None = None
    """The toolkit that trained it, which decides the front end. Needed only if the metadata does not say."""
    metadata: bool = True
    """False ignores the model's metadata, where that is wrong."""
    output: str | None = None
    """The name of the output that is the embedding, if the model has several."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.hub is None):
            raise ValueError("give the model as `path` or as `hub` (ORG/REPO/FILE.onnx), and not as both")
        if self.revision is not None and self.hub is None:
            raise ValueError("`revision` is for a model on the `hub`")
        return self

    @classmethod
    def for_model(cls, model: str | Callable[..., Any], folder: Path) -> tuple[str, dict[str, Any]] | None:
        if callable(model):
            return None
        if (found := _MODEL.fullmatch(model)) is None:
            if model.startswith("hf:"):
                raise InputError(f"{model}: write hf:ORG/REPO/FILE.onnx. For other models, write a Python encoder.")
            return None
        file = PurePosixPath(found["file"])
        name = file.parts[1] if found["hub"] and file.stem == "model" and len(file.parts) > 2 else file.stem
        options = {
            "hub" if found["hub"] else "path": found["file"],
            "revision": found["revision"],
            "family": found["family"] and found["family"].lower(),
        }
        return name, {option: value for option, value in options.items() if value}

    def files(self) -> Sequence[Path]:
        """The model, and the files in which it keeps weights. On the hub, the commit stands for them."""
        if self.path is None:
            return []
        names = sessions.declared(self.path).weight_files if self.path.is_file() else ()
        return [self.path, *(self.path.parent / name for name in names)]

    def default_features(self) -> dict[str, Any] | None:
        family = self._family()
        if family is None:
            return None
        bins = sessions.declared(self._file()).bins
        table: dict[str, Any] = FAMILIES[family] | ({"bins": bins} if bins else {})
        return table | stated_options(self._metadata(), table["use"])

    def settle(self, features: FeatureExtractor | None) -> Self:
        if features is None:
            raise InputError(
                f"{self._label}: its metadata does not say which front end it was trained on, and a wrong one gives "
                f"wrong figures. Name its family after it, as in MODEL.onnx:wespeaker ({', '.join(FAMILIES)}), or "
                "give `features` in a system file."
            )
        stated = stated_options(self._metadata(), features.name)
        if family_in(self._metadata()):
            stated = self.default_features() or {}
        given = {"use": features.name, **dict(features)}
        for option, value in stated.items():
            if given.get(option, value) != value:
                raise InputError(
                    f"{self._label}: by its metadata it needs features.{option} = {value!r}, not {given[option]!r}. "
                    "Remove that option; or, if the metadata is wrong, set backend.metadata = false."
                )
        return self.model_copy(update={"revision": download(self.hub, self.revision)[1]}) if self.hub else self

    def _metadata(self) -> Mapping[str, str]:
        return sessions.declared(self._file()).metadata if self.metadata else {}

    def _family(self) -> str | None:
        stated = family_in(self._metadata())
        if stated and self.family not in (None, stated):
            raise InputError(f"{self._label}: by its metadata its family is '{stated}', not '{self.family}'.")
        return stated or self.family

    @property
    def _label(self) -> str:
        return f"hf:{self.hub}" if self.hub else str(self.path)

    def _file(self) -> Path:
        if self.hub is None:
            assert self.path is not None
            return self.path
        path, commit = download(self.hub, self.revision)
        for name in sessions.declared(path).weight_files:
            download(str(PurePosixPath(self.hub).parent / name), commit)
        return path

    def embed_batch(self, batch: Batch) -> Array:
        named = zip(batch.recordings, batch.each_frames(), strict=True)
        return np.stack([self._run(frames, names[0]) for names, frames in named])

    def embed(self, frames: Frames) -> Array:
        return self._run(frames, "these frames")

    def _run(self, frames: Frames, recording: str) -> Array:
        model, output = self._session, self._output
        try:
            inputs = sessions.inputs_for(model, frames)
        except InputError as error:
            raise InputError(f"{self._label}: {error}") from None
        try:
            (result,) = model.run([output], inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"{self._label}: the model failed on {recording} ({len(frames):,} frames of {frames.shape[1]}). "
                f"Check that `features` is what it was trained on. {' '.join(str(error).split())}"
            ) from None
        result = np.asarray(result)
        if result.size < 2 or result.size != max(result.shape):
            raise InputError(
                f"{self._label}: output '{output}' has the shape {result.shape}, not that of one embedding."
            )
        if self._sizes.setdefault(output, result.size) != result.size:
            raise InputError(f"{self._label}: its output's size follows the recording's length. Choose a pooled one.")
        return finite_floats(result.ravel(), f"{self._label}: the embedding of {recording}")

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of the first embedding."""
        return {}

    @cached_property
    def _output(self) -> str:
        names = [entry.name for entry in self._session.get_outputs()]
        if self.output is None and _NEMO_OUTPUT in names and self._family() == "nemo":
            return _NEMO_OUTPUT
        if self.output is None and len(names) > 1:
            raise InputError(f"{self._label}: say which output is the embedding with `output`: {first_few(names, 20)}.")
        if self.output not in (None, *names):
            raise InputError(f"{self._label}: it has no output '{self.output}'. {suggest(str(self.output), names)}")
        return self.output or names[0]

    @cached_property
    def _session(self) -> Any:
        return sessions.session(self._file())
