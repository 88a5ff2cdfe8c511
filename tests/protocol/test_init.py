import json
import shlex
import unicodedata
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

from evalkit.protocol import load_protocol
from evalkit.protocol.inventory import take_inventory
from evalkit.protocol.split import make_lists


def record(path, rate=8000, channels=1, seconds=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, np.random.default_rng(list(bytes(path))).uniform(-0.3, 0.3, (int(rate * seconds), channels)), rate
    )


def corpus(speakers, files=("s1/a", "s1/b", "s2/a", "s2/b"), **options):
    for speaker, file in product(range(speakers) if isinstance(speakers, int) else speakers, files):
        record(Path(f"audio/{speaker}/{file}.wav"), **options)


def sound(folder="out"):
    protocol = load_protocol(Path(folder, "protocol.toml"))
    assert take_inventory(protocol).problems == []
    return protocol


def trial_columns(protocol, condition, column):
    """The column for each trial's first enrolment recording, and for its test."""
    chosen, values = protocol.conditions[condition], protocol.recordings[column].to_numpy()
    models = chosen.enroll_rows[chosen.enroll_starts[chosen.trials.models.index]]
    return values[models], values[chosen.test_rows[chosen.trials.tests.index]]


def test_sets_share_no_speaker_and_trials_cross_sessions(cli):
    corpus(12)
    corpus(["once1", "once2"], ["s1/a", "s1/b"])
    assert cli("init", "audio", "--out", "out").status == 0
    protocol = sound()
    sets = dict(protocol.recordings.select("speaker", "set").unique().iter_rows())
    assert sorted(sets.values()) == ["background"] * 7 + ["dev"] * 2 + ["eval"] * 5
    assert sets["once1"] == sets["once2"] == "background"
    assert protocol.conditions["eval"].calibrate_on == "dev"
    assert len(protocol.conditions["eval"].trials.labels) == 5 * 10
    assert np.not_equal(*trial_columns(protocol, "eval", "session")).all()
    assert (np.equal(*trial_columns(protocol, "eval", "speaker")) == protocol.conditions["eval"].trials.labels).all()


def test_the_smallest_corpus_runs_by_the_printed_advice(cli):
    corpus(3, ["a", "b"], seconds=3)
    said = cli("init", "audio", "--out", "my out").out
    assert "no second session" in said and "too few speakers for a development set" in said
    command = shlex.split(said.splitlines()[-1])
    assert command[-1] == "ubm.components=4"
    results = json.loads(cli(*command[1:], "--json").out)["results"]
    assert [(each["targets"], each["nontargets"]) for each in results] == [(2, 2), (2, 2)]


def test_awkward_names_stay_text(cli):
    names = ["007", "7", "NA", "#1", 'a "b", c', "[bold]", unicodedata.normalize("NFD", "zoë"), "speaker"]
    corpus(names, ["s 1/a", "s 2/a"])
    for seed in range(4):
        assert cli("init", "audio", "--out", f"out{seed}", "--seed", seed).status == 0
        protocol = sound(f"out{seed}")
        assert set(protocol.recordings["speaker"]) == {unicodedata.normalize("NFC", name) for name in names}
        assert [len(each.trials.labels) for each in protocol.conditions.values()] == [4, 4]


@pytest.mark.parametrize("header", ["Speaker;Sex\n", "id;gender\n", ""])
def test_trials_keep_to_one_gender(cli, header):
    corpus(16)
    Path("who.csv").write_text(header + "".join(f"{number};{('Male', 'F')[number % 2]}\n" for number in range(16)))
    assert "mix genders" not in cli("init", "audio", "--out", "out", "--speakers", "who.csv").out
    models, tests = trial_columns(sound(), "eval", "gender")
    assert (models == tests).all() and set(models) == {"f", "m"}


def test_a_speaker_missing_from_the_table_is_refused(cli):
    corpus(["007", "8", "9"])
    Path("who.csv").write_text("speaker,gender\n7,m\n8,m\n9,f\n")
    refused = cli("init", "audio", "--out", "out", "--speakers", "who.csv")
    assert refused.status == 2 and "no row for 007" in refused.err


