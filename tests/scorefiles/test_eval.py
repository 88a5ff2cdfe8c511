import gzip
import json
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

# model, test, target, score: the EER is 0.5, and 0.25 on the hull
TRIALS = [("ann", "u1", 1, 1.5), ("bea", "u2", 1, 3.5), ("ann", "u2", 0, 0.5), ("bea", "u1", 0, 2.5)]


def write(name, pattern, header="", trials=TRIALS):
    lines = [
        pattern.format(
            m=model,
            t=test,
            s=score,
            bit=target,
            sign=1 if target else -1,
            word="target" if target else "nontarget",
            real={"u1": "ann", "u2": "bea"}.get(test),
        )
        for model, test, target, score in trials
    ]
    text = "\n".join([header] * bool(header) + lines) + "\n"
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return name


def results(cli, *arguments):
    outcome = cli("eval", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def assert_the_four_trials(found):
    row = found["results"][0]
    assert (row["targets"], row["nontargets"], row["metrics"]["eer"], row["metrics"]["eer_hull"]) == (2, 2, 0.5, 0.25)


def refusal(cli, *arguments):
    outcome = cli("eval", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    return outcome.err


@pytest.mark.parametrize(
    ("scores", "header", "key", "key_header"),
    [
        ("{m} {t} {s}", "", "{m} {t} {word}", ""),
        ("{s} {m}/a.wav {t}/a.wav", "", "{bit} {m}/a.wav {t}/a.wav", ""),
        ("1side n 1side f {m} {t} t {s}", "", "{m} {t} {word}", ""),
        ("short2 n short3 f {m} {t} a t {s}", "", "{m},{t},a,{word},Y,N", ""),
        ("short2 n short3 f {m} {t} a t {s}", "", "{m} f dir/{t}.sph:A {word}", ""),
        ("TC3 n TS2 f {m} {t} X t {s}", "", "{m} {t} {word}", ""),
        (
            "{m}\t{t}.sph\ta\t{s}",
            "modelid\tsegmentid\tside\tLLR",
            "{m}\t{t}\ta\t{word}",
            "modelid\tsegment\tside\ttargettype",
        ),
        ("{m} f {t} {s}", "", "{m} f {t} {word}", ""),
        ("{m},{t},{s}", "enroll_file,test_file,cosine", "{m},{t},{bit}", "audio1,audio2,same_speaker"),
        ("{m},{t},{s}", "left,right,score", "{m},{t},{bit}", "known,questioned,truth"),
        ("F {m} 1 {t} {s}", "", "{m} {t} {word}", ""),
        ("F {m} - {t} 0 0.26 {s}", "", "{m} {t} {word}", ""),
        ("{m}\t{t}\t-\t{s}\t-", "spk\tfilename\tcm-score\tasv-score\tsasv-score", "{m} {t} bonafide {word}", ""),
    ],
)
def test_scores_with_a_key_in_another_order(cli, scores, header, key, key_header):
    files = write("scores", scores, header, TRIALS[::-1]), "--key", write("key", key, key_header)
    assert_the_four_trials(results(cli, *files))


@pytest.mark.parametrize(
    ("pattern", "header"),
    [
        ("{s} {word}", ""),
        ("{sign} {s}", ""),
        ("{m} {t} {s} {word}", ""),
        ("{bit} {m} {t} {s}", ""),
        ("{m} {t} {bit} {s}", ""),
        ("bonafide {word} {s}", ""),
        ("{m} {real} x {s}", ""),
        ("{m} x {real} x {s}", ""),
        ("{real},{s},{m}", "probe_subject_id,score,bio_ref_subject_id"),
        ("x;{word};{s}", "Room;Label;Score"),
    ],
)
def test_scores_that_carry_their_labels(cli, pattern, header):
    assert_the_four_trials(results(cli, write("scores.gz", pattern, header)))


def test_by_takes_a_column_of_either_file_as_it_is_written(cli):
    scores = write("scores", "{m},{t},{s},{real}", "model,test,score,Test Room", TRIALS[::-1])
    key = write("key", "{m},{t},{word},{m}", "model,test,label,site")
    rows = results(cli, scores, "--key", key, "--by", "Test Room", "--by", "site")["results"]
    assert [row["group"] for row in rows[1:] if row["targets"]] == [{"Test Room": s, "site": s} for s in ("ann", "bea")]
    assert len(results(cli, write("own", "{m},{word},{s}", "speaker,label,score"), "--by", "speaker")["results"]) == 3


def test_any_table_with_named_columns(cli):
    file = write("table.csv", "{s},0.1,{bit}", "cosine,plda,same")
    assert_the_four_trials(results(cli, file, "--score-column", "cosine", "--label-column", "same"))
    assert "columns 1 and 2 could each be the score" in refusal(cli, write("bare", "{s} 0.1 {bit}"))
    assert_the_four_trials(results(cli, "bare", "--score-column", "1", "--label-column", "3"))


def test_a_file_of_each_class(cli):
    same, different = write("same", "{s}", trials=TRIALS[:2]), write("different", "{m} {t} {s}", trials=TRIALS[2:])
    assert_the_four_trials(results(cli, "--targets", same, "--nontargets", different))
    Path(same).write_text("1,5\n0,25\n")
    assert "one score a line" in refusal(cli, "--targets", same, "--nontargets", different)


def test_bosaris_files_are_aligned_by_id(cli):
    with h5py.File("scores.h5", "w") as file:
        file["ID/row_ids"], file["ID/column_ids"] = [b"bea", b"ann"], [b"u1", b"u2", b"u3"]
        file["scores"], file["score_mask"] = [[2.5, 3.5, np.nan], [1.5, 0.5, 9]], [[1, 1, 0], [1, 1, 0]]
    with h5py.File("key.h5", "w") as file:
        file["modelset"], file["segset"], file["trial_mask"] = [b"ann", b"bea"], [b"u1", b"u2"], [[1, -1], [-1, 1]]
    assert_the_four_trials(results(cli, "scores.h5", "--key", "key.h5"))


def test_spoofs_and_scores_beyond_the_key_are_left_out_and_counted(cli):
    scores, key = (
        write("scores", "{m} {t} {s}", trials=[*TRIALS, ("ann", "u3", 0, 9)]),
        write("key", "{m} {t} bonafide {word}"),
    )
    found = results(cli, scores, "--key", key)
    assert_the_four_trials(found)
    assert found["notes"][0].startswith("1 scores in scores are left out")
    Path(key).write_text(Path(key).read_text() + "ann u3 A01 spoof\n")
    found = results(cli, scores, "--key", key)
    assert_the_four_trials(found)
    assert found["results"][0]["spoofs"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "scores: the list is empty"),
        ("ann u1 1.5\nbea u2 3.5\n", "no score for 2 of the 4 trials in key: 'ann u2', 'bea u1'"),
        ("ann u1 1.5\nbea u2 3.5\nann u2 0.5\nbea u", "line 4"),
        (
            "ann u1 1.5\nbea u2 NaN\nann u2 0.5\nbea u1 2\n",
            "line 2: 'NaN' in column score is not a finite number (1 of 4",
        ),
        ("ann u1 1.5\nbea u2 3\nann u2 0\nbea u1 2\nann u1 7\n", "1 trial(s) are listed more than once: 'ann u1'"),
        ("u1 ann 1.5\nu2 bea 3\nu2 ann 0\nu1 bea 2\n", "Its own trials look like 'u1 ann'"),
        ("ann u1 1.5 1\nbea u2 3 1\nann u2 0 1\nbea u1 2 0\n", "1 of its labels differ from those in key: 'ann u2'"),
        ("1.5\n3.5\n0.5\n2.5\n", "no model and test ids"),
    ],
)
def test_scores_that_do_not_fit_the_key_are_refused(cli, text, message):
    Path("scores").write_text(text)
    assert message in refusal(cli, "scores", "--key", write("key", "{m} {t} {word}"))


