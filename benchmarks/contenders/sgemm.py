"""The cores' peak in float32 matrix products."""

import numpy as np

from .harness import CORES, Answers, Data, Workers, main, timed, versions

SIZE = 2048


def peak(data: Data) -> Answers:
    left, right, out = np.ones((3, SIZE, SIZE), np.float32)
    with Workers(lambda core: np.matmul(left, right, out=out).shape) as workers:
        return timed(workers).answers({"flops": CORES * 2 * SIZE**3})


if __name__ == "__main__":
    main([peak], lambda data: versions("numpy"))
