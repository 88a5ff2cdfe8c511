"""The built-in protocols, unchanged, on stand-ins with synthetic audio."""

import itertools
import json

import numpy as np
import pytest

from evalkit.protocol import load_protocol
from tests.protocol.lists import ids_of, trials_of, write, write_noise

GENDERS = {"m": "male", "f": "female"}


def run(cli, *arguments):
    outcome = cli("run", *arguments, "-s", "gmm-ubm", "--set", "ubm.components=8", "--json")
    assert outcome.status == 0, outcome.err
    return {each["condition"]: (each["targets"], each["nontargets"]) for each in json.loads(outcome.out)["results"]}


def write_all(folder, names, rate=8000, **options):
    for name in names:
        write_noise(folder / name, list(str(folder.name + name).encode()), 0.3, rate, **options)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """The true counts: 3,569 segments each meet 11 models, and 2,982 of them are a target's."""
    folder, rng = tmp_path_factory.mktemp("discs"), np.random.default_rng(0)
    background = [f"train/{'male' if n < 144 else 'female'}/{1000 + n}.sph" for n in range(144 + 149)]
    write_all(folder / "sre01", [*background, "test/abcd.sph"], format="NIST", subtype="ULAW")
    models = {"m": range(1000, 1139), "f": range(2000, 2191)}
    audio = [f"TRAIN/{GENDERS[gender].upper()}/{model}.SPH" for gender in "mf" for model in models[gender]]
    lists = {"test/male/detect1.ndx": "", "test/female/detect1.ndx": "", "test/detect2.ndx": "x y", "sre02.key": ""}
    for number, letters in zip(range(3569), itertools.product("abcdefgh", repeat=4), strict=False):
        segment, gender = "".join(letters), "mf"[number % 2]
        chosen = rng.choice(models[gender], 12, replace=False).astype(str)
        audio.append(f"test/{GENDERS[gender]}/{segment}.sph")
        lists[f"test/{GENDERS[gender]}/detect1.ndx"] += f"{segment} {' '.join(chosen[:11])}\n"
        lists["sre02.key"] += f"{segment} {chosen[0 if number < 2982 else 11]} cell\n"
    write_all(folder / "sre02", audio, format="NIST", subtype="ULAW")
    write(folder / "sre02", lists)
    return ["--data", f"sre01={folder}/sre01", "--data", f"sre02={folder}/sre02"], folder


def test_nist_sre02(cli, discs):
    assert run(cli, "nist-sre02", *discs[0]) == {"cellular": (2982, 36277)}


def test_nist_sre02_stops_on_other_counts(cli, discs):
    index = discs[1] / "sre02/test/male/detect1.ndx"
    whole = index.read_text()
    index.write_text(whole.partition("\n")[2])
    outcome = cli("check", "nist-sre02", "--lists-only", *discs[0])
    index.write_text(whole)
    assert outcome.status == 2
    assert "2,981 targets where 2,982 are expected, 36,267 nontargets where 36,277 are expected" in outcome.err


@pytest.mark.parametrize("name", ["nist-sre02", "evalita09", "voxceleb1-o", "librispeech"])
def test_without_data_it_says_how_to_give_it(cli, monkeypatch, tmp_path, name):
    monkeypatch.setenv("EVALKIT_DATA", str(tmp_path))
    outcome = cli("check", name)
    assert outcome.status == 2
    assert "with --data" in outcome.err


def test_evalita09(cli, tmp_path):
    people = {
        subset: [f"{subset}-{name}" for name in ("f1", "f2", "m1", "m2")] for subset in ("background", "dev", "eval")
    }
    rows = [(f"{who}-{n}", who, subset) for subset in people for who in people[subset] for n in range(4)]
    table = "".join(f"{name} {name}.wav {who} {who[-2]} {name} {subset}\n" for name, who, subset in rows)
    files = {"recordings.tsv": "id path speaker gender session set\n" + table}
    for subset in ("dev", "eval"):
        pairs = [(a, b) for a, b in itertools.product(people[subset], repeat=2) if a[-2] == b[-2]]
        for n in range(1, 7):
            files[f"{subset}/tc{n}.tsv"] = "".join(f"{who} {who}-0{f' {who}-3' * (n > 2)}\n" for who in people[subset])
        for n in (1, 2):
            files[f"{subset}/ts{n}.tsv"] = "".join(f"{a} {b}-{n} {a == b}\n" for a, b in pairs)
    write(tmp_path, files)
    write_all(tmp_path, [f"{name}.wav" for name, _, _ in rows], subtype="ALAW")

    assert "sets/tc1.tsv: there is no such file" in cli("check", "evalita09", "--data", "evalita=.").err
    write(tmp_path, {f"sets/tc{n}.tsv": f"id\nbackground-f1-{n % 4}\nbackground-m1-0" for n in range(1, 7)})
    outcome = cli("check", "evalita09", "--data", "evalita=.")
    assert outcome.status == 0
    assert "Leakage that the protocol allows, and that flatters results: set 'development'" in outcome.out
    condition = load_protocol("evalita09", data={"evalita": tmp_path}).conditions["eval-tc5-ts2"]
    assert (condition.tags, condition.calibrate_on) == (("tc5", "ts2", "mixed-channel"), "dev-tc5-ts2")
    assert condition.roles == {"residual": "development", "impostors": "tc5", "t-cohort": "tc5"}
    assert list(run(cli, "evalita09", "--data", "evalita=.").values()) == [(4, 4)] * 24