def test_a_key_may_not_repeat_a_trial_but_a_labelled_table_may(cli):
    twice = write("twice", "{m} {t} {word} {s}", trials=TRIALS * 2)
    assert "twice, line 5: 4 trial(s)" in refusal(cli, write("scores", "{m} {t} {s}"), "--key", twice)
    assert results(cli, twice)["results"][0]["targets"] == 4


@pytest.mark.parametrize("label", ["2", "maybe"])
@pytest.mark.parametrize("pattern", ["{bit} {s}", "{m} {t} {s} {bit}"])
def test_an_unknown_label_is_refused_with_its_line(cli, label, pattern):
    scores = write("scores", pattern)
    Path(scores).write_text(Path(scores).read_text() + pattern.format(m="cy", t="u1", s=0.1, bit=label))
    assert f"scores, line 5: '{label}'" in refusal(cli, scores)


@pytest.mark.parametrize("pattern", ["{sign} 0", "0 {word}", "0.0 {bit}"])
def test_scores_that_are_all_zero(cli, pattern):
    metrics = results(cli, write("zeros", pattern, trials=TRIALS * 2), "--cost", "voxsrc")["results"][0]["metrics"]
    assert (metrics["eer"], metrics["min_dcf"]) == (0.5, 1)


def test_only_targets_are_undefined(cli):
    scores = write("scores", "{s} {word}", trials=TRIALS[:2])
    assert results(cli, scores)["results"][0]["metrics"]["eer"] is None
    assert "no non-target trials" in " ".join(cli("eval", scores).out.split())


def test_distances_draw_a_warning(cli):
    assert "warning: The scores of distances look inverted" in cli("eval", write("distances", "-{s} {word}")).err


def test_a_speaker_list_gives_the_units_of_the_intervals(cli):
    trials = [(f"m{m}", f"t{t}", m % 6 == t % 6, m * t % 7 + 0.5) for m in range(12) for t in range(12)]
    Path("utt2spk").write_text("".join(f"{side}{n} s{n % 6}\n" for side in "mt" for n in range(12)))
    found = results(cli, write("scores", "{m} {t} {s} {word}", trials=trials), "--speakers", "utt2spk")
    assert found["results"][0]["resampled"] == "6 speakers"


