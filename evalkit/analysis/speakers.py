"""Who speaks in each trial, as far as the lists tell: the units that the bootstrap draws."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from evalkit.components import Array
from evalkit.trials import Trials

CONTRADICTIONS = 0.01
"""The share of non-target trials within one inferred speaker past which the labels are not about speakers."""


@dataclass(frozen=True)
class Units:
    numbers: Array
    """Of the models and then the tests, each in the order of their sorted ids, so that no list's order matters."""
    source: Literal["stated", "ids", "labels", "none"]

    def in_trials(self, trials: Trials) -> tuple[Array, Array]:
        models, tests = trials.models, trials.tests
        return self.numbers[models.ranks][models.index], self.numbers[len(models) + tests.ranks][tests.index]

    def contradictions(self, trials: Trials) -> int:
        """How many trials' labels disagree with these units as speakers."""
        return int(np.count_nonzero(np.equal(*self.in_trials(trials)) != trials.labels))

    def describe(self, count: int, with_targets: int) -> str:
        if self.source == "labels":
            rest = f" and {count - with_targets:,} recordings in no target trial" if count > with_targets else ""
            return f"{with_targets:,} speakers (inferred from the labels){rest}"
        nouns = {"stated": "speakers", "ids": "speakers (named in the ids)", "none": "models and tests"}
        return f"{count:,} {nouns[self.source]}"


def find_units(trials: Trials) -> Units:
    """The stated speakers; else those that begin the ids; else those that target trials link; else no speakers."""
    stated = _numbered(trials, trials.models.speakers, trials.tests.speakers)
    if stated.all():
        return Units(stated, "stated")
    prefixes = (side.ids.str.extract(r"^([^/\\_-]*)") for side in (trials.models, trials.tests))
    if not (units := Units(_numbered(trials, *prefixes), "ids")).contradictions(trials):
        return units
    units = Units(_link(trials, stated), "labels")
    if units.contradictions(trials) <= CONTRADICTIONS * np.count_nonzero(~trials.labels):
        return units
    return Units(np.arange(len(stated), dtype=np.int32), "none")


def _numbered(trials: Trials, of_models: pl.Series, of_tests: pl.Series) -> Array:
    """The models' and the tests' speakers as numbers, with 0 for unknown."""
    ordered = [of_models.gather(np.argsort(trials.models.ranks)), of_tests.gather(np.argsort(trials.tests.ranks))]
    return pl.concat(ordered).rank("dense").fill_null(0).to_numpy().astype(np.int32)


def _link(trials: Trials, speaker: Array) -> Array:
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
