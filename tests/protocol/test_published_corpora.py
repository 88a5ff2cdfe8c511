"""Corpora and lists as their makers write them."""

import gzip
import io
import json

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

import evalkit
from evalkit.audio import decode
from evalkit.errors import InputError
from evalkit.protocol import load_protocol, require_sound
from evalkit.protocol.inventory import take_inventory
from tests.protocol.lists import Tiny, trials_of, write

RAMP = np.arange(32_000) / 32_768  # two seconds at 16 kHz, in which each sample is its own number


def load(folder, corpus, trials="a b\na c\n", condition="", **files):
    text = f'sample_rate = 8000\ncorpora.c = {{ {corpus} }}\n[conditions.main]\ntrials = "trials"\n{condition}'
    write(folder, {"protocol.toml": text, "trials": trials, **files})
    return load_protocol(folder / "protocol.toml")


def heard(protocol):
    """Each recording's first sample and length."""
    assert take_inventory(protocol).problems == []
    sounds = decode(protocol.sources(range(len(protocol.recordings))))
    return [(round(sound.samples[0] * 32_768), len(sound.samples)) for sound in sounds]


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.column_stack([RAMP, -RAMP]), 16_000)
    soundfile.write(tmp_path / "one.wav", RAMP, 16_000)
    return tmp_path


SPANS = [("a", "x", 0), ("b", "x", 1), ("c", "y", 2)]  # each a half of a second
THIRDS = [(0, 8000), (8000, 8000), (16_000, 8000)]


def lines(line, header=""):
    return header + "".join(line(*span) + "\n" for span in SPANS)


@pytest.mark.parametrize(
    ("options", "header", "line"),
    [
        (
            "",
            "ID,duration,wav,start,stop,spk_id",
            lambda i, s, n: f"{i},2.0,$data_root/one.wav,{8000 * n},{8000 * n + 8000},{s}",
        ),
        (
            ', times = "samples"',
            "id path speaker start end",
            lambda i, s, n: f"{i} one.wav {s} {8000 * n} {8000 * n + 8000}",
        ),
        (', times = "ms"', "id path speaker start duration", lambda i, s, n: f"{i} one.wav {s} {500 * n} 500"),
        (
            ', times = 100, columns = { id = "clip", speaker = "who", start = "from", end = "to" }',
            "clip file who from to",
            lambda i, s, n: f"{i} one.wav {s} {50 * n} {50 * n + 50}",
        ),
        (
            ', columns = ["path", "id", "speaker", "start", "end"]',
            "",
            lambda i, s, n: f"one.wav {i} {s} {n / 2} {n / 2 + 0.5}",
        ),
        (
            "",
            "",
            lambda i, s, n: json.dumps(
                {"id": i, "audio_filepath": "one.wav", "offset": n / 2, "duration": 0.5, "label": s}
            ),
        ),
    ],
)
def test_segments_in_any_unit_are_cut_at_the_files_own_rate(folder, options, header, line):
    protocol = load(folder, f'format = "table", path = "list"{options}', list=lines(line, header + "\n"))
    assert heard(protocol) == THIRDS
    assert trials_of(protocol) == [("a", "b", True), ("a", "c", False)]


def test_a_time_in_another_unit_is_refused_with_the_option(folder):
    table = lines(lambda i, s, n: f"{i} one.wav {s} {500 * n} {500 * n + 500}", "id path speaker start end\n")
    assert 'times = "ms"' in take_inventory(load(folder, 'format = "table", path = "list"', list=table)).problems[0]


RECORDING = {"id": "call", "sources": [{"type": "file", "channels": [0, 1], "source": "call.wav"}], "duration": 2.0}


def supervision(name, speaker, place):
    return {"id": name, "recording_id": "call", "start": place / 2, "duration": 0.5, "channel": 1, "speaker": speaker}


def cut(*span):
    told = supervision(*span)
    own = {name: told[name] for name in ("id", "start", "duration", "channel")}
    return own | {"supervisions": [told | {"start": 0}], "recording": RECORDING, "type": "MonoCut"}


