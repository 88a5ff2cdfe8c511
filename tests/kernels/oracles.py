"""Each kernel's plain float64 twin."""

import numpy as np
from scipy.signal import lfilter, lfilter_zi
from scipy.special import logsumexp
from scipy.stats import norm


def squared_distances(frames, means, variances=1.0):
    variances = np.broadcast_to(variances, means.shape)
    return np.stack([((frames - m) ** 2 / v).sum(axis=1) for m, v in zip(means, variances, strict=True)], axis=1)


def log_densities(frames, weights, means, variances):
    constant = np.log(weights) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
    return constant - 0.5 * squared_distances(frames, means, variances)


def moments(frames, posteriors, means):
    sums = np.stack([p @ (frames - m) for p, m in zip(posteriors.T, means, strict=True)])
    squares = np.stack([p @ (frames - m) ** 2 for p, m in zip(posteriors.T, means, strict=True)])
    return posteriors.sum(axis=0), sums, squares


def llr(frames, ubm, speaker, top=None):
    background, adapted = log_densities(frames, *ubm), log_densities(frames, *speaker)
    best = np.argsort(-background, axis=1)[:, :top]
    ratios = logsumexp(np.take_along_axis(adapted, best, 1), 1) - logsumexp(np.take_along_axis(background, best, 1), 1)
    return ratios.sum() / max(len(frames), 1)


def cepstra(samples, window, hop, filterbank, dct, preemphasis=0.0, centre=False, power=False, offset=0, floor=1e-7):
    starts = np.arange(0, len(samples) - len(window) + 1, hop)
    frames = np.asarray(samples, float)[starts[:, None] + np.arange(len(window))]
    frames = frames - centre * frames.mean(axis=1, keepdims=True)
    emphasised = frames - preemphasis * np.hstack([frames[:, :1], frames[:, :-1]])
    magnitudes = np.abs(np.fft.rfft(emphasised * window, 2 * (filterbank.shape[1] - 1)))
    return np.log(np.maximum(magnitudes ** (1 + power) @ filterbank.T + offset, floor)) @ dct.T, frames.var(
        axis=1, ddof=1
    )


def rasta(frames):
    numerator, denominator = [0.2, 0.1, 0, -0.1, -0.2], [1, -0.98]
    steady = np.outer(lfilter_zi(numerator, denominator), frames[0])
    return lfilter(numerator, denominator, frames.astype(float), axis=0, zi=steady)[0]


def deltas(frames, order):
    levels = [frames.astype(float)]
    for _ in range(order):
        x = np.pad(levels[-1], ((2, 2), (0, 0)), mode="edge")
        levels.append((2 * (x[4:] - x[:-4]) + x[3:-1] - x[1:-3]) / 10)
    return np.hstack(levels)


def standardise(frames):
    centred = frames - frames.mean(axis=0, dtype=float)
    deviation = centred.std(axis=0)
    return centred / np.where(deviation > 0, deviation, 1)


def warp(frames, window):
    window = min(window, len(frames))
    starts = np.clip(np.arange(len(frames)) - window // 2, 0, len(frames) - window)
    ranks = [(frames[start : start + window] < frame).sum(axis=0) for start, frame in zip(starts, frames, strict=True)]
    return norm.ppf((np.array(ranks) + 0.5) / window)
