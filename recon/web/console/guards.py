"""What every reply of the console has: a signed session cookie, and headers that keep other sites out."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from starlette.datastructures import MutableHeaders
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recon.desk.logins import SESSION

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def is_plain(connection: HTTPConnection) -> bool:
    """Only a browser on this machine may do without TLS."""
    return connection.url.scheme == "http" and connection.url.hostname in ("127.0.0.1", "::1", "localhost")


def cookie_key(var: Path) -> str:
    """Shared by all the servers of a workspace. Losing it only signs everyone out."""
    path = var / "cache" / "cookie.key"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32).encode())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text()


class Guarded:
    def __init__(self, app: ASGIApp, key: str) -> None:
        seconds = int(SESSION.total_seconds())
        self._plain = SessionMiddleware(app, key, "recon", seconds)
        self._secure = SessionMiddleware(app, key, "__Host-recon", seconds, https_only=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        await (self._plain if is_plain(HTTPConnection(scope)) else self._secure)(scope, receive, with_headers)
