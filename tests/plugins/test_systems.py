"""The QUT, i-vector and best system files, and their components in other combinations, from audio to scores."""

import numpy as np
import pytest

from evalkit.errors import InputError
from evalkit.system import SystemFile

SYSTEMS = ["jfa", "gsv-svm", "glds-svm", "qut-fusion", "ivector-plda", "best"]
GMM = {"features": "mfcc", "ubm": {"use": "gmm", "components": 64}}  # supervectors long enough to be reduced


def targets_lead(tiny, scores):
    same = np.array([model == test[0] for model, test in tiny.trials])
    return scores[same].mean() > scores[~same].mean()


def test_every_system_runs_on_six_speakers_with_no_gender_or_session_labels(tiny):
    scored = tiny.run(SYSTEMS).scored
    assert len(scored) == len(SYSTEMS)
    assert all(targets_lead(tiny, one.scores) for one in scored)


@pytest.mark.parametrize("system", ["jfa", "gsv-svm", "glds-svm", "ivector-plda"])
def test_a_score_does_not_depend_on_the_other_trials(tiny, system):
    settings = {} if system == "glds-svm" else None
    scores = tiny.scores(system, settings)
    tiny.write_trials(tiny.trials[7:8])
    np.testing.assert_allclose(tiny.scores(system, settings), scores[7:8], rtol=0, atol=1e-5 * scores.std())


@pytest.mark.parametrize(
    "parts",
    [
        {"backend": "map", "scorer": "linear", "normalizer": "as-norm"},
        {"backend": "supervector", "transforms": ["wccn", "rank-norm"], "scorer": "cosine", "normalizer": "z-norm"},
        {"backend": "supervector", "scorer": "plda", "normalizer": "s-norm"},
        {"backend": "glds", "transforms": ["nap", "lda", "length-norm"], "scorer": "cosine"},
        {"backend": {"use": "ivector", "rank": 16}, "transforms": ["length-norm"], "scorer": "svm"},
        {"backend": "supervector", "scorer": "svm", "normalizer": "zt-norm"},
    ],
)
def test_components_combine_freely(tiny, parts):
    front = {"features": {"use": "mfcc", "deltas": 0}} if parts["backend"] == "glds" else GMM
    assert targets_lead(tiny, tiny.scores([front | parts], {}))


def test_mixed_channel_conditions_take_the_papers_settings():
    jfa, gsv, glds = SystemFile.load("qut-fusion").configure(["tc6", "mixed-channel"]).chains
    assert (jfa.normalizer.max_models, jfa.backend.session_seconds) == (90, 10)
    assert [chain.features.normalize for chain in (jfa, gsv, glds)] == ["warp", "mean", "warp"]
    assert (gsv.normalizer.name, gsv.normalizer.z_seconds) == ("zt-norm", 25)
    assert gsv.transforms[1].seconds == gsv.scorer.seconds == gsv.normalizer.t_seconds == 75


def test_a_limit_reaches_the_user_with_the_system_and_component(tiny):
    with pytest.raises(InputError, match=r"gsv-svm: transform 'nap': rank = 13, but the limit is 12 \(18 recordings"):
        tiny.run("gsv-svm", {"ubm.components": 8, "nap.rank": 13})
