"""The baseline: cache-blocked float32 NumPy on two processes. Its mixture kernels come from the --rival file."""

import importlib.util
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import isotonic_regression
from scipy.signal import lfilter, lfilter_zi
from scipy.sparse import csc_array
from threadpoolctl import threadpool_limits

from . import harness
from .harness import (
    CEPSTRA,
    CHECKED,
    CORES,
    FFT,
    FILTERS,
    FRAME,
    HOP,
    RATE,
    Answers,
    Array,
    Data,
    Workers,
    part,
    timed,
    timed_each,
)

BLOCK = 256
WAV_HEADER = 44

_corners = np.geomspace(700, 700 + RATE / 2, FILTERS + 2) - 700
_hertz = np.fft.rfftfreq(FFT, 1 / RATE)
BANK = np.stack([np.interp(_hertz, _corners[f : f + 3], [0, 1, 0]) for f in range(FILTERS)], 1, dtype=np.float32)
DCT = np.ascontiguousarray(scipy.fft.dct(np.eye(FILTERS), norm="ortho")[:, 1 : CEPSTRA + 1], np.float32)
WINDOW = np.hamming(FRAME).astype(np.float32)
STEADY_STATE = lfilter_zi(*harness.RASTA)


def _rival(data: Data) -> Any:
    spec = importlib.util.spec_from_file_location("rival", data.place)
    sys.dont_write_bytecode = True  # its folder is not ours
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _samples(path: Any) -> Array:
    return np.multiply(np.fromfile(path, np.int16, offset=WAV_HEADER), np.float32(2**-15))


def _cepstra(samples: Array) -> Array:
    frames = sliding_window_view(samples, FRAME)[::HOP]
    padded, energies = np.zeros((BLOCK, FFT), np.float32), np.empty((len(frames), FILTERS), np.float32)
    for block, out in zip(harness.blocks(frames, BLOCK), harness.blocks(energies, BLOCK), strict=True):
        np.multiply(block, WINDOW, out=padded[: len(block), :FRAME])
        np.matmul(np.abs(scipy.fft.rfft(padded[: len(block)])), BANK, out=out)
    return np.log(np.maximum(energies, 1e-7, out=energies), out=energies) @ DCT


def _delta(frames: Array) -> Array:
    x = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return 0.1 * (x[3:-1] - x[1:-3]) + 0.2 * (x[4:] - x[:-4])


def _features(samples: Array) -> Array:
    cepstra = _cepstra(samples).T
    cepstra = lfilter(*harness.RASTA, cepstra, zi=cepstra[:, :1] * STEADY_STATE)[0].T.astype(np.float32, order="C")
    hops = samples[: (len(cepstra) + 1) * HOP].reshape(-1, HOP)  # a frame is two hops
    sums, squares = hops @ np.ones(HOP, np.float32), np.vecdot(hops, hops)
    spread = squares[1:] + squares[:-1] - (sums[1:] + sums[:-1]) ** 2 / FRAME
    speech = spread > spread.max() * 10 ** (-harness.VAD_RANGE_DB / 10)
    frames = np.hstack([cepstra, deltas := _delta(cepstra), _delta(deltas)]).compress(speech, axis=0)
    mean = np.full(len(frames), 1 / len(frames), np.float32)
    frames -= mean @ frames
    frames *= (mean @ frames**2) ** -0.5
    return frames


def _from_files(data: Data, extract: Callable[[Array], Array], name: str) -> Answers:
    files = data.files
    found = timed_each(lambda number: extract(_samples(files[number])), len(files), keep=CHECKED)
    return found.answers({name: np.concatenate(found.output)})


def mfcc(data: Data) -> Answers:
    return _from_files(data, _cepstra, "cepstra")


def frontend(data: Data) -> Answers:
    return _from_files(data, _features, "features")


def em(data: Data) -> Answers:
    rival, frames, ubm, dims = _rival(data), data.frames, data.ubm, data.means.shape[1]

    def accumulate(core: int) -> Array:
        return rival.stats(part(frames, core), rival.gmm_matrix(ubm["weights"], ubm["means"], ubm["variances"]))[0]

    def iterate() -> tuple[Array, Array, Array]:
        sums, counts, squares = np.split(sum(workers()), [dims, dims + 1], axis=1)
        means = sums / counts
        floor = harness.VARIANCE_FLOOR * ubm["global_variance"]
        return counts[:, 0] / counts.sum(), means, np.maximum(squares / counts - means**2, floor)

    with Workers(accumulate) as workers:
        found = timed(iterate)
    return found.answers(harness.em_changes(data, *found.output))


def kmeans(data: Data) -> Answers:
    rival, frames, first = _rival(data), data.frames, data.first_centroids

    def accumulate(core: int, centroids: Array) -> Array:
        own = part(frames, core)
        cells = rival.assign(own, rival.vq_matrix(centroids))
        members = csc_array((np.ones(len(own), np.float32), cells, np.arange(len(own) + 1)), (len(first), len(own)))
        return np.column_stack([members @ own, np.bincount(cells, minlength=len(first))])

    def train() -> Array:
        centroids = first.copy()
        for _ in range(harness.ITERATIONS):
            totals = sum(workers(centroids))
            np.divide(totals[:, :-1], totals[:, -1:], out=centroids, where=totals[:, -1:] > 0)
        return centroids

    with Workers(accumulate) as workers:
        found = timed(train)
    return found.answers(harness.distortion(data, found.output))


