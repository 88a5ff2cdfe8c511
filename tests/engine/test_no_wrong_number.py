"""Protocols and systems that could be misread give the right figure, a count under the table, or a refusal."""

import os
import shutil
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import threadpoolctl

import evalkit
from evalkit import InputError
from evalkit.chain.store import silent
from evalkit.components import Batch, Ubm, VectorBackend
from evalkit.engine.entries import FileEntry
from evalkit.engine.executor import single_threaded_blas, threads
from evalkit.kernels import Gaussians
from evalkit.protocol import load_protocol
from evalkit.testing import DummySpeech, check
from tests.tiny import voices


def rewrite(tiny, header, cells):
    """`cells` gives the columns after `id` for each recording."""
    sets = {name: "background" if name[0] < "x" else "eval" for name in voices()}
    tiny.write("recordings.tsv", [f"id {header} set", *(f"{name} {cells(name)} {sets[name]}" for name in voices())])


def stored(tiny, change=lambda vectors: None, **system):
    rng = np.random.default_rng(0)
    vectors = {name: rng.normal(size=8) for name in voices()}
    change(vectors)
    np.savez(tiny.folder / "vectors.npz", **vectors)
    backend = {"use": "stored-vectors", "path": str(tiny.folder / "vectors.npz")}
    return {"backend": backend, "scorer": "cosine", **system}


@pytest.mark.parametrize(
    ("copy", "message"), [("a1", "shares the audio of 1 recording"), ("x2", "own enrolment audio")]
)
def test_a_flac_copy_of_a_wav_is_leakage(tiny, cli, copy, message):
    samples, rate = soundfile.read(tiny.folder / "x1.wav", dtype="int16")
    soundfile.write(tiny.folder / f"{copy}.wav", samples, rate, format="FLAC")
    with pytest.raises(InputError, match=message):
        tiny.run()
    assert message in cli("check", tiny.protocol).err


def test_an_enrolment_as_a_test_is_refused_where_recordings_have_no_path(tiny):
    rewrite(tiny, "path speaker", lambda name: f" {name[0]}")
    tiny.write_trials([*tiny.trials, ("x", "x1")])
    with pytest.raises(InputError, match="own enrolment audio: 'x x1'"):
        tiny.run(stored(tiny), {})


@pytest.mark.parametrize(
    ("header", "cells", "note"),
    [
        ("path speaker session", lambda r: f"{r}.wav {r[0]} {r[0]}{r[1] == '3'}", "those across: 3 of 6 in eval"),
        ("path speaker", lambda r: f"{r}.wav {r[0]}", "Sessions are unknown in eval"),
        ("path speaker", lambda r: f"{r}.wav {r[0] if r[0] < 'x' else ''}", "Models of eval have no speaker"),
    ],
)
def test_what_flatters_or_cannot_be_checked_is_stated_under_the_table(tiny, header, cells, note):
    rewrite(tiny, header, cells)
    assert note in " ".join(tiny.run().notes)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("offset duration", "0.5 2"),
        ("start duration", "0.5 2"),
        ("onset offset", "0.5 2.5"),
        ("tbeg tend", "0.5 2.5"),
        ("start_ms end_ms", "500 2500"),
        ("start end duration start_frame", "0.5 2.5 3 50"),
    ],
)
def test_segments_in_other_tools_terms(tiny, header, cells):
    rewrite(tiny, f"path {header}", lambda name: f"{name}.wav {cells}")
    (source,) = load_protocol(tiny.protocol).sources([0])
    assert (source.start, source.end) == (0.5, 2.5)


@pytest.mark.parametrize("header", ["from to", "start_sample end_sample"])
def test_numbers_that_may_be_a_segment_are_refused(tiny, header):
    rewrite(tiny, f"path {header}", lambda name: f"{name}.wav 0 8000")
    with pytest.raises(InputError, match="may say where recordings lie in their files"):
        load_protocol(tiny.protocol)


def test_a_channel_column_of_only_ones_is_refused_where_it_matters(tiny):
    expected = tiny.scores()
    rewrite(tiny, "path speaker channel", lambda name: f"{name}.wav {name[0]} 1")
    assert np.array_equal(tiny.scores(), expected)
    tiny.write_audio("x2", np.column_stack([voices()["x2"], voices()["y2"]]))
    with pytest.raises(InputError, match="A 1 alone could be a or b"):
        tiny.run()


def test_a_kaldi_segments_channel_counts_in_what_its_command_gives(tmp_path):
    (tmp_path / "wav.scp").write_text("A sph2pipe -f wav -p -c 1 call.sph |\nB sph2pipe -f wav -p -c 2 call.sph |\n")
    (tmp_path / "segments").write_text("a A 0 1 0\nb B 1 2 0\n")
    (tmp_path / "trials").write_text("a b nontarget\n")
    (tmp_path / "p.toml").write_text(
        'sample_rate=8000\ncorpora.c={format="kaldi",path="."}\nconditions.x.trials="trials"'
    )
    assert [source.channel for source in load_protocol(tmp_path / "p.toml").sources([0, 1])] == [0, 1]


