"""The merchant's own endpoint, and any other address that takes a signed message."""

from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from math import inf
from secrets import token_hex
from typing import Any
from urllib.parse import quote, urlencode

from recon.channels import records
from recon.channels.http import Http, Reply, TryAgainError
from recon.channels.payments import Outcome
from recon.channels.records import Record
from recon.channels.webhooks import Signer
from recon.model.api import is_loopback
from recon.model.errors import RefusedError, UnreachableError

__all__ = ["Endpoint", "Record", "post_hook"]

NAME = "The merchant's endpoint"
REQUESTS_PER_SECOND = 50
_WORDS = ("error", "message", "detail")


class Endpoint:
    def __init__(
        self, url: str, secret_env: str, timeout_seconds: float, clock: Callable[[], datetime]
    ) -> None:
        self._url, self._clock = url.rstrip("/"), clock
        self._http = Http(NAME, timeout_seconds, inf if is_loopback(url) else REQUESTS_PER_SECOND)
        self._signer = Signer(self._http, secret_env)

    def close(self) -> None:
        self._http.close()

    def records(self, order_id: str) -> list[Record]:
        reply = self._get(f"records?{urlencode({'order_id': order_id}, quote_via=quote)}", 200)
        try:
            return records.read(reply.json(), order_id)
        except TryAgainError as fault:
            cause = fault.cause
        except ValueError as error:
            cause = self._http.quote(str(error))
        raise RefusedError(f"{NAME} sent records that cannot be read: {cause}")

    def send(self, key: str, body: dict[str, Any], signed_at: datetime) -> Outcome:
        """One request. However late it leaves, it grows stale as of `signed_at`."""
        request = self._signer.post(f"{self._url}/actions", key, signed_at, body)
        try:
            return self._http.once(request, self._outcome)
        except RefusedError as error:
            raise UnreachableError(str(error)) from None

    def find(self, key: str) -> Outcome | None:
        """None means "not so far": the request may still be on its way."""
        reply = self._get(f"actions/{quote(key, safe='')}", 200, 404)
        return self._outcome(reply) if reply.status == 200 else None

    def notify(self, key: str, event: dict[str, Any]) -> None:
        request = self._signer.post(f"{self._url}/events", key, self._clock(), event)
        self._http.once(request, lambda reply: _expect(self._http, reply, *range(200, 300)))

    def _get(self, path: str, *statuses: int) -> Reply:
        def ask() -> Reply:
            # An id of its own, so that a server which deduplicates never takes it for the action.
            request = self._signer.get(f"{self._url}/{path}", token_hex(16), self._clock())
            return self._http.once(request, lambda reply: _expect(self._http, reply, *statuses))

        with suppress(UnreachableError):  # The server may have just closed the kept connection.
            return ask()
        return ask()

    def _outcome(self, reply: Reply) -> Outcome:
        if reply.status in (409, 422):
            return Outcome("refused", detail=self._http.words(reply, *_WORDS) or f"HTTP {reply.status}")
        _expect(self._http, reply, *range(200, 300))
        return Outcome("done", self._http.words(reply, "reference") or None)


def post_hook(
    url: str,
    secret_env: str,
    timeout_seconds: float,
    clock: Callable[[], datetime],
    key: str,
    payload: dict[str, Any],
) -> None:
    """One request, which raises unless it gets a 2xx. The reply is not quoted, as it may repeat the URL."""
    with closing(Http("The webhook", timeout_seconds, inf)) as http:
        request = Signer(http, secret_env).post(url, key, clock(), payload)
        http.once(request, lambda reply: _expect(http, Reply(reply.status, {}, b""), *range(200, 300)))


def _expect(http: Http, reply: Reply, *statuses: int) -> Reply:
    if reply.status in statuses:
        return reply
    raise http.failure(reply, *_WORDS)
