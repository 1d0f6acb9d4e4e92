"""A folder on an SFTP server whose host key is known beforehand."""

import logging
import socket
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from paramiko.pkey import UnknownKeyType
from paramiko.sftp import CMD_DATA, CMD_READ, int64
from paramiko.ssh_exception import IncompatiblePeer

from recon.capture.remote import Listed
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.settings import secret
from recon.model.source import Login

TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 32 * 1024
# What may be under way at once, which sets the speed over a long distance.
_WINDOW_BYTES = 8 << 20

# Paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SftpFolder:
    def __init__(self, url: str, login: Login, root: Path) -> None:
        self._user, self._host, self._port = _address(url)
        self._url, self._login, self._root = url, login, root
        self._session: tuple[paramiko.Transport, paramiko.SFTPClient] | None = None

    def list(self, prefix: str, depth: int | None) -> list[Listed]:
        folder = prefix[: prefix.rfind("/") + 1]
        with self._client(folder) as client:
            return sorted(_walk(client, folder, prefix, depth), key=lambda file: file.path)

    def has_folder(self, folder: str) -> bool:
        with self._client(folder) as client, suppress(FileNotFoundError):
            return stat.S_ISDIR(client.stat(_on_server(folder)).st_mode or 0)
        return False

    def download(self, file: Listed, target: Path) -> None:
        with target.open("wb") as copy:
            copy.writelines(self._blocks(file))

    def close(self) -> None:
        if self._session:
            self._session[0].close()
            self._session = None

    def _blocks(self, file: Listed) -> Iterator[bytes]:
        """A generator, so that a full disk here is not taken for a failure of the server."""
        path = _on_server(file.path)
        with self._client(file.path) as client, client.open(path, "rb") as remote:
            left = file.size_bytes
            for block in _ReadAhead(remote).blocks(file.size_bytes):
                left -= len(block)
                yield block
            now = _listed(file.path, client.stat(path))
        if left or now != file:
            raise NotArrivedError(f"{self._url}/{file.path} changed while it was read")

    @contextmanager
    def _client(self, path: str) -> Iterator[paramiko.SFTPClient]:
        place = f"{self._url}/{path}"
        try:
            if not self._session or not self._session[0].is_active():
                self._session = self._connect()
            yield self._session[1]
        except FileNotFoundError as error:
            raise NotArrivedError(f"{place} is no longer there") from error
        except PermissionError as error:
            raise RefusedError(f"{place} may not be read by this login") from error
        except UnicodeDecodeError as error:
            self.close()
            raise RefusedError(f"{place} holds a name that is not UTF-8; rename that file") from error
        except IncompatiblePeer as error:
            raise RefusedError(f"{self._url} offers no algorithm that is still safe ({error})") from error
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            self.close()
            raise UnreachableError(f"{place} cannot be reached ({str(error) or 'no answer'})") from error

    def _connect(self) -> tuple[paramiko.Transport, paramiko.SFTPClient]:
        credential = self._credential()
        transport = paramiko.Transport(
            socket.create_connection((self._host, self._port), TIMEOUT_SECONDS),
            default_window_size=_WINDOW_BYTES,
        )
        try:
            self._verify_host(transport)
            self._log_in(transport, credential)
            channel = transport.open_session(timeout=TIMEOUT_SECONDS)
            channel.settimeout(TIMEOUT_SECONDS)
            channel.invoke_subsystem("sftp")
            return transport, paramiko.SFTPClient(channel)
        except BaseException:
            transport.close()
            raise

    def _credential(self) -> paramiko.PKey | str:
        password = secret(self._login.login_password_env) if self._login.login_password_env else None
        if self._login.key_file:
            return _private_key(self._file(self._login.key_file), password)
        if password:
            return password
        raise UsageError(f"{self._url} needs key_file or login_password_env")

    def _verify_host(self, transport: paramiko.Transport) -> None:
        file = self._file(self._login.known_hosts or "~/.ssh/known_hosts")
        name = self._host if self._port == 22 else f"[{self._host}]:{self._port}"
        known = _known_keys(file, name)
        # A server has several keys, and shows the first kind that we ask for.
        kinds = {key.get_name().replace("ssh-rsa", "rsa-sha2") for key in known}
        options = transport.get_security_options()
        options.key_types = sorted(options.key_types, key=lambda kind: not kind.startswith(tuple(kinds)))
        transport.start_client(timeout=TIMEOUT_SECONDS)
        if (shown := transport.get_remote_server_key()) not in known:
            found = f"is not the one in {file}" if known else f"is not in {file}, or is revoked there"
            raise RefusedError(
                f"the host key of {name}, {shown.fingerprint}, {found}. If the server's owner confirms that"
                f" fingerprint, add this line to the file: {name} {shown.get_name()} {shown.get_base64()}"
            )

    def _log_in(self, transport: paramiko.Transport, credential: paramiko.PKey | str) -> None:
        try:
            if isinstance(credential, str):
                transport.auth_password(self._user, credential)
            else:
                transport.auth_publickey(self._user, credential)
        except paramiko.AuthenticationException as error:
            # Paramiko raises the same for a server that fell silent or hung up.
            if any(sign in str(error) for sign in ("timeout", "transport shut down")):
                raise
        if not transport.is_authenticated():
            what = "password" if isinstance(credential, str) else "key"
            raise RefusedError(f"{self._url} did not accept the {what} as the login of {self._user}")

    def _file(self, name: str) -> Path:
        return self._root / Path(name).expanduser()


