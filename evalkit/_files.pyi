from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

def signatures(paths: Sequence[str]) -> NDArray[np.int64]: ...
def read_files(paths: Sequence[str], sizes: ArrayLike | None = None) -> list[bytes | None]: ...
