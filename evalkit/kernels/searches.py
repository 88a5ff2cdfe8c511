"""Searches over sets of vectors. Arguments are C-ordered float32 or bool, and their shapes are checked."""

from evalkit._bisection import count_below
from evalkit._hull import nearest_weights
from evalkit._top import top_moments

__all__ = ["count_below", "nearest_weights", "top_moments"]
