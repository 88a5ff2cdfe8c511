import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from evalkit.engine.cache import LIMIT_VARIABLE, Cache
from evalkit.errors import InputError

COPIES = {
    "features": "mfcc",
    "augment": {"use": "channel", "copies": 12},
    "ubm": {"use": "gmm", "components": 4},
    "backend": "fisher",
    "transforms": ["length-norm"],
    "scorer": "cosine",
}


def old_entries(cache, count):
    entries = [cache.entry("models", f"{number:032}") for number in range(count)]
    for number, entry in enumerate(entries):
        entry.write({"values": np.zeros(1_000_000, np.uint8)})
        os.utime(entry.path, (number, number))
    return entries


def kinds(tiny):
    return {file.kind for file in Cache(tiny.cache).files()}


def with_free_space(monkeypatch, cache, room):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=room - cache.size()))


def test_a_run_prunes_to_a_fifth_of_the_room_on_the_disk(tiny, monkeypatch):
    entries = old_entries(cache := Cache(tiny.cache), 10)
    with_free_space(monkeypatch, cache, 20_000_000)
    tiny.run()
    assert 3e6 < cache.size() <= 4e6
    assert [entry.path.exists() for entry in entries] == [False] * 7 + [True] * 3


def test_a_run_larger_than_the_limit_keeps_all_that_it_used(tiny, monkeypatch):
    entries = old_entries(Cache(tiny.cache), 2)
    monkeypatch.setenv(LIMIT_VARIABLE, "1kB")
    tiny.run()
    tiny.run()
    assert tiny.steps == []
    assert not any(entry.path.exists() for entry in entries)


def test_the_limit_can_be_lifted_and_needs_a_unit(tiny, monkeypatch, cli):
    entries = old_entries(cache := Cache(tiny.cache), 3)
    with_free_space(monkeypatch, cache, 5_000_000)
    assert "prunes it to 1.0 MB" in cli("cache", "--cache", tiny.cache).out
    monkeypatch.setenv(LIMIT_VARIABLE, "None")
    tiny.run()
    assert all(entry.path.exists() for entry in entries)
    monkeypatch.setenv(LIMIT_VARIABLE, "20")
    with pytest.raises(InputError, match="EVALKIT_CACHE_LIMIT=20: give a size with its unit"):
        tiny.run()


def test_old_entries_make_way_on_a_full_disk(tiny, monkeypatch):
    entries = old_entries(cache := Cache(tiny.cache), 3)
    monkeypatch.setenv(LIMIT_VARIABLE, "none")
    with_free_space(monkeypatch, cache, 3_100_000)
    tiny.run(jobs=1)
    assert [entries[0].path.exists(), entries[2].path.exists()] == [False, True]


def test_bulky_frames_are_let_go_and_come_back_only_when_needed(tiny, tmp_path, caplog):
    expected = tiny.scores(COPIES, {})
    assert "features" not in kinds(tiny)
    assert np.array_equal(tiny.scores(COPIES, {}), expected)
    assert tiny.steps == []
    tiny.run(COPIES, {"normalizer": "s-norm"})
    assert "features" not in tiny.steps
    other = {"ubm.components": 3}
    assert np.array_equal(tiny.scores(COPIES, other), tiny.scores(COPIES, other, cache=tmp_path / "other"))
    assert "features" not in kinds(tiny)
    assert not caplog.text


def test_frames_stay_if_they_are_few_or_another_run_may_want_them(tiny):
    tiny.run()
    assert "features" in kinds(tiny)
    assert "frame-counts" not in kinds(tiny)
    with Cache(tiny.cache).in_use():
        tiny.run(COPIES, {})
    assert "frame-counts" not in kinds(tiny)


def test_a_warm_cache_may_be_read_only(tiny, tmp_path):
    as_user = ["setpriv", "--bounding-set=-dac_override,-fowner"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere, and setpriv is not here to stop that")

    def run(components, out):
        options = ["--set", f"ubm.components={components}", "--cache", tiny.cache, "--out", tmp_path / out]
        command = [*as_user, sys.executable, "-m", "evalkit", "run", tiny.protocol, "-s", "gmm-ubm", *options]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True)

    first = run(8, "first")
    subprocess.run(["chmod", "-R", "a-w", tiny.cache], check=True)
    try:
        warm, cold = run(8, "warm"), run(4, "cold")
    finally:
        subprocess.run(["chmod", "-R", "u+w", tiny.cache], check=True)
    assert (warm.returncode, warm.stdout) == (0, first.stdout)
    assert "18 of 18 scores" in warm.stderr
    assert cold.returncode == 2
    assert "is read-only, and lacks" in cold.stderr


def test_nothing_is_pruned_for_a_step_that_cannot_fit_anyway(tmp_path, monkeypatch):
    entries = old_entries(cache := Cache(tmp_path / "cache"), 3)
    with_free_space(monkeypatch, cache, 4_000_000)
    with pytest.raises(OSError, match="the features will take"):
        cache.require_room(5_000_000, "the features")
    assert all(entry.path.exists() for entry in entries)
