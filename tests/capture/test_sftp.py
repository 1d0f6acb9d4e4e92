import os
import random
import socket
import subprocess
import threading
import tracemalloc
from contextlib import closing, suppress

import paramiko
import pytest

from recon.capture import sftp as transport
from recon.capture.sftp import SftpFolder
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.source import Login
from tests.servers import HOST, PASSWORD, free_port, make_key, program, public_key


@pytest.fixture
def connect(sftp, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    opened = []

    def folder(origin=sftp.origin, **settings):
        opened.append(SftpFolder(origin, Login(**sftp.settings | settings), tmp_path))
        return opened[-1]

    yield folder
    for each in opened:
        each.close()


def base(sftp):
    return f"{sftp.folder}/".removeprefix("/")


def names(folder, sftp, prefix="", depth=0):
    return [file.path.removeprefix(base(sftp)) for file in folder.list(base(sftp) + prefix, depth)]


def known(sftp, key):
    return f"[{HOST}]:{sftp.port} {public_key(sftp.keys / key)}\n"


def test_a_listing_keeps_to_its_prefix_and_depth(sftp, connect):
    for name in ("1201 账单.csv", "1202.csv", "1201/a.csv", "1201/late/b.csv"):
        sftp.put(name, b"x")
    folder = connect()
    assert names(folder, sftp, "1201") == ["1201 账单.csv"]
    assert names(folder, sftp, "1201", 1) == ["1201 账单.csv", "1201/a.csv"]
    assert names(folder, sftp, "1201/", None) == ["1201/a.csv", "1201/late/b.csv"]
    assert names(folder, sftp, "absent/") == names(folder, sftp, "1202.csv/") == []


def test_links_are_followed_but_not_in_circles(sftp, connect):
    sftp.put("day/bill.csv", b"12345")
    for name, target in {"latest": "day/bill.csv", "broken": "gone", "circle": "."}.items():
        (sftp.folder / name).symlink_to(target)
    assert [file.size_bytes for file in connect().list(base(sftp), None)] == [5, 5]
    assert names(connect(), sftp, "circle", 1) == ["circle/latest"]


def test_a_tilde_is_the_login_folder(sftp, connect, tmp_path):
    os.utime(sftp.put("bill.csv", b""), (1, 1_796_000_000))
    [file] = connect().list(f"~/{sftp.folder.name}/", 0)
    assert (file.path, file.written_ns) == (f"~/{sftp.folder.name}/bill.csv", 1_796_000_000 * 10**9)
    connect().download(file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b""


def test_a_large_file_arrives_whole_in_little_memory(sftp, connect, tmp_path):
    sftp.put("bill", content := random.Random(1).randbytes(48_000_001))
    [file] = (folder := connect()).list(base(sftp), 0)
    tracemalloc.start()
    folder.download(file, tmp_path / "copy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (tmp_path / "copy").read_bytes() == content
    assert peak < len(content) / 2


@pytest.mark.parametrize(
    "now", [b"x" * 200_000, b"x", b"y" * 100_000, None], ids=["grown", "cut", "new", "gone"]
)
def test_a_file_that_changed_since_the_listing_has_not_arrived(sftp, connect, tmp_path, now):
    os.utime(path := sftp.put("bill", b"x" * 100_000), (1, 1))
    [file] = (folder := connect()).list(base(sftp), 0)
    path.unlink() if now is None else path.write_bytes(now)
    with pytest.raises(NotArrivedError, match=r"changed|no longer"):
        folder.download(file, tmp_path / "copy")
    assert len(folder.list(base(sftp), 0)) == (now is not None)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read every folder")
def test_a_folder_that_may_not_be_read_is_not_taken_for_empty(sftp, connect):
    (closed := sftp.put("closed/bill", b"x").parent).chmod(0)
    with pytest.raises(RefusedError, match="may not be read"):
        names(connect(), sftp, "closed/")
    closed.chmod(0o700)


def test_a_name_that_is_not_utf8_is_refused_with_its_cause(sftp, connect):
    sftp.put(os.fsdecode("账单".encode("gbk")), b"x")
    with pytest.raises(RefusedError, match="not UTF-8"):
        names(connect(), sftp)


def test_an_unknown_host_is_refused_until_the_user_adds_its_line(sftp, connect, tmp_path):
    sftp.put("bill", b"x")
    with pytest.raises(RefusedError, match=r"SHA256:.* is not in .*\.ssh/known_hosts") as refusal:
        names(connect(known_hosts=None), sftp)
    assert not (tmp_path / ".ssh").exists()
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh" / "known_hosts").write_text(str(refusal.value).rpartition(": ")[2])
    assert names(connect(known_hosts=None), sftp) == ["bill"]


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_any_one_of_the_servers_keys_will_do_also_under_a_hashed_name(sftp, connect, tmp_path, kind):
    sftp.put("bill", b"x")
    (tmp_path / "hosts").write_text(known(sftp, kind))
    subprocess.run([program("ssh-keygen"), "-H", "-f", tmp_path / "hosts"], check=True, capture_output=True)
    assert names(connect(known_hosts="hosts"), sftp) == ["bill"]


def test_an_old_key_and_lines_of_other_kinds_do_not_hide_the_right_one(sftp, connect, tmp_path):
    sftp.put("bill", b"x")
    old = known(sftp, "client")
    others = f"# bank\n\n@cert-authority {old}damaged ssh-rsa AAA\n|1|damaged {old.partition(' ')[2]}"
    (tmp_path / "hosts").write_text(others + old + known(sftp, "ed25519"))
    assert names(connect(known_hosts="hosts"), sftp) == ["bill"]


def test_a_changed_or_revoked_key_or_that_of_another_port_is_refused(sftp, connect, tmp_path):
    right = known(sftp, "ed25519")
    for lines, cause in {
        known(sftp, "client"): "is not the one in",
        f"{right}@revoked {right}": "revoked",
        right.replace(f":{sftp.port}", ":1"): "is not in",
    }.items():
        (tmp_path / "hosts").write_text(lines)
        with pytest.raises(RefusedError, match=cause):
            names(connect(known_hosts="hosts"), sftp)


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_a_key_works_with_its_passphrase_once_the_server_knows_it(sftp, connect, tmp_path, monkeypatch, kind):
    sftp.put("bill", b"x")
    key = make_key(tmp_path / "key", kind, PASSWORD)
    monkeypatch.setenv("PHRASE", "wrong")
    for variable in (None, "PHRASE"):
        with pytest.raises(UsageError, match="passphrase"):
            names(connect(key_file="key", login_password_env=variable), sftp)
    monkeypatch.setenv("PHRASE", PASSWORD)
    folder = connect(key_file="key", login_password_env="PHRASE")
    with pytest.raises(RefusedError, match="did not accept the key"):
        names(folder, sftp)
    with (sftp.keys / "authorized").open("a") as authorized:
        print(public_key(key), file=authorized)
    assert names(folder, sftp) == ["bill"]


class PasswordServer(paramiko.ServerInterface):
    """OpenSSH checks only the passwords of the machine's own accounts."""

    def check_auth_password(self, username, password):
        is_right = (username, password) == ("shop@acme", PASSWORD)
        return paramiko.AUTH_SUCCESSFUL if is_right else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class OneFile(paramiko.SFTPServerInterface):
    def list_folder(self, path):
        return [paramiko.SFTPAttributes.from_stat(os.lstat(__file__), "bill")]


def test_a_password_logs_in_and_a_wrong_one_is_not_repeated(sftp, connect, tmp_path, monkeypatch):
    def serve():
        for _ in range(2):
            server = paramiko.Transport(listener.accept()[0])
            server.add_server_key(paramiko.PKey.from_path(sftp.keys / "ed25519"))
            server.set_subsystem_handler("sftp", paramiko.SFTPServer, OneFile)
            server.start_server(server=PasswordServer())

    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        threading.Thread(target=serve, daemon=True).start()
        (tmp_path / "hosts").write_text(f"[{HOST}]:{port} {public_key(sftp.keys / 'ed25519')}")
        origin = f"sftp://shop%40acme@{HOST}:{port}"
        folder = connect(origin, known_hosts="hosts", key_file=None, login_password_env="WORD")
        monkeypatch.setenv("WORD", "mistyped")
        with pytest.raises(RefusedError, match="did not accept the password") as refusal:
            folder.list("", 0)
        assert "mistyped" not in str(refusal.value)
        monkeypatch.setenv("WORD", PASSWORD)
        assert [file.path for file in folder.list("", 0)] == ["bill"]


def test_a_server_that_is_down_or_silent_is_unreachable(connect, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server((HOST, 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            with pytest.raises(UnreachableError):
                connect(f"sftp://shop@{HOST}:{port}").list("", 0)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_line_that_breaks_in_a_download_is_unreachable_and_then_dialled_again(sftp, connect, tmp_path):
    def forward(source, sink, limit):
        with suppress(OSError):
            while limit > 0 and (block := source.recv(65536)):
                sink.sendall(block)
                limit -= len(block)
            sink.shutdown(socket.SHUT_RDWR)

    def relay():
        for limit in (300_000, 10**9):
            with listener.accept()[0] as near, socket.create_connection((HOST, sftp.port)) as far:
                threading.Thread(target=forward, args=(near, far, 10**9), daemon=True).start()
                forward(far, near, limit)

    sftp.put("bill", content := bytes(30_000_000))
    with closing(socket.create_server((HOST, 0))) as listener:
        threading.Thread(target=relay, daemon=True).start()
        ports = f":{sftp.port}", f":{listener.getsockname()[1]}"
        (tmp_path / "hosts").write_text(known(sftp, "ed25519").replace(*ports))
        [file] = (folder := connect(sftp.origin.replace(*ports), known_hosts="hosts")).list(base(sftp), 0)
        with pytest.raises(UnreachableError):
            folder.download(file, tmp_path / "copy")
        folder.download(file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == content


def test_a_login_that_is_not_fully_set_up_says_what_it_lacks(connect):
    with pytest.raises(UsageError, match="needs key_file or login_password_env"):
        connect(key_file=None).list("", 0)
    with pytest.raises(UsageError, match="cannot be read"):
        connect(key_file="absent").list("", 0)
    for origin in (f"sftp://shop:{PASSWORD}@{HOST}", f"sftp://{HOST}", f"sftp://shop:{PASSWORD}"):
        with pytest.raises(UsageError, match="sftp://user@host") as refusal:
            connect(origin)
        assert PASSWORD not in str(refusal.value)
