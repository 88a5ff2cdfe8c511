"""Nothing is lost, and nothing changes, when a run is killed, the disk fills or the cache is damaged or shared."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

from evalkit.engine.cache import Cache

SETTINGS = {"ubm.components": 8, "normalizer": "t-norm"}
# The tests wait for a step's line, which a quick step would not print.
WITH_EVERY_STEP = "from evalkit.cli import main, progress; progress.QUICK_SECONDS = 0; main()"


def start(protocol, folder, *more, **options):
    arguments = ["run", protocol, "-s", "gmm-ubm", "--out", folder / "out", "--cache", folder / "cache", *more]
    command = [sys.executable, "-c", WITH_EVERY_STEP, *map(str, arguments), "--resamples", "0"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def wait_for(process, text):
    assert any(text in line for line in process.stderr)


def score_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("out/scores/*/*.txt")}


@pytest.mark.parametrize("damage", ["flip", "cut", "empty"])
def test_damaged_entries_are_found_and_recomputed(tiny, damage):
    expected = tiny.scores(settings=SETTINGS)
    for path in (Path(file.path) for file in Cache(tiny.cache).files()):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes({"flip": data, "cut": data[:-5], "empty": b""}[damage])
    assert np.array_equal(tiny.scores(settings=SETTINGS), expected)
    assert "features" in tiny.steps


@pytest.mark.parametrize("moment", ["training gmm", "scorer models", "cohort scores"])
def test_deleting_the_cache_during_a_run_loses_only_time(tiny, tmp_path, moment):
    expected, left = tiny.scores(settings=SETTINGS, cache=tmp_path / "other"), [tiny.cache]

    def progress(label, total):
        if moment in label and left:
            shutil.rmtree(left.pop())
        return nullcontext(lambda: None)

    assert np.array_equal(tiny.scores(settings=SETTINGS, progress=progress), expected)
    assert not left


def test_training_goes_on_from_its_last_finished_iteration(tiny, tmp_path):
    tasks = []

    def progress(label, total):
        def advance():
            if "training" in label and next(countdown, None) is None:
                raise KeyboardInterrupt

        tasks.extend([total] * ("training" in label))
        return nullcontext(advance)

    countdown = iter(range(11))  # the start, and ten of the 15 iterations of one batch
    with pytest.raises(KeyboardInterrupt):
        tiny.run(progress=progress)
    countdown = iter(range(100))
    assert np.array_equal(tiny.scores(progress=progress), tiny.scores(cache=tmp_path / "other"))
    assert tasks == [16, 6]


def test_pruning_spares_what_a_run_is_using(tiny, caplog):
    tiny.run("vq-ubm")
    for path in (Path(file.path) for file in Cache(tiny.cache).files()):
        os.utime(path, (0, 0))
    freed = []

    @contextmanager
    def progress(label, total):
        freed.append(Cache(tiny.cache).prune() if label != "hashing files" else 0)
        yield lambda: None

    tiny.run(progress=progress)
    assert sum(freed) > 0
    assert "computing it again" not in caplog.text


def test_pruning_takes_the_least_recently_used_and_only_its_own_files(tmp_path, cli):
    cache = Cache(tmp_path / "cache")
    entries = [cache.entry("models", f"{number:032}") for number in range(3)]
    for age, entry in enumerate(entries):
        entry.write({"values": np.zeros(100_000)})
        os.utime(entry.path, (1000 - age, 1000 - age))
    (foreign := entries[0].path.with_name("mine.evalkit")).write_text("mine")
    assert "2.4 MB" in cli("cache", "--cache", cache.folder).out
    assert "Freed 1.6 MB" in cli("cache", "--cache", cache.folder, "--keep", "1MB").out
    assert [entry.path.exists() for entry in entries] == [True, False, False]
    assert "is empty" in cli("cache", "--cache", cache.folder, "--prune").out
    assert foreign.read_text() == "mine"
    assert cli("cache", "--keep", "20").status == 2


def test_two_runs_share_a_cache(tiny, tmp_path, caplog):
    expected = tiny.scores(settings=SETTINGS, cache=tmp_path / "other")
    with ThreadPoolExecutor(2) as pool:
        for scores in pool.map(lambda _: tiny.scores(settings=SETTINGS), range(2)):
            assert np.array_equal(scores, expected)
    assert "computing it again" not in caplog.text


def test_a_run_that_will_not_fit_says_so_early(tiny, monkeypatch):
    usage = shutil.disk_usage(tiny.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=100_000))
    with pytest.raises(OSError, match=r"the features will take about .* GB more") as caught:
        tiny.run(jobs=1)
    assert caught.value.errno == errno.ENOSPC


def test_kills_interrupts_and_a_full_disk_are_followed_by_the_same_bytes(demo_protocol, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    with start(demo_protocol, whole) as process:
        assert process.wait() == 0

    def tiny_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with start(demo_protocol, broken, preexec_fn=tiny_disk) as process:
        assert process.wait() == 1
        assert "Finished steps are kept" in (message := process.stderr.read())
        assert "Traceback" not in message
    with start(demo_protocol, broken) as process:
        wait_for(process, "features")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert "Traceback" not in process.stderr.read()
    for step, delay in [("training", 0.02), ("scoring eval", 0), ("scoring eval", 0.3)]:
        with start(demo_protocol, broken) as process:
            wait_for(process, step) if delay != 0.3 else time.sleep(1)
            time.sleep(delay)
            process.kill()
    with start(demo_protocol, broken) as process:
        assert process.wait() == 0
    assert score_files(broken) == score_files(whole) != {}
