import pytest

from evalkit.audio import Source
from evalkit.errors import InputError
from evalkit.protocol import load_protocol, require_sound
from evalkit_plugins.readers.kaldi import Kaldi
from evalkit_plugins.readers.librispeech import read_speakers
from evalkit_plugins.readers.nist import Nist
from evalkit_plugins.readers.plain import Alize
from tests.protocol.lists import NO_SESSIONS, trials_of, write, write_noise


def protocol_of(folder, files, corpus, condition='trials = "trials"'):
    text = f"sample_rate = 8000\n[corpora.c]\n{corpus}\n[conditions.main]\n{condition}\n"
    write(folder, {"p.toml": text, **files})
    return load_protocol(folder / "p.toml")


def kaldi(folder, entry, scp="wav.scp"):
    files = {f"data/{scp}": f"a {entry}\nb {folder}/b.wav\n", "trials": "a b target"}
    return protocol_of(folder, files, 'format = "kaldi"\npath = "data"')


def test_kaldi_directory(tmp_path):
    files = {
        "data/test/wav.scp": "rec  audio/long call.wav\n",
        "data/test/segments": "u1 rec 0 1.5\nu2 rec 1.5 -1\n",
        "data/test/utt2spk": "u2 s\nu1 s\n",
        "data/test/spk2gender": "s f\n",
        "audio/long call.wav": "",
        "trials": "u1 u2",
    }
    protocol = protocol_of(tmp_path, files, 'format = "kaldi"\npath = "data/test"')
    path = str(tmp_path / "audio/long call.wav")
    assert protocol.sources([0, 1]) == [Source(path, None, 0, 1.5), Source(path, None, 1.5, None)]
    assert protocol.recordings.select("speaker", "gender", "session").unique().rows() == [("s", "f", "rec")]
    (note,) = require_sound(protocol, roles=[], digests=None)
    assert "within one session, which are far easier than those across: 1 of 1" in note
    write(tmp_path, {"data/test/utt2spk": "u1 s\n"})
    with pytest.raises(InputError, match=r"segments, line 2: 'u2' .* is not in .*utt2spk"):
        load_protocol(tmp_path / "p.toml")


@pytest.mark.parametrize(
    ("entry", "source"),
    [
        ("/kaldi/tools/sph2pipe_v2.5/sph2pipe -f wav -p -c 2 /d/x.sph |", Source("/d/x.sph", 1, or_mono=True)),
        ("sph2pipe -f wav /d/x.sph|", Source("/d/x.sph", or_mono=True)),
        ("sox -t flac /d/x.flac -t wav -r 16k -b 16 - channels 1 |", Source("/d/x.flac", "mix")),
        ("ffmpeg -v 8 -i /d/x.m4a -f wav -acodec pcm_s16le -|", Source("/d/x.m4a")),
        ("flac -c -d -s '/d/my x.flac' |", Source("/d/my x.flac")),
        ("sox /d/x.flac -t wav - |", Source("/d/x.flac")),
        ("sox -t sph /d/x.sph -t wav -b 16 - remix 1 |", Source("/d/x.sph", 0)),
    ],
)
def test_decode_lines_are_read_directly(tmp_path, entry, source):
    assert kaldi(tmp_path, entry).sources([0]) == [source]


@pytest.mark.parametrize(
    "entry",
    [
        "sox /d/x.wav -t wav - speed 0.9 |",
        "sph2pipe -t 1:2 /d/x.sph |",
        "sph2pipe -f wav $DATA/x.sph |",
        "flac -cds /d/x.flac | sox - -t wav - reverse |",
        "cat /d/x.wav /d/y.wav |",
    ],
)
def test_anything_more_stays_a_command(tmp_path, entry):
    with pytest.raises(InputError, match="--allow-commands"):
        kaldi(tmp_path, entry).sources([0])


@pytest.mark.parametrize("scp", ["wav.scp", "feats.scp"])
def test_commands_run_only_if_the_command_line_allows(tmp_path, cli, scp):
    for seed, name in enumerate("abc"):
        write_noise(tmp_path / f"{name}.wav", seed)
    kaldi(tmp_path, "touch ran; cat a.wav |", scp)
    with (tmp_path / "data" / scp).open("a") as entries, (tmp_path / "p.toml").open("a") as protocol:
        entries.write("c c.wav")
        protocol.write('[background]\nwhere.id = "c"')
    for command in (["check"], ["run", "-s", "gmm-ubm"]):
        outcome = cli(*command, "p.toml")
        assert outcome.status == 2
        assert "add --allow-commands" in outcome.err
    write(tmp_path, {"q.toml": "allow_commands = true\n" + (tmp_path / "p.toml").read_text()})
    assert cli("check", "q.toml").status == 2
    assert not (tmp_path / "ran").exists()
    assert cli("check", "p.toml", "--allow-commands").status == 0
    assert (tmp_path / "ran").exists()


