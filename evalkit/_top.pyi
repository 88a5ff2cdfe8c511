from typing import Any

import numpy as np
from numpy.typing import NDArray

def top_moments(
    scores: NDArray[Any], top: int
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]: ...
