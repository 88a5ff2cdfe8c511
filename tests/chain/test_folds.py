"""No figure is fitted on its own trials."""

import json

import numpy as np
import pytest

import evalkit
from evalkit.chain.folds import cross_validate
from evalkit.components import Fuser
from evalkit.cost import Cost
from evalkit.trials.arrays import from_arrays


class Remembering(Fuser):
    """A trial's two scores are its speakers. Its LLR counts those that the fit has seen, plus a thousandth of all."""

    name = "remembering"

    def fit(self, evidence, labels, cost):
        return {"seen": np.unique(evidence.scores)}

    def apply(self, state, evidence):
        return np.isin(evidence.scores, state["seen"]).sum(axis=1) + len(state["seen"]) / 1000


@pytest.mark.parametrize(("speakers", "least_seen"), [(5, 3), (24, 18), (100, 50)])
def test_a_trials_weights_saw_neither_of_its_speakers_but_many_others(speakers, least_seen):
    model, test = np.indices((speakers, speakers)).reshape(2, -1)
    trials = from_arrays(model == test, model, test, {})
    llrs, _ = cross_validate(Remembering(), trials, [model * 1.0, test * 1.0], "ab", Cost(), "dev")
    assert llrs.max() < 1
    assert round(1000 * llrs.min()) == least_seen


def test_fusing_noise_gains_nothing(cli, tmp_path):
    """Fitted on itself, a fusion of 12 useless systems has a Cllr well below 1."""
    rng = np.random.default_rng(0)
    trials = [(f"s{a} s{b}-1", "target" if a == b else "nontarget") for a in range(15) for b in range(15)]
    for name in "abcdefghijkl":
        (tmp_path / name).write_text("".join(f"{ids} {rng.normal():.4f} {label}\n" for ids, label in trials))
    assert json.loads(cli("fuse", *"abcdefghijkl", "--json").out)["results"][-1]["metrics"]["cllr"] > 1


def test_every_condition_with_enough_speakers_has_llr_metrics(tiny):
    results = tiny.with_six_speakers().run(["gmm-ubm", {"parts": ["gmm-ubm", "vq-ubm"]}])
    assert all({"cllr", "act_dcf"} <= row.metrics.keys() for row in results.rows)


def test_with_too_few_speakers_a_fusion_uses_no_labels(tiny):
    first, second, fused = tiny.run(["gmm-ubm", "vq-ubm", {"parts": ["gmm-ubm", "vq-ubm"]}]).scored
    standardised = [(one.scores - one.scores.mean()) / one.scores.std() for one in (first, second)]
    assert fused.scores == pytest.approx(np.mean(standardised, axis=0))
    assert fused.llrs is None
    assert "the mean of their parts' standardised scores" in fused.notes[-1]
    with pytest.raises(evalkit.InputError, match="cllr needs calibrated LLRs"):
        tiny.run(metrics=["cllr"])
