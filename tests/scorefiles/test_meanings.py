"""Score files, keys and speaker tables in other tools' forms give the plain files' result."""

import json
import pickle
import shlex
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import xlsxwriter
from scipy.io import savemat

RNG = np.random.default_rng(0)
TRIALS = [
    {"m": f"id{m}/a/1", "t": f"id{t}/b/{k}", "bit": int(m == t), "s": RNG.normal(2 * (m == t)) * 1e-9}
    for m in range(6)
    for t in range(6)
    for k in range(2)
]
SCORES, BITS = (np.array([trial[name] for trial in TRIALS]) for name in ("s", "bit"))


def write(name, line, header="", trials=TRIALS, encoding="utf-8"):
    lines = [line.format(**trial, word=["nontarget", "target"][trial["bit"]], two=2 - trial["bit"]) for trial in trials]
    Path(name).write_text("\n".join(filter(None, [header, *lines])) + "\n", encoding)
    return name


def rows(cli, *arguments):
    outcome = cli("eval", *arguments, "--json", "--resamples", 0)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["results"]


@pytest.fixture
def same(cli):
    """Asserts that these arguments give the plain file's counts and figures."""
    plain = rows(cli, write("plain", "{m} {t} {s} {word}"))[0]

    def check(*arguments):
        row = rows(cli, *arguments)[0]
        assert (row["targets"], row["nontargets"], row["metrics"]) == (12, 60, plain["metrics"])

    return check


def offered(cli, *arguments):
    """The option that a refusal shows."""
    outcome = cli("eval", *arguments)
    assert outcome.status == 2
    return ["--read", shlex.split(outcome.err.rpartition("--read")[2])[0].rstrip(".")]


@pytest.mark.parametrize(
    "line",
    [
        "{m}*{t} {s} {bit}",
        "{m} {t} {bit} {s}",
        "{s:.18e} {bit:.18e}",
        "{s} {bit:f}",
        '{{"enroll": "{m}", "test": "{t}", "score": {s}, "label": {bit}, "more": [1]}}',
    ],
)
def test_toolkits_lines(same, line):
    same(write("scores", line))


def test_ids_that_differ_by_an_audio_extension_join(same, cli):
    scores = write("scores", "{m} {t} {s}", trials=TRIALS[::-1])
    same(scores, "--key", write("key", "{bit} {m}.wav {t}.m4a"))
    twice = write("twice", "{m}.wav {t} {s}\n{m}.flac {t} 0")
    assert "no score for 72" in cli("eval", twice, "--key", write("key", "{bit} {m} {t}")).err


def test_a_refusal_shows_the_option_that_reads_the_file(same, cli):
    key, mates = write("key", "{m} {t} {word}"), write("mates", "{m} {t}", trials=[t for t in TRIALS if t["bit"]])
    for arguments in (
        [write("answers", "{s}"), "--key", key],
        ["answers", "--key", write("labels", "{bit}")],
        [write("pairs", "{m} {t} {s}"), "--key", mates],
        [write("wide", "{m} {t} {s} {word}", encoding="utf-16")],
        [write("two", "{s},1,{bit}", "llr,score,label")],
    ):
        option = offered(cli, *arguments)
        same(*arguments, *[word.replace("=NAME", "=llr") for word in option])


def test_columns_and_label_values(same, cli):
    coded = write("coded", "{s},{two:.1f}", "asv_score,sasv_label")
    assert "its values (1.0, 2.0)" in cli("eval", coded).err
    same(coded, "--read", "scores.labels={target=1,nontarget=2}")
    same(
        write("words", "{t} x {s} {m} k{two}"),
        *["--read", "scores.columns=test,room,score,model,label"],
        *["--read", "scores.labels.target=k1", "--read", "scores.labels.nontarget=k2"],
    )
    scores, key = write("scores", "{m} {t} {s}"), write("key", "{t} Y {bit} {m}")
    same(scores, "--key", key, "--label-column", 3, "--read", "key.columns={model=4,test=1}")
    assert "two classes" in cli("eval", coded, "--read", "scores.labels={target=1,nontarget=1.0}").err
    assert "Did you mean 'labels'" in cli("eval", coded, "--read", "scores.label=1").err
    assert "Did you mean 'scores'" in cli("eval", coded, "--read", "score.skip=1").err


def test_what_an_option_says_is_checked(cli):
    key, in_order = write("key", "{m} {t} {word}"), ["--read", "scores.in_order=true"]
    assert "71 scores, for the 72" in cli("eval", write("s", "{s}", trials=TRIALS[1:]), "--key", key, *in_order).err
    backwards = write("backwards", "{m} {t} {s}", trials=TRIALS[::-1])
    assert "are on other rows" in cli("eval", backwards, "--key", key, *in_order).err
    targets_only = ["--read", "key.targets_only=true"]
    assert "are non-targets" in cli("eval", backwards, "--key", key, *targets_only).err
    assert "are not in backwards" in cli("eval", backwards, "--key", write("other", "x{m} {t}"), *targets_only).err


