"""Components and audio on their own, with no protocol."""

from pathlib import Path
from typing import Any, Literal

from evalkit.audio import Audio, Source, decode, resample
from evalkit.chain import training
from evalkit.chain.handles import Handle
from evalkit.chain.store import Store
from evalkit.components import Component, Dataset, Trainable
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest


def register[C: Component](component_class: type[C]) -> type[C]:
    """Make a component class known by its name, in this process. Works as a decorator."""
    return installed().register(component_class)


def component(name: str, /, **options: Any) -> Any:
    """An installed component with these options. Write "kind:name" where two kinds share a name."""
    entries = [entry for entry in installed().entries.values() if isinstance(entry.item, type)]
    found = [entry for entry in entries if entry.is_called(name)]
    if len(found) != 1:
        names = [f"{entry.kind}:{entry.name}" for entry in found] or [entry.name for entry in entries]
        raise InputError(f"'{name}' does not name one component. {suggest(name, names)}")
    return found[0].item.parse(options, name)


def train[T: Trainable](component: T, data: Dataset) -> T:
    """A trained copy of one component, from the loop that runs use: in this thread, and with no cache."""
    upstream = {kind: Handle.of(other) for kind, other in component._upstream.items()}
    return training.train(Store(), "", component, data, upstream)[1].get()


def read_audio(path: str | Path, sample_rate: int | None = None, channel: int | Literal["mix"] | None = None) -> Audio:
    """One channel (counted from 0) as float32 in [-1, 1], at the file's own rate or at the given one."""
    sound = next(decode([Source(str(path), channel)]))
    rate = sample_rate or sound.sample_rate
    return Audio(resample(sound.samples, sound.sample_rate, rate), rate)