def adapt(data: Data) -> Answers:
    rival, enrolments, means = _rival(data), data.enrolments, data.means
    matrix = rival.gmm_matrix(data.weights, means, data.variances)

    def offsets(model: int) -> Array:
        totals = rival.stats(enrolments[model], matrix, second=False)[0]
        return (totals[:, :-1] - totals[:, -1:] * means) / (totals[:, -1:] + harness.RELEVANCE)

    found = timed_each(offsets, len(enrolments), keep=CHECKED)
    return found.answers({"offsets": np.array(found.output)})


def _scores(
    data: Data, pack: Callable[[], Array], score: Callable[[Array, Array, Array], Array], share: float
) -> Answers:
    """Packing is done once for all tests, so it is not scaled up; and it is charged as if both cores shared it."""
    packing, tests, trials = timed(pack), data.tests, data.trials
    found = timed_each(lambda test: score(tests[test], packing.output, trials[test]), len(tests), share)
    found.seconds += packing.seconds / CORES * found.share
    return found.answers({"scores": np.array(found.output)})


def _shifts(data: Data, rival: Any) -> Array:
    means, variances = data.means.astype(np.float32), data.variances.astype(np.float32)
    return rival.model_delta(means + data.mean_offsets, means, variances)


def top5(data: Data) -> Answers:
    rival = _rival(data)
    matrix = rival.gmm_matrix(data.weights, data.means, data.variances)
    return _scores(
        data,
        lambda: np.ascontiguousarray(_shifts(data, rival).swapaxes(0, 1)),
        lambda frames, models, rows: rival.score_top(frames, matrix, models.take(rows, axis=1), harness.TOP),
        share=0.2,
    )


def exact(data: Data) -> Answers:
    rival = _rival(data)
    matrix = rival.gmm_matrix(data.weights, data.means, data.variances)
    return _scores(
        data,
        lambda: np.ascontiguousarray(_shifts(data, rival).swapaxes(1, 2)),
        lambda frames, models, rows: rival.score_exact(frames, matrix, models[rows]),
        share=0.08,
    )


def vq(data: Data) -> Answers:
    rival, centroids = _rival(data), data.centroids.astype(np.float32)

    def score(frames: Array, codebooks: Array, rows: Array) -> Array:
        errors = rival.vq_mse(frames, codebooks[[-1, *rows]])
        return errors[0] - errors[1:]

    return _scores(
        data, lambda: rival.vq_matrix(np.concatenate([centroids + data.centroid_offsets, [centroids]])), score, 0.12
    )


def _metric(data: Data, measure: Callable[[Array, int], Answers]) -> Answers:
    """`measure` gets the number of non-targets below each target, in rising order, and the number of all of them."""
    scores, labels = data.scores, data.labels

    def split(core: int) -> tuple[Array, Array]:
        own, is_target = part(scores, core), part(labels, core)
        others = own[~is_target]
        others.sort()
        return own[is_target], others

    def work() -> Answers:
        parts = list(pool.map(split, range(CORES)))
        targets = np.sort(np.concatenate([targets for targets, _ in parts]))
        return measure(sum(pool.map(lambda pair: pair[1].searchsorted(targets), parts)), len(scores) - len(targets))

    with ThreadPoolExecutor(CORES) as pool:  # sorting releases the GIL, and threads need no copies
        found = timed(work)
    return found.answers(found.output)


def eer(data: Data) -> Answers:
    def measure(below: Array, nontargets: int) -> Answers:
        miss, false_alarm = np.arange(len(below)) / len(below), 1 - below / nontargets
        at = np.argmax(miss >= false_alarm)
        costs = harness.MISS_COST * miss + harness.FALSE_ALARM_COST * false_alarm
        return {"EER": min(miss[at], false_alarm[at - 1]), "minDCF": min(costs.min(), harness.MISS_COST)}

    return _metric(data, measure)


def min_cllr(data: Data) -> Answers:
    def measure(below: Array, nontargets: int) -> Answers:
        # PAV always pools a target with the non-targets that follow it, so those groups are its starting point.
        sizes = 1 + np.diff(below, append=nontargets)
        fit = isotonic_regression(1 / sizes, weights=sizes)
        targets = np.diff(fit.blocks)
        shares = np.array([targets / len(below), (fit.weights - targets) / nontargets])
        odds = np.divide(shares.sum(axis=0), shares, out=np.ones_like(shares), where=shares > 0)
        return {"minCllr": (shares * np.log2(odds)).sum() / 2}

    return _metric(data, measure)


if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main(
            [mfcc, frontend, em, kmeans, adapt, top5, exact, vq, eer, min_cllr],
            lambda data: harness.versions("numpy", "scipy"),
        )
