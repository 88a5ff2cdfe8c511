"""What a run promises: the same scores however it is run, and work done once."""

import os
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import evalkit
from evalkit import InputError, audio
from tests.tiny import voices

TRAINING, MODELS, SCORING = (
    "gmm-ubm: training gmm",
    ["gmm-ubm: models", "gmm-ubm: scorer models"],
    "gmm-ubm: scoring eval",
)
COSINE = {"name": "cosine", "features": "mfcc", "ubm": "gmm", "backend": "supervector", "scorer": "cosine"}


def test_score_files_are_the_same_bytes_at_any_jobs_cold_or_warm(demo_protocol, cli, tmp_path):
    def score_files(out, cache, jobs):
        systems = ["-s", "gmm-ubm", "-s", "vq-ubm", "-s", "jfa", "--set", "ubm.components=16", "--resamples", 0]
        assert cli("run", demo_protocol, *systems, "--out", out, "--cache", cache, "--jobs", jobs).status == 0
        return {path.relative_to(out): path.read_bytes() for path in out.glob("scores/*/*.txt")}

    first = score_files(tmp_path / "1", "cache1", 1)
    assert len(first) == 6
    assert score_files(tmp_path / "2", "cache2", 2) == first
    assert score_files(tmp_path / "4", "cache4", 4) == first
    assert score_files(tmp_path / "warm", "cache1", 2) == first


@pytest.mark.parametrize("system", ["gmm-ubm", "vq-ubm", COSINE | {"normalizer": "s-norm"}])
def test_a_trial_scores_the_same_alone_or_in_a_shuffled_list(tiny, system):
    together = tiny.scores(system)
    order = np.random.default_rng(0).permutation(len(together))
    tiny.write_trials([tiny.trials[place] for place in order])
    assert np.array_equal(tiny.scores(system), together[order])
    tiny.write_trials([tiny.trials[7]])
    assert_allclose(tiny.scores(system), together[7:8], atol=1e-5 * together.std())


def test_a_warm_run_computes_nothing(tiny):
    cold = tiny.scores()
    assert tiny.steps == ["features", TRAINING, *MODELS, SCORING]
    assert np.array_equal(tiny.scores(), cold)
    assert tiny.steps == []


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ({"scorer.top": 2}, [MODELS[1], SCORING]),
        ({"backend.relevance": 4}, [*MODELS, SCORING]),
        ({"ubm.iterations": 3}, [TRAINING, *MODELS, SCORING]),
        ({"features.cepstra": 10}, ["features", TRAINING, *MODELS, SCORING]),
    ],
)
def test_a_changed_option_reruns_exactly_what_depends_on_it(tiny, tmp_path, change, steps):
    before, settings = tiny.scores(), {"ubm.components": 8, **change}
    warm = tiny.scores(settings=settings)
    assert tiny.steps == steps
    assert not np.array_equal(warm, before)
    assert np.array_equal(warm, tiny.scores(settings=settings, cache=tmp_path / "cold"))


