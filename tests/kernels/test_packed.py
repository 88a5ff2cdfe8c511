import numpy as np
import pytest

from evalkit.kernels import packed


@pytest.mark.parametrize("rank", [1, 2, 7, 8, 65])
def test_packed_algebra_equals_dense(rank):
    rng = np.random.default_rng(rank)
    blocks, sides = (rng.standard_normal((3, k, rank), np.float32) for k in (rank + 4, 2))
    dense = blocks.transpose(0, 2, 1).astype(float) @ blocks + np.eye(rank)

    matrices = packed.gram(blocks)
    matrices[:, packed.diagonal(rank)] += 1
    np.testing.assert_allclose([packed.unpack(row, rank) for row in matrices], dense, atol=1e-4)

    solved = sides.copy()
    packed.solve(matrices, solved)
    np.testing.assert_allclose(solved, sides @ np.linalg.inv(dense), atol=1e-5)
    np.testing.assert_allclose(2 * np.log(matrices[:, packed.diagonal(rank)]).sum(1), np.linalg.slogdet(dense)[1], 1e-5)

    means = sides[:, 0].copy()
    packed.second_moments(matrices, means)
    expected = np.linalg.inv(dense) + means[:, :, None] * means[:, None]
    np.testing.assert_allclose([packed.unpack(row, rank) for row in matrices], expected, atol=1e-5)


def test_wrong_shapes_and_indefinite_matrices_raise():
    with pytest.raises(ValueError, match="rank 3"):
        packed.solve(np.ones((1, 5), np.float32), np.ones((1, 1, 3), np.float32))
    with pytest.raises(ValueError, match="expected 2"):
        packed.second_moments(np.ones((1, 6), np.float32), np.ones((2, 3), np.float32))
    with pytest.raises(np.linalg.LinAlgError):
        packed.solve(-np.ones((1, 6), np.float32), np.ones((1, 1, 3), np.float32))
