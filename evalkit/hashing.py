"""What counts as the same file, for the cache, the leakage checks and exported systems alike."""

import hashlib

import xxhash


def hash_file(file: str) -> bytes | None:
    """None for a file that cannot be read."""
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
            return hashlib.file_digest(stream, xxhash.xxh3_128).digest()
    except OSError:
        return None
