import unicodedata

import h5py
import polars as pl
import pytest

from evalkit.components import Reader
from evalkit.components.registry import installed
from evalkit.errors import InputError
from evalkit.protocol import load_protocol, require_sound
from tests.protocol.lists import NO_SESSIONS, Tiny, ids_of, trials_of, write

TRIALS = [
    ("ann1", "ann2", True),
    ("ann1", "bea2", False),
    ("bea1", "ann2", False),
    ("bea1", "bea2", True),
    ("cy1", "cy2", True),
]
INDEX = "A ann2\nA bea2\nB ann2\nB bea2\nC cy2\n"


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


def test_lists_become_index_arrays_with_no_audio_on_disk(tiny):
    protocol = tiny.load()
    trials = protocol.conditions["main"].trials
    assert trials_of(protocol) == TRIALS
    assert ids_of(protocol, protocol.sets["background"]) == ["xia1", "xia2", "yan1", "yan2"]
    assert trials.models.speakers.to_list() == trials.tests.speakers.to_list() == ["ann", "bea", "cy"]
    assert trials.models.columns["gender"].to_list() == ["f", "f", "m"]
    assert require_sound(protocol, roles=["ubm"], digests=None) == [NO_SESSIONS]


def test_libri_gsm_as_it_is(shared):
    protocol = load_protocol(shared / "libri-gsm/protocol.toml", conditions=["eval-short"])
    counts = {
        name: (len(c.trials.models), c.trials.labels.sum(), len(c.trials)) for name, c in protocol.conditions.items()
    }
    assert counts == {"dev-short": (71, 1147, 1147 + 17711), "eval-short": (99, 1513, 1513 + 36291)}
    assert {(s.start, s.end) for s in protocol.sources(protocol.conditions["eval-short"].test_rows)} == {(1, 5)}


def test_only_the_lists_of_the_conditions_asked_for_are_read(tiny):
    tiny.add("protocol.toml", '[conditions.other]\ntrials = "absent.tsv"')
    assert list(tiny.load(conditions=["main"]).conditions) == ["main"]
    with pytest.raises(InputError, match=r"absent\.tsv: there is no such file"):
        tiny.load()


@pytest.mark.parametrize(
    ("lists", "setting"),
    [
        ({"t": INDEX}, 'trials = "t"'),
        ({"t": "ann2 A\nbea2 A\nann2 B\nbea2 B\ncy2 C"}, 'trials = { path = "t", columns = ["test", "model"] }'),
        ({"t": "x y\n" + INDEX}, 'trials = { path = "t", columns = ["model", "test"], skip = 1 }'),
        ({"t": "ann2 A B\nbea2 A B\ncy2 C"}, 'trials = "t"\nformat = "alize"'),
        ({"f/T.ndx": INDEX[:-6], "m/deep/t.NDX": INDEX[-6:]}, 'trials = "{tiny}/*t.ndx"'),
        ({"t": INDEX, "k": "C cy2 1\nB bea2 1\nB ann2 0\nA bea2 0\nA ann2 1\nA cy2 0"}, 'trials = "t"\nkey = "k"'),
        ({"t": INDEX, "k": "segment speaker\ncy2 cy\nbea2 bea\nann2 ann"}, 'trials = "t"\nkey = "k"'),
        (
            {"t": "model test use\nA cy2 N\n" + INDEX.replace("\n", " Y\n")},
            'trials = { path = "t", where = { use = "Y" } }',
        ),
    ],
)
def test_ways_to_give_trials(tiny, lists, setting):
    write(tiny.folder, lists)
    assert sorted(trials_of(tiny.change("protocol.toml", 'trials = "trials.tsv"', setting).load())) == TRIALS


def test_hdf5_key(tiny):
    with h5py.File(tiny.folder / "key.h5", "w") as file:
        file["modelset"], file["segset"] = [b"A", b"B", b"C"], [b"ann2", b"bea2", b"cy2"]
        file["trial_mask"] = [[1, -1, 0], [-1, 1, 0], [0, 0, 1]]
    assert trials_of(tiny.change("protocol.toml", "trials.tsv", "key.h5").load()) == TRIALS


def test_ways_to_enrol(tiny):
    write(tiny.folder, {"enroll.tsv": "C cy1\nA ann1 ann2\nunused nothing\n", "trials.tsv": "A bea2 0\n"})
    assert trials_of(tiny.load()) == [("ann1+ann2", "bea2", False)]
    tiny.change("protocol.toml", 'enroll = "enroll.tsv"', 'enroll_speakers = { set = "test" }')
    assert trials_of(tiny.change("trials.tsv", "A", "ann").load()) == [("ann1+ann2", "bea2", False)]
    tiny.change("protocol.toml", 'enroll_speakers = { set = "test" }', "")
    assert trials_of(tiny.change("trials.tsv", "ann", "ann1").load()) == [("ann1", "bea2", False)]


@pytest.mark.parametrize("name", ["007", "1e5", "NA", "../x", "[bold]", "null", "语音"])
def test_ids_stay_text(tiny, name):
    tiny.change("recordings.tsv", "ann2,", f"{name},").add("recordings.tsv", "7,seven.wav,bea,f,test,,,")
    protocol = tiny.change("trials.tsv", "ann2", name).load()
    assert trials_of(protocol)[0] == ("ann1", name, True)
    assert protocol.conditions["main"].trials.tests.ids[0] == name


