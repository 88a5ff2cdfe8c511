"""Speaker-verification evaluation: plug in a backend, run a protocol, compare systems."""

__version__ = "0.1.0"
