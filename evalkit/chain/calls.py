"""Calls into components: one at a time for those that ask for it, and with their faults named."""

import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import numpy as np

from evalkit.components import Array, Arrays, Batch, Component
from evalkit.components.parallel import lending
from evalkit.errors import InputError, LostEntry, MissingExtra, PluginError, and_more

NAMED_RECORDINGS = 3
_locks: dict[type[Component], Any] = {}


@contextmanager
def calling(component: Component, subject: str = "") -> Iterator[None]:
    """`subject` says what it works on, such as a recording.

    Locks cannot deadlock. A thread takes them only against the chain's order, from a stage to those before it; and
    while it holds one, `in_parallel` stays in that thread, so it waits for no other.
    """
    try:
        if unsafe := _not_thread_safe(component):
            with ExitStack() as held, lending(map):
                for each in unsafe:
                    held.enter_context(_locks.setdefault(each, threading.RLock()))
                yield
        else:
            yield
    except LostEntry, MissingExtra, CancelledError, MemoryError:
        raise
    except Exception as error:
        if getattr(error, "blamed", False):  # on an earlier stage, which this one read from
            raise
        blamed = _blame(error, component, subject)
        blamed.blamed = True  # type: ignore[attr-defined]
        raise blamed from (None if isinstance(error, InputError | PluginError) else error)


def _not_thread_safe(component: Component) -> list[type[Component]]:
    """Of the component, and of the earlier ones that it may call."""
    own = [] if component.thread_safe else [type(component)]
    earlier = (other for other in component._upstream.values() if other is not None)
    return own + [each for other in earlier for each in _not_thread_safe(other)]


def _blame(error: Exception, component: Component, subject: str) -> Exception:
    selves = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    component = [component, *(each for each in selves if isinstance(each, Component))][-1]  # it may have called another
    who = f"{component.kind} '{component.name}'" + (f" on {subject}" if subject else "")
    if isinstance(error, InputError):
        return InputError(f"{who}: {error}")
    if isinstance(error, PluginError):
        return PluginError(f"{who} {error}")
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, NotImplementedError) and frames[-1].filename == _file_of(_interface(component)):
        return PluginError(f"{who}: its class must define `{frames[-1].name}`")
    own_file = str(component.script() or _file_of(type(component).__module__))
    place = next((frame for frame in reversed(frames) if frame.filename == own_file), frames[-1])
    return PluginError(f"{who} failed: {error!r} ({place.filename}, line {place.lineno})")


def _interface(component: Component) -> str:
    """The module of the base class of its kind."""
    return next(base.__module__ for base in type(component).__mro__ if base.__module__.startswith("evalkit."))


def _file_of(module: str) -> str | None:
    return getattr(sys.modules.get(module), "__file__", None)


def recordings_of(batch: Batch, examples: Any = None) -> str:
    chosen = batch.recordings if examples is None else [batch.recordings[row] for row in examples]
    names = list(chain.from_iterable(chosen))
    shown = ", ".join(map(repr, names[:NAMED_RECORDINGS]))
    noun = "recordings" if len(names) > 1 else "recording"
    return f"{noun} {shown}{and_more(len(names) - NAMED_RECORDINGS)}"


def checked_arrays(arrays: object, batch: Batch | None = None) -> Arrays:
    """Finite numbers by name; with a batch, a row for each of its examples."""
    if not isinstance(arrays, Mapping):
        raise PluginError(f"gave {type(arrays).__name__}, not a dict of arrays")
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise PluginError(f"gave '{name}' of type {array.dtype}, not real numbers")
        if batch is not None and (array.shape[:1] != (len(batch),) or (name == "vectors" and array.ndim != 2)):
            raise PluginError(f"gave '{name}' of shape {array.shape}, not a row for each of {len(batch)} examples")
        if not (finite := np.isfinite(array)).all():
            where = ""
            if batch is not None:
                rows = np.flatnonzero(~finite.reshape(len(batch), -1).all(axis=1))
                where = f" for {recordings_of(batch, rows)}"
            raise PluginError(f"gave NaN or infinity in '{name}'{where}")
    return arrays


def require_content(vectors: Array, batch: Batch) -> None:
    """Extractors give zeros where they fail, and those would be scored as a voice."""
    if vectors.shape[1] > 1 and len(rows := np.flatnonzero(~vectors.any(axis=1))):
        raise PluginError(f"gave a vector of zeros for {recordings_of(batch, rows)}")


def per_trial(values: Any, count: int, what: str) -> Array:
    """A finite float64 for each trial."""
    found = np.asarray(values, np.float64)
    if found.shape != (count,) or not np.isfinite(found).all():
        raise PluginError(f"must give {count:,} finite {what}, and gave NaN, infinity or another shape")
    return found
