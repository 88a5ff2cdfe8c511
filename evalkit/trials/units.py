"""Who speaks in each trial, as far as the lists tell: the units of resampling and cross-validation."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.tables.ids import dense_ranks
from evalkit.trials.table import Side, Trials

CONTRADICTIONS = 0.01
"""The share of non-target trials within one inferred speaker past which the labels are not about speakers."""
FEWEST_UNITS = 5
"""With fewer in either class of trial, resampling them says nothing."""
MOST_PHRASES = 50
_NOUNS = {
    "stated": "speakers",
    "ids": "speakers (named in the ids)",
    "prefixes": "groups of ids that begin alike",
    "labels": "groups that target trials link",
    "none": "models and tests",
    "files": "single recordings",
}


@dataclass(frozen=True)
class Units:
    numbers: NDArray[Any]
    """Of the models and then the tests, each in the order of their sorted ids, so that no list's order matters."""
    source: Literal["stated", "ids", "prefixes", "labels", "none", "files"]
    _latest: dict[str, Any] = field(default_factory=dict, repr=False)

    def in_trials(self, trials: Trials) -> tuple[NDArray[Any], NDArray[Any]]:
        """(trials,) The model's unit and the test's. A spoof goes with its model's speaker, whom it imitates."""
        if self._latest.get("trials") is not trials:  # each group of a breakdown asks again
            self._latest.update(trials=trials, units=self._in_trials(trials))
        return self._latest["units"]

    def _in_trials(self, trials: Trials) -> tuple[NDArray[Any], NDArray[Any]]:
        judged = trials.judged
        models, tests = judged.models, judged.tests
        of_models = self.numbers[models.ranks][models.index]
        of_tests = of_models if trials.countermeasure else self.numbers[len(models) + tests.ranks][tests.index]
        if judged is trials:
            return of_models, of_tests
        by_model = self.numbers.max() + 1 + trials.models.ranks  # for a model that is in no judged trial
        by_model[trials.models.index[trials.is_judged]] = of_models
        first = by_model[trials.models.index]
        second = first.copy()
        second[trials.is_judged] = of_tests
        return first, second

    def within_one(self, trials: Trials) -> NDArray[Any]:
        """(trials,) Whether the model and the test are of one unit."""
        return np.equal(*self.in_trials(trials))

    def names(self, trials: Trials) -> pl.Series:
        """What each number stands for: a speaker, the start of its ids, or else the first of them."""
        names = []
        for side in trials.judged.sides.values():
            known = {"stated": side.speakers, "ids": _prefixes(side), "prefixes": _prefixes(side)}
            names.append(known.get(self.source, side.ids).gather(side.order))
        numbers, firsts = np.unique(self.numbers, return_index=True)
        return pl.Series([""] * (numbers[-1] + 1)).scatter(numbers, pl.concat(names).gather(firsts))

    def describe(self, count: int) -> str:
        return f"{count:,} {_NOUNS[self.source]}"


def find_units(trials: Trials) -> Units:
    """The stated speakers; else those that begin the ids; else what target trials link; else no speakers."""
    trials = trials.judged
    if trials.countermeasure:
        known = not trials.models.speakers.has_nulls()
        owners = trials.models.speakers if known else trials.models.ids
        return Units(_numbered(trials, owners, trials.tests.speakers), "stated" if known else "files")
    stated = _numbered(trials, trials.models.speakers, trials.tests.speakers)
    if stated.all():
        return Units(stated, "stated")
    prefixes = _numbered(trials, _prefixes(trials.models), _prefixes(trials.tests))
    same_prefix = Units(prefixes, "ids").within_one(trials)
    if np.array_equal(same_prefix, trials.labels):
        return Units(prefixes, "ids")
    linked = Units(_link(trials, stated), "labels")
    # In a text-dependent list, a speaker's wrong phrase is a non-target, so target trials link only a part of them.
    if same_prefix[trials.labels].all() and prefixes.max() >= max(FEWEST_UNITS, linked.numbers.max() / MOST_PHRASES):
        return Units(prefixes, "prefixes")
    if linked.within_one(trials)[~trials.labels].mean() <= CONTRADICTIONS:
        return linked
    return Units(np.arange(len(stated), dtype=np.int32), "none")


def _prefixes(side: Side) -> pl.Series:
    return side.ids.str.extract(r"^([^/\\_-]*)")


def _numbered(trials: Trials, of_models: pl.Series, of_tests: pl.Series) -> NDArray[Any]:
    """The models' and the tests' speakers as numbers, with 0 for unknown."""
    ordered = [of_models.gather(trials.models.order), of_tests.gather(trials.tests.order)]
    return dense_ranks(pl.concat(ordered))


def _link(trials: Trials, speaker: NDArray[Any]) -> NDArray[Any]:
    """Connected components of a graph whose nodes are the models, the tests, and then the stated speakers."""
    from scipy.sparse import coo_array, csgraph

    models, tests = trials.models, trials.tests
    model_nodes = models.ranks[models.index[trials.labels]]
    test_nodes = tests.ranks[tests.index[trials.labels]] + len(models)
    needed = (speaker[model_nodes] == 0) | (speaker[test_nodes] == 0)
    known = np.flatnonzero(speaker)
    starts = np.concatenate([model_nodes[needed], known]).astype(np.int32)
    ends = np.concatenate([test_nodes[needed], len(speaker) + speaker[known]]).astype(np.int32)
    nodes = len(speaker) + speaker.max() + 1
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (nodes, nodes))
    return csgraph.connected_components(graph, directed=False)[1][: len(speaker)]
