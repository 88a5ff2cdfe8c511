import numpy as np
import pytest
from numpy.testing import assert_allclose

from evalkit.errors import InputError
from evalkit_plugins.transforms import SoftNap, Wccn
from tests.plugins.transforms.test_transforms import draw, fitted


@pytest.mark.parametrize("shrinkage", [0.1, 0.5, 1])
def test_it_is_wccn_where_the_other_directions_are_alike(shrinkage):
    vectors, labels = draw(1000, 4, 40)
    soft, full = (
        fitted(transform, vectors, labels).apply(np.eye(41, 40, dtype=np.float32))
        for transform in (SoftNap(rank=3, shrinkage=shrinkage), Wccn(shrinkage=shrinkage))
    )
    full = full[:-1] - full[-1]  # WCCN also centres, and has another scale
    assert_allclose(soft[:-1], full / np.median(full.diagonal()), atol=0.03)


def test_gains_worked_by_hand_with_more_rank_than_the_data_spans():
    vectors = np.float32([[2, 0, 0, 0], [-2, 0, 0, 0], [2, 5, 0, 0], [-2, 5, 0, 0]])
    soft = fitted(SoftNap(rank=2), vectors, np.array([1, 1, 2, 2]))
    # The variances 4, 0, 0, 0 shrink to 2.5, 0.5, 0.5, 0.5.
    assert_allclose(soft.apply(np.eye(4, dtype=np.float32)), np.diag([0.2**0.5, 1, 1, 1]), atol=1e-6)


def test_copies_of_one_recording_are_refused():
    with pytest.raises(InputError, match="no variation to learn"):
        fitted(SoftNap(), np.repeat(np.eye(4, dtype=np.float32), 2, axis=0), np.repeat([1, 2, 3, 4], 2))
