"""Each evaluation's own figure: NIST's equalised costs, and ASVspoof's."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evalkit.analysis import Scored, evaluate_scores
from evalkit.analysis.measuring import measure
from evalkit.analysis.metrics import choose_metrics
from evalkit.analysis.subsets import Subset
from evalkit.cost import Cost
from evalkit.trials.arrays import from_arrays
from evalkit.trials.units import find_units
from tests.analysis import oracles

BY_ROOM = "p_target=0.01,c_miss=10,c_fa=1,equalise=room"


def run(cli, *arguments, command="eval"):
    outcome = cli(command, *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def figures(cli, *arguments):
    return run(cli, *arguments, "--resamples", 0)["results"][0]["metrics"]


def replicates(scores, labels, model, test, cost, **columns):
    """Each metric under each resample, and each trial's count in it."""
    trials = from_arrays(labels, model, test, columns)
    subset = Subset(trials, cost, {}, slice(None), find_units(trials), 30, (0,))
    scored = Scored(system="a", condition="c", trials=trials, scores=scores, llrs=scores)
    found = measure(scored, subset, choose_metrics([]), cost).replicates
    counts = subset.contest()[1].draws[:9, 1:].T.astype(int)
    return found, counts[:, model] * np.where(trials.classes == 0, counts[:, test], 1)


def test_every_resample_is_equalised_anew():
    scores, labels, model, test = oracles.speaker_trials(speakers=9, count=600)
    scores, room = scores.round(1), np.minimum(model, 2)  # two rooms of one speaker, which resamples often lack
    found, counts = replicates(scores, labels, model, test, Cost.of(BY_ROOM), room=room)
    cells = 2 * room + labels
    weights = [each / np.maximum(np.bincount(cells, each), 1)[cells] for each in counts]
    for name, oracle in (("eer", oracles.eer), ("min_dcf", oracles.min_dcf), ("cllr", oracles.cllr)):
        np.testing.assert_allclose(found[name], [oracle(scores, labels, each) for each in weights], atol=1e-12)


def test_the_a_dcf_of_every_resample_is_a_direct_count():
    scores, labels, model, test = oracles.speaker_trials(speakers=9, count=600)
    scores, words = scores.round(1), np.where(np.arange(600) % 3, np.where(labels, "target", "nontarget"), "spoof")
    found, counts = replicates(scores, words, model, test, Cost())
    accepted = scores >= np.append(np.unique(scores), np.inf)[:, None]
    hit, non, spoof = (
        accepted @ (counts * (words == word)).T / (counts @ (words == word))
        for word in ("target", "nontarget", "spoof")
    )
    np.testing.assert_allclose(found["a_dcf"], (0.9405 * (1 - hit) + 0.095 * non + 0.5 * spoof).min(0) / 0.595)
    rivals = words != "nontarget"
    expected = [oracles.eer(scores[rivals], words[rivals] == "target", each[rivals]) for each in counts]
    np.testing.assert_allclose(found["spoof_eer"], expected, atol=1e-12)


def test_nist_partitions_by_hand(cli):
    header = "modelid segmentid side targettype num_enroll_segs phone_num_match gender source_type data_source LLR"
    trials = [
        *["target 1 N male pstn cmn2 9"] * 3,
        "target 3 Y male pstn cmn2 -9",  # a partition of its own: half of the miss rate
        *["nontarget 1 N male pstn cmn2 0"] * 4,
        "nontarget 1 Y male pstn cmn2 20",
        "nontarget 1 N male afv vast 20",
    ]
    Path("sre").write_text("\n".join([header, *(f"m{n} s{n}.sph a {trial}" for n, trial in enumerate(trials))]))
    found = run(cli, "sre", "--cost", "sre18", "--llr")
    row = found["results"][0]
    assert (row["targets"], row["nontargets"], row["metrics"]["min_dcf"], row["metrics"]["act_dcf"]) == (4, 4, 0.5, 0.5)
    assert any(note.startswith("2 trials are in no figure") for note in found["notes"])
    assert "equalised over num_enroll_segs" in cli("eval", "sre", "--cost", "sre18", "--table", "markdown").out
    Path("bare").write_text("1 target\n0 nontarget\n")
    assert "Trials are pooled" in cli("eval", "bare", "--cost", "sre18", "--table", "markdown").out


def test_nist_equalised(shared, cli):
    folder = shared / "faults/nist-equalised"
    found = figures(cli, folder / "sre18_scores.tsv", "--key", folder / "sre18_key.tsv", "--cost", "sre18")
    assert (round(found["min_dcf"], 3), round(100 * found["eer"], 2)) == (0.307, 3.21)