def test_voxceleb1_o(cli, tmp_path):
    names = {n: [f"id1000{n}/{video}/00001.wav" for video in ("a-B", "c_D")] for n in range(4)}
    write_all(tmp_path / "test/wav", names[0] + names[1], 16000)
    write_all(tmp_path / "dev/wav", names[2] + names[3], 16000)
    lines = [f"{int(a == b)} {names[a][0]} {names[b][1]}\n" for a in (0, 1) for b in (0, 1)]
    write(tmp_path, {"veri_test.txt": "".join(lines)})
    protocol = load_protocol("voxceleb1-o", data={"voxceleb1": tmp_path})
    assert ids_of(protocol, protocol.sets["background"]) == names[2] + names[3]
    assert run(cli, "voxceleb1-o", "--data", "voxceleb1=.") == {"test": (2, 2)}


def test_librispeech_from_the_fetched_copy(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_DATA", str(tmp_path))
    folder, table = tmp_path / "librispeech/LibriSpeech", ";ID |SEX| SUBSET |MINUTES| NAME\n"
    subsets = ["dev-clean", "test-clean", "dev-other", "test-other"]
    for speaker, (subset, gender) in enumerate(itertools.product(subsets, "FFMM"), 10):
        table += f"{speaker} | {gender} | {subset} | 1.0 | a|b\n"
        write_all(folder, [f"{subset}/{speaker}/{c}/{speaker}-{c}-000{n}.flac" for c in (1, 2) for n in (0, 1)], 16000)
    write(folder, {"SPEAKERS.TXT": table})
    first_model = [trial[1:] for trial in trials_of(load_protocol("librispeech"), "dev")[:6]]
    assert first_model == [(f"{c}-000{n}", c == "10-2") for c in ("10-2", "11-1", "11-2") for n in (0, 1)]
    assert run(cli, "librispeech") == {"dev": (16, 32), "eval": (16, 32)}


def test_evalita09_trains_each_condition_on_its_own_set(cli, tmp_path):
    counts = {"background": 8, "dev": 3, "eval": 2}
    people = {name: [f"{name}-{gender}{n}" for gender in "fm" for n in range(count)] for name, count in counts.items()}
    rows = [(f"{who}-{n}", who, subset) for subset in people for who in people[subset] for n in range(4)]
    table = "".join(f"{name} {name}.wav {who} {who[-2]} {name} {subset}\n" for name, who, subset in rows)
    files = {"recordings.tsv": "id path speaker gender session set\n" + table}
    for subset in ("dev", "eval"):
        pairs = [(a, b) for a, b in itertools.product(people[subset], repeat=2) if a[-2] == b[-2]]
        files[f"{subset}/ts1.tsv"] = "".join(f"{a} {b}-1 {a == b}\n" for a, b in pairs)
        files[f"{subset}/tc1.tsv"] = "".join(f"{who} {who}-0\n" for who in people[subset])
        files[f"{subset}/tc5.tsv"] = "".join(f"{who} {who}-0 {who}-3\n" for who in people[subset])
    for n in (1, 5):  # 5 speakers of each gender for tc1, and 7 for tc5
        names = [name for name, who, subset in rows if subset == "background" and int(who[-1]) < 5 + n // 2]
        files[f"sets/tc{n}.tsv"] = "\n".join(names)
    write(tmp_path, files)
    for seed, (name, _, _) in enumerate(rows):
        write_noise(tmp_path / f"{name}.wav", seed, 2, subtype="ALAW")

    options = "--set ubm.components=8 --set backend.degree=2 --condition eval-tc1-ts1 --condition eval-tc5-ts1"
    outcome = cli("run", "evalita09", "--data", "evalita=.", "-s", "qut-fusion", "--json", *options.split())
    assert outcome.status == 0, outcome.err
    results = json.loads(outcome.out)["results"]
    fused = {row["condition"]: row for row in results if row["system"] == "qut-fusion"}
    for name, speakers in (("tc1", 5), ("tc5", 7)):
        row = fused[f"eval-{name}-ts1"]
        sizes = row["resolved"]["f"]
        assert sizes["gsv-svm: impostors examples"] == sizes["jfa: t-cohort examples"] == speakers
        assert ("gsv-svm: z-cohort examples" in sizes) == (name == "tc5")
        assert row["calibration"]["fitted_on"] == f"dev-{name}-ts1"
