"""Other tools' score files: reading them, joining them to keys, fusing them and comparing them with runs."""

from evalkit.scorefiles.sources import read_scores

__all__ = ["read_scores"]
