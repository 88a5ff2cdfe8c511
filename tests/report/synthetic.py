"""Synthetic scores, evaluated the ordinary way."""

import numpy as np
import polars as pl

from evalkit.analysis import Scored
from evalkit.analysis.evaluation import evaluate
from evalkit.cost import Cost
from evalkit.trials import Side, Trials


def make_trials(speakers=12, tests_each=6):
    """Every speaker's model against every test."""
    owners = np.repeat(np.arange(speakers), tests_each)
    model_index, test_index = np.indices((speakers, len(owners)), np.int32).reshape(2, -1)
    names = pl.Series([f"{number:03}" for number in range(speakers)])
    genders = pl.DataFrame({"gender": ["fm"[owner % 2] for owner in owners]})
    tests = pl.Series([f"t{number}" for number in range(len(owners))])
    return Trials(
        Side("m" + names, model_index, names.to_frame("speaker")),
        Side(tests, test_index, genders.with_columns(speaker=names.gather(owners))),
        (model_index == owners[test_index]).astype(np.int8),
    )


def make_scored(system, condition, trials, separation=3.0, noise=0, fitted_on=None, **fields):
    """Unit Gaussians `separation` apart. With `fitted_on`, also their true LLRs."""
    scores = np.random.default_rng(noise).normal(separation * trials.labels)
    if fitted_on:
        weights = {"weights": {system: separation}, "offset": -(separation**2) / 2}
        fields["calibration"] = {"fitted_on": fitted_on, "on_itself": fitted_on == condition, **weights}
        fields["llrs"] = separation * scores + weights["offset"]
    return Scored(system=system, condition=condition, trials=trials, scores=scores, **fields)


def make_results(
    systems=("gmm-ubm", "vq-ubm"), conditions=("dev", "eval"), trials=None, sweeps=({},), seeds=(0,), **how
):
    """Each system is worse than the one before, and each sweep point better. 'dev' conditions have no LLRs."""
    trials = trials or make_trials()
    cases = [
        (system, condition, sweep, seed, 3.4 - 0.35 * rank - 0.8 / (1 + step) - 0.3 * (place % 2))
        for rank, system in enumerate(systems)
        for place, condition in enumerate(conditions)
        for step, sweep in enumerate(sweeps)
        for seed in seeds
    ]
    scored = [
        make_scored(
            system,
            condition,
            trials,
            separation,
            noise,
            None if condition.startswith("dev") else "dev" + condition.removeprefix("eval"),
            sweep=sweep,
            seed=seed,
        )
        for noise, (system, condition, sweep, seed, separation) in enumerate(cases)
    ]
    return evaluate(scored, Cost(), **{"resamples": 100} | how)