def test_a_misspelt_when_is_refused_and_another_protocols_is_noted(tiny):
    def run(tag):
        system = {"features": "mfcc", "ubm": "gmm", "backend": "map", "scorer": "llr"}
        return tiny.run(system | {"when": {tag: {"normalizer": "t-norm"}}})

    for tag in ("evla", "Eval"):
        with pytest.raises(InputError, match="Did you mean 'eval'"):
            run(tag)
    assert "when.mixed-channel is not used" in " ".join(run("mixed-channel").notes)


def test_a_vector_of_zeros_is_refused(tiny):
    with pytest.raises(InputError, match="the vector of y2 is all zeros"):
        tiny.run(stored(tiny, lambda vectors: vectors["y2"].fill(0)), {})


def test_durations_for_stored_vectors_are_refused_before_scoring(tiny):
    with pytest.raises(InputError, match="needs the seconds of speech"):
        tiny.run(stored(tiny, fuser={"use": "logistic", "durations": True}), {})
    assert tiny.steps == []


def test_init_takes_audio_by_content_and_names_what_it_leaves_out(tiny, cli, tmp_path):
    for name in voices():
        (tmp_path / "voices" / name[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(
            tiny.folder / f"{name}.wav", tmp_path / "voices" / name[0] / f"{name}.{'wav' if name < 'x' else 'take'}"
        )
    (tmp_path / "voices/lost").mkdir()
    (tmp_path / "voices/lost/notes.txt").write_text("no sound here")
    said = cli("init", "voices", "--out", "mine").err
    assert len(load_protocol(tmp_path / "mine").recordings) == len(voices())
    assert "1 file(s) are left out, since they are not audio: .txt" in said
    assert "1 speaker(s) have no usable file: lost" in said


def test_components_that_share_a_role_each_report_their_own_count(tiny):
    (counts,) = tiny.run("gsv-svm", {"ubm.components": 4, "background-norm.max_examples": 4}).rows[0].resolved.values()
    assert counts["impostors (background-norm) examples"] == 4 < counts["impostors (scorer) examples"]


class Spectrum(VectorBackend):
    name = "spectrum"

    def embed(self, frames):
        (samples,) = frames.T
        spectra = np.abs(np.fft.rfft(samples[: len(samples) // 512 * 512].reshape(-1, 512)))
        return np.log(spectra.mean(axis=0)[4:40] / spectra.mean())


def test_an_encoder_scores_as_its_stored_vectors_do(tiny, registry):
    evalkit.register(Spectrum)
    tiny.write("enroll.tsv", ["model recording", "x x1", "x x2", "y y1", "y y2"])
    tiny.write_trials([(model, f"{test}3") for model in "xy" for test in "xyz"])

    def embedded(vectors):
        for name in vectors:
            vectors[name] = Spectrum().embed(evalkit.read_audio(tiny.folder / f"{name}.wav").samples[:, None])

    direct = tiny.scores({"features": {"use": "waveform", "rate": 8000}, "backend": "spectrum", "scorer": "cosine"}, {})
    assert direct == pytest.approx(tiny.scores(stored(tiny, embedded), {}), abs=1e-6)


def test_the_conformance_check_can_give_a_backend_waveforms():
    speech = DummySpeech(background_speakers=2, trial_speakers=6, sessions=4)
    assert check(Spectrum, features=evalkit.component("waveform", rate=8000), speech=speech) is None


def test_variances_adapt_from_any_ubm_of_the_gmm_form():
    class Fixed(Ubm):
        name, form = "fixed", "gmm"

        @property
        def kernel(self):
            return Gaussians(**self.state)

    ubm = Fixed().bind({"weights": np.ones(1), "means": np.zeros((1, 1)), "variances": np.ones((1, 1))})
    backend = evalkit.component("map", relevance=2, adapt_variances=True).bind(ubm=ubm)
    assert backend.enroll(Batch.of([[[-3], [3]]]))["variances"].item() == pytest.approx((18 + 2) / 4)


def test_a_missing_extra_is_said_once(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError) as refusal:
        tiny.run(settings={"vad": {"use": "silero", "path": tiny.protocol}})
    assert str(refusal.value).count("pip install") == 1


def test_each_worker_thread_holds_openmp_to_one_thread():
    import sklearn.cluster  # noqa: F401 (loads an OpenMP library)

    def counts():
        assert threading.current_thread() is not threading.main_thread()
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "openmp"}

    with single_threaded_blas(), threads(2, silent) as pool:
        assert list(pool.map("", [counts])) == [{1}]


def test_an_entry_that_the_file_system_wrongly_remembers_as_missing_is_found(tmp_path, monkeypatch):
    entry, opened = FileEntry(tmp_path / "a/b/entry"), []
    entry.write({"a": np.ones(1)})

    def scandir(folder):
        opened.append(folder)
        return os.scandir(folder)

    def remembering_open(path, flags):
        return os.open(path if entry.path.parent in opened else f"{path}?", flags)

    nfs = SimpleNamespace(scandir=scandir, open=remembering_open, O_RDONLY=os.O_RDONLY)
    monkeypatch.setattr("evalkit.engine.entries.os", nfs)
    assert entry.read()["a"] == 1


def test_a_duration_with_an_empty_offset_starts_at_zero(tiny):
    rewrite(tiny, "path offset duration", lambda name: f"{name}.wav  2")
    (source,) = load_protocol(tiny.protocol).sources([0])
    assert (source.start, source.end) == (None, 2)
