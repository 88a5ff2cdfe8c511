import json
import subprocess
import sys

from benchmarks.measure import ROOT
from benchmarks.stages import CHECKS

STAGES = ["frontend", "em", "top5", "min_cllr"]


def test_evalkit_and_the_numpy_baseline_agree(shared, tmp_path):
    command = [sys.executable, "-m", "benchmarks.compare", "--scale", "0.001", "--contender", "numpy"]
    command += ["--rival", shared / "numpy_rival.py", "--work", tmp_path, "--json", tmp_path / "figures.json"]
    done = subprocess.run([*command, *(f"--only={name}" for name in STAGES)], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "| Top-5 scoring |" in done.stdout
    results = json.loads((tmp_path / "figures.json").read_text())["results"]
    for stage in STAGES:
        differences = results[stage]["numpy"]["differences"]
        assert differences
        assert all(value <= CHECKS[name].tolerance for name, value in differences.items())


def test_whole_jobs_are_timed_against_another_install(tmp_path):
    command = [sys.executable, "-m", "benchmarks.jobs", "--scale", "0.01", "--earlier", sys.executable]
    done = subprocess.run([*command, "--only=kaldi", "--work", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| AS-norm from a Kaldi archive |" in done.stdout
