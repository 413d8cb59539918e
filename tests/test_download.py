"""Downloads, from a server on loopback."""

import functools
import hashlib
import http.server
import threading
import zipfile

import pytest

from d2l_nmt.data.download import CORPORA, Remote

TEXT = b"oui\tyes\n"
SHA256 = hashlib.sha256(TEXT).hexdigest()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    (tmp_path / "plain.txt").write_bytes(TEXT)
    (tmp_path / "other.txt").write_bytes(b"something else")
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data/inner.txt", TEXT)
    monkeypatch.setenv("D2L_NMT_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def offer(name, member=None):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(CORPORA, "book", [Remote("pairs.txt", url, SHA256, member)])
            return tmp_path / "cache/book/pairs.txt"

        yield offer
        server.shutdown()


@pytest.mark.parametrize("source", [("plain.txt",), ("data.zip", "data/inner.txt")])
def test_a_file_is_fetched_once(cli, serve, source):
    path = serve(*source)
    assert cli("download", "book")[:2] == (0, f"{path}\n") and path.read_bytes() == TEXT
    serve("missing")
    assert cli("download", "book") == (0, f"{path}\n", "")


@pytest.mark.parametrize("source", [("missing",), ("other.txt",), ("data.zip", "absent")])
def test_a_failure_says_how_to_do_it_by_hand(refused, serve, source):
    path = serve(*source)
    message = refused("download", "book")
    assert "By hand: get http://127.0.0.1" in message and str(path) in message
    assert not list(path.parent.iterdir())
