import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from evalkit.cli import main
from evalkit.components.registry import installed
from evalkit.demo import make_corpus
from tests.tiny import Tiny

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech and sample files beside the checkout."""
    if not SHARED.is_dir():
        reason = "../shared, with the real speech and sample files, is absent"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests out of the user's cache."""
    os.environ["EVALKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def demo_protocol(tmp_path_factory):
    """The demo corpus. Tests share it, and must not change it."""
    return make_corpus(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def tiny(tmp_path):
    """A corpus of a few synthetic recordings that a test may change, with a cache of its own."""
    return Tiny(tmp_path / "tiny")


@pytest.fixture
def registry():
    """A registry that forgets what the test adds to it."""
    installed.cache_clear()
    yield installed()
    installed.cache_clear()


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, on 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
