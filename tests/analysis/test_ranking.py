import numpy as np
import pytest

from evalkit import _ranking
from evalkit.components import Roc
from tests.analysis import oracles


def sample(seed, count=400):
    """Every share of targets, with many ties or none, and at any scale."""
    random = np.random.default_rng(seed)
    labels = random.random(count) < random.choice([0.01, 0.05, 0.5, 0.95, 0.99])
    labels[:2] = True, False
    scores = (random.normal(size=count) + labels * random.normal(1, 3)).round(random.choice([0, 1, 12]))
    return scores * random.choice([1, 1e-310, 1e300]), labels


@pytest.mark.parametrize("seed", range(60))
def test_corners_lie_on_the_full_roc_and_miss_none_of_its_bends(seed):
    scores, labels = sample(seed)
    roc = Roc.of(scores, labels)
    np.testing.assert_allclose((roc.p_miss, roc.p_fa), oracles.rates(scores, labels, roc.thresholds), atol=1e-15)
    miss, fa = oracles.full_roc(scores, labels)
    np.testing.assert_allclose(np.interp(miss - fa, roc.p_miss - roc.p_fa, roc.p_miss), miss, atol=1e-12)
    assert (np.diff(roc.thresholds) > 0).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_hull_is_convex_and_has_every_slopes_minimum(seed):
    roc = Roc.of(*sample(seed))
    miss, fa = roc.hull
    angles = np.linspace(0, np.pi / 2, 500)[:, None]
    np.testing.assert_allclose(
        (np.cos(angles) * miss + np.sin(angles) * fa).min(1),
        (np.cos(angles) * roc.p_miss + np.sin(angles) * roc.p_fa).min(1),
        atol=1e-12,
    )
    assert (np.diff(np.arctan2(np.diff(fa), np.diff(miss))) > -1e-9).all()


@pytest.mark.parametrize("seed", range(20))
def test_cells_match_searchsorted(seed):
    scores, labels = sample(seed)
    thresholds = np.unique(scores[: 1 + 5 * seed])
    expected = 2 * np.searchsorted(thresholds, scores, "right") + labels
    np.testing.assert_array_equal(_ranking.cells(scores, labels.view(np.uint8), thresholds), expected)


@pytest.mark.parametrize(("trials", "resamples"), [(1, 1), (500, 257), (600_000, 3)])
def test_weighing_matches_numpy(trials, resamples):
    random = np.random.default_rng(0)
    first, second, cell = random.integers(9, size=(3, trials), dtype=np.uint16)
    draws, values = random.integers(80, size=(9, resamples), dtype=np.uint8), random.normal(size=trials)
    weights = draws[first].astype(float) * draws[second]
    expected = [weights[cell == number].sum(0) for number in range(9)]
    np.testing.assert_array_equal(_ranking.weigh_cells(first, second, draws, cell, 9), expected)
    np.testing.assert_allclose(_ranking.weigh_values(first, second, draws, values), values @ weights, rtol=1e-9)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 1, 50])
@pytest.mark.parametrize("targets", [2, 50])
def test_scores_that_are_not_finite_are_refused(bad, place, targets):
    scores = np.linspace(0, 1, 100)
    scores[place] = bad
    with pytest.raises(ValueError, match="finite"):
        _ranking.corners(scores, (np.arange(100) < targets).view(np.uint8))


def test_indices_out_of_range_are_refused():
    zero, three, draws = np.zeros(1, np.uint16), np.full(1, 3, np.uint16), np.ones((3, 2), np.uint8)
    with pytest.raises(ValueError, match="rows of the draws"):
        _ranking.weigh_cells(zero, three, draws, zero, 1)
    with pytest.raises(ValueError, match="out of range"):
        _ranking.weigh_cells(zero, zero, draws, three, 3)
