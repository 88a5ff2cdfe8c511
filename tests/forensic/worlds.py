"""Synthetic scores of known speakers."""

import numpy as np
import polars as pl

from evalkit.trials import Side, Trials

ONE_TRIAL = Trials.anonymous(np.zeros(1, bool))


def world(speakers, tests=3, parts=1, separation=3.0, seed=0):
    """Every model against every test, with speakers who differ in how easy they are."""
    rng = np.random.default_rng(seed)
    model, speaker, take = np.indices((speakers, speakers, tests)).reshape(3, -1)
    models = Side.of(pl.Series([f"m{each}" for each in model]), speaker=pl.Series(model.astype(str)))
    names = pl.Series([f"t{one}-{other}" for one, other in zip(speaker, take, strict=True)])
    trials = Trials(models, Side.of(names, speaker=pl.Series(speaker.astype(str))), (model == speaker).astype(np.int8))
    ease = rng.normal(0, 0.5, speakers)
    means = np.where(trials.labels, separation + ease[model], 0.4 * (ease[model] + ease[speaker]))
    return trials, [100 * part + 10**part * (means + rng.normal(size=len(means))) for part in range(parts)]
