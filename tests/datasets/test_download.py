import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from phasefit.datasets.download import fetch, file_name
from phasefit.errors import InputError

BODY = gzip.compress(b"1 2\n" * 1000, mtime=0)
CHECKSUM = "sha256:" + hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        if self.path == "/missing":
            self.send_error(404)
            return
        cut = self.path == "/cut" or (self.path == "/flaky" and len(self.server.seen) == 1)
        self.send_response(200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[:10] if cut else BODY)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "checksum", [CHECKSUM, CHECKSUM[7:].upper(), "md5:" + hashlib.md5(BODY).hexdigest()]
)
def test_a_file_is_fetched_once(server, tmp_path, checksum):
    for _ in range(2):
        assert fetch(f"{server.url}/g.gz", checksum, tmp_path / "g.gz").read_bytes() == BODY
    assert server.seen == ["/g.gz"]


def test_an_unverified_file_is_taken_as_it_comes_but_only_whole(server, tmp_path):
    assert fetch(f"{server.url}/g", "unverified", tmp_path / "g").read_bytes() == BODY
    with pytest.raises(InputError, match="cannot fetch"):
        fetch(f"{server.url}/cut", "unverified", tmp_path / "g")


def test_a_dropped_connection_is_tried_again(server, tmp_path):
    assert fetch(f"{server.url}/flaky", CHECKSUM, tmp_path / "g").read_bytes() == BODY


@pytest.mark.parametrize(
    ("address", "checksum", "message", "requests"),
    [
        ("/g", "0" * 64, f"has the checksum {CHECKSUM}", 1),
        ("/missing", CHECKSUM, "404", 1),
        ("/cut", CHECKSUM, "cannot fetch", 3),
        ("/g", "abc", "not a checksum", 0),
    ],
)
def test_a_failure_is_clear_and_leaves_what_was_there(
    server, tmp_path, address, checksum, message, requests
):
    (tmp_path / "g").write_text("earlier")
    with pytest.raises(InputError, match=message):
        fetch(server.url + address, checksum, tmp_path / "g")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    assert len(server.seen) == requests


def test_only_web_addresses_are_fetched(tmp_path):
    with pytest.raises(InputError, match="must start with http"):
        fetch((tmp_path / "g").as_uri(), CHECKSUM, tmp_path / "copy")


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/my%20g.txt.gz?x=1", "my g.txt.gz"), ("..%2F..%2Fg", "g"), ("..", "download")],
)
def test_a_file_name_is_never_a_path(path, name):
    assert file_name(f"http://127.0.0.1/{path}") == name