@pytest.mark.parametrize(("name", "record"), [("x_supervisions", supervision), ("cuts", cut)])
def test_lhotse(folder, name, record):
    (folder / "m").mkdir()
    (folder / "m/x_recordings.jsonl.gz").write_bytes(gzip.compress(json.dumps(RECORDING).encode()))
    (folder / f"m/{name}.jsonl.gz").write_bytes(gzip.compress(lines(lambda *span: json.dumps(record(*span))).encode()))
    protocol = load(folder, f'format = "table", path = "m/{name}.jsonl.gz"')
    assert heard(protocol) == [(-first, length) for first, length in THIRDS]
    assert trials_of(protocol) == [("a", "b", True), ("a", "c", False)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"type": "MixedCut"}, "a MixedCut"),
        ({"recording": RECORDING | {"transforms": [{"name": "Speed"}]}}, "by Speed"),
    ],
)
def test_lhotse_audio_that_is_in_no_file_is_refused(folder, change, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        load(folder, 'format = "table", path = "cuts"', cuts=json.dumps(cut(*SPANS[0]) | change))


def test_common_voice(folder):
    (folder / "clips").mkdir()
    rows = [f'{s}\t{i}.mp3\t"Half a quote\t{["male_masculine", "", "other"][n]}\tSay "so"\t' for i, s, n in SPANS]
    table = "\n".join(["client_id\tpath\tsentence\tgender\taccents\tsegment", *rows])
    protocol = load(folder, 'format = "table", path = "test.tsv"', **{"test.tsv": table})
    assert trials_of(protocol) == [("a.mp3", "b.mp3", True), ("a.mp3", "c.mp3", False)]
    assert protocol.recordings["gender"].to_list() == ["m", None, "other"]
    assert protocol.audio["path"][0] == str(folder / "clips/a.mp3")


@pytest.mark.parametrize(("first", "sign"), [(0, -1), (1, 1)])
def test_the_first_channels_number(folder, first, sign):
    table = lines(lambda i, s, n: f"{i} call.wav {s} {n / 2} {n / 2 + 0.5} 1", "id path speaker start end channel\n")
    protocol = load(folder, f'format = "table", path = "list", first_channel = {first}', list=table)
    assert heard(protocol) == [(sign * start, length) for start, length in THIRDS]


def test_kaldis_wave_archives_and_unknown_speakers(folder):
    archive, script = b"", ""
    for name, _, place in SPANS:
        soundfile.write(wave := io.BytesIO(), RAMP[8000 * place :][:8000], 16_000, format="WAV")
        archive += f"{name} ".encode()
        script += f"{name} wav.ark:{len(archive)}\n"
        archive += wave.getvalue()
    (folder / "wav.ark").write_bytes(archive)
    files = {"d/wav.scp": script, "d/utt2spk": "a m\nb b\nc c\n", "d/spk2utt": "m a\nb b\nc c\n"}
    trials = "m b target\nm c nontarget\n"
    protocol = load(folder, 'format = "kaldi", path = "d"', trials, 'enroll = "d/spk2utt"', **files)
    assert heard(protocol) == THIRDS
    assert protocol.recordings["speaker"].to_list() == ["m", None, None]
    (folder / "wav.ark").write_bytes(archive[:-100])
    assert "cut short" in take_inventory(protocol).problems[0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("A ann1,ann2\nB bea1\n", ""),
        ("A ann1,ann2\nB bea1,\n", ""),
        (
            "model-id phrase-id enroll-file-id1 enroll-file-id2\nA 04 ann1 ann2\n".replace(" ", "\t") + "B\t04\tbea1\n",
            "",
        ),
        ("who what which\nA 04 ann1 ann2\nB 04 bea1\n", ', columns = ["model", "phrase", "recording..."], skip = 1'),
        ("A ann1.wav ann2.wav\nB bea1.flac\n", ""),
    ],
)
def test_enrolment_lists(tmp_path, text, options):
    tiny = Tiny(tmp_path).change("protocol.toml", '"enroll.tsv"', f'{{ path = "enroll.tsv"{options} }}')
    write(tmp_path, {"enroll.tsv": text, "trials.tsv": "A bea2\nB bea2\n"})
    assert trials_of(tiny.load()) == [("ann1+ann2", "bea2", False), ("bea1", "bea2", True)]


@pytest.mark.parametrize(
    "table",
    [
        "speaker\taccent\nann\tus\nbea\tuk\nzed\tus\nzed\tuk\n",
        "id\taccent\nann1\tus\nann2.wav\tus\nbea1\tuk\n",
        "ID AGE GENDER ACCENT REGION\nann 40 F us New  York State\nbea 50 F uk\ncy 9 M uk A B\n",
    ],
)
def test_tables_of_details(tmp_path, table):
    tiny = Tiny(tmp_path).change("protocol.toml", "[background]", 'details = ["more"]\n[background]')
    write(tmp_path, {"more": table})
    assert tiny.load().recordings["accent"][:3].to_list() == ["us", "us", "uk"]


