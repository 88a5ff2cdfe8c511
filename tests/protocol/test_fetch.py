import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evalkit.protocol import load_protocol
from evalkit.protocol.fetch import declared_downloads, fetch, fetched_folder

PROTOCOL = 'sample_rate = 8000\n[corpora.tiny]\nformat = "table"\n[conditions.all]\ntrials = "{tiny}/trials.txt"\n'


def tar(files, **details):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            for key, value in details.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


ARCHIVES = {
    "one.tar.gz": tar({"recordings.tsv": b"id\tpath\na\tx/a.wav\nb\tx/b.wav\n", "x/a.wav": b"A"}),
    "two.tar.gz": tar({"./trials.txt": b"a b target\n", "x/b.wav": b"B"}),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files` on the loopback address. `declare` writes tiny.toml and its downloads."""
    monkeypatch.setenv("EVALKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            local.asked.append(name := self.path[1:])
            content = local.files.get(name, b"")
            self.send_response(200 if name in local.files else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    def declare(files):
        local.files, local.asked = dict(files), []
        (tmp_path / "tiny.toml").write_text(PROTOCOL)
        (tmp_path / "downloads").mkdir()
        (tmp_path / "downloads/tiny.toml").write_text(
            "".join(
                f'[[corpora.tiny.archives]]\nurl = "http://127.0.0.1:{local.server_port}/{name}"\n'
                f'sha256 = "{hashlib.sha256(content).hexdigest()}"\n'
                for name, content in files.items()
            )
        )

    with HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.declare = declare
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        yield local
        local.shutdown()


def test_a_fetched_corpus_is_found_and_not_fetched_twice(cli, server, tmp_path):
    server.declare(ARCHIVES)
    first, second = cli("fetch", "tiny.toml"), cli("fetch", "tiny.toml")
    assert (first.status, second.status, server.asked) == (0, 0, list(ARCHIVES))
    assert "Downloading two.tar.gz" in first.err and "already" in second.out
    assert load_protocol(tmp_path / "tiny.toml").sources([1])[0].path == str(tmp_path / "data/tiny/x/b.wav")
    assert [path.read_text() for path in sorted((tmp_path / "data").rglob("*.wav"))] == ["A", "B"]
    assert [path.name for path in (tmp_path / "data").iterdir() if path.is_dir()] == ["tiny"]


def test_progress_ends_at_each_archives_size(server, tmp_path):
    server.declare(ARCHIVES)
    seen = {}
    fetch("tiny", declared_downloads(tmp_path / "tiny.toml")["tiny"], lambda name, *sizes: seen.update({name: sizes}))
    assert seen == {name: (len(content), len(content)) for name, content in ARCHIVES.items()}


@pytest.mark.parametrize(("served", "cause"), [({"two.tar.gz": b"other"}, "wrong checksum"), ({}, "404")])
def test_a_failure_leaves_no_corpus_and_keeps_finished_archives(cli, server, served, cause):
    server.declare(ARCHIVES)
    server.files = {"one.tar.gz": ARCHIVES["one.tar.gz"], **served}
    failed = cli("fetch", "tiny.toml")
    assert failed.status == 2 and cause in failed.err and not fetched_folder("tiny").exists()
    server.files = ARCHIVES
    assert cli("fetch", "tiny.toml").status == 0
    assert server.asked == ["one.tar.gz", "two.tar.gz", "two.tar.gz"]


@pytest.mark.parametrize("kind", ["parent", "link", "not tar"])
def test_nothing_is_unpacked_outside_the_folder(cli, server, tmp_path, kind):
    contents = {
        "parent": tar({"../../escaped": b"x"}),
        "link": tar({"escaped": b""}, type=tarfile.SYMTYPE, linkname=str(tmp_path)),
        "not tar": b"<html>",
    }
    server.declare({"bad.tar.gz": contents[kind]})
    assert cli("fetch", "tiny.toml").status == 2
    assert not list(tmp_path.rglob("escaped")) and not fetched_folder("tiny").exists()


def test_an_absolute_name_is_unpacked_inside_the_folder(cli, server, tmp_path):
    outside = tmp_path / "escaped"
    server.declare({"odd.tar.gz": tar({str(outside): b"x"})})
    assert cli("fetch", "tiny.toml").status == 0
    assert not outside.exists() and len(list(fetched_folder("tiny").rglob("escaped"))) == 1


def test_librispeech_declares_its_four_subsets():
    names = [archive.name for archive in declared_downloads("librispeech")["librispeech"].archives]
    assert names == [f"{part}-{kind}.tar.gz" for part in ("dev", "test") for kind in ("clean", "other")]


def test_a_protocol_with_nothing_to_fetch(cli):
    refused = cli("fetch", "nist-sre02")
    assert refused.status == 2 and "--data" in refused.err