@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("my audio/a b.wav",) * 2,
        ("речь/声.wav",) * 2,
        ("sub\\a.wav", "sub/a.wav"),
        ("é.wav", unicodedata.normalize("NFD", "é.wav")),
    ],
)
def test_paths_as_people_write_them(tiny, written, on_disk):
    write(tiny.folder, {on_disk: ""})
    assert tiny.change("recordings.tsv", "ann1.wav", written).load().sources([0])[0].path == str(tiny.folder / on_disk)


@pytest.mark.parametrize(
    ("cells", "channels"),
    [(("A", "b"), [0, 1]), (("1", "2"), [0, 1]), (("0", "1"), [0, 1]), (("mix", ""), ["mix", None])],
)
def test_channels(tiny, cells, channels):
    for name, cell in zip(("ann1", "ann2"), cells, strict=True):
        tiny.change("recordings.tsv", f"{name}.wav,ann,f,test,,,", f"{name}.wav,ann,f,test,,,{cell}")
    assert [source.channel for source in tiny.load().sources([0, 1])] == channels


def test_sets_and_roles(tiny):
    write(tiny.folder, {"cohort.txt": "yan2\nxia1\n"})
    tiny.add(
        "protocol.toml", 'roles = { t-cohort = "listed" }\ntags = "noisy"\n[roles]\nt-cohort = "unused"\nnap = "women"'
    )
    tiny.add("protocol.toml", '[sets]\nlisted.list = "cohort.txt"\nunused.list = "absent.txt"')
    protocol = tiny.add(
        "protocol.toml", 'women = { where = { gender = "Female" }, without_speakers_of = "main" }'
    ).load()
    assert protocol.conditions["main"].roles == {"t-cohort": "listed", "nap": "women"}
    assert protocol.conditions["main"].tags == ("noisy",)
    assert ids_of(protocol, protocol.sets["listed"]) == ["xia1", "yan2"]
    assert ids_of(protocol, protocol.sets["women"]) == ["xia1", "xia2"]


def test_corpora_keep_their_own_ids(tiny):
    write(tiny.folder, {"more.csv": "id,path,speaker,gender,set\nann1,other.wav,ann,f,train\n"})
    tiny.add("protocol.toml", '[corpora.more]\nformat = "table"\npath = "more.csv"')
    with pytest.raises(InputError, match="line 2: 'ann1' in column recording is a recording of several corpora"):
        tiny.load()
    tiny.change("protocol.toml", "[conditions.main]", '[conditions.main]\ncorpus = "tiny"')
    protocol = tiny.load()
    assert trials_of(protocol)[0] == ("tiny:ann1", "ann2", True)
    with pytest.raises(InputError, match=r"shares 1 speaker\(s\) \(ann\)"):
        require_sound(protocol, roles=None, digests=None)
    assert require_sound(tiny.add("protocol.toml", "own_speakers = true").load(), roles=None, digests=None) == [
        NO_SESSIONS
    ]


def test_data_moves_a_corpus(tiny):
    (tiny.folder / "elsewhere").mkdir()
    (tiny.folder / "recordings.tsv").rename(tiny.folder / "elsewhere/recordings.tsv")
    source = tiny.load(data={"tiny": tiny.folder / "elsewhere"}).sources([0])[0]
    assert source.path == str(tiny.folder / "elsewhere/ann1.wav")


def test_a_strangers_reader_needs_one_method(tiny, monkeypatch):
    class Numbers(Reader):
        name = "numbers"

        def recordings(self, path):
            return pl.DataFrame({"id": [1, 2], "path": ["1.wav", "2.wav"], "speaker": 5})

    monkeypatch.setattr(installed(), "entries", dict(installed().entries))
    installed().register(Numbers)
    text = 'sample_rate = 8000\ncorpora.n = { format = "numbers", path = "." }\nconditions.main.trials = "t"'
    write(tiny.folder, {"protocol.toml": text, "t": "1 2"})
    assert trials_of(tiny.load()) == [("1", "2", True)]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("protocol.toml", "enroll =", "enrol =", "conditions.main: unknown key 'enrol'. Did you mean 'enroll'"),
        ("protocol.toml", '"table"', '"tabel"', "no reader called 'tabel'. Did you mean 'table'"),
        ("protocol.toml", "path =", "pth =", "unknown key 'pth'"),
        ("protocol.toml", '"gender"', '"gendr"', "no column 'gendr'. Did you mean 'gender'"),
        ("protocol.toml", "enroll =", 'calibrate_on = "dev"\nenroll =', "no condition called 'dev'"),
        ("protocol.toml", "enroll =", 'calibrate_on = "main"\nenroll =', "must name another condition"),
        ("protocol.toml", "enroll =", 'roles.tcohort = "background"\nenroll =', "Did you mean 't-cohort'"),
        ("protocol.toml", "enroll =", 'roles.t-cohort = "none"\nenroll =', "no set called 'none'"),
        ("protocol.toml", "partition", 'cost = "nist"\npartition', "no cost called 'nist'"),
        ("trials.tsv", "bea2 target", "bea2 maybe", "trials.tsv, line 5: 'maybe'"),
        ("recordings.tsv", "ann2,", "ann1,", "line 3: 'ann1' in column id is the id of two recordings"),
        ("recordings.tsv", "id,path", "id,place", "no 'path' column"),
    ],
)
def test_refusals(tiny, name, old, new, message):
    with pytest.raises(InputError, match=message):
        tiny.change(name, old, new).load()


def test_a_cost_with_only_a_prior_is_refused(tmp_path):
    protocol = Tiny(tmp_path).add("protocol.toml", "[cost]\np_target = 0.05")
    with pytest.raises(InputError, match="also give c_miss and c_fa"):
        protocol.load()
