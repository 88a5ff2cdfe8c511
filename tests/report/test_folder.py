import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evalkit.analysis.evaluation import evaluate
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.report import check_out, read_run, write_run
from evalkit.trials import Side, Trials
from tests.report.synthetic import make_results, make_scored, make_trials

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run-format-1"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".evalkit-lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def evaluated(*scored):
    return evaluate(scored, Cost(), resamples=0)


@pytest.fixture(scope="module")
def first():
    return make_results(["a", "b"], ["eval"], make_trials(4, 2), resamples=0)


@pytest.fixture(scope="module")
def second():
    return make_results(["b", "c"], ["eval"], make_trials(4, 2), resamples=0)


def test_the_fixed_files(first, tmp_path):
    write_run(first, tmp_path)
    assert (tmp_path / "results.json").read_text() == first.to_json() + "\n"
    one = first.scored[1]
    for top, values in (("scores", one.scores), ("llrs", one.llrs)):
        lines = [line.split("\t") for line in (tmp_path / top / "b" / "eval.txt").read_text().splitlines()]
        assert [line[:2] for line in lines[7:9]] == [["m000", "t7"], ["m001", "t0"]]
        assert [float(score) for _, _, score in lines] == values.tolist()


def test_a_moved_folder_gives_back_the_same_results(tmp_path):
    results = make_results(sweeps=[{"ubm.components": 8}, {"ubm.components": 16}], seeds=(3, 4), by=["gender"])
    write_run(results, tmp_path / "run")
    assert (tmp_path / "run/llrs/vq-ubm/ubm.components=16/seed=4/eval.txt").is_file()
    stored = read_run((tmp_path / "run").rename(tmp_path / "moved [1]*"))
    assert stored.to_json() == results.to_json()
    assert evaluate(stored.scored, stored.cost, by=["gender"], resamples=100).to_json() == results.to_json()


def test_awkward_ids_and_columns_come_back_as_they_were(tmp_path):
    ids = pl.Series(["007", "1e5", "NA", '"q', "a\tb\nc", " x ", "", "#é", "\ufeffz"][::-1])
    index = np.arange(len(ids), dtype=np.int32)
    columns = pl.DataFrame({"id": ids, "label": [None, ""] + ["x"] * 7, "speaker": ids})
    trials = Trials(
        Side(ids, index, columns),
        Side(ids.reverse(), index),
        (index % 2).astype(np.int8),
        columns,
    )
    scored = make_scored("s", "c", trials).changed(scores=np.array([1e-300, 1 / 3, -0.0, 1e22, 5, 6, 7, 8, 9]))
    write_run(evaluated(scored), tmp_path)
    (stored,) = read_run(tmp_path).scored
    assert stored.scores.tolist() == scored.scores.tolist()
    assert stored.trials.digest == trials.digest
    assert stored.trials.columns.equals(columns)
    assert stored.trials.models.columns.equals(columns)
    assert stored.trials.models.speakers.to_list() == ids.to_list()
    assert stored.trials.tests.speakers.is_null().all()


def test_trials_without_ids_come_back(tmp_path):
    write_run(evaluated(make_scored("s", "", Trials.anonymous(np.arange(6) < 2))), tmp_path)
    assert read_run(tmp_path).scored[0].trials.labels.tolist() == [True] * 2 + [False] * 4


def test_names_stay_inside_and_never_collide(tmp_path):
    trials, names = make_trials(3, 2), ["../x", "__/x", "/x", "..", "GMM", "gmm", "x" * 300, "x" * 301]
    scored = [make_scored(name, name, trials, noise=number) for number, name in enumerate(names)]
    write_run(evaluated(*scored), tmp_path / "a" / "run")
    assert all(name.startswith("a/run/") for name in contents(tmp_path))
    assert len({name.casefold() for name in contents(tmp_path / "a/run/scores")}) == len(names)
    stored = read_run(tmp_path / "a" / "run").scored
    assert [(one.system, one.scores[0]) for one in stored] == [(one.system, one.scores[0]) for one in scored]


def test_a_different_run_moves_aside_whole_and_users_files_stay(first, second, tmp_path, caplog):
    write_run(first, tmp_path)
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/det-eval.png").write_text("of the first run")
    before = contents(tmp_path)
    theirs = ["notes.txt", "scores/a/mine.txt", "plots/sketch.png"]
    for name in theirs:
        (tmp_path / name).write_text("mine")
    write_run(second, tmp_path)
    assert contents(tmp_path / "earlier/1") == before
    assert all((tmp_path / name).read_text() == "mine" for name in theirs)
    assert not (tmp_path / "llrs/a").exists()
    assert str(tmp_path / "earlier/1") in caplog.text
    write_run(first, tmp_path)
    assert read_run(tmp_path / "earlier/2").to_json() == second.to_json()


def test_identical_results_need_no_copy(first, tmp_path, caplog):
    write_run(first, tmp_path)
    names = set(contents(tmp_path))
    write_run(first.model_copy(update={"provenance": {"machine": "another"}}), tmp_path)
    assert set(contents(tmp_path)) == names
    assert read_run(tmp_path).provenance == {"machine": "another"}
    assert not caplog.text


@pytest.mark.parametrize("name", ["report.html", "scores/a/eval.txt", "files.json"])
def test_an_edited_file_is_kept(first, tmp_path, name):
    write_run(first, tmp_path)
    before = contents(tmp_path)
    (tmp_path / name).write_text("edited")
    write_run(first, tmp_path)
    assert (tmp_path / "earlier/1" / name).read_text() == "edited"
    assert before.items() <= contents(tmp_path).items()


