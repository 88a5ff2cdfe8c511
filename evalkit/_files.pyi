from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

def signatures(paths: Sequence[str]) -> NDArray[np.int64]: ...
def read_spans(
    paths: Sequence[str], offsets: ArrayLike, sizes: ArrayLike
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
