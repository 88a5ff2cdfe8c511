"""Leave-two-out calibration and its figures, against a naive refit and against lir."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from lir.algorithms.bayeserror import elub as lir_elub
from lir.algorithms.isotonic_regression import IsotonicCalibrator
from lir.data.models import LLRData
from lir.metrics import cllr, cllr_min
from lir.plotting.expected_calibration_error import calculate_ece

import evalkit
from evalkit.analysis import Scored
from evalkit.analysis.bounds import LN_10, elub
from evalkit.components import Evidence
from evalkit.errors import InputError
from evalkit.forensic import calibrating
from evalkit.forensic.calibrating import EVEN_ODDS, ByRegression, calibrate
from evalkit.forensic.validating import validate
from evalkit.report import curves
from evalkit.trials import Trials
from tests.forensic.worlds import ONE_TRIAL, world


def naive_llrs(fuser, trials, parts, with_table=False):
    """Without the table of trials, the built-in fuser is a plain logistic regression."""
    scores, llrs = np.column_stack(parts), np.empty(len(trials))
    first, second = (trials.column(f"{side}.speaker").cast(pl.Int64).to_numpy() for side in ("model", "test"))
    for pair in {tuple(sorted(each)) for each in zip(first, second, strict=True)}:
        kept = ~np.isin(first, pair) & ~np.isin(second, pair)
        own = (np.minimum(first, second) == pair[0]) & (np.maximum(first, second) == pair[1])
        table = trials.take(kept) if with_table else None
        llrs[own] = fuser.apply(
            fuser.fit(Evidence(scores[kept], trials=table), trials.labels[kept], EVEN_ODDS), Evidence(scores[own])
        )
    return llrs


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, {}),
        ({}, {"parts": 3}),
        ({}, {"separation": 30}),
        ({}, {"separation": 0}),
        ({"ridge": 0.1}, {}),
        ({"prior": 0.1}, {"parts": 2}),
    ],
)
def test_llrs_equal_a_naive_refit_for_each_pair(options, shape):
    fuser, (trials, parts) = evalkit.component("logistic", **options), world(12, **shape)
    calibration = calibrate(fuser, trials, parts, "c")
    assert calibration.llrs() == pytest.approx(naive_llrs(fuser, trials, parts, bool(options)), abs=1e-6)
    assert isinstance(calibration, ByRegression) == (not options)


def test_parts_that_are_equal_or_constant_and_one_wild_score():
    fuser, (trials, (scores,)) = evalkit.component("logistic"), world(10)
    wild = np.where(np.arange(len(scores)) == 0, -300, scores)
    for parts in ([scores, scores, np.ones(len(scores))], [wild]):
        found = calibrate(fuser, trials, parts, "c").llrs()
        assert found == pytest.approx(naive_llrs(fuser, trials, parts), abs=1e-5)


@pytest.mark.parametrize("groups", [100, 5])
def test_no_other_trial_of_its_speakers_moves_an_llr(groups, monkeypatch):
    monkeypatch.setattr(calibrating, "MOST_GROUPS", groups)
    fuser, (trials, (scores,)) = evalkit.component("logistic"), world(12)
    first, second = (trials.column(f"{side}.speaker").to_numpy() for side in ("model", "test"))
    own = (first == "3") & (second == "7")
    theirs = (np.isin(first, ["3", "7"]) | np.isin(second, ["3", "7"])) & ~own
    before, after = (calibrate(fuser, trials, [each], "c").llrs() for each in (scores, scores + 2 * theirs))
    assert after[own] == pytest.approx(before[own], abs=1e-6)
    assert np.abs(after - before)[~own & ~theirs].max() > 0.1


@pytest.mark.parametrize("options", [{}, {"ridge": 1e-4}])
def test_a_cases_interval_has_the_spread_over_other_sets_of_speakers(options):
    fuser = evalkit.component("logistic", **options)
    worlds = [world(20, seed=seed) for seed in range(20 if options else 100)]
    llrs, reaches = np.transpose([calibrate(fuser, *each, "c").weigh(ONE_TRIAL, [np.array([3.0])]) for each in worlds])
    assert np.mean(np.abs(llrs - llrs.mean()) < reaches) >= 0.9
    assert np.median(reaches) < 1.6 * 1.96 * llrs.std()


def test_too_few_speakers_or_pairs_are_refused():
    fuser = evalkit.component("logistic")
    with pytest.raises(InputError, match="10 or more"):
        calibrate(fuser, *world(9), "c").llrs()
    trials, (scores,) = world(12)
    against_two = trials.labels | trials.column("model.speaker").is_in(["4", "5"]).to_numpy()
    with pytest.raises(InputError, match="no different-speaker trial is left"):
        calibrate(fuser, trials.take(against_two), [scores[against_two]], "c").llrs()
    with pytest.raises(InputError, match="10 or more"):
        calibrate(fuser, replace(trials, classes=np.zeros(len(trials), np.int8)), [scores], "c").llrs()


def test_bounds_by_hand():
    # With the added trial, Pfa is 1/100 and Pmiss 1/10. So 0.1 + t/100 <= 1 up to t = 90; 0.1 + t/100 <= t from 0.101.
    labels = np.arange(108) < 9
    assert elub(np.where(labels, 5.0, -5.0), labels) == (-0.99, 1.95)
    assert elub(np.where(labels, 0.505, -0.305), labels) == (-0.3, 0.5)
    assert elub(np.zeros(108), labels) == elub(np.where(labels, -1.0, 1.0), labels) == (0, 0)


def require_agreement_with_lir(llrs, labels):
    log10_lrs, truth = llrs / LN_10, labels.astype(int)
    scored = Scored(system="s", condition="c", trials=Trials.anonymous(labels), scores=llrs, llrs=llrs, calibration={})
    validation, _ = validate(scored, speakers=0, seed=0)
    data = LLRData(features=log10_lrs, hypothesis=truth)
    assert validation.bounds == pytest.approx(lir_elub(data.model_copy(deep=True)), abs=1e-9)
    assert (validation.cllr, validation.min_cllr) == pytest.approx((cllr(data), cllr_min(data)), abs=1e-9)
    bounded = LLRData(features=log10_lrs.clip(*validation.bounds), hypothesis=truth)
    assert validation.bounded_cllr == pytest.approx(cllr(bounded), abs=1e-9)
    assert validation.misleading_same_speaker * validation.targets == pytest.approx(np.sum(labels & (llrs < 0)))

    log_odds = np.linspace(-6, 6, 7)
    best = IsotonicCalibrator().fit_apply(data).llrs
    expected = [calculate_ece(10**each, truth, 1 / (1 + np.exp(-log_odds))) for each in (log10_lrs, best, 0 * llrs)]
    assert np.array(curves.cross_entropy(llrs, labels, log_odds)) == pytest.approx(np.array(expected), abs=1e-4)
    starts, nontargets, targets = curves.pav(llrs, labels)
    pools = np.searchsorted(starts, llrs, side="right") - 1
    assert (targets / (targets + nontargets))[pools] == pytest.approx(1 / (1 + 10**-best), abs=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_random_scores_agree_with_lir(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(rng.integers(300, 2000)) < rng.integers(10, 250)
    mean = rng.uniform(0.1, 6)
    llrs = rng.normal(np.where(labels, mean, -mean), np.sqrt(2 * mean)) * rng.uniform(0.6, 1.2) + rng.normal(0, 0.5)
    require_agreement_with_lir(llrs.round(1) + 0.01 if seed % 2 else llrs, labels)