def test_the_challenges_own_figures(shared, cli):
    path = shared / "samples/scores/asvspoof5-fusion/dev_scores_label.csv"
    classes = ["--read", "scores.labels={target=1,nontarget=2,spoof=0}"]
    verifier = figures(cli, path, *classes)
    assert [verifier["a_dcf"], verifier["eer"]] == pytest.approx([0.33364, 0.01855], abs=5e-6)
    assert verifier["spoof_eer"] == pytest.approx(0.2028, abs=5e-5)
    assert figures(cli, path, *classes, "--score-column", "cm_score")["a_dcf"] == pytest.approx(0.15613, abs=5e-6)
    two_classes = [path, "--read", "scores.labels={bonafide=[1,2],spoof=0}"]
    assert "scores.equal_scores_once=true" in " ".join(run(cli, *two_classes, "--resamples", 0)["notes"])
    detector = figures(cli, *two_classes, "--read", "scores.equal_scores_once=true")
    assert (round(100 * detector["eer"], 3), round(detector["min_dcf"], 4)) == (0.471, 0.0135)
    table = pl.read_csv(path)
    words = np.array(["spoof", "target", "nontarget"])[table["sasv_label"].cast(int)]
    summed = evaluate_scores(table["asv_score"] + table["cm_score"], words, resamples=0)
    assert summed.rows[0].metrics["a_dcf"] == pytest.approx(0.15667, abs=5e-6)


RNG = np.random.default_rng(0)
FILES = [
    {"spk": f"LA_{spk}", "file": f"LA_E_{spk}{n}", "attack": attack, "s": RNG.normal(mean)}
    | {"label": "bonafide" if attack == "-" else "spoof", "named": attack.replace("-", "bonafide")}
    for spk in range(6)
    for n, (attack, mean) in enumerate([("-", 2), ("-", 2), ("A07", 1), ("A07", 1), ("A08", -9), ("A08", -9)])
]


def write(name, line, header="", files=FILES):
    Path(name).write_text(header + "".join(line.format(**each) + "\n" for each in files))
    return name


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ("{spk} {file} - {attack} {label}", ""),
        ("{spk} {file} alaw ita_tx {named} {label} notrim eval", ""),
        ("{spk} {file} nocodec asvspoof {named} {label} notrim eval {label}x - - - -", ""),
        ("{spk} {file} F - 0 - AC1 {named} {label} -", ""),
        ("{file}\t{label}", "filename\tcm-label\n"),
        ("{file}.flac {label}", ""),
    ],
)
@pytest.mark.parametrize("scores", [("{file} {s}", ""), ("{file}\t{s}", "filename\tcm-score\n")])
def test_countermeasure_keys(cli, line, header, scores):
    found = run(cli, write("scores", *scores, FILES[::-1]), "--key", write("key", line, header), "--out", "run")
    row, values = found["results"][0], [each["s"] for each in FILES]
    plain = evaluate_scores(values, [each["attack"] == "-" for each in FILES], cost="asvspoof5", resamples=0)
    assert row["metrics"] == plain.rows[0].metrics
    assert row["resampled"] == ("6 speakers" if "spk" in line else "36 single recordings")
    assert run(cli, "run", command="compare")["results"][0]["intervals"] == row["intervals"]
    assert "12 bona fide and 24 spoof trials" in cli("report", "run").out


def test_a_recording_in_several_trials_counts_once_for_a_countermeasure(cli):
    key = write("key", "{spk}\t{file}\t{label}\t-\nother\t{file}\t{label}\t-", "spk\tfilename\tcm-label\tasv-label\n")
    row = run(cli, write("scores", "{file} {s}"), "--key", key, "--label-column", "cm-label")["results"][0]
    assert (row["targets"], row["nontargets"]) == (12, 24)


def test_each_attack_stands_against_all_bona_fide_trials(cli):
    key = write("key", "{spk} {file} - {attack} {label}")
    found = run(cli, write("scores", "{file} {attack} {label} {s}"), "--key", key, "--by", "attack")["results"]
    attacks = {row["group"]["attack"]: (row["targets"], row["nontargets"], row["metrics"]["eer"]) for row in found[1:]}
    assert attacks["A08"] == (12, 12, 0)
    assert attacks["A07"][2] > 0.1


def test_spoofs_have_intervals_and_paired_tests_and_all_or_none_need_scores(cli):
    trials = [each | {"claim": each["spk"], "word": each["label"].replace("bonafide", "target")} for each in FILES]
    trials += [each | {"claim": f"LA_{(n // 6 + 1) % 6}", "word": "nontarget", "s": -n} for n, each in enumerate(FILES)]
    key = write("key", "{claim} {file} M {named} {word}", files=trials)
    weak = write("weak", "{claim} {file} {s}", files=trials)
    strong = write(
        "strong", "{claim} {file} {s}", files=[t | {"s": t["s"] - 9 * (t["word"] == "spoof")} for t in trials]
    )
    found = run(cli, weak, strong, "--key", key)
    assert {"a_dcf", "spoof_eer"} <= found["results"][0]["intervals"].keys()
    differences = {each["metric"]: each["difference"] for each in found["comparisons"]}
    assert differences["a_dcf"] < 0 == differences["eer"]
    assert (
        "no score for 1 of"
        in cli("eval", write("s", "{claim} {file} {s}", files=trials[:2] + trials[3:]), "--key", key).err
    )
    genuine = write("genuine", "{claim} {file} {s}", files=[each for each in trials if each["word"] != "spoof"])
    assert "a_dcf" not in figures(cli, genuine, "--key", key)
    assert "needs spoof trials" in cli("eval", genuine, "--key", key, "--metric", "a_dcf").err
    assert "no ASVspoof figures" in " ".join(run(cli, weak, "--key", key, "--cost", "asvspoof5")["notes"])