def test_arrays(same):
    targets, nontargets = SCORES[BITS == 1], SCORES[BITS == 0]
    savemat("classes.mat", {"tar": targets, "non": nontargets})
    savemat("columns.mat", {"scores": SCORES[:, None], "labels": BITS == 1, "threshold": 0.5})
    np.savez("named.npz", genuine_scores=targets, impostor_scores=nontargets)
    np.save("matrix.npy", np.column_stack([BITS, SCORES]))
    with h5py.File("columns.h5", "w") as file:
        file.update({"y_score": SCORES, "y_true": BITS})
    for name in ("classes.mat", "columns.mat", "named.npz", "matrix.npy", "columns.h5"):
        same(name)
    np.savez("odd.npz", good=targets, bad=nontargets)
    same("odd.npz", "--read", 'scores.labels={target="good",nontarget="bad"}')
    for name, values in (("tar", targets), ("non", nontargets), ("all", SCORES)):
        np.save(name, values)
    same("--targets", "tar.npy", "--nontargets", "non.npy")
    same("all.npy", "--key", write("key", "{m} {t} {word}"), "--read", "scores.in_order=true")


def test_a_workbook_keeps_every_digit_and_names_its_rows(same, cli):
    def save(last_label, notes):
        with xlsxwriter.Workbook("scores.xlsx") as book:
            book.add_worksheet("notes").write_row(0, 0, notes)
            sheet = book.add_worksheet("results")
            sheet.write(1, 1, "Trials of\nthe year")
            sheet.write_row(3, 1, ["Known", "Questioned", "Score", "Same speaker", "Remark"])
            for row, trial in enumerate(TRIALS, 4):
                sheet.write_row(row, 1, [trial["m"], trial["t"], trial["s"], bool(trial["bit"]), '"loud\tvoice'])
            sheet.write(row, 4, last_label)

    save(True, [])
    same("scores.xlsx")
    save("perhaps", ["a note"])
    assert "(notes, results), with --read scores.sheet=NAME" in cli("eval", "scores.xlsx").err
    assert "line 76: 'perhaps'" in cli("eval", "scores.xlsx", "--read", "scores.sheet=2").err


class Trap:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_other_formats_are_named_and_no_pickle_is_loaded(cli):
    Path("a.pkl").write_bytes(pickle.dumps(Trap()))
    np.save("b.npy", np.array([Trap()]), allow_pickle=True)
    for name, member in (("c.pt", "c/data.pkl"), ("d.xlsx", "xl/workbook.xml")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, pickle.dumps(Trap()))
    Path("e.parquet").write_bytes(b"PAR1\0\xff")
    Path("f.json").write_text(json.dumps([{"score": 1}], indent=1))
    causes = ["Python pickle", "only plain NumPy", "PyTorch file", "damaged or locked", "Parquet", "line 1: JSON"]
    for name, cause in zip(["a.pkl", "b.npy", "c.pt", "d.xlsx", "e.parquet", "f.json"], causes, strict=True):
        outcome = cli("eval", name)
        assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert not Path("ran").exists()


GENDER_ROWS = [{"m": f"id{number}", "t": ["f", "m", "Other"][number // 2], "bit": 0} for number in range(6)]


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ("{m}\tSome Name\t{t}\tdev", "VoxCeleb1 ID\tVGGFace1 ID\tGender\tSet"),
        ("{m} ,n0 ,{t} ,dev ", "VoxCeleb2 ID ,VGGFace2 ID ,Gender ,Set "),
        ("{t}\t{m}", "Sex\tCorpus ID"),
        ("{m} {t}", ""),
    ],
)
def test_a_speaker_table_gives_groups_by_the_models_speaker(cli, line, header):
    scores = write("scores", "{m} {t} {s} {word}")
    table = write("table", line, header, GENDER_ROWS)
    found = rows(cli, scores, "--speakers", table, "--by", "gender")[1:]
    assert [row["group"]["gender"] for row in found] == ["f", "m", "other"]
    assert found[0]["metrics"] == rows(cli, write("first", "{m} {t} {s} {word}", trials=TRIALS[:24]))[0]["metrics"]
    assert "by the model's gender" in cli("eval", scores, "--speakers", table, "--by", "gender").out


def test_speakers_and_their_genders_from_two_files(cli):
    Path("utt2spk").write_text("".join({f"{t[side]} x{t[side][:3]}\n" for t in TRIALS for side in "mt"}))
    tables = ["--speakers", "utt2spk", "--speakers", write("spk2gender", "x{m} {t}", trials=GENDER_ROWS)]
    found = rows(cli, write("scores", "{m} {t} {s} {word}"), *tables, "--by", "test.gender")
    assert [row["nontargets"] for row in found] == [60, 20, 20, 20]
