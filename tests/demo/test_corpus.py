import json

import pytest

from evalkit.demo import make_corpus
from evalkit.errors import InputError
from evalkit.protocol import load_protocol
from evalkit.protocol.inventory import take_inventory


@pytest.fixture(scope="module")
def protocol(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("demo"))


def test_it_is_sound_and_says_that_it_is_synthetic(protocol):
    loaded = load_protocol(protocol)
    assert take_inventory(loaded).problems == []
    assert "synthetic" in loaded.description and loaded.conditions["eval"].calibrate_on == "dev"


def test_errors_are_neither_none_nor_chance(cli, protocol):
    results = json.loads(cli("run", protocol, "-s", "gmm-ubm", "-s", "vq-ubm", "--json").out)["results"]
    assert len(results) == 4 and all(0.05 <= each["metrics"]["eer"] <= 0.2 for each in results)


def test_it_repeats_itself_and_replaces_no_other_file(protocol):
    def times():
        return {path: path.stat().st_mtime_ns for path in protocol.parent.rglob("*.*")}

    before = times()
    make_corpus(protocol.parent)
    with pytest.raises(InputError, match="Nothing was written"):
        make_corpus(protocol.parent, seed=1)
    assert times() == before
