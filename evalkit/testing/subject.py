"""What the checks need to know of a kind of component."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from evalkit.components import Array, Arrays, Component, Trainable
from evalkit.components.data import ReadOnlyArrays

type Outputs = dict[tuple[str, int], Array]
"""By the method that gave it, and the item's number."""


@dataclass(frozen=True)
class Learnt:
    component: Any
    state: Arrays = field(default_factory=dict)

    def fresh(self) -> Learnt:
        """As a run loads it: a new object that has only the options, the state, and what it builds on."""
        state = ReadOnlyArrays(self.state)
        component = self.component
        if isinstance(component, Trainable):
            return Learnt(component.bind(state), state)
        return Learnt(type(component).model_construct(**dict(component)), state)


class Subject:
    """A component with data to work on: `size` items, each an example, a recording or a trial."""

    item: str
    size: int

    def __init__(self, component: Component) -> None:
        self.component: Any = component

    def learn(self, seed: int) -> Learnt:
        """Train it. Another seed means other data."""
        return Learnt(self.component)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        """Its results for these items, given together and in this order."""
        raise NotImplementedError

    def training_tasks(self, learnt: Learnt) -> list[Callable[[], Outputs]]:
        """The parts of training that a run spreads over threads."""
        return []

    def renamed(self) -> Subject | None:
        """The same, with ids that say nothing. None for a kind that is given no ids."""
        return None

    def false_shortcut(self, learnt: Learnt) -> str | None:
        """Which of its optional, quicker ways gives other results than the plain one, if any."""
        return None

    def misdirection(self, learnt: Learnt) -> str | None:
        """What is wrong with the direction of its scores, if anything."""
        return None


def by_row(method: str, arrays: Mapping[str, Array], rows: Array) -> Outputs:
    return {
        (f"'{name}' from {method}", row): value
        for name, array in arrays.items()
        for row, value in zip(rows.tolist(), array, strict=True)
    }


def poor_ranking(scores: Array, labels: Array) -> str | None:
    """On the dummy trials, chance gives 0.5 with a deviation of about 0.05, and any working system far more."""
    gaps = scores[labels][:, None] - scores[~labels]
    if (wins := (gaps > 0).mean() + (gaps == 0).mean() / 2) >= 0.7:
        return None
    advice = 'Higher must mean "same speaker".' if wins < 0.3 else "The scores say little about the speaker."
    return f"a target outscores a non-target in {wins:.0%} of pairs, where 70% is the least. {advice}"