class _ReadAhead:
    """Keeps a window of requests under way.

    Paramiko's own prefetch has a thread for this, which prints a traceback when the line breaks,
    and holds the rest of the file in memory if the reader once catches up with it.
    """

    def __init__(self, remote: paramiko.SFTPFile) -> None:
        self._remote = remote
        self._client: Any = remote.sftp
        self._replies: dict[int, bytes] = {}

    def blocks(self, size_bytes: int) -> Iterator[bytes]:
        asked: deque[tuple[int, int, int]] = deque()
        for offset in range(0, size_bytes, _BLOCK_BYTES):
            length = min(_BLOCK_BYTES, size_bytes - offset)
            request = self._client._async_request(self, CMD_READ, self._remote.handle, int64(offset), length)
            asked.append((request, offset, length))
            if len(asked) * _BLOCK_BYTES >= _WINDOW_BYTES:
                yield self._take(*asked.popleft())
        while asked:
            yield self._take(*asked.popleft())

    def _take(self, request: int, offset: int, length: int) -> bytes:
        while request not in self._replies:
            self._client._read_response()
        block = self._replies.pop(request)
        if len(block) < length:  # A plain read gets the rest, or raises the server's error.
            self._remote.seek(offset + len(block))
            block += self._remote.read(length - len(block))
        return block

    def _async_response(self, kind: int, reply: paramiko.Message, request: int) -> None:
        """Paramiko calls this with each reply."""
        self._replies[request] = reply.get_binary() if kind == CMD_DATA else b""


def _address(url: str) -> tuple[str, str, int]:
    # The message must not repeat the URL, which may hold a password.
    wrong = UsageError("write an SFTP path as sftp://user@host:port/folder, with no password in it")
    try:
        parts = urlsplit(url)
        port = parts.port or 22
    except ValueError:
        raise wrong from None
    if not parts.username or not parts.hostname or parts.password is not None:
        raise wrong
    return unquote(parts.username), parts.hostname, port


def _private_key(file: Path, passphrase: str | None) -> paramiko.PKey:
    try:
        return paramiko.PKey.from_path(file, passphrase.encode() if passphrase else None)  # type: ignore[arg-type]
    except OSError as error:
        raise UsageError(f"key_file {file} cannot be read ({error.strerror})") from error
    except (ValueError, TypeError, paramiko.SSHException, UnknownKeyType):
        cause = "is no RSA, ECDSA or Ed25519 private key, or login_password_env does not give its passphrase"
        raise UsageError(f"key_file {file} {cause}") from None


def _known_keys(file: Path, name: str) -> list[paramiko.PKey]:
    """Paramiko's own reader fails on a line with a marker, and sees only one key of each kind."""
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"known_hosts {file} cannot be read ({error.strerror})") from error
    revoked = {word for line in lines if line.lstrip().startswith("@revoked") for word in line.split()}
    keys = []
    for line in lines:
        # As for ssh, a damaged line vouches for nobody and harms no other.
        with suppress(InvalidHostKey, paramiko.SSHException, ValueError, AssertionError):
            entry = HostKeyEntry.from_line(" ".join(line.split()))
            if entry and entry.key and any(_is_name(host, name) for host in entry.hostnames):
                keys.append(entry.key)
    return [key for key in keys if key.get_base64() not in revoked]


def _is_name(written: str, name: str) -> bool:
    if written.startswith("|1|"):
        return paramiko.HostKeys.hash_host(name, written) == written
    return written.lower() == name


def _walk(client: paramiko.SFTPClient, folder: str, prefix: str, depth: int | None) -> Iterator[Listed]:
    try:
        children = client.listdir_attr(_on_server(folder))
    except FileNotFoundError:
        return
    for child in children:
        if not (path := folder + child.filename).startswith(prefix):
            continue
        is_link = stat.S_ISLNK(child.st_mode or 0)
        try:
            found = client.stat(_on_server(path)) if is_link else child
        except FileNotFoundError:
            continue
        if not stat.S_ISDIR(found.st_mode or 0):
            yield _listed(path, found)
        # Links can form a circle, which only a depth ends.
        elif depth or (depth is None and not is_link):
            yield from _walk(client, f"{path}/", prefix, depth and depth - 1)


def _listed(path: str, found: paramiko.SFTPAttributes) -> Listed:
    return Listed(path, found.st_size or 0, int(found.st_mtime or 0) * 10**9)


def _on_server(path: str) -> str:
    return f".{path[1:]}" if path.startswith("~/") else f"/{path}"
