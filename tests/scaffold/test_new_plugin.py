import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from evalkit.scaffold import KINDS, Plugin
from tests.scaffold.environment import throwaway_environment

PLUGINS = {kind: Plugin(f"my-{kind}", kind) for kind in KINDS}
SYSTEMS = [plugin.name for plugin in PLUGINS.values() if plugin.ships == "system"]


@pytest.fixture(scope="module")
def shell(tmp_path_factory, demo_protocol):
    """Runs a command outside the checkout, with a new plugin of every kind installed: the backend as editable."""
    folder = tmp_path_factory.mktemp("author")
    variables = throwaway_environment(folder / "venv")
    (folder / "evalkit-demo").symlink_to(demo_protocol.parent)

    def run(command):
        done = subprocess.run(shlex.split(command), cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    for plugin in PLUGINS.values():
        plugin.write(folder / "plugins" / plugin.name)
    run("pip install " + " ".join(f"{'-e' * (kind == 'backend')} ./plugins/my-{kind}" for kind in KINDS))
    run.folder = folder
    return run


def results(done):
    return {row["system"]: row for row in json.loads(done.stdout)["results"] if row["condition"] == "eval"}


def test_each_package_passes_its_own_test(shell):
    assert f"{len(KINDS)} passed" in shell("pytest -q plugins").stdout


def test_each_kind_runs_beside_gmm_ubm_and_an_edit_reruns_only_its_steps(shell):
    command = PLUGINS["metric"].command + "".join(f" -s {name}" for name in SYSTEMS) + " --resamples 100 --json"
    found = results(shell(command))
    assert list(found) == ["gmm-ubm", *SYSTEMS]
    for row in found.values():
        assert row["intervals"]["eer"][1] < 0.45
        assert 0.55 < row["intervals"]["my-metric"][0] < row["metrics"]["my-metric"] < 1
    assert len({row["metrics"]["my-metric"] for row in found.values()}) == len(found)

    source = shell.folder / "plugins/my-backend/src/evalkit_my_backend/backend.py"
    source.write_text(source.read_text().replace("np.log(", "np.sqrt("))
    again = shell(command)
    counts = re.findall(r"(\d+) of (\d+) (\w+)", again.stderr.replace(",", ""))
    computed = {what: 1 - int(reused) / int(total) for reused, total, what in counts}
    chains = len(found) - 1  # the fuser's system has another's scores
    assert (computed["feature"], computed["scores"]) == (0, pytest.approx(1 / chains))
    changed = [name for name, row in results(again).items() if row["metrics"] != found[name]["metrics"]]
    assert changed == ["my-backend"]


def test_the_readers_protocol_gives_the_demos_own_result(shell):
    own = results(shell(f"{PLUGINS['reader'].command} --resamples 0 --json"))
    usual = results(shell("evalkit run evalkit-demo/protocol.toml -s gmm-ubm --resamples 0 --json"))
    assert own["gmm-ubm"]["metrics"]["eer"] == pytest.approx(usual["gmm-ubm"]["metrics"]["eer"])


@pytest.mark.parametrize("name", ["2cov", "class", "json", "Array", "vector-backend", "path", "l", "x_" * 15 + "yz"])
def test_awkward_names_give_sound_code(name, tmp_path, registry):
    for kind in KINDS:
        plugin = Plugin(name, kind)
        plugin.write(tmp_path / kind)
        project = tomllib.loads((tmp_path / kind / "pyproject.toml").read_text())["project"]
        assert project["entry-points"]["evalkit"] == {name: plugin.module}
        assert not any("evalkit" in dependency for dependency in project["dependencies"])
        registry.load_file(tmp_path / kind / "src" / plugin.module / f"{kind}.py")
        assert name in registry.names(kind)
        registry.entries.pop((kind, name))
    for arguments in (["check", "--extend-select", "E,F,W,I,B,UP,SIM,NPY"], ["format", "--diff"]):
        done = subprocess.run([sys.executable, "-m", "ruff", *arguments, tmp_path], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        *(([name], "cannot name a plugin") for name in ("", "a b", "../up", "a--b", "é", "12", "a\n", "x" * 33)),
        (["none"], "a value in system files"),
        (["map"], "the backend name 'map' is in use by evalkit-speaker"),
        (["GMM-UBM"], "the system name 'gmm-ubm' is in use"),
        (["voxceleb1-o", "--kind", "reader"], "the protocol name 'voxceleb1-o' is in use"),
        (["plugins"], "evalkit_plugins"),
        (["speaker"], "evalkit-speaker"),
        (["mine", "--kind", "normaliser"], "Did you mean 'normalizer'?"),
    ],
)
def test_bad_names_are_refused(cli, tmp_path, arguments, words):
    outcome = cli("new-plugin", *arguments, "--out", "new")
    assert outcome.status == 2
    assert words in outcome.err
    assert not (tmp_path / "new").exists()


def test_an_authors_file_is_never_replaced(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    outcome = cli("new-plugin", "mine", "--out", ".")
    assert outcome.status == 2
    assert "pyproject.toml" in outcome.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("pyproject.toml", "mine")]


def test_the_next_steps_name_a_path_that_pip_cannot_take_for_a_package(cli):
    assert "pip install -e ./mine pytest" in cli("new-plugin", "mine").out
    assert "pip install -e './a b' pytest" in cli("new-plugin", "mine", "--out", "a b").out


def test_the_help_names_every_kind(cli):
    text = cli("new-plugin", "--help").out
    assert all(kind in text for kind in KINDS)
