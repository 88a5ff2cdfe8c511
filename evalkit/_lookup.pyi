import numpy as np
from numpy.typing import NDArray

def lookup(codes: NDArray[np.uint8], table: NDArray[np.float32], out: NDArray[np.float32]) -> None: ...