def test_files_of_one_name_get_a_row_each(cli):
    for folder in "ab":
        Path(folder).mkdir()
    found = results(cli, *(write(f"{folder}/scores.txt", "{m} {t} {s} {word}") for folder in "ab"))
    assert [row["system"] for row in found["results"]] == ["a", "b"]
    assert "given twice" in refusal(cli, "a/scores.txt", "b/../a/scores.txt")


@pytest.mark.parametrize("name", ["<script>", "[red]", "=1+1", "$x$", "a_b%"])
def test_names_stay_text(cli, name):
    trials = [(name + model, test, target, score) for model, test, target, score in TRIALS]
    scores = write(f"{name}.txt", "{m},{t},{word},{s}," + name, "model,test,label,score,room", trials)
    rows = results(cli, scores, "--by", "room")["results"]
    assert [(row["system"], row["group"]) for row in rows] == [(name, {}), (name, {"room": name})]
    assert f"room={name}" in cli("eval", scores, "--by", "room", "--out", "run").out
    assert Path("run/report.html").read_text().count("<script>") == 0
    assert json.loads(cli("compare", "run", "--by", "room", "--json").out)["results"] == rows


def test_a_metric_from_a_plugin_file(cli, monkeypatch):
    from evalkit.components.registry import installed

    monkeypatch.setattr(installed(), "entries", dict(installed().entries))
    monkeypatch.setattr(installed(), "plugin_files", [])
    Path("mine.py").write_text(
        "from evalkit.components import Metric\n"
        "class Mine(Metric):\n    name = 'mine'\n    def measure(self, roc, cost): return roc.target_mean(abs)\n"
    )
    row = results(cli, write("scores", "{s} {word}", trials=TRIALS * 9), "--plugin", "mine.py")["results"][0]
    assert 1.5 < row["intervals"]["mine"][0] < row["metrics"]["mine"] == 2.5


def test_a_sparse_list_needs_no_matrix_of_models_by_tests(cli):
    number = pl.int_range(50_000, eager=True)
    trials = pl.DataFrame({"m": "m" + number.cast(str), "t": "t" + number.cast(str), "l": number % 2, "s": number / 7})
    trials.select("m", "t", "l").write_csv("key", separator=" ", include_header=False)
    trials.select("m", "t", "s").reverse().write_csv("scores", separator=" ", include_header=False)
    tracemalloc.start()
    row = results(cli, "scores", "--key", "key")["results"][0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (row["targets"], row["metrics"]["eer"]) == (25_000, pytest.approx(0.5, abs=1e-4))
    assert peak < 200e6


@pytest.mark.parametrize(("scored", "keyed"), [("clean/{t}.wav", "noisy/{t}.wav"), ("{t}:a", "{t}:b")])
def test_another_folder_or_side_is_another_test(cli, scored, keyed):
    files = write("scores", f"{{m}} {scored} {{s}}"), "--key", write("key", f"{{m}} {keyed} {{word}}")
    assert "no score for 4 of the 4" in refusal(cli, *files)


def test_decisions_do_not_pass_for_labels(cli):
    trials = [(f"m{n}", f"t{n}", n % 2, n + 0.5) for n in range(40)]
    decided = write("scores", "{m} {t} {s} {word}", trials=[(m, t, s > 10, s) for m, t, _, s in trials])
    assert "decisions and not the truth" in results(cli, decided)["notes"][0]
    keyed = results(cli, decided, "--key", write("key", "{m} {t} {word}", trials=trials))
    assert (keyed["results"][0]["targets"], keyed["results"][0]["metrics"]["eer"]) == (20, 0.5)
    assert "taken as decisions" in keyed["notes"][0]


@pytest.mark.parametrize(
    ("line", "header", "option"),
    [
        ("{s},0.5,{bit}", "llr,score,label", ("--score-column", "llr")),
        ("{s},{bit},1", "score,truth,label", ("--label-column", "truth")),
        ("{s},{bit}", "LR,same", ("--score-column", "LR", "--label-column", "same")),
    ],
)
def test_an_unclear_header_is_refused_with_the_option_that_settles_it(cli, line, header, option):
    message = refusal(cli, write("scores", line, header))
    assert option[0] in message or f"--read scores.columns.{option[0].split('-')[2]}=NAME" in message
    assert_the_four_trials(results(cli, "scores", *option))


def test_a_table_of_speakers_and_forensic_labels(cli):
    pairs = [(a, b, "same" if a == b else "different", a / 7 - b) for a in range(6) for b in range(6)]
    file = write("scores", "speaker{m},speaker{t},{s},{bit}-speaker", "speaker1,speaker2,llr,truth", pairs)
    row = results(cli, file)["results"][0]
    assert (row["targets"], row["nontargets"], row["resampled"]) == (6, 30, "6 speakers")