def test_other_things_in_the_way_are_kept(first, tmp_path):
    out, elsewhere = tmp_path / "run", tmp_path / "elsewhere"
    (out / "report.html").mkdir(parents=True)
    elsewhere.mkdir()
    (out / "llrs").symlink_to(elsewhere)
    for name in ("scores", "earlier", "report.html/inner"):
        (out / name).write_text(name)
    write_run(first, out)
    assert contents(out / "earlier_/1") == {"scores": b"scores", "report.html/inner": b"report.html/inner"}
    assert (out / "earlier_/1/llrs").readlink() == elsewhere
    assert not contents(elsewhere)
    assert len(read_run(out).scored) == 2


def test_check_out(tmp_path):
    check_out(tmp_path / "new" / "run")
    assert not any(tmp_path.iterdir())
    (tmp_path / "results.json").write_text('{"accuracy": 1}')
    for out, cause in (
        (tmp_path, "not a results file of evalkit"),
        (tmp_path / "results.json" / "run", "is not a folder"),
        (tmp_path / ("x" * 300), "too long"),
    ):
        with pytest.raises(InputError, match=cause):
            check_out(out)


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_loses_nothing(tmp_path, monkeypatch):
    first, second = (evaluated(make_scored(name, "c", make_trials(3, 2))) for name in "ab")
    monkeypatch.setattr("evalkit.report.page.page", lambda results: results.rows[0].system)
    write_run(first, tmp_path / "first")
    write_run(second, tmp_path / "second")
    old, new = contents(tmp_path / "first"), contents(tmp_path / "second")
    for fatal in count():
        out, steps = shutil.copytree(tmp_path / "first", tmp_path / str(fatal)), count()

        def mortal(real, steps=steps, fatal=fatal):
            """From the fatal step on nothing changes on disk, so that no clean-up helps, as after kill -9."""

            def call(*arguments, **options):
                if next(steps) >= fatal:
                    raise Killed
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("rename", "mkdir", "rmdir", "unlink"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                write_run(second, out)
                break
            except Killed:
                pass
        assert set(old.values()) <= set(contents(out).values())
        if (out / "results.json").exists():
            assert read_run(out).to_json() in (first.to_json(), second.to_json())
        else:
            with pytest.raises(InputError, match="stopped while it wrote"):
                read_run(out)
        write_run(second, out)
        assert contents(out) == new | {f"earlier/1/{name}": content for name, content in old.items()}
    assert fatal > 2 * len(new)


def test_a_failed_write_changes_nothing(first, tmp_path):
    """A limit on file size fails real writes part of the way through, as a full disk does."""
    write_run(first, tmp_path / "out")
    write_run(make_results(resamples=0), tmp_path / "large")
    before = contents(tmp_path / "out")
    script = (
        "import resource; from pathlib import Path; from evalkit.report import read_run, write_run\n"
        "results = read_run(Path('large')); resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "try: write_run(results, Path('out'))\n"
        "except OSError as error: print(error.errno)"
    )
    child = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert child.stdout.strip() == str(errno.EFBIG), child.stderr
    assert contents(tmp_path / "out") == before


def test_two_writers_both_keep_their_results(first, second, tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_run, (first, second), (tmp_path, tmp_path)))
    stored = {read_run(folder).to_json() for folder in (tmp_path, tmp_path / "earlier/1")}
    assert stored == {first.to_json(), second.to_json()}


def test_a_newer_format_is_neither_read_nor_replaced(first, tmp_path):
    (tmp_path / "results.json").write_text('{"format": 2}')
    for attempt in (lambda: read_run(tmp_path), lambda: write_run(first, tmp_path)):
        with pytest.raises(InputError, match=r"format 2.*Upgrade"):
            attempt()
    assert contents(tmp_path) == {"results.json": b'{"format": 2}'}


def test_damage_is_named(first, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        read_run(tmp_path)
    write_run(first, tmp_path)
    path = tmp_path / "scores/b/eval.txt"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match=r"b/eval.txt: changed since"):
        read_run(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match=r"b/eval.txt: .* missing"):
        read_run(tmp_path)
    assert read_run(tmp_path, scores=False).rows == first.rows


def test_a_folders_list_of_files_cannot_lead_out_of_it(first, second, tmp_path):
    out = tmp_path / "run"
    write_run(first, out)
    (tmp_path / "other.txt").write_text("mine")
    index = json.loads((out / "files.json").read_text())
    index["scored"][0]["scores"], index["digests"]["../other.txt"] = "../other.txt", ""
    (out / "files.json").write_text(json.dumps(index))
    for attempt in (lambda: read_run(out), lambda: write_run(second, out)):
        with pytest.raises(InputError, match="outside it"):
            attempt()
    assert (tmp_path / "other.txt").read_text() == "mine"


def test_a_folder_of_format_1_opens():
    """Never regenerate the fixture: it stands for the run folders that users have kept."""
    stored = read_run(FIXTURE)
    # Targets 1 and 3 against non-targets 0 and 2, and then targets 2 and 3 against 0 and 1.
    assert [row.metrics["eer"] for row in stored.rows if not row.group] == [0.5, 0]
    assert stored.scored[0].scores.tolist() == [1, 0, 2, 3]
    assert stored.scored[1].llrs.tolist() == [1, -3, -1, 3]
    assert stored.scored[0].trials.models.speakers.to_list() == ["007", "008"]
    again = evaluate(stored.scored, stored.cost, by=["gender"], resamples=0)
    for row, stored_row in zip(again.rows, stored.rows, strict=True):
        assert {name: row.metrics[name] for name in stored_row.metrics} == pytest.approx(stored_row.metrics)
