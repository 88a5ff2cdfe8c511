import json
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit import Audio, InputError, Speaker, Verifier
from evalkit.components.registry import installed
from evalkit.saved import container
from tests.tiny import voices

SMALL = {"ubm.components": 8}
FIXTURES = Path(__file__).parents[1] / "fixtures" / "saved-format-1"


@pytest.mark.parametrize("system", [*installed().names("system"), {"normalizer": "zt-norm"}])
def test_verify_gives_the_runs_score_and_about_its_llr(demo_protocol, tmp_path, system):
    system, settings = ("gmm-ubm", SMALL | system) if isinstance(system, dict) else (system, SMALL)
    settings = {} if system == "glds-svm" else settings
    scored = evalkit.run(demo_protocol, system, settings=settings, resamples=0).scored[-1]
    verifier = evalkit.export(demo_protocol, system, tmp_path / "system", settings=settings)

    def file(recording):
        return demo_protocol.parent / "audio" / recording[:-2] / f"{recording}.wav"

    speakers = [verifier.enroll(name, file(f"{name}-1"), "m") for name in ("eval-m01", "eval-m02")]
    trials = scored.trials
    names = list(zip(trials.models.trial_ids, trials.tests.trial_ids, strict=True))
    for verdict in verifier.verify(file("eval-m02-3"), speakers):
        trial = names.index((verdict.speaker, "eval-m02-3"))
        assert verdict.score == pytest.approx(scored.scores[trial], abs=1e-4 * scored.scores.std())
        assert verdict.llr == pytest.approx(scored.llrs[trial].clip(-4.6, 5), abs=1.2)  # bounded, and by duration
        assert verdict.accepted == (verdict.llr >= np.log(9.9))


def test_the_commands_rank_speakers_and_keep_existing_files(demo_protocol, cli):
    audio = demo_protocol.parent / "audio"
    export = ["export", demo_protocol, "-s", "gmm-ubm", "--set", "ubm.components=8", "--out", "system"]
    assert "calibrated on the trials of 'dev'" in cli(*export).out
    assert "system exists" in cli(*export).err
    assert cli(*export, "--replace").status == 0
    for name in ("f01", "f02", "m01"):
        files = sorted(audio.glob(f"eval-{name}/*.wav"))[:3]
        assert (
            cli("enroll", "system", *files, "--out", name, "--name", f"[red]{name}", "--partition", name[0]).status == 0
        )
    verify = ["verify", "system", audio / "eval-f02/eval-f02-5.wav", "f01", "f02", "m01"]
    found = cli(*verify, "--partition", "f", "--json")
    assert [verdict["speaker"] for verdict in json.loads(found.out)["verdicts"]] == ["[red]f02", "[red]f01"]
    assert "1 speakers" in found.err
    assert "[red]f02" in cli(*verify[:-1]).out


@pytest.fixture
def verifier(tiny):
    return evalkit.export(tiny.protocol, "gmm-ubm", tiny.folder / "system", settings=SMALL, cache=tiny.cache)


def test_samples_and_files_give_the_same(tiny, verifier):
    speaker = verifier.enroll("x", tiny.folder / "x1.wav")
    from_file = verifier.verify(tiny.folder / "x2.wav", speaker)
    assert verifier.verify(evalkit.read_audio(tiny.folder / "x2.wav"), speaker) == from_file


def test_what_cannot_be_verified_is_refused(tiny, verifier):
    speaker = verifier.enroll("x", tiny.folder / "x1.wav")
    other = evalkit.export(tiny.protocol, "gmm-ubm", tiny.folder / "other", settings=SMALL, seed=1, cache=tiny.cache)
    with pytest.raises(InputError, match="'x' was enrolled with another export"):
        other.verify(tiny.folder / "x2.wav", speaker)
    with pytest.raises(InputError, match="no speech"):
        verifier.verify(Audio(np.zeros(24_000), 8000), speaker)
    with pytest.raises(InputError, match="floats in"):
        verifier.verify(Audio(np.ones(8000, np.int16), 8000), speaker)
    with pytest.raises(InputError, match="6000 Hz, below"):
        verifier.verify(Audio(voices()["x2"], 6000), speaker)
    with pytest.raises(InputError, match="not an evalkit speaker, but evalkit system"):
        Speaker.load(tiny.folder / "system")


def test_a_damaged_file_is_refused_or_unharmed(tiny, verifier):
    data, rng, path = (tiny.folder / "system").read_bytes(), np.random.default_rng(0), tiny.folder / "damaged"
    for place in rng.integers(len(data), size=60):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match="damaged"):
                Verifier(path)


def test_a_newer_format_is_refused(tiny, verifier, monkeypatch):
    monkeypatch.setattr(container, "VERSION", 0)
    with pytest.raises(InputError, match=r"it has format 2, and this release reads 0. Upgrade"):
        Verifier(tiny.folder / "system")


def test_files_of_format_1_open_and_give_their_llr():
    """A fusion of six small systems. Never remake these files: they stand for what users have stored."""
    verifier, speaker = Verifier(FIXTURES / "fixture.system"), Speaker.load(FIXTURES / "x.speaker")
    (verdict,) = verifier.verify(FIXTURES / "synthetic.wav", speaker)
    assert verdict.score == pytest.approx(2.4056, abs=0.01)
    assert verdict.llr == pytest.approx(verdict.score * verdict.test_seconds / 3 * min(1, speaker.seconds / 3))
    with pytest.raises(InputError, match="does not sound like speech"):
        verifier.verify(Audio(np.random.default_rng(0).normal(0, 0.1, 40_000), 8000), speaker)
