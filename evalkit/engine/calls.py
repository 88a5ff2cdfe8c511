"""Calls into components: one at a time for those that ask for it, and with their faults named."""

import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from evalkit.components import Array, Arrays, Batch, Component, Evidence, Fuser, Trainable
from evalkit.engine.cache import LostEntry
from evalkit.errors import InputError, PluginError, first_few

_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def calling(component: Component, subject: str = "") -> Iterator[None]:
    """`subject` says what it works on, such as a recording."""
    who = f"{component.kind} '{component.name}'" + (f" on {subject}" if subject else "")
    try:
        with nullcontext() if _thread_safe(component) else _ONE_AT_A_TIME:
            yield
    except InputError as error:
        raise InputError(f"{who}: {error}") from None
    except (LostEntry, CancelledError, MemoryError):
        raise
    except PluginError as error:
        raise PluginError(f"{who} {error}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, NotImplementedError) and frames[-1].filename == _file_of(_interface(component)):
            raise PluginError(f"{who}: its class must define `{frames[-1].name}`") from None
        package = type(component).__module__
        place = next((frame for frame in reversed(frames) if frame.filename == _file_of(package)), frames[-1])
        raise PluginError(f"{who} failed: {error!r} ({place.filename}, line {place.lineno})") from error


def _interface(component: Component) -> str:
    """The module of the base class of its kind."""
    return next(base.__module__ for base in type(component).__mro__ if base.__module__.startswith("evalkit."))


def _file_of(module: str) -> str | None:
    return getattr(sys.modules.get(module), "__file__", None)


def _thread_safe(component: Component) -> bool:
    upstream = component._upstream.values() if isinstance(component, Trainable) else ()
    return component.thread_safe and all(_thread_safe(other) for other in upstream if other is not None)


def recordings_of(batch: Batch, examples: Any = None) -> str:
    rows = range(len(batch)) if examples is None else examples
    names = [repr(name) for row in rows for name in batch.recordings[row]]
    return f"recording{'s' * (len(names) > 1)} {first_few(names, 3)}"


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
            rows = np.flatnonzero(~finite.reshape(len(batch), -1).all(axis=1)) if batch is not None else ()
            where = f" for {recordings_of(batch, rows)}" if batch is not None else ""
            raise PluginError(f"gave NaN or infinity in '{name}'{where}")
    return arrays


def per_trial(values: Any, count: int, what: str) -> Array:
    """A finite float64 for each trial."""
    found = np.asarray(values, np.float64)
    if found.shape != (count,) or not np.isfinite(found).all():
        raise PluginError(f"must give {count:,} finite {what}, and gave NaN, infinity or another shape")
    return found


def fuse(fuser: Fuser, state: Arrays, evidence: Evidence) -> Array:
    with calling(fuser):
        return per_trial(fuser.apply(state, evidence), len(evidence.scores), "LLRs")
