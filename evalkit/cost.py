"""The detection cost in force."""

from evalkit.options import Options


class Cost(Options):
    p_target: float = 0.01
    c_miss: float = 10
    c_fa: float = 1
    normalize: bool = False
