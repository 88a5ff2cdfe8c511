"""Whatever decides a result is in its key. Each step is a process of its own, as a user's commands are."""

import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from tests.tiny import voices

PLUGIN = """
from pathlib import Path
import numpy as np
from evalkit.components import VectorBackend, hookimpl
{top}

class Mine(VectorBackend):
    name = "mine"
    {option}

    def embed(self, frames):
        return frames.std(axis=0) ** float({power})

@hookimpl
def register_backends():
    return [Mine]
"""
SYSTEM = 'features = {{ use = "mfcc", normalize = "none" }}\nscorer = "cosine"\nbackend = {{ use = "mine"{} }}'
ALL, NONE = "9 of 9 models and vectors", "0 of 9 models and vectors"


class Work:
    def __init__(self, tiny):
        self.tiny, self.folder, self.flags = tiny, tiny.folder.parent, []
        self.write("mine.toml", SYSTEM.format(""))

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(str(text))

    def plugin_file(self, power, top="", option=""):
        self.write("code/plugin.py", PLUGIN.format(top=top, power=power, option=option))
        self.flags = ["--plugin", "code/plugin.py"]

    def install(self, name, version="1.0", text="", requires=""):
        self.write(f"site-packages/{name}/__init__.py", text)
        requirement = f"Requires-Dist: {requires}\n" if requires else ""
        self.write(f"site-packages/{name}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n{requirement}")
        self.write(f"site-packages/{name}.dist-info/top_level.txt", name)
        if "hookimpl" in text:
            self.write(f"site-packages/{name}.dist-info/entry_points.txt", f"[evalkit]\n{name} = {name}\n")

    def command(self, *words):
        environment = {"PYTHONPATH": "site-packages", "PYTHONDONTWRITEBYTECODE": "1", "EVALKIT_CACHE": "cache"}
        command = [sys.executable, "-m", "evalkit", *map(str, words), *self.flags]
        return subprocess.run(command, cwd=self.folder, env=os.environ | environment, capture_output=True, text=True)

    def run(self, *words):
        """Afterwards, `said` has its standard error."""
        done = self.command("run", self.tiny.protocol, "-s", "mine.toml", "--out", "run", "--resamples", 0, *words)
        assert done.returncode == 0, done.stderr
        self.said = done.stderr
        return (self.folder / "run/scores/mine/eval.txt").read_text()

    def enroll(self):
        return self.command("enroll", "system", self.tiny.folder / "x1.wav", "--out", "speaker", "--replace")


@pytest.fixture
def work(tiny):
    return Work(tiny)


def helper_module(work):
    work.plugin_file("helper.POWER", top="import helper")
    work.write("code/helper.py", "from deeper import POWER")
    return lambda power: work.write("code/deeper.py", f"POWER = {power}")


def checkpoint_opened_in_a_method(work):
    work.plugin_file("np.loadtxt('power.txt')")
    return lambda power: work.write("power.txt", power)


def checkpoint_opened_on_import(work):
    work.plugin_file("POWER", top="POWER = Path('power.txt').read_text()")
    return lambda power: work.write("power.txt", power)


def file_in_a_folder_that_an_option_names(work):
    read = "safetensors.numpy.load_file(self.folder / 'inner/weights')['power'][0]"
    work.plugin_file(read, top="import safetensors.numpy", option="folder: Path")
    work.write("mine.toml", SYSTEM.format(', folder = "model"'))
    work.write("model/inner/weights", "")
    return lambda power: safetensors.numpy.save_file({"power": np.array([power])}, work.folder / "model/inner/weights")


def data_file_of_an_installed_plugin(work):
    read = "Path(__file__).with_name('power.txt').read_text()"
    work.install("plug", text=PLUGIN.format(top="", option="", power=read))
    return lambda power: work.write("site-packages/plug/power.txt", power)


def requirement_of_a_requirement(work):
    work.install("plug", text=PLUGIN.format(top="import middle", option="", power="middle.POWER"), requires="middle")
    work.install("middle", text="from bottom import POWER", requires="bottom")
    return lambda power: work.install("bottom", f"{power}.0", f"POWER = {power}")


@pytest.mark.parametrize(
    "arrange",
    [
        helper_module,
        checkpoint_opened_in_a_method,
        checkpoint_opened_on_import,
        file_in_a_folder_that_an_option_names,
        data_file_of_an_installed_plugin,
        requirement_of_a_requirement,
    ],
)
def test_a_changed_input_is_computed_again_and_its_export_is_refused(work, arrange):
    set_power = arrange(work)
    set_power(1)
    before = work.run()
    assert work.run() == before
    assert ALL in work.said
    assert work.command("export", work.tiny.protocol, "-s", "mine.toml", "--out", "system").returncode == 0
    assert work.enroll().returncode == 0

    set_power(2)
    after = work.run()
    assert NONE in work.said
    assert "9 of 9 feature matrices" in work.said
    assert after != before
    assert after == work.run("--cache", "empty")
    refusal = work.enroll()
    assert refusal.returncode == 2
    assert "export" in refusal.stderr


def test_a_file_that_compiled_code_opens_by_itself_gives_no_stale_score(work):
    work.plugin_file("safetensors.numpy.load_file('weights')['power'][0]", top="import safetensors.numpy")
    scores = []
    for power in (1, 2):
        safetensors.numpy.save_file({"power": np.array([power])}, work.folder / "weights")
        scores.append(work.run())
    assert scores[0] != scores[1]
    assert "is computed anew, since its plugin uses safetensors" in work.said


def test_a_plugins_own_version_counts_and_an_unrelated_package_does_not(work):
    plugin = PLUGIN.format(top="", option="", power=1)
    work.install("plug", text=plugin)
    work.run()
    work.install("torch", "9.9")
    work.install("other", text="from evalkit.components import hookimpl")
    work.run()
    assert ALL in work.said
    work.install("plug", "1.1", plugin)
    work.run()
    assert NONE in work.said
    assert "9 of 9 feature matrices" in work.said


@pytest.mark.parametrize("start", ["", "sh "])
def test_a_piped_commands_script_is_part_of_its_recordings_key(work, start):
    tiny, script = work.tiny, work.folder / "decode.sh"
    work.plugin_file(1)
    rows = [f"{name}\t{start}{script} {tiny.folder}/{name}.wav |\t{name[0]}\tbackground" for name in voices()]
    (tiny.folder / "recordings.tsv").write_text("\n".join(["id\tpath\tspeaker\tset", *rows]))
    work.write("decode.sh", '#!/bin/sh\ncat "$1"')
    script.chmod(0o755)
    before = work.run("--allow-commands")
    work.run("--allow-commands")
    assert ALL in work.said
    work.write("decode.sh", '#!/bin/sh\ncat "$(echo "$1" | sed s/x2.wav/y2.wav/)"')
    assert work.run("--allow-commands") != before
