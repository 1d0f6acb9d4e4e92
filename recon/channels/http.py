"""Calls to one API: paced, retried a few times, and with no secret in what is reported."""

import random
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from threading import Lock
from time import monotonic, sleep
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, urlsplit

from requests import Request
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from recon.channels import documents
from recon.channels.transfer import BrokenError, Session, TooLargeError, Transfer
from recon.model.errors import ReconError, RefusedError, UnreachableError, UsageError
from recon.model.settings import secret

ATTEMPTS = 4
BACKOFF_SECONDS = 0.5
THROTTLED_BACKOFF_SECONDS = 2.0
MAX_WAIT_SECONDS = 60
MAX_REPLY_BYTES = 32 << 20
MAX_DOWNLOAD_BYTES = 16 << 30
_HEAD_BYTES = 4096
_QUOTE_CHARACTERS = 300

T = TypeVar("T")

# A platform connects once for each sub-merchant, so the pace is kept by host and not by connection.
_turns: dict[str, float] = {}
_turns_lock = Lock()


@dataclass
class TryAgainError(Exception):
    """Raised by whoever reads a reply, for a fault that another attempt may not meet."""

    cause: str
    ends_as: Callable[[str], ReconError] = UnreachableError
    is_throttled: bool = False
    wait_seconds: float | None = None


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """Of a download, only its beginning."""

    @property
    def may_pass(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500

    def json(self) -> Any:
        with suppress(ValueError, RecursionError):
            return documents.parse(self.body)
        raise TryAgainError("the reply is cut, or is not JSON")

    def text_at(self, path: str) -> str:
        """A field of an error, whose body may be anything."""
        with suppress(TryAgainError):
            return documents.text(documents.find(self.json(), path)) or ""
        return ""


class Http:
    def __init__(self, name: str, timeout_seconds: float, requests_per_second: float) -> None:
        self._name, self._timeout_seconds = name, timeout_seconds
        self._gap_seconds = 1 / requests_per_second
        self._session = Session()
        self._secrets: set[str] = set()

    def close(self) -> None:
        self._session.close()

    def credential(self, variable: str) -> str:
        if not re.fullmatch(r"[ -~]+", value := secret(variable)):
            raise UsageError(f"{variable} holds a line break or another character that no key has")
        return self.hide(value)

    def hide(self, value: str) -> str:
        """Servers repeat what they were sent, above all in errors."""
        self._secrets |= {value, quote(value, safe=""), quote_plus(value), value.replace("/", r"\/")}
        return value

    def scrub(self, text: str, shortest: int = 1) -> str:
        for value in sorted(self._secrets, key=len, reverse=True):
            if len(value) >= shortest:
                text = text.replace(value, "[hidden]")
        return text

    def quote(self, text: str) -> str:
        """A server's words, fit for a message."""
        text = re.sub(r"(://[^\s?]*)\?\S+", r"\1", self.scrub(text))
        return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:_QUOTE_CHARACTERS]

    def words(self, reply: Reply, *paths: str) -> str:
        return self.quote(": ".join(filter(None, map(reply.text_at, paths))))

    def refusal(self, reply: Reply, *paths: str) -> RefusedError:
        words = self.words(reply, *paths)
        return RefusedError(f"{self._name} refused the request (HTTP {reply.status}) {words}".strip())

    def failure(self, reply: Reply, *paths: str) -> ReconError:
        """For a reply that nobody has screened, and that settles nothing."""
        if reply.may_pass:
            return UnreachableError(f"{self._name}: it answered HTTP {reply.status}")
        return self.refusal(reply, *paths)

    def call(self, build: Callable[[], Request], read: Callable[[Reply], T], target: Path | None = None) -> T:
        """Each attempt builds its request anew, as signatures and tokens grow old."""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return read(self._screened(self._send(build, target)))
            except TryAgainError as error:
                fault = error
            seconds = _pause_seconds(fault, attempt)
            if seconds > MAX_WAIT_SECONDS:
                raise fault.ends_as(f"{self._name}: {fault.cause}, and it asks to wait {seconds:.0f} seconds")
            if attempt < ATTEMPTS:
                sleep(seconds)
        raise fault.ends_as(f"{self._name}: {fault.cause} ({ATTEMPTS} attempts)")

    def once(self, request: Request, read: Callable[[Reply], T]) -> T:
        """For a request that changes something. It is never repeated, and `read` sees every status."""
        try:
            return read(self._send(lambda: request, None))
        except TryAgainError as fault:
            raise UnreachableError(f"{self._name}: {fault.cause}") from None

    def download(self, build: Callable[[], Request], check: Callable[[Reply], None], target: Path) -> None:
        """Leaves no file unless `check` has accepted it."""
        try:
            self.call(build, check, target)
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def _send(self, build: Callable[[], Request], target: Path | None) -> Reply:
        request = build()
        self._wait_for_turn(urlsplit(request.url).netloc)
        max_bytes = MAX_DOWNLOAD_BYTES if target else MAX_REPLY_BYTES
        with target.open("w+b") if target else BytesIO() as sink:
            try:
                response = Transfer(self._session, sink, max_bytes, self._timeout_seconds).run(request)
            except BrokenError as error:
                raise TryAgainError(str(error)) from None
            except TooLargeError:
                raise RefusedError(
                    f"{self._name} sent more than {max_bytes >> 20:,} MiB in one reply"
                ) from None
            sink.seek(0)
            return Reply(response.status_code, response.headers, sink.read(_HEAD_BYTES if target else -1))

    def _wait_for_turn(self, host: str) -> None:
        with _turns_lock:
            now = monotonic()
            turn = max(now, _turns.get(host, now))
            _turns[host] = turn + self._gap_seconds
        if turn > now:
            sleep(turn - now)

    def _screened(self, reply: Reply) -> Reply:
        cause = f"it answered HTTP {reply.status}"
        if 300 <= reply.status < 400:
            raise RefusedError(f"{self._name}: {cause}, and redirects are not followed; check the address")
        advice = reply.headers.get("Stripe-Should-Retry") if reply.status >= 400 else None
        if reply.may_pass and advice == "false":
            raise UnreachableError(f"{self._name}: {cause}, and asks not to be retried")
        if reply.may_pass or advice == "true":
            raise TryAgainError(cause, is_throttled=reply.status == 429, wait_seconds=_retry_after(reply))
        return reply


def _retry_after(reply: Reply) -> float | None:
    with suppress(KeyError, InvalidHeader, ValueError, OverflowError):
        return Retry().parse_retry_after(reply.headers["Retry-After"])
    return None


def _pause_seconds(fault: TryAgainError, attempt: int) -> float:
    if fault.wait_seconds is not None:
        return fault.wait_seconds
    first_seconds = THROTTLED_BACKOFF_SECONDS if fault.is_throttled else BACKOFF_SECONDS
    return first_seconds * 2.0 ** (attempt - 1) * random.uniform(1, 1.25)
