"""Any Python encoder as a backend: finds it, and feeds it batches of waveforms of like length."""

import json
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np
from pydantic import Field

from evalkit.components import Array, Batch, FeatureExtractor, Frames, VectorBackend, load_script
from evalkit.errors import InputError, suggest

from . import encoders
from .arrays import opening
from .network_inputs import Waveform

SHORTEST_SHARE = 0.8  # of a padded batch's longest waveform
SORTED_SAMPLES = 16_000_000  # are held at once, to be sorted by length
BATCH_ROUNDING = 0.01  # of a vector's length; half precision stays below it
_THIS_PROCESS = uuid.uuid4().hex[:8]
_LOADING = threading.Lock()
# Callables from Python, by their labels. The caller holds them during a run, and only the latest outlive that.
_given: WeakValueDictionary[str, Callable[..., Any]] = WeakValueDictionary()
_latest: deque[Callable[..., Any]] = deque(maxlen=2)


class Python(VectorBackend):
    """Runs a function or a PyTorch module from waveforms to vectors. An enrolment is the mean of its recordings."""

    name: ClassVar[str] = "python"
    pools_recordings: ClassVar[bool] = True

    path: Path | None = None
    """The Python file. None stands for a callable that was given in Python."""
    encoder: str
    """The name in it: a function or a module; or a class or a function that makes one."""
    checkpoint: Path | None = None
    """A file or folder for its parameter `checkpoint`. A module with none loads it as its state dict."""
    device: str | None = None
    """Such as "cuda", for its parameter `device`. A module is moved there."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Its other parameters. `--set` and `--sweep` reach each as backend.NAME."""
    batch_seconds: float = Field(60, ge=0)
    """The most audio in one call. With 0, waveforms come one at a time."""
    rate: int | None = None
    """Filled in from the features."""

    @classmethod
    def for_model(cls, model: str | Callable[..., Any], folder: Path) -> tuple[str, dict[str, Any]] | None:
        if callable(model):
            name = getattr(model, "__name__", type(model).__name__).strip("<>")
            label = f"{name} in memory {_THIS_PROCESS}-{id(model):x}"
            _given.pop(label, None)
            _given[label] = model
            _latest.append(model)
            return name, {"encoder": label}
        if model.endswith(".py"):
            raise InputError(f"{model}: say which function, class or module in it is the encoder: {model}:NAME.")
        file, _, name = model.rpartition(":")
        return (name, {"path": file, "encoder": name}) if file.endswith(".py") else None

    def script(self) -> Path | None:
        return self.path

    def is_reusable(self) -> bool:
        return self.path is not None

    def fingerprint(self) -> str:
        return self._encoder.weights_hash()

    def argument_names(self) -> list[str]:
        return list(encoders.own_parameters(self._find(refresh=True)))

    def default_features(self) -> dict[str, Any]:
        rate = self._stated_rate()
        return {"use": Waveform.name} | ({} if rate is None else {"rate": rate})

    def settle(self, features: FeatureExtractor | None) -> Self:
        if not isinstance(features, Waveform):
            raise InputError(f"an encoder takes the features '{Waveform.name}'. Remove `features`.")
        if self.checkpoint is not None and not self.checkpoint.exists():
            raise InputError(f"{self.checkpoint}: there is no such checkpoint.")
        item = self._find()
        stated = self._stated_rate()
        if stated not in (None, features.rate):
            raise InputError(f"{self.encoder} states the sample rate {stated}, but features.rate is {features.rate}.")
        if "rate" not in features.model_fields_set and "sample_rate" not in encoders.parameters(item):
            raise InputError(
                f"{self.encoder} does not say which sample rate it takes. Give it an attribute `sample_rate`, or its "
                "file a SAMPLE_RATE; or set features.rate, as in --set features.rate=16000."
            )
        own = encoders.own_parameters(item)
        if unknown := self.arguments.keys() - own.keys():
            name = min(unknown)
            raise InputError(f"{self.encoder} has no parameter '{name}'. {suggest(name, own)}")
        for name, parameter in own.items():
            if parameter.default is parameter.empty and name not in self.arguments:
                raise InputError(f"{self.encoder} needs its parameter '{name}'. Set backend.{name}.")
        return self.model_copy(update={"rate": features.rate})

    def embed(self, frames: Frames) -> Array:
        return self._embed([frames.ravel()])[0]

    def embed_batch(self, batch: Batch) -> Array:
        vectors: list[Array] = []
        held: list[Array] = []
        for row, frames in enumerate(batch.each_frames(), 1):
            held.append(frames.ravel())
            if row == len(batch) or sum(map(len, held)) > SORTED_SAMPLES:
                vectors += self._embed(held)
                held = []
        if len({len(vector) for vector in vectors}) > 1:
            raise InputError(f"{self.encoder}: its vectors' size follows the recording's length. Pool over time.")
        return np.stack(vectors)

    def _embed(self, waveforms: Sequence[Array]) -> list[Array]:
        lengths = np.array(list(map(len, waveforms)))
        groups = list(self._groups(lengths))
        vectors: dict[int, Array] = {}
        for rows in groups:
            padded = np.zeros((len(rows), lengths[rows[0]]), np.float32)
            for place, row in enumerate(rows):
                padded[place, : lengths[row]] = waveforms[row]
            vectors.update(zip(rows, self._encoder(padded, lengths[rows]), strict=True))
        if shared := [rows for rows in groups if len(rows) > 1]:
            most_padded = min(shared, key=lambda rows: lengths[rows[-1]] / lengths[rows[0]])[-1]
            self._require_same_alone(waveforms[most_padded], vectors[most_padded])
        return [vectors[row] for row in range(len(waveforms))]

    def _groups(self, lengths: Array) -> Iterator[list[int]]:
        """Rows by falling length. Only an encoder that takes `lengths` gets padding."""
        share = SHORTEST_SHARE if self._encoder.takes_lengths else 1
        most_samples = self.batch_seconds * (self.rate or 0)
        group: list[int] = []
        for row in np.argsort(-lengths, kind="stable").tolist():
            longest = lengths[group[0] if group else row]
            if group and (lengths[row] < share * longest or (len(group) + 1) * longest > most_samples):
                yield group
                group = []
            group.append(row)
        yield group

    def _require_same_alone(self, waveform: Array, in_batch: Array) -> None:
        (alone,) = self._encoder(np.array(waveform[None]), np.array([len(waveform)]))
        if alone.shape != in_batch.shape or np.linalg.norm(alone - in_batch) > BATCH_ROUNDING * np.linalg.norm(alone):
            raise InputError(
                f"{self.encoder} gives a waveform another vector alone than in a batch. It must ignore the samples "
                "past `lengths` and the other rows, and draw nothing at random. Or set backend.batch_seconds = 0."
            )

    def _stated_rate(self) -> int | None:
        item = self._find()
        rates = [getattr(item, "sample_rate", None)]
        if self.path:
            rates.append(getattr(load_script(self.path), "SAMPLE_RATE", None))
        if parameter := encoders.parameters(item).get("sample_rate"):
            rates.append(parameter.default)
        return next((int(rate) for rate in rates if isinstance(rate, int | float)), None)

    def _find(self, refresh: bool = False) -> Any:
        if self.path is None:
            return _given_callable(self.encoder)
        opening(self.path, 0)
        names = vars(load_script(self.path, refresh))
        if not callable(names.get(self.encoder)):
            known = [name for name, item in names.items() if callable(item) and not name.startswith("_")]
            raise InputError(f"{self.path}: it defines no encoder '{self.encoder}'. {suggest(self.encoder, known)}")
        return names[self.encoder]

    @cached_property
    def _encoder(self) -> encoders.Encoder:
        given = {"sample_rate": self.rate, "device": self.device, "checkpoint": self.checkpoint}
        chosen = tuple((name, value) for name, value in given.items() if value is not None)
        item = self._find()
        if self.path is None and not encoders.is_loader(item):  # it may have been trained on since the last run
            return encoders.Encoder.load(item, self.arguments, dict(chosen))
        files = [self.checkpoint, *sorted(self.checkpoint.rglob("*"))] if self.checkpoint else []
        versions = tuple(file.stat().st_ctime_ns for file in files if file.exists())
        with _LOADING:
            return _load(_Same(item), json.dumps(self.arguments, sort_keys=True), chosen, versions)


class _Same:
    """Equal only for one object, which need not be hashable."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item


@lru_cache(maxsize=2)
def _load(same: _Same, arguments: str, given: tuple[tuple[str, Any], ...], versions: object) -> encoders.Encoder:
    return encoders.Encoder.load(same.item, json.loads(arguments), dict(given))


def _given_callable(label: str) -> Callable[..., Any]:
    """The label of an export that another process made stands for the latest callable of its name."""
    name = label.partition(" ")[0]
    if label not in _given and _THIS_PROCESS not in label:
        label = next((other for other in reversed(list(_given)) if other.partition(" ")[0] == name), label)
    if label not in _given:
        raise InputError(
            f"the encoder '{name}' was a callable in Python, and is not here. Give it to the Verifier as `model`, "
            "or name a file: FILE.py:NAME."
        )
    return _given[label]
