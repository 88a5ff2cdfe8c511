"""What every component is, and what one that learns adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr

from evalkit.components.data import Arrays, Batch, Dataset, Need, ReadOnlyArrays
from evalkit.options import Options


class Component(Options):
    """A name, typed options as fields, and a few methods on arrays.

    Methods are pure functions of the options and their arguments. They raise `InputError` for data that
    they cannot work with, and never see the cache, threads or console.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    thread_safe: ClassVar[bool] = True
    """False makes the framework call this component from one thread at a time."""
    reads_ids: ClassVar[bool] = False
    """True if its results depend on recordings' ids. Those often name the speaker, so reports say so."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions that decide its results, and that neither an `import` statement nor its requirements show."""

    _bound: Mapping[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def _upstream(self) -> Mapping[str, Any]:
        """The earlier components that it may call, by kind. Pydantic's own look-up is too slow for every recording."""
        return self.__pydantic_private__["_bound"]  # type: ignore[index]

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "name" in cls.model_fields:
            raise TypeError(f'{cls.__name__}: write name = "..." with no annotation, which would make it an option')
        for attribute in ("roles", "forms", "ubm_forms", "libraries"):
            if isinstance(value := vars(cls).get(attribute), str):
                raise TypeError(f'{cls.__name__}: {attribute} is a tuple, so write ("{value}",) with the comma')

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"components do not change: return '{name}' from `fit`, and read it in `self.state`")
        super().__setattr__(name, value)

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether the method is the plugin's own, and not the default of its interface."""
        return not _owner(cls, method).__module__.startswith("evalkit.components.")

    @classmethod
    def keeps(cls, shortcut: str, *methods: str) -> bool:
        """Whether it defines a shortcut for those methods, and no subclass has changed them since."""
        return cls.defines(shortcut) and all(issubclass(_owner(cls, shortcut), _owner(cls, each)) for each in methods)

    def files(self) -> Sequence[Path | str]:
        """Files and folders whose content decides the results, and so the cache key. By default, its options' paths."""
        values = [item for _, value in self for item in (value if isinstance(value, list | tuple) else [value])]
        return [value for value in values if isinstance(value, Path)]

    def script(self) -> Path | None:
        """A Python file of the user's that it runs, with `load_script`. The cache key covers it as a plugin file."""
        return None

    def fingerprint(self) -> str:
        """A hash of whatever else decides its results, such as weights in memory. For the cache key and exports."""
        return ""

    def is_reusable(self) -> bool:
        """False if nothing can tell whether it is what it was in an earlier run."""
        return True


@lru_cache(maxsize=4096)
def _owner(kind: type, attribute: str) -> type:
    return next(base for base in kind.__mro__ if attribute in vars(base))


@dataclass(frozen=True)
class Pass:
    """One sweep over the training data, such as an EM iteration."""

    name: str
    iteration: int = 0
    role: str | None = None
    """Whose data is swept; by default, the component's first role."""


class Trainable(Component):
    """A component that may learn named arrays from background data.

    A simple one gives `fit`. An iterative one gives `start`, `passes`, `accumulate` and `update`, and the
    framework drives the loop. Either way its other methods find the result in `self.state`; values derived
    from that belong in a `functools.cached_property`.
    """

    roles: ClassVar[tuple[str, ...]] = ()
    """The data roles that it trains on. A protocol may give each a set of its own; with none, it is the background."""

    builds_on: ClassVar[str | None] = None
    """The kind of earlier stage that it is given once that is trained."""
    batch_size: ClassVar[int]
    """The most examples that one call may get, outside training. It may be an option; without it, 256."""
    streams: ClassVar[bool] = False
    """True if what it gives is quicker to compute again than to read, and so is not stored."""

    _state: Arrays = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> Arrays:
        """What it has learnt. It is read-only, and may have been learnt in another process."""
        return self._state

    def bind(self, state: Arrays | None = None, **upstream: Component | None) -> Self:
        """A copy with this state, and the trained `ubm=` or `backend=` that it builds on."""
        bound = self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields})
        bound._state = self._state if state is None else ReadOnlyArrays(state)
        bound._bound = {**self._upstream, **upstream}
        return bound

    def needs(self) -> Sequence[Need]:
        """How each role's recordings become examples. By default, one example per recording."""
        if not self.roles and (self.defines("fit") or self.defines("start")):
            return [Need("background")]
        return [Need(role) for role in self.roles]

    def resolve(self, data: Dataset) -> Self:
        """Replace "auto" options by what the data supports, and refuse numbers that it cannot support.

        Called on every run, cached or not, so keep to labels, lengths and sizes.
        """
        return self

    def fit(self, data: Dataset) -> Arrays:
        """All of the training, in one call."""
        return {}

    def start(self, data: Dataset) -> Arrays:
        """The state before the first pass."""
        return self.fit(data)

    def passes(self) -> Sequence[Pass]:
        """The sweeps over the data, in order. A run that was stopped resumes at its pass."""
        return []

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        """Statistics of one batch that add up over batches."""
        raise NotImplementedError

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        """The next state, from the float64 sums of `accumulate`."""
        raise NotImplementedError
