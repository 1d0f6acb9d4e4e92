"""One request and its reply, within limits of time and size."""

import logging
import re
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from time import monotonic
from typing import BinaryIO

import requests
import urllib3

from recon.model.api import is_loopback

MIN_BYTES_PER_SECOND = 16 << 10
_BLOCK_BYTES = 64 << 10
_THREAD = "recon-transfer"

# These log whole URLs, and a download URL is a secret.
URL_LOGGERS = ("urllib3.connection", "urllib3.connectionpool", "urllib3.response")
for _logger in URL_LOGGERS:
    logging.getLogger(_logger).addFilter(lambda record: record.threadName != _THREAD)


class BrokenError(Exception):
    """Says how a transfer failed. Unlike the errors of `requests`, it holds no URL and no header."""


class TooLargeError(Exception):
    pass


class Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        # Without any `auth`, an entry in ~/.netrc replaces the Authorization header.
        self.auth = lambda request: request

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Credentials never follow a redirect."""


class Transfer:
    """A socket's timeout starts anew with each byte, so a thread reads while the caller keeps time."""

    def __init__(self, session: Session, sink: BinaryIO, max_bytes: int, timeout_seconds: float) -> None:
        self._session, self._sink = session, sink
        self._max_bytes, self._timeout_seconds = max_bytes, timeout_seconds
        self._received_bytes = 0
        self._response: requests.Response | None = None
        self._outcome: Future[requests.Response] = Future()

    def run(self, request: requests.Request) -> requests.Response:
        """The body goes to the sink. Closing that ends a transfer which was given up."""
        deadline = monotonic() + self._timeout_seconds
        Thread(target=self._work, args=[request], name=_THREAD, daemon=True).start()
        while (seconds_left := deadline + self._received_bytes / MIN_BYTES_PER_SECOND - monotonic()) > 0:
            if wait([self._outcome], seconds_left).done:
                return self._outcome.result()
        if self._response is not None:
            with suppress(OSError, RuntimeError, ValueError):  # It has only just ended.
                self._response.raw.shutdown()
        raise BrokenError(self._too_slow())

    def _work(self, request: requests.Request) -> None:
        try:
            self._outcome.set_result(self._receive(request))
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            self._outcome.set_exception(BrokenError(self._describe(error)))
        except Exception as error:
            self._outcome.set_exception(error)

    def _receive(self, request: requests.Request) -> requests.Response:
        prepared = self._session.prepare_request(request)
        options = self._session.merge_environment_settings(prepared.url, {}, True, None, None)
        if is_loopback(request.url):  # Plain http must not leave the machine.
            options["proxies"] = {}
        with self._session.send(prepared, timeout=self._timeout_seconds, **options) as self._response:
            for block in self._response.iter_content(_BLOCK_BYTES):
                self._received_bytes += len(block)
                if self._received_bytes > self._max_bytes:
                    raise TooLargeError
                self._sink.write(block)
        return self._response

    def _describe(self, error: Exception) -> str:
        if isinstance(error, requests.Timeout) or "Read timed out" in str(error):
            return self._too_slow()
        if self._response is not None:
            return "the reply was cut or damaged"
        # Such as "[Errno 111] Connection refused" and "[SSL: ...] certificate verify failed".
        reason = re.search(r"\[(?:Errno|SSL)[^]]*\] ([A-Za-z :-]+)", str(error))
        return f"the connection failed: {reason[1].strip() if reason else type(error).__name__}"

    def _too_slow(self) -> str:
        return f"no whole reply came in time (timeout_seconds = {self._timeout_seconds:g})"
