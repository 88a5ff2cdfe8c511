"""System calls on many small files at once, with the GIL released throughout."""

from evalkit._files import read_files, signatures

__all__ = ["read_files", "signatures"]
