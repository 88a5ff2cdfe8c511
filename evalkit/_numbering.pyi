import numpy as np
from numpy.typing import NDArray

def number(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
