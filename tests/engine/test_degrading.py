"""Degradations as conditions, and the robustness grid."""

import json
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit import InputError

SMALL = {"ubm.components": 8}
NOISE = {"use": "noise", "snr_db": 5}
GRID = """
name = "mine"
kinds."noise (dB)" = { vary = "test.snr", levels = [30, -5] }
kinds.codec = { vary = "test.codec", levels = ["g726:16"] }
"""


def test_a_shorthand_is_the_stage_and_none_is_clean(tiny):
    clean, noisy = tiny.run(sweep={"test.snr": ["none", 5]}).scored
    assert np.array_equal(clean.scores, tiny.scores())
    assert np.array_equal(noisy.scores, tiny.scores(settings=SMALL | {"audio.test": [NOISE]}))
    assert not np.array_equal(noisy.scores, tiny.scores(settings=SMALL | {"enroll.snr": 5}))


def test_degradations_follow_the_signals_path_and_come_before_a_systems_own_stages(tiny):
    settings = {"test.codec": "opus:8", "test.snr": 5, "audio.test": ["clipping"], "test.seconds": 2}
    results = tiny.run(settings=SMALL | settings)
    stages = results.rows[0].options["audio"]["test"]
    assert [stage["use"] for stage in stages] == ["length", "noise", "codec", "clipping"]
    assert (stages[2]["format"], stages[2]["kbps"]) == ("opus", 8)
    assert any("test.snr=5" in note for note in results.notes)


def test_a_protocol_states_them_with_paths_from_its_own_folder(tiny):
    asked = tiny.scores(settings=SMALL | {"test.snr": 5, "test.noises": str(tiny.folder / "a1.wav")})
    tiny.protocol.write_text(tiny.protocol.read_text() + 'degrade = { test.snr = 5, test.noises = "a1.wav" }\n')
    assert np.array_equal(tiny.scores(), asked)
    tiny.protocol.write_text(tiny.protocol.read_text().replace("test.snr", "test.srn"))
    with pytest.raises(InputError, match=r"conditions\.eval\.degrade.*Did you mean 'test\.snr'"):
        tiny.run()


def test_babble_is_of_background_speakers_and_the_same_at_any_jobs(tiny, tmp_path):
    babble = {"settings": SMALL | {"test.noise": "babble", "test.snr": 0}}
    results = tiny.run(**babble, jobs=1)
    voices = results.rows[0].options["audio"]["test"][0]["voices"]
    assert [Path(each).stem for each in voices] == ["a1", "b1", "c1", "d1", "e1", "f1"]
    assert np.array_equal(tiny.scores(**babble, jobs=3, cache=tmp_path / "other"), results.scored[0].scores)
    with pytest.raises(InputError, match="6 background speakers, and the protocol has 3"):
        tiny.with_six_speakers().run(**babble)


def test_calibration_stays_on_clean_audio_unless_it_is_matched(demo_protocol):
    def run(**settings):
        return evalkit.run(demo_protocol, "gmm-ubm", settings=SMALL | settings, resamples=0).scored

    noisy = {"test.snr": 0}
    (clean_dev, clean), (dev, judged), (_, matched) = run(), run(**noisy), run(**noisy, calibration="matched")
    assert judged.calibration == clean.calibration != matched.calibration
    assert np.array_equal(judged.scores, matched.scores)
    # Without `calibrate_on`, each pair of speakers keeps the line that the others' clean trials gave it.
    trials = dev.trials
    pair = (trials.models.index == 0) & (trials.column("test.speaker") == trials.tests.speakers[0]).to_numpy()
    line = np.polyfit(clean_dev.scores[pair], clean_dev.llrs[pair], 1)
    assert pair.sum() > 2
    np.testing.assert_allclose(dev.llrs[pair], np.polyval(line, dev.scores[pair]), atol=1e-6)


def test_speech_that_a_degradation_destroys_is_counted_and_not_refused(tiny):
    samples = evalkit.read_audio(tiny.folder / "x2.wav").samples
    tiny.write_audio("x2", np.concatenate([np.zeros(8000 * 60), samples]))
    results = tiny.run(settings=SMALL | {"test.seconds": 1})
    assert any("no speech" in note for note in results.notes)


def test_a_grid_compares_each_system_with_itself_on_clean_audio(demo_protocol, cli):
    Path("grid.toml").write_text(GRID)
    systems = ["-s", "gmm-ubm", "-s", "vq-ubm", "--set", "ubm.components=16"]
    outcome = cli("robustness", demo_protocol, *systems, "--grid", "grid.toml", "--out", "run", "--resamples", 200)
    assert outcome.status == 0, outcome.err
    assert max(map(len, outcome.out.splitlines())) <= 80
    assert "It is significantly harmed by noise" in " ".join(outcome.out.split())
    assert cli("report", "run").out == outcome.out
    assert "By gender" in cli("report", "run", "--by", "gender").out
    assert r"noise (dB) & 30 & " in cli("report", "run", "--table", "paper").out
    assert [path.name for path in Path("run/plots").glob("*.png")] == ["sweep-eval.png"]

    results = evalkit.read_run("run")
    assert [panel.get_xlabel() for panel in evalkit.report.figures(results, ["sweep"])["sweep-eval"].axes] == [
        "noise (dB)",
        "codec",
    ]
    swept = evalkit.run(demo_protocol, "vq-ubm", settings={"ubm.components": 16}, sweep={"test.snr": ["none", -5]})
    clean, noisy = (row.metrics["cllr"] for row in swept.rows if row.condition == "eval")
    place = "vq-ubm", {"kind": "noise (dB)", "level": -5}, "cllr"
    (test,) = (each for each in results.comparisons if (each.system, each.sweep, each.metric) == place)
    assert (test.difference, test.family) == (pytest.approx(noisy - clean), 6)


def test_the_standard_grid_runs_whole(demo_protocol, cli):
    arguments = ["robustness", demo_protocol, "-s", "gmm-ubm", "--set", "ubm.components=8", "--resamples", 0]
    rows = json.loads(cli(*arguments, "--json").out)["results"]
    assert len({row["metrics"]["cllr"] for row in rows}) == len(rows) == 22
    assert "no kind called 'rom'" in cli(*arguments, "--kind", "rom").err


def test_a_degradation_never_reaches_new_recordings(demo_protocol, tmp_path):
    noisy, audio = SMALL | {"test.snr": 5}, sorted(demo_protocol.parent.glob("audio/dev-f01/*.wav"))
    with pytest.raises(InputError, match="would degrade new recordings"):
        evalkit.export(demo_protocol, "gmm-ubm", tmp_path / "a.system", settings=noisy)
    with pytest.raises(InputError, match="would degrade the case's own files"):
        evalkit.case(demo_protocol, "gmm-ubm", audio[0], audio[1], condition="eval", settings=noisy)
