"""The same plan on a real Dask scheduler with two worker processes on loopback."""

import os
import signal
from contextlib import nullcontext

import dask
import distributed
import numpy as np
import pytest

import evalkit
from evalkit import InputError
from evalkit.engine import keys
from tests.engine.test_plugins import SYSTEM, source

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_scores_are_the_threaded_runs_bytes_even_if_a_worker_is_killed(client, demo_protocol, tmp_path):
    def scores(cache, **options):
        systems, settings = ["gmm-ubm", "qut-fusion", "ivector-plda"], {"ubm.components": 16}
        results = evalkit.run(demo_protocol, systems, settings=settings, resamples=0, cache=tmp_path / cache, **options)
        return [one.scores.tobytes() for one in results.scored]

    victims = list(client.run(os.getpid).values())[:1]

    def progress(label, total):
        done = []

        def advance():
            done.append(label)
            if "training gmm" in label and len(done) == 20 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        return nullcontext(advance)

    assert scores("cluster", scheduler=client.scheduler.address, progress=progress) == scores("threads")
    assert not victims


def register_halved(base):
    @evalkit.register
    class Halved(base):
        name = "halved"

        def embed(self, frames):
            return super().embed(frames[::2])


def test_outside_plugins_work_on_workers(client, tiny, tmp_path, registry):
    (tmp_path / "mine.py").write_text(source())
    registry.load_file(tmp_path / "mine.py")

    register_halved(registry.entries["backend", "spread"].item)
    for system in (SYSTEM, SYSTEM | {"backend": "halved"}):
        assert np.array_equal(
            tiny.scores(system, {}, scheduler=client), tiny.scores(system, {}, cache=tmp_path / "own")
        )


def test_a_worker_with_other_versions_is_refused(client, tiny, monkeypatch):
    monkeypatch.setitem(keys.versions(), "numpy", "1.0")
    with pytest.raises(InputError, match=r"worker tcp://127.0.0.1:\d+ is refused: it has numpy 2.*this run has 1.0"):
        tiny.run(scheduler=client)


def test_a_scheduler_with_no_workers_is_named_and_not_waited_for_without_end(tiny, monkeypatch, caplog):
    monkeypatch.setattr("evalkit.engine.cluster.WORKER_WAIT_MINUTES", 0.005)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(InputError, match="no worker joined"),
    ):
        tiny.run(scheduler=empty.scheduler_address)
    assert "has no workers" in caplog.text


def test_a_task_that_kills_its_workers_gives_one_message(tiny, tmp_path, registry):
    (tmp_path / "mine.py").write_text("import os" + source(exponent="os._exit(1)"))
    registry.load_file(tmp_path / "mine.py")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(**options) as cluster,
        pytest.raises(evalkit.PluginError, match="a task killed every Dask worker"),
    ):
        tiny.run(SYSTEM, {}, scheduler=cluster.scheduler_address)
