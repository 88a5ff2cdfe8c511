import numpy as np
import pytest

from evalkit.components import Dataset, Need
from evalkit.errors import InputError
from evalkit_plugins.normalizers import AsNorm, SNorm, TNorm, ZNorm, ZtNorm

KINDS = [ZNorm(), TNorm(), ZtNorm(), SNorm(), AsNorm(top=2)]


def normalised(normalizer, score, on_z, on_t, between=None):
    of_cohort = None if between is None else normalizer.model_statistics(np.array(between))
    of_models = normalizer.model_statistics(np.array([on_z]))
    return normalizer.apply(
        np.array([score]), of_models, normalizer.test_statistics(np.array([on_t]), of_cohort)
    ).item()


def cohort(size):
    return Dataset.of(vectors=np.eye(size), speakers=np.arange(size) + 1)


@pytest.mark.parametrize(("normalizer", "expected"), [(ZNorm(), 8), (TNorm(), 3), (SNorm(), 5.5)])
def test_by_hand(normalizer, expected):
    assert normalised(normalizer, 10, on_z=[1, 3], on_t=[2, 6]) == expected


def test_zt_norm_by_hand_without_the_cohort_models_own_speaker():
    # The cohort's scores 2 and 6 become (2 - 1) / 1 and (6 - 0) / 2, and the trial's becomes (10 - 2) / 1.
    between = [[np.nan, 0, 2], [-2, np.nan, 2]]
    assert normalised(ZtNorm(), 10, on_z=[1, 3], on_t=[2, 6], between=between) == (8 - 2) / 1


def test_as_norm_uses_the_highest_scores():
    assert normalised(AsNorm(top=2), 10, on_z=[1, -7, np.nan, 3], on_t=[0, 2, 6, -1]) == 5.5


def test_as_norm_sizes_its_top_to_the_cohort():
    assert [AsNorm().resolve(cohort(size)).top for size in (4, 20, 90, 1000)] == [4, 10, 30, 300]
    with pytest.raises(InputError, match="top = 5, but the limit is 4"):
        AsNorm(top=5).resolve(cohort(4))


def test_cohorts_are_joined_to_the_stated_lengths():
    needs = ZtNorm(t_seconds=50, max_models=90).needs()
    assert needs == [Need("z-cohort", limit=1000), Need("t-cohort", "speaker", 50, limit=90)]


@pytest.mark.parametrize("normalizer", KINDS)
def test_a_cohort_of_one_is_refused(normalizer):
    with pytest.raises(InputError, match="a cohort of at least 2"):
        normalizer.resolve(cohort(1))


@pytest.mark.parametrize("constant", [0.0, 0.1, -1e6])
@pytest.mark.parametrize("normalizer", KINDS)
def test_constant_cohort_scores_are_refused(normalizer, constant):
    with pytest.raises(InputError, match="constant score"):
        normalised(normalizer, 1, [constant] * 3, [constant] * 3)


def test_a_cohort_of_the_models_own_speaker_is_refused():
    with pytest.raises(InputError, match="fewer than 2 examples are left"):
        ZtNorm().model_statistics(np.array([[np.nan, np.nan, 1]]))
