"""A small corpus of synthetic voices, for trying evalkit and testing plugins with no data."""

from evalkit.demo.corpus import make_corpus

__all__ = ["make_corpus"]