def test_entries_of_one_archive_are_different_recordings(tmp_path):
    files = {"feats.scp": "a f.ark:2[0:50]\nb f.ark:900\n", "f.ark": "", "trials": "a b target"}
    protocol = protocol_of(tmp_path, files, 'format = "kaldi"\npath = "."')
    assert protocol.sources([0]) == [Source(f"{tmp_path}/f.ark:2[0:50]")]
    assert require_sound(protocol, roles=[], digests=lambda paths: ["same"] * len(paths)) == [NO_SESSIONS]


def test_folder_with_a_table_of_speakers(tmp_path):
    files = dict.fromkeys(["audio/007/day1/a.wav", "audio/007/b.FLAC", "audio/007/notes.txt"], "")
    files |= {"who.csv": "Speaker;Sex\n007;Male\n7;Female\n", "trials": "007/b.FLAC 007/day1/a.wav"}
    protocol = protocol_of(tmp_path, files, 'format = "folder"\npath = "audio"\ndetails = ["who.csv"]')
    rows = protocol.recordings.select("id", "speaker", "session", "gender").rows()
    assert rows == [("007/b.FLAC", "007", None, "m"), ("007/day1/a.wav", "007", "007/day1", "m")]


NIST_LISTS = {
    "2005": ("M1 t1.sph:A,t2.sph:B", "M1 m f1.sph:B target", ""),
    "2008": (
        "M1 t1.sph:A,t2.sph:B",
        "M1 f f1.sph:B",
        'key = { path = "key08", columns = ["model", "test", "side", "label"], skip = 1 }',
    ),
    "2010": ("M1 f dir/t1.sph:A,dir/t2.sph:B", "M1 f dir/f1.sph:B", 'key = { path = "key10", where = { 5 = "Y" } }'),
    "2018": (
        "modelid\tsegmentid\tside\nM1\tt1.sph\ta\nM1\tt2.sph\tb",
        "modelid\tsegmentid\tside\ttargettype\nM1\tf1.sph\tb\ttarget",
        "",
    ),
}


@pytest.mark.parametrize("year", NIST_LISTS)
def test_nist_lists_with_sides(tmp_path, year):
    enroll, trials, more = NIST_LISTS[year]
    files = dict.fromkeys(["data/train/T1.SPH", "data/train/t2.sph", "data/test/f1.sph"], "")
    files |= {
        "key08": "who,what,where,truth,c1\nM1,f1,b,target,Y\nM1,f1,a,nontarget,N",
        "enroll": enroll,
        "trials": trials,
    }
    files["key10"] = "M1,f1,b,target,Y,N\nM1,f1,a,nontarget,N,N"
    condition = f'enroll = "enroll"\ntrials = "trials"\n{more}'
    protocol = protocol_of(tmp_path, files, 'format = "nist"\npath = "data"\nsides = true', condition)
    assert trials_of(protocol) == [("t1:a+t2:b", "f1:b", True)]
    assert protocol.sources(protocol.conditions["main"].test_rows) == [Source(f"{tmp_path}/data/test/f1.sph", 1)]
    with pytest.raises(InputError, match="Set sides = true"):
        protocol_of(tmp_path, files, 'format = "nist"\npath = "data"', condition)


def test_nist_2004_labels_come_from_the_speaker_map(tmp_path):
    files = dict.fromkeys(["t1.sph", "t2.sph", "x1.sph", "x2.sph"], "")
    files |= {"enroll": "9001 t1.sph,t2.sph", "trials": "9001 f x1\n9001 f x2", "map": "9001 55 A f 1side"}
    files["key"] = "x1 ENG c1 a 1side 55 f\nx2 ENG c2 b 1side 9001 f"
    condition = """enroll = "enroll"\ntrials = "trials"\nmodels = { path = "map", columns = ["model", "speaker"] }
        key = { path = "key", columns = ["test", "language", "call", "end", "type", "speaker"] }"""
    protocol = protocol_of(tmp_path, files, 'format = "nist"\npath = "."', condition)
    assert trials_of(protocol) == [("t1+t2", "x1", True), ("t1+t2", "x2", False)]


def test_real_lists(shared):
    samples = shared / "samples/trials"
    index = Alize().trials(samples / "alize/computetest.ndx").cells.select("model", "test").rows()
    assert index == [(model, test) for test in ("test3", "test4") for model in ("test1", "test2")]
    enrolments = Alize().enrollments(samples / "alize/traintarget.ndx").cells.rows()
    assert enrolments == [(f"test{n}", "test1") for n in range(1, 15)]

    nist = Nist(sides=True)
    index = nist.trials(samples / "alize/male-1conv4w.ndx")
    assert (len(index), index.cells["model"][0], nist.recording_ids(index, "test")[0]) == (9720, "T1018", "ofwv:b")

    speakers = dict(read_speakers(samples / "librispeech/SPEAKERS.TXT").rows())
    assert (len(speakers), speakers["14"], speakers["60"]) == (2484, "f", "m")

    cells = Kaldi().recordings(samples / "kaldi-datadir-lhotse").cells
    assert len(cells) == cells["path"].str.ends_with("|").sum() == 38
    assert cells.select("speaker", "gender", "start", "end").row(0) == ("lbi-1272-135031", "m", "0", "10.885")