def test_unusable_files_are_named_and_left_out(cli):
    corpus(4, rate=44100)
    record(Path("audio/loose.wav"))
    record(Path("audio/0/s1/click.wav"), seconds=0.01)
    Path("audio/1/s1/text.wav").write_text("not audio")
    warning = cli("init", "audio", "--out", "out").err
    assert all(part in warning for part in ("3 file(s)", "loose.wav", "click.wav", "text.wav"))
    assert (len(sound().recordings), sound().sample_rate) == (16, 16000)


def test_different_channels_need_a_choice(cli):
    corpus(3, channels=2)
    refused = cli("init", "audio", "--out", "out")
    assert refused.status == 2 and "--channel" in refused.err
    cli("init", "audio", "--out", "out", "--channel", "b")
    assert sound().sources([0])[0].channel == 1


def test_a_folder_one_level_too_high_is_refused(cli):
    corpus(4)
    refused = cli("init", ".", "--out", "out")
    assert refused.status == 2 and "1 speaker(s): audio" in refused.err and not Path("out").exists()


def test_it_repeats_itself_and_replaces_nothing(cli):
    corpus(8)
    assert [cli("init", "audio", "--out", "out").status for _ in range(2)] == [0, 0]
    Path("out/protocol.toml").write_text("mine")
    refused = cli("init", "audio", "--out", "out")
    assert refused.status == 2 and "protocol.toml" in refused.err
    assert Path("out/protocol.toml").read_text() == "mine"


@pytest.mark.parametrize("most", [50, 999, 5000, 10**6])
def test_trials_are_bounded_distinct_and_even(most):
    rows = [(f"{who}/{n}", str(who), f"{who}/{n // 3}", 100.0) for who in range(40) for n in range(9)]
    recordings = pl.DataFrame(rows, ["id", "speaker", "session", "seconds"], orient="row")
    enroll, trials = make_lists(recordings, most, np.random.default_rng(0))
    assert enroll["model"].value_counts()["count"].to_list() == [2] * 40
    assert 0.9 * min(most, 40 * 240) <= len(trials) <= most
    assert not trials.select("model", "recording").is_duplicated().any()
    targets = trials.filter(label="target")["model"].value_counts()["count"]
    assert targets.max() - targets.min() <= 1


def test_real_speech(cli, shared):
    folder = shared / "libri-gsm"
    assert cli("init", folder / "audio", "--out", "out", "--speakers", folder / "recordings.tsv").status == 0
    protocol = sound()
    assert (protocol.partition, protocol.sample_rate, protocol.recordings["speaker"].n_unique()) == (
        "gender",
        8000,
        145,
    )


def test_speakers_from_file_names_and_audio_by_its_content(cli):
    for speaker, day in product(["ann", "bea_b", "cy"], [1, 2]):
        record(Path(f"audio/F-{speaker}-day{day}.wav"))
    Path("audio/a.dat").write_text("notes")
    Path("audio/F-cy-day2.wav").rename("audio/F-cy-day2.dat")
    assert "--pattern" in cli("init", "audio", "--out", "out").err
    assert "it needs {speaker}" in cli("init", "audio", "--out", "out", "--pattern", "{who}").err
    assert cli("init", "audio", "--out", "out", "--pattern", "{gender}-{speaker}-day{session}").status == 0
    found = sound().recordings.select("speaker", "session", "gender").rows()
    assert found == [(name, f"{name}/{day}", "f") for name, day in product(["ann", "bea_b", "cy"], [1, 2])]


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        (["--dev", 4, "--eval", 6], {"background": 2, "dev": 4, "eval": 6}),
        (["--eval", "50%"], {"background": 2, "dev": 4, "eval": 6}),
        (["--dev", 0, "--eval", "100%"], {"eval": 12}),
    ],
)
def test_the_user_sizes_the_sets(cli, options, sizes):
    corpus(12, ["s1/a", "s1/b", "s2/a"])
    Path("genders").write_text("".join(f"{number} {'fm'[number % 2]}\n" for number in range(12)))
    assert cli("init", "audio", "--out", "out", "--speakers", "genders", "--enroll-seconds", 1, *options).status == 0
    protocol = sound()
    assert dict(protocol.recordings.group_by("set").agg(pl.col("speaker").n_unique()).rows()) == sizes
    assert np.array_equal(*trial_columns(protocol, "eval", "gender"))
    assert len(protocol.conditions["eval"].enroll_rows) == sizes["eval"]
    assert "too large" in cli("init", "audio", "--out", "other", "--eval", 13).err
