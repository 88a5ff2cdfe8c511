import numpy as np
from numpy.typing import NDArray

def count_below(references: NDArray[np.float32], values: NDArray[np.float32]) -> NDArray[np.int32]: ...
