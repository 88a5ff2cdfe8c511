"""SIDEKIT's own routines, on two processes that are started outside the clock, and on blocks that fit the cache."""

import sys
from copy import deepcopy
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from threadpoolctl import threadpool_limits

from . import harness
from .harness import CHECKED, CORES, Answers, Array, Data, Workers, blocks, part, timed

sys.modules["sidekit.nnet"] = MagicMock()  # its neural networks need packages that nothing here uses

import sidekit  # noqa: E402
from sidekit.gmm_scoring import gmm_scoring_singleThread  # noqa: E402
from sidekit.mixture import sum_log_probabilities  # noqa: E402

BLOCK = 256


def _ubm(data: Data) -> Any:
    ubm = sidekit.Mixture()
    ubm.w, ubm.mu, ubm.invcov = data.weights.copy(), data.means.copy(), 1 / data.variances
    ubm.cov_var_ctl = np.tile(data.global_variance, (len(ubm.w), 1))
    ubm._compute_all()
    return ubm


def _names(numbers: Any) -> Array:
    return np.array([f"{number:06}" for number in numbers], object)


def _server(models: Any, counts: Array, sums: Array) -> Any:
    server = sidekit.StatServer()
    server.modelset, server.segset = _names(models), _names(range(len(counts)))
    server.start, server.stop = np.empty((2, len(counts)), object)
    server.stat0, server.stat1 = counts.astype(np.float64), sums.reshape(len(sums), -1).astype(np.float64)
    return server


def em(data: Data) -> Answers:
    ubm, frames = _ubm(data), data.frames

    def accumulate(core: int) -> Any:
        totals = deepcopy(ubm)
        totals._reset()
        for block in blocks(part(frames, core), BLOCK):
            ubm._expectation(totals, block)
        return totals

    def iterate() -> Any:
        new, (totals, *others) = deepcopy(ubm), workers()
        for other in others:
            totals.w, totals.mu, totals.invcov = totals.w + other.w, totals.mu + other.mu, totals.invcov + other.invcov
        new._maximization(totals, ceil_cov=np.inf, floor_cov=harness.VARIANCE_FLOOR)
        return new

    with Workers(accumulate) as workers:
        found = timed(iterate)
    return found.answers(harness.em_changes(data, found.output.w, found.output.mu, 1 / found.output.invcov))


def adapt(data: Data) -> Answers:
    ubm, enrolments = _ubm(data), data.enrolments

    def offsets(model: int) -> Array:
        counts, sums = np.zeros(ubm.w.shape), np.zeros(ubm.mu.shape)
        for frames in blocks(enrolments[model], BLOCK):
            posteriors, _ = sum_log_probabilities(ubm.compute_log_posterior_probabilities(frames))
            counts += posteriors.sum(axis=0)
            sums += posteriors.T @ frames
        adapted = _server([model], counts[None], sums[None]).adapt_mean_map(ubm, harness.RELEVANCE)
        return adapted.stat1.reshape(ubm.mu.shape) - ubm.mu

    found = harness.timed_each(offsets, len(enrolments), share=0.15, keep=CHECKED)
    return found.answers({"offsets": np.array(found.output)})


def exact(data: Data) -> Answers:
    ubm, tests, trials, count = _ubm(data), data.tests, data.trials, len(data.mean_offsets)
    models = _server(range(count), np.ones((count, 1)), data.means + data.mean_offsets)
    index = sidekit.Ndx()
    index.modelset, index.segset = models.modelset, _names(range(len(tests)))
    index.trialmask, scores = np.zeros((count, len(tests)), bool), np.zeros((count, len(tests)))
    index.trialmask[trials, np.arange(len(tests))[:, None]] = True
    features = sidekit.FeaturesServer()
    features.load = lambda name: (tests[int(name)], None)

    def score(test: int) -> Array:
        gmm_scoring_singleThread(ubm, models, index, features, scores, [test])
        return scores[trials[test], test]

    found = harness.timed_each(score, len(tests), share=0.02)
    return found.answers({"scores": np.array(found.output)})


def jfa(data: Data) -> Answers:
    """One iteration for V and one for U, on statistics that are already centred and whitened."""
    size, speakers = data.means.size, data.speakers
    voices, sessions = (
        each.reshape(size, -1).astype(np.float64) for each in (data.speaker_loadings, data.session_loadings)
    )
    mean, variance = np.zeros(size), np.ones(size)
    recordings = _server(speakers, data.counts, data.sums / np.sqrt(data.variances))

    def spread(counts: Array) -> Array:
        return np.repeat(counts, data.means.shape[1], axis=1)

    def iterate() -> tuple[Array, Array]:
        return (
            recordings.estimate_between_class(1, voices.copy(), mean, variance, num_thread=CORES)[0],
            centred.estimate_within_class(1, sessions.copy(), mean, variance, num_thread=CORES),
        )

    with threadpool_limits(1):  # it forks a process for each core
        pooled, _ = recordings.sum_stat_per_model()
        own = pooled.estimate_hidden(mean, variance, V=voices, num_thread=CORES)[0].stat1 @ voices.T
        own += (pooled.stat1 - spread(pooled.stat0) * own) / (spread(pooled.stat0) + harness.JFA_RELEVANCE)
        centred = _server(speakers, data.counts, recordings.stat1 - spread(recordings.stat0) * own[speakers])
        found = timed(iterate)
    return found.answers(harness.spans(data, *found.output))


if __name__ == "__main__":
    harness.main([em, adapt, exact, jfa], lambda data: harness.versions("sidekit", "numpy"))