@pytest.mark.parametrize(
    ("recording", "steps"), [("x2", [SCORING]), ("x1", [*MODELS, SCORING]), ("a1", [TRAINING, *MODELS, SCORING])]
)
def test_audio_replaced_under_its_name_reruns_exactly_what_depends_on_it(tiny, tmp_path, monkeypatch, recording, steps):
    monkeypatch.setattr("evalkit.engine.contents.SETTLED_NS", -1)  # remember even files that were just written
    before, path = tiny.scores(), tiny.folder / f"{recording}.wav"
    status = path.stat()
    tiny.write_audio(recording, voices()[recording][::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    warm = tiny.scores()
    assert tiny.steps == ["features", *steps]
    assert not np.array_equal(warm, before)
    assert np.array_equal(warm, tiny.scores(cache=tmp_path / "cold"))


def test_systems_share_features_ubms_and_statistics_and_a_file_is_decoded_once(tiny, monkeypatch):
    decoded, decode = [], audio.decode
    monkeypatch.setattr(audio, "decode", lambda sources: decoded.append(sources[0].path) or decode(sources))
    other_scorer = COSINE | {"name": "other", "transforms": ["length-norm"]}
    tiny.run(["gmm-ubm", COSINE, other_scorer, "glds-svm"])
    assert sorted(decoded) == sorted(set(decoded))
    assert [step for step in tiny.steps if step == "features" or "training gmm" in step] == ["features", TRAINING]
    assert "cosine: statistics" in tiny.steps
    assert tiny.steps.count("other: statistics") <= 1  # only the background's, which `cosine` had no use for


def test_a_sweep_is_a_grid_whose_shared_steps_run_once(tiny):
    results = tiny.run(sweep={"backend.relevance": [4, 16], "scorer.top": [1, "all"]})
    assert [tuple(row.sweep.values()) for row in results.rows] == [(4, 1), (4, "all"), (16, 1), (16, "all")]
    assert (tiny.steps.count(TRAINING), tiny.steps.count(MODELS[0]), tiny.steps.count(SCORING)) == (1, 2, 4)
    alone = tiny.scores(settings={"ubm.components": 8, "backend.relevance": 4, "scorer.top": "all"})
    assert np.array_equal(results.scored[1].scores, alone)


def test_repeats_use_consecutive_seeds(tiny):
    results = tiny.run(repeats=2, seed=5)
    assert results.rows[0].seeds == [5, 6]
    assert np.array_equal(results.scored[1].scores, tiny.scores(seed=6))
    assert not np.array_equal(results.scored[0].scores, results.scored[1].scores)


def test_too_many_sweep_points_are_refused(tiny):
    with pytest.raises(InputError, match="1,600 points; the limit is 1,000"):
        tiny.run(sweep={"backend.relevance": range(1, 41), "scorer.top": range(1, 41)})


def test_evaluation_labels_change_no_score(demo_protocol, tmp_path):
    folder = tmp_path / "relabelled"
    (folder / "lists").mkdir(parents=True)
    (folder / "audio").symlink_to(demo_protocol.parent / "audio")
    for path in [demo_protocol, *demo_protocol.parent.glob("lists/*")]:
        text = path.read_text()
        if path.name == "eval-trials.tsv":
            text = text.replace("\ttarget", "\tX").replace("\tnontarget", "\ttarget").replace("\tX", "\tnontarget")
        (folder / path.relative_to(demo_protocol.parent)).write_text(text)
    rows = [line.split("\t") for line in (demo_protocol.parent / "recordings.tsv").read_text().splitlines()]
    unnamed = [[*row[:2], "", *row[3:]] if row[-1] == "eval" else row for row in rows]
    (folder / "recordings.tsv").write_text("".join("\t".join(row) + "\n" for row in unnamed))

    systems, options = ["qut-fusion", "ivector-plda"], {"settings": {"ubm.components": 8}, "resamples": 0}
    first, second = (evalkit.run(path, systems, **options) for path in (demo_protocol, folder / "protocol.toml"))
    for one, other in zip(first.scored, second.scored, strict=True):
        assert np.array_equal(one.trials.labels, other.trials.labels) == (one.condition == "dev")
        assert np.array_equal(one.scores, other.scores)
        assert np.array_equal(one.llrs, other.llrs)


def test_calibration_comes_from_the_other_condition_or_from_cross_validation(demo_protocol):
    fused = {"name": "both", "parts": ["gmm-ubm", "vq-ubm"]}
    results = evalkit.run(demo_protocol, ["gmm-ubm", fused], conditions=["eval"], settings={"ubm.components": 16})
    found = {(one.system, one.condition): one for one in results.scored}
    assert found["gmm-ubm", "dev"].calibration["cross_validated"] == "16 speakers"
    assert np.corrcoef(found["gmm-ubm", "eval"].scores, found["gmm-ubm", "eval"].llrs)[0, 1] == pytest.approx(1)
    dev, evaluation = found["both", "dev"].calibration, found["both", "eval"].calibration
    assert evaluation["fitted_on"] == "dev"
    assert dev == evaluation | {"cross_validated": "16 speakers"}


def test_calibration_is_fitted_with_the_calibrated_conditions_own_options(demo_protocol):
    plain = {"features": "mfcc", "ubm": {"use": "gmm", "components": 8}, "backend": "map", "scorer": "llr"}
    systems = [plain | {"normalizer": "t-norm"}, plain | {"when": {"eval": {"normalizer": "t-norm"}}}]
    _, always, _, on_eval = evalkit.run(demo_protocol, systems, resamples=0).scored
    assert np.array_equal(on_eval.llrs, always.llrs)


def test_renaming_stored_vectors_is_seen(tiny):
    (folder := tiny.folder / "vectors").mkdir()
    system = {"backend": {"use": "stored-vectors", "path": folder}, "scorer": "cosine"}
    names = ["x0", *(name for name in voices() if name[0] in "xyz"), "z4"]
    for name, vector in zip(names, np.random.default_rng(0).normal(size=(10, 4)), strict=False):
        np.save(folder / f"{name}.npy", vector)
    before = tiny.scores(system, {})
    for old, new in reversed(list(pairwise(names))):
        (folder / f"{old}.npy").rename(folder / f"{new}.npy")
    assert not np.array_equal(tiny.scores(system, {}), before)


def test_a_commands_quoted_input_is_part_of_its_key(tiny):
    (data := tiny.folder / "my data").mkdir()
    for name in voices():
        (tiny.folder / f"{name}.wav").rename(data / f"{name}.wav")
    (data / "wav.scp").write_text("".join(f"{name} /bin/cat '{data}/{name}.wav' | cat |\n" for name in voices()))
    (data / "utt2spk").write_text("".join(f"{name} {name[0]}\n" for name in voices()))
    text = tiny.protocol.read_text().replace('"table"', '"kaldi"').replace("recordings.tsv", "my data")
    tiny.protocol.write_text(text.replace('set = "background"', 'speaker = ["a", "b", "c"]'))
    before = tiny.scores(allow_commands=True)
    assert np.array_equal(tiny.scores(allow_commands=True), before)
    assert tiny.steps == []
    tiny.write_audio("my data/x2", voices()["x2"][::-1])
    assert not np.array_equal(tiny.scores(allow_commands=True), before)


def test_a_system_may_ignore_the_partition(demo_protocol):
    pooled = evalkit.run(demo_protocol, "gmm-ubm", settings={"ubm.components": 4, "partition": False}, resamples=0)
    split = evalkit.run(demo_protocol, "gmm-ubm", settings={"ubm.components": 4}, resamples=0)
    assert list(pooled.rows[0].resolved) == ["all"]
    assert list(split.rows[0].resolved) == ["f", "m"]
    assert pooled.rows[0].resolved["all"]["ubm examples"] == 2 * split.rows[0].resolved["f"]["ubm examples"]


def test_models_that_do_not_fit_in_memory_together_score_the_same(tiny, tmp_path, monkeypatch):
    settings = {"ubm.components": 8, "ubm.early_frames": None}  # which frames those are depends on the batches
    whole = tiny.scores(settings=settings)
    monkeypatch.setattr("evalkit.engine.examples.BATCH_EXAMPLES", 1)
    monkeypatch.setattr("evalkit.chain.scoring.GROUP_BYTES", 1)
    assert_allclose(tiny.scores(settings=settings, cache=tmp_path / "other"), whole, atol=1e-4)


def test_zt_norm_equals_its_definition(tiny):
    """From raw scores of the background recordings as models and as tests."""
    cohort = [name for name in voices() if name[0] in "abcdef"]
    models, tests = [*"xyz", *cohort], [*dict.fromkeys(test for _, test in tiny.trials), *cohort]
    normalised = tiny.scores(settings={"ubm.components": 8, "normalizer": "zt-norm"})

    tiny.protocol.write_text(tiny.protocol.read_text() + 'allow_leakage = ["background"]\n')
    tiny.write("enroll.tsv", ["model recording", *(f"{model} {model.ljust(2, '1')}" for model in models)])
    pairs = [(model, test) for model in models for test in tests if model[0] != test[0] or model in "xyz"]
    tiny.write_trials(pairs)
    raw = dict(zip(pairs, tiny.scores(), strict=True))

    def z_normalised(model, test):
        others = [raw[model, segment] for segment in cohort if segment[0] != model[0]]
        return (raw[model, test] - np.mean(others)) / np.std(others)

    for (model, test), found in zip(tiny.trials, normalised, strict=True):
        impostors = [z_normalised(other, test) for other in cohort]
        assert found == pytest.approx((z_normalised(model, test) - np.mean(impostors)) / np.std(impostors), abs=1e-4)
