"""The compiled kernels, for any plugin: shapes and types are checked here, before any C code runs.

They compute in float32, release the GIL and own no threads.
"""

import os

from evalkit import _kernels
from evalkit.errors import InputError
from evalkit.kernels.frontend import CepstralAnalysis, all_finite, deltas, rasta, standardise, warp
from evalkit.kernels.mixtures import Codebook, Gaussians, Products, Statistics

__all__ = [
    "CepstralAnalysis",
    "Codebook",
    "Gaussians",
    "Products",
    "Statistics",
    "all_finite",
    "deltas",
    "instruction_set",
    "instruction_sets",
    "rasta",
    "standardise",
    "use_instruction_set",
    "warp",
]


def instruction_sets() -> list[str]:
    """Those of "avx512", "avx2" and "baseline" that this processor runs, best first."""
    return _kernels.usable()


def instruction_set() -> str:
    """The one in use: the best, unless the environment variable EVALKIT_KERNELS names another."""
    return _kernels.in_use()


def use_instruction_set(name: str) -> None:
    if name not in instruction_sets():
        raise InputError(f"this processor cannot run the '{name}' kernels. It runs: {', '.join(instruction_sets())}.")
    _kernels.use(name)


if _chosen := os.environ.get("EVALKIT_KERNELS"):
    use_instruction_set(_chosen)