@pytest.mark.parametrize(
    ("cells", "cause"), [("2,1,a", "not after the start"), ("soon,,a", "no plain number"), (",,gsm", "not a channel")]
)
def test_a_bad_cell_stops_only_a_run_that_uses_its_row(tmp_path, cells, cause):
    tiny = Tiny(tmp_path).change("recordings.tsv", "ann1.wav,ann,f,test,,,", "ann1.wav,ann,f,test,,,a")
    tiny.add("recordings.tsv", f"cy3,cy3.wav,cy,m,test,{cells}")
    assert take_inventory(tiny.load(), read_files=False).problems == []
    with pytest.raises(InputError, match=f"line 12: .*{cause}"):
        require_sound(tiny.add("trials.tsv", "C cy3 target").load(), roles=None, digests=None)


def test_a_column_of_line_types_is_no_choice_of_channel(tmp_path):
    protocol = Tiny(tmp_path).change("recordings.tsv", ",,,\n", ",,,gsm\n").with_audio().load()
    assert take_inventory(protocol).problems == []


def test_a_key_of_targets_only(folder):
    table = lines(lambda i, s, n: f"{i} {i}.wav", "id path\n")
    key = 'key = { path = "mates", targets_only = true }'
    protocol = load(folder, 'format = "table", path = "list"', condition=key, list=table, mates="a c\n")
    assert trials_of(protocol) == [("a", "b", False), ("a", "c", True)]


def test_text_dependent_trials_run_and_resample_by_speaker(tiny):
    tiny.with_six_speakers()
    labels = [f"{m} {t} {'target' if t == m + '2' else 'nontarget'}" for m, t in tiny.trials]  # take 3: a wrong phrase
    tiny.write("trials.tsv", ["model recording label", *labels])
    with pytest.raises(InputError, match="add text_dependent = true"):
        tiny.run()
    tiny.protocol.write_text(tiny.protocol.read_text() + "text_dependent = true\n")
    row = tiny.run(resamples=100).rows[0]
    assert (row.targets, row.nontargets, row.resampled) == (6, 66, "6 speakers")


@pytest.mark.parametrize("form", ["matrix.h5", "datasets.h5", "matrix.mat"])
def test_stored_vectors(folder, form):
    names, vectors = ["x/a.wav", "x/b.wav", "y/c.wav"], np.array([[1.0, 0], [3, 4], [0, 1]])
    if form.endswith(".mat"):
        savemat(folder / form, {"utts": np.array(names, object), "xvectors": vectors})
    else:
        with h5py.File(folder / form, "w") as file:
            file.update({"ids": names, "data": vectors} if "matrix" in form else dict(zip(names, vectors, strict=True)))
    table = lines(lambda i, s, n: f"{s}/{i},,{s}", "id,path,speaker\n")
    protocol = load(folder, 'format = "table", path = "list"', "x/a x/b\nx/a y/c\n", list=table)
    system = {"backend": {"use": "stored-vectors", "path": folder / form}, "scorer": "cosine"}
    assert evalkit.run(protocol.path, system, resamples=0).scored[0].scores == pytest.approx([0.6, 0])


def test_a_blind_list_gives_a_submission_with_its_own_ids_and_order(tiny, cli):
    order = [("x", "Z3"), ("z", "X2"), ("x", "Y2")]
    tiny.write("blind.tsv", ["modelid segmentid side", *(f"{model} {test}.wav a" for model, test in order)])
    conditions = "".join(
        f'[conditions.{name}]\nenroll = "enroll.tsv"\ntrials = "{trials}"\n'
        for name, trials in (("dev", "trials.tsv"), ("eval", "blind.tsv"))
    )
    corpus = 'sample_rate = 8000\ncorpora.c = { format = "nist", path = "." }\n'
    tiny.protocol.write_text(f'{corpus}{conditions}calibrate_on = "dev"\nallow_leakage = ["dev"]\n')
    system = {"name": "s", "features": "mfcc", "backend": {"use": "glds", "degree": 2}, "scorer": "cosine"}
    blind = tiny.run(system, {}, out="run").scored[1]
    assert cli("report", "run", "--nist", "sre18").status == 0
    with open("run/nist-sre18/s/eval.txt") as file:  # noqa: PTH123
        rows = [line.split("\t") for line in file][1:]
    assert [row[:3] for row in rows] == [[model, f"{test}.wav", "a"] for model, test in order]
    assert [float(row[3]) for row in rows] == blind.llrs.tolist()
