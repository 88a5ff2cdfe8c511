"""The papers' systems on real speech, against an independent implementation's figures."""

import re

import pytest

import evalkit

pytestmark = pytest.mark.xdist_group("real speech")
BOTH_PAPERS = ["gmm-ubm", "vq-ubm", "jfa", "gsv-svm", "glds-svm", "qut-fusion"]
CONDITIONS = ["dev-long", "dev-short", "eval-long", "eval-short"]


def figures(page, row):
    """The 'EER % / minDCF' cells of a table's row."""
    line = next(line for line in page.read_text().splitlines() if line.startswith(f"| {row} |"))
    return [(float(eer) / 100, float(cost)) for eer, cost in re.findall(r"([\d.]+) / (\.\d+)", line)]


@pytest.fixture(scope="module")
def measured(shared):
    results = evalkit.run(shared / "libri-gsm/protocol.toml", [*BOTH_PAPERS, "ivector-plda"], resamples=0)
    return {(row.system, row.condition): (row.metrics["eer"], row.metrics["min_dcf"]) for row in results.rows}


@pytest.mark.parametrize("system", BOTH_PAPERS)
def test_errors_are_at_most_15_percent_above_the_references(shared, measured, system):
    references = dict(zip(CONDITIONS, figures(shared / "libri-gsm/README.md", system), strict=True))
    for condition in CONDITIONS if system.endswith("-ubm") else CONDITIONS[2:]:
        for found, reference in zip(measured[system, condition], references[condition], strict=True):
            assert found <= 1.15 * reference, condition


def test_fusion_is_as_good_as_its_best_part(measured):
    best_part = min(measured[part, "eval-long"][1] for part in ("jfa", "gsv-svm", "glds-svm"))
    assert measured["qut-fusion", "eval-long"][1] <= 1.05 * best_part


@pytest.mark.parametrize("peer", ["Kaldi i-vector (rank 100, genders pooled), cosine", "the same, PLDA"])
def test_ivectors_beat_kaldis(shared, measured, peer):
    for condition, theirs in zip(CONDITIONS[2:], figures(shared / "PEERS.md", peer), strict=True):
        assert all(ours < other for ours, other in zip(measured["ivector-plda", condition], theirs, strict=True))


def test_best_is_significantly_better_than_gmm_ubm(shared):
    results = evalkit.run(shared / "libri-gsm/protocol.toml", ["gmm-ubm", "best"], conditions=["eval-short"])
    (best,) = (row for row in results.rows if (row.system, row.condition) == ("best", "eval-short"))
    gains = [each for each in results.comparisons if each.condition == "eval-short" and each.metric in ("eer", "cllr")]
    assert len(gains) == 2 and all(each.significant and each.difference < 0 for each in gains)
    assert best.metrics["eer"] < 0.065  # the manual's figure, with room for another processor's rounding
    assert best.metrics["act_dcf"] < 1.1 * best.metrics["min_dcf"]
