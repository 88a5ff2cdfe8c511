"""Files of background speakers, for a degradation such as babble."""

from pathlib import Path

import numpy as np
import polars as pl

from evalkit.protocol.model import Protocol
from evalkit.protocol.schema import BACKGROUND_SET

MOST_VOICES = 24


def background_voices(protocol: Protocol) -> list[Path]:
    """Whole files only: the rest of a segment's file, or its other channel, could be anyone."""
    rows = protocol.sets.get(BACKGROUND_SET, np.zeros(0, np.int64))
    known = protocol.recordings.select("id", "speaker").hstack(protocol.audio)
    judged = pl.concat([condition.speakers for condition in protocol.conditions.values()])
    whole = pl.all_horizontal(pl.col("channel", "end", "raw").is_null()) & (pl.col("start").fill_null(0) == 0)
    usable = known[rows].filter(whole, ~pl.col("command"), ~pl.col("speaker").is_in(judged.implode()))
    paths = usable.drop_nulls("path").sort("id").unique("speaker", keep="first", maintain_order=True)["path"]
    return [Path(path) for path in paths.gather_every(-(-len(paths) // MOST_VOICES) or 1)]
