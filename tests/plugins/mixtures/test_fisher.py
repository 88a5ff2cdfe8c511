import numpy as np
from numpy.testing import assert_allclose

from evalkit import component


def test_a_vector_worked_by_hand():
    state = {"weights": np.array([1, 15]) / 16, "means": np.array([[1.0], [100]]), "variances": np.array([[4.0], [1]])}
    fisher = component("fisher", relevance=2).bind(ubm=component("gmm").bind(state))
    # z is 1 and 3, so the first block is [4, 8 / sqrt(2)] / (2 + 2), of length sqrt(3). The second sees no frame.
    expected = np.array([1, np.sqrt(2), 0, 0]) * 0.5 / 3**0.25
    assert_allclose(fisher.embed(np.float32([[3], [7]])), expected, atol=1e-4)
