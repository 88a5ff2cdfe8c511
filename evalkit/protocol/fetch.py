"""Downloading the corpora that a protocol says are free to fetch."""

import os
from pathlib import Path

import platformdirs


def fetched_folder(corpus_name: str) -> Path:
    """Where `evalkit fetch` puts a corpus. It is outside the cache, which may be pruned, and may not exist yet."""
    return Path(os.environ.get("EVALKIT_DATA") or platformdirs.user_data_dir("evalkit")).absolute() / corpus_name
