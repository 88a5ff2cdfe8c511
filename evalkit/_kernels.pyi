from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

REACH: float

def usable() -> list[str]: ...
def in_use() -> str: ...
def use(name: str) -> None: ...

class PackedMixture:
    def __init__(
        self, weights: _Array, centre: _Array, means: _Array, rounded: _Array, steps: _Array, balance: _Array
    ) -> None: ...
    def best_values(self, frames: _Array, top: int, out: _Array) -> bool: ...
    def frame_fits(self, frames: _Array, fits: _Array, nearest: _Array) -> None: ...
    def statistics(
        self, frames: _Array, threshold: float, counts: _Array, sums: _Array, squares: _Array | None
    ) -> float: ...
    def score(
        self,
        tests: Sequence[_Array],
        lengths: _Array,
        changes: _Array,
        terms: int,
        rows: _Array,
        counts: _Array,
        top: int,
        totals: _Array,
    ) -> None: ...

def cepstra(
    recordings: Sequence[_Array],
    counts: _Array,
    hop: int,
    preemphasis: float,
    centre: bool,
    power: bool,
    offset: float,
    floor: float,
    window: _Array,
    twiddles: _Array,
    filterbank: _Array,
    spans: _Array,
    dct: _Array,
    out: _Array,
    variances: _Array,
) -> None: ...
def rasta(frames: _Array, pole: float, out: _Array) -> None: ...
def deltas(frames: _Array, order: int, keep: _Array, out: _Array) -> None: ...
def standardise(frames: _Array, scale: bool, out: _Array) -> None: ...
def warp(frames: _Array, quantiles: _Array, out: _Array) -> None: ...
def all_finite(bits: _Array) -> bool: ...
