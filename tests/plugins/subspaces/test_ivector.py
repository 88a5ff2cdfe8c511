import numpy as np
import pytest
from scipy.stats import multivariate_normal

from evalkit import train
from evalkit.components import Batch, Pass
from evalkit.errors import InputError
from evalkit_plugins.subspaces import Ivector
from tests.plugins.subspaces.synthetic import DEVIATIONS, UBM, covariance_error, dataset, statistics_of, train_watching


def draw(examples, rank=3):
    rng = np.random.default_rng(0)
    truth = 0.3 * rng.standard_normal((40, rank))
    return truth, statistics_of(rng.standard_normal((examples, rank)) @ truth.T, rng)


def test_em_recovers_the_subspace_and_never_lowers_its_objective():
    truth, statistics = draw(3000)
    model = train_watching(Ivector(rank=3).bind(ubm=UBM), dataset(statistics, np.arange(3000) + 1))
    assert covariance_error(model.state["loadings"], truth) < 0.06


def test_ivector_and_objective_equal_the_dense_gaussian_formulas():
    truth, statistics = draw(1)
    model = Ivector(rank=3).bind({"loadings": truth.reshape(8, 5, 3)}, ubm=UBM)
    counts = np.repeat(statistics["counts"][0], 5)
    mean, noise = (statistics["sums"][0] / DEVIATIONS).ravel() / counts, np.diag(1 / counts)
    covariance = truth @ truth.T + noise
    batch = Batch.of(statistics=statistics)
    np.testing.assert_allclose(model.embed_batch(batch)[0], truth.T @ np.linalg.solve(covariance, mean), atol=1e-5)
    gain = multivariate_normal.logpdf(mean, cov=covariance) - multivariate_normal.logpdf(mean, cov=noise)
    assert model.accumulate(batch, Pass(""))["objective"] == pytest.approx(gain, rel=1e-5)


def test_a_component_without_frames_and_hours_of_speech_stay_finite():
    _, statistics = draw(12)
    for values in statistics.values():
        values[:, 2] = 0
        values *= 10_000
    model = train(Ivector().bind(ubm=UBM), dataset(statistics, np.arange(12) + 1))
    assert model.rank == 3
    assert np.isfinite(model.state["loadings"]).all()


def test_a_rank_past_the_data_is_refused():
    with pytest.raises(InputError, match=r"rank = 13, but the limit is 12 \(12 training examples"):
        train(Ivector(rank=13).bind(ubm=UBM), dataset(draw(12)[1], np.arange(12) + 1))
