import numpy as np
from numpy.typing import NDArray

def nearest_weights(
    kernel: NDArray[np.float32], products: NDArray[np.float32], allowed: NDArray[np.bool_], tolerance: float
) -> NDArray[np.float64]: ...
