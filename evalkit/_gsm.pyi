import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES: int
BLOCK_SAMPLES: int

def decode(data: bytes) -> NDArray[np.int16]: ...
