from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from evalkit import train
from evalkit.components import Batch
from evalkit.errors import InputError
from evalkit_plugins.mixtures.adaptation import Map
from evalkit_plugins.subspaces import Jfa, Linear
from tests.plugins.subspaces.synthetic import (
    DEVIATIONS,
    SHAPE,
    UBM,
    covariance_error,
    dataset,
    statistics_of,
    train_watching,
)

V = 0.4 * np.random.default_rng(1).standard_normal((40, 3))
U = 0.2 * np.random.default_rng(2).standard_normal((40, 2))
D = np.linspace(0.1, 0.3, 40)


def draw(speakers, each, first=1):
    rng = np.random.default_rng(first)
    voices = rng.standard_normal((speakers, 3)) @ V.T + D * rng.standard_normal((speakers, 40))
    offsets = np.repeat(voices, each, axis=0) + rng.standard_normal((speakers * each, 2)) @ U.T
    return dataset(statistics_of(offsets, rng), np.repeat(np.arange(speakers) + first, each))


def known(residual):
    parts = {"speaker-subspace": V.reshape(*SHAPE, 3), "session-subspace": U.reshape(*SHAPE, 2)}
    return Jfa().bind({**parts, "residual": np.full(SHAPE, residual, np.float32)}, ubm=UBM)


def scores(backend, models, tests):
    scorer = Linear().bind(backend=backend)
    enrolled = scorer.enroll(models.with_arrays(backend.enroll(models)))
    return scorer.score_block(enrolled, tests.with_arrays(backend.summarise(tests)))


def test_em_recovers_v_u_and_d_each_from_its_own_set():
    others = {"session-subspace": draw(150, 20, first=2000), "residual": draw(500, 10, first=3000)}
    others["speaker-subspace"] = first = draw(1000, 10)
    model = train_watching(Jfa(speaker_rank=3, session_rank=2).bind(ubm=UBM), replace(first, others=others))
    assert model.residual == "em"
    assert covariance_error(model.state["speaker-subspace"], V) < 0.1
    assert covariance_error(model.state["session-subspace"], U) < 0.1
    assert np.degrees(subspace_angles(model.state["session-subspace"].reshape(40, 2), U)).max() < 3
    assert np.median(np.abs(model.state["residual"].ravel() / D - 1)) < 0.1


def test_enrolment_and_score_equal_the_dense_gaussian_formulas():
    batch = draw(2, 1).batches[0]
    counts = np.repeat(batch.statistics["counts"], 5, axis=1).astype(float)
    means = (batch.statistics["sums"] / DEVIATIONS).reshape(2, 40) / counts
    speaker, session = V @ V.T + 0.3**2 * np.eye(40), U @ U.T
    offset = speaker @ np.linalg.solve(speaker + session + np.diag(1 / counts[0]), means[0])
    channel = session @ np.linalg.solve(session + np.diag(1 / counts[1]), means[1])
    expected = offset @ (counts[1] * (means[1] - channel)) / batch.statistics["counts"][1].sum()

    np.testing.assert_allclose((known(0.3).enroll(batch)["offsets"][0] / DEVIATIONS).ravel(), offset, atol=1e-5)
    assert scores(known(0.3), batch, batch)[0, 1] == pytest.approx(expected, rel=1e-4)


def test_linear_scoring_of_a_plain_gmm_by_hand():
    ubm = UBM.bind({"variances": np.array([[1.0], [4.0]])})
    scorer = Linear().bind(backend=Map().bind(ubm=ubm))
    models = scorer.enroll(Batch.of(arrays={"offsets": np.array([[[1.0], [2.0]]])}))
    tests = Batch.of(statistics={"counts": np.array([[1.0, 3.0]]), "sums": np.array([[[2.0], [-6.0]]])})
    assert scorer.score_block(models, tests).tolist() == [[(1 * 2 / 1 + 2 * -6 / 4) / 4]]


def test_auto_options_fit_a_dozen_speakers():
    data = draw(12, 3)
    model = train(Jfa().bind(ubm=UBM), data)
    assert (model.speaker_rank, model.session_rank, model.residual) == (11, 2, "relevance")
    fresh = draw(20, 2, first=100).batches[0]
    block, same = scores(model, fresh, fresh), fresh.speakers[:, None] == fresh.speakers
    assert block[same & ~np.eye(40, dtype=bool)].mean() > block[~same].mean() + block[~same].std()


@pytest.mark.parametrize(
    ("options", "speakers", "each", "message"),
    [
        ({}, 6, 1, "each of the 6 speakers for the role 'session-subspace' has one"),
        ({}, 1, 6, "at least 2 speakers"),
        ({"speaker_rank": 3}, 3, 2, "speaker_rank = 3, but the limit is 2"),
        ({"session_rank": 4}, 3, 2, "session_rank = 4, but the limit is 3"),
    ],
)
def test_too_little_data_is_refused_with_the_limit(options, speakers, each, message):
    with pytest.raises(InputError, match=message):
        train(Jfa(**options).bind(ubm=UBM), draw(speakers, each))
