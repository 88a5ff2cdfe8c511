import numpy as np
from numpy.typing import NDArray

def expand(codes: NDArray[np.uint8], is_a_law: bool, out: NDArray[np.float32]) -> None: ...
