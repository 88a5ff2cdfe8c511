"""Who speaks in each trial, as far as the lists tell: the units that the bootstrap draws."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evalkit.analysis.trials import Trials
from evalkit.components import Array

CONTRADICTIONS = 0.01
"""The share of non-target trials within one inferred speaker past which the labels are not about speakers."""


@dataclass(frozen=True)
class Units:
    """A number for each model and test, in the order of their sorted ids. It depends on no list's order."""

    of_model: Array
    of_test: Array
    noun: str

    def in_trials(self, trials: Trials) -> tuple[Array, Array]:
        models, tests = trials.ranks
        return self.of_model[models][trials.model_index], self.of_test[tests][trials.test_index]


def find_units(trials: Trials) -> Units:
    """The stated speakers. Where some are missing, a model and a test in a target trial are one speaker."""
    models, tests = trials.ranks
    sides = ((trials.model_speakers, models), (trials.test_speakers, tests))
    stated = pl.concat(
        pl.repeat(None, len(ranks), dtype=pl.String, eager=True)
        if names is None
        else names.cast(pl.String).gather(np.argsort(ranks))
        for names, ranks in sides
    )
    speaker = stated.rank("dense").fill_null(0).to_numpy().astype(np.int32)  # 0 is unknown
    if speaker.all():
        return Units(speaker[: len(models)], speaker[len(models) :], "speakers")

    model_nodes = models[trials.model_index[trials.labels]]
    test_nodes = tests[trials.test_index[trials.labels]] + len(models)
    linked = _link(speaker, model_nodes, test_nodes)
    units = Units(linked[: len(models)], linked[len(models) :], "speakers inferred from the target trials")
    first, second = units.in_trials(trials)
    if np.count_nonzero((first == second) & ~trials.labels) <= CONTRADICTIONS * np.count_nonzero(~trials.labels):
        return units
    apart = np.arange(len(speaker), dtype=np.int32)
    return Units(apart[: len(models)], apart[len(models) :], "models and tests")


def _link(speaker: Array, model_nodes: Array, test_nodes: Array) -> Array:
    """Connected components of a graph whose nodes are the models, the tests, and then the stated speakers."""
    from scipy.sparse import coo_array, csgraph

    needed = (speaker[model_nodes] == 0) | (speaker[test_nodes] == 0)
    known = np.flatnonzero(speaker)
    starts = np.concatenate([model_nodes[needed], known])
    ends = np.concatenate([test_nodes[needed], len(speaker) + speaker[known]])
    nodes = len(speaker) + speaker.max() + 1
    graph = coo_array((np.ones(len(starts), bool), (starts.astype(np.int32), ends.astype(np.int32))), (nodes, nodes))
    return csgraph.connected_components(graph, directed=False)[1][: len(speaker)]
