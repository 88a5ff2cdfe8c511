import numpy as np
import pytest
from numpy.testing import assert_allclose

from evalkit import kernels
from tests.kernels import oracles

shapes = pytest.mark.parametrize("shape", [(1, 1), (2, 12), (3, 200), (70, 1), (33, 16), (150, 17), (2100, 36)])


def trajectories(shape):
    return np.random.default_rng(shape).normal(3, 2, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("length", "hop", "fft_size", "samples"),
    [
        (240, 120, 256, 8000),
        (200, 80, 256, 200),
        (400, 160, 512, 399),
        (3, 7, 4, 400),
        (31, 1, 32, 99),
        (1103, 441, 2048, 9000),
    ],
)
@pytest.mark.parametrize("preemphasis", [0, 0.97])
@pytest.mark.parametrize("options", [{}, {"centre": True, "power": True, "floor": 0.1}, {"offset": 0.5}])
def test_cepstra(length, hop, fft_size, samples, preemphasis, options):
    rng = np.random.default_rng(length)
    signal = rng.uniform(-0.4, 0.6, samples).astype(np.float32)
    filterbank = rng.uniform(size=(5, fft_size // 2 + 1))
    filterbank[1, :1] = filterbank[2, -1:] = filterbank[3] = 0
    tables = np.hamming(length), hop, filterbank, rng.normal(size=(3, 5)), preemphasis
    found = kernels.CepstralAnalysis(*tables, **options)(signal)
    for got, want in zip(found, oracles.cepstra(signal, *tables, **options), strict=True):
        assert_allclose(got, want, rtol=1e-5, atol=2e-5)


def test_every_fft_bin_is_right():
    signal = np.random.default_rng(0).normal(size=256)
    logs, _ = kernels.CepstralAnalysis(np.ones(256), 1, np.eye(129), np.eye(129))(signal)
    assert_allclose(np.exp(logs[0]), np.abs(np.fft.rfft(signal)), atol=3e-5)


@shapes
def test_rasta(shape):
    frames = trajectories(shape)
    assert_allclose(kernels.rasta(frames), oracles.rasta(frames), atol=2e-5)


@shapes
@pytest.mark.parametrize("order", [0, 1, 2])
def test_deltas(shape, order):
    frames = trajectories(shape)
    assert_allclose(kernels.deltas(frames, order), oracles.deltas(frames, order), atol=1e-6)
    keep = frames[:, 0] > 3
    assert_allclose(kernels.deltas(frames, order, keep), oracles.deltas(frames, order)[keep], atol=1e-6)


def test_the_delta_of_a_ramp_is_its_slope():
    assert_allclose(kernels.deltas(3.0 * np.arange(9)[:, None], 2)[4], [12, 3, 0], atol=1e-6)


@shapes
def test_standardise(shape):
    frames = trajectories(shape)
    frames[:, -1] = 0.1
    assert_allclose(kernels.standardise(frames), oracles.standardise(frames), atol=2e-5)
    assert_allclose(kernels.standardise(frames, scale=False), frames - frames.mean(axis=0, dtype=float), atol=1e-5)


@shapes
@pytest.mark.parametrize("window", [1, 31, 500])
def test_warp(shape, window):
    frames = trajectories(shape)
    assert_allclose(kernels.warp(frames, window), oracles.warp(frames, window), atol=1e-6)


def test_no_frames_give_no_frames():
    nothing = np.empty((0, 12), np.float32)
    assert kernels.rasta(nothing).shape == kernels.standardise(nothing).shape == (0, 12)
    assert kernels.warp(nothing, 500).shape == (0, 12)
    assert kernels.deltas(nothing, 2).shape == (0, 36)
