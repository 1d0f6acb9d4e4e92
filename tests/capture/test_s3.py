import os
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from recon.capture import s3 as transport
from recon.capture.remote import Listed
from recon.capture.s3 import S3Folder
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.source import Login
from tests.servers import HOST, free_port


@pytest.fixture
def connect(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "ATTEMPTS", 1)
    opened = []

    def folder(url=s3.url, **settings):
        opened.append(S3Folder(url, Login(**s3.settings | settings), tmp_path))
        return opened[-1]

    yield folder
    for each in opened:
        each.close()


@contextmanager
def replying(status, body, length):
    class Reply(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer((HOST, 0), Reply) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"


def names(folder, prefix="", depth=0):
    return [file.path for file in folder.list(prefix, depth)]


def test_a_listing_keeps_to_its_prefix_and_depth_over_many_pages(s3, connect, monkeypatch):
    monkeypatch.setattr(transport, "PAGE_KEYS", 2)
    parts = [f"in/1201 账单+{n}.csv" for n in range(5)]
    for name in (*parts, "in/1202.csv", "in/1201/", "in/1201/a.csv", "in/1201/late/b.csv"):
        s3.put(name, b"x")
    folder = connect()
    assert names(folder, "in/1201") == parts
    assert names(folder, "in/1201", 1) == [*parts, "in/1201/a.csv"]
    assert names(folder, "in/1201/", None) == ["in/1201/a.csv", "in/1201/late/b.csv"]
    assert names(folder, "absent/") == []


def test_a_download_is_the_listed_object_or_has_not_arrived(s3, connect, tmp_path):
    s3.put("bill", content := b"0123456789" * 300_000)
    [file] = (folder := connect()).list("", 0)
    assert file.size_bytes == len(content)
    assert abs(file.written_ns - time.time_ns()) < 600 * 10**9
    folder.download(file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == content
    s3.put("bill", content[::-1])
    with pytest.raises(NotArrivedError, match="changed"):
        folder.download(file, tmp_path / "copy")
    s3.client.delete_object(Bucket=s3.bucket, Key="bill")
    with pytest.raises(NotArrivedError, match="changed"):
        folder.download(file, tmp_path / "copy")


def test_a_wrong_bucket_is_not_taken_for_an_empty_one(connect):
    with pytest.raises(RefusedError, match="NoSuchBucket"):
        names(connect("s3://mistyped"))


def test_credentials_come_from_the_environment_or_a_profile(s3, connect, monkeypatch):
    s3.put("bill", b"x")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(RefusedError, match="no AWS credentials"):
        names(connect())
    with pytest.raises(UsageError, match="bills"):
        names(connect(profile="bills"))
    profile = "[bills]\naws_access_key_id = testing\naws_secret_access_key = testing\n"
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(profile)
    assert names(connect(profile="bills")) == ["bill"]


@pytest.mark.parametrize(
    ("status", "code", "missing_bytes", "failure"),
    [
        (403, "AccessDenied", 0, RefusedError),
        (503, "SlowDown", 0, UnreachableError),
        (200, "", 10, UnreachableError),
    ],
)
def test_only_a_failure_that_may_pass_is_unreachable(connect, tmp_path, status, code, missing_bytes, failure):
    body = f"<Error><Code>{code}</Code></Error>".encode()
    with (
        replying(status, body, len(body) + missing_bytes) as url,
        pytest.raises(failure, match=f"bill.*{code}"),
    ):
        connect(endpoint_url=url).download(Listed("bill", 1, 1, '"tag"'), tmp_path / "copy")


def test_a_store_that_is_down_or_silent_is_unreachable(connect, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server((HOST, 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            with pytest.raises(UnreachableError):
                names(connect(endpoint_url=f"http://{HOST}:{port}"))
