"""Statistics drawn from a known factor-analysis model."""

from itertools import pairwise

import numpy as np

from evalkit.chain.training import add_up
from evalkit.components import Batch, Dataset
from evalkit_plugins.mixtures.gmm import Gmm

SHAPE = (8, 5)
DEVIATIONS = np.linspace(0.5, 3, 40, dtype=np.float32).reshape(SHAPE)
UBM = Gmm(components=8).bind({"weights": np.full(8, 1 / 8), "means": np.zeros(SHAPE), "variances": DEVIATIONS**2})


def statistics_of(offsets, rng, frames=40):
    """`offsets` are (examples, 40) true means, in UBM deviations."""
    counts = rng.gamma(4, frames / 4, (len(offsets), SHAPE[0], 1))
    sums = counts * offsets.reshape(-1, *SHAPE) + np.sqrt(counts) * rng.standard_normal((len(offsets), *SHAPE))
    return {"counts": np.float32(counts[:, :, 0]), "sums": np.float32(sums * DEVIATIONS)}


def dataset(statistics, speakers, size=300):
    rows = [slice(start, start + size) for start in range(0, len(speakers), size)]
    return Dataset(
        [Batch.of(statistics={k: v[row] for k, v in statistics.items()}, speakers=speakers[row]) for row in rows]
    )


def train_watching(component, data):
    """The trained component, having checked that no pass lowers the objective of the one before."""
    component = component.resolve(data).bind(ubm=UBM)
    component, objectives = component.bind(component.start(data)), {}
    for step in component.passes():
        totals = add_up(component.accumulate(batch, step) for batch in data.role(step.role))
        objectives.setdefault(step.name, []).append(float(totals["objective"]))
        component = component.bind(component.update(totals, step))
    for values in objectives.values():
        assert values[-1] > values[0]
        assert all(after >= before - 1e-6 * abs(before) for before, after in pairwise(values))
    return component


def covariance_error(loadings, truth):
    """Between the supervector covariances, which no rotation of the factors changes."""
    found = loadings.reshape(len(truth), -1)
    return np.linalg.norm(found @ found.T - truth @ truth.T) / np.linalg.norm(truth @ truth.T)
