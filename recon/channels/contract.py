"""What capture asks of an API.

A client raises NotArrivedError when the day is not ready, UnreachableError when its retries are
spent, and RefusedError for what would fail again.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from recon.model.window import Window


@dataclass(frozen=True)
class Caller:
    """On whose behalf calls are made."""

    root: Path
    """The workspace, where key files are looked for."""
    clock: Callable[[], datetime]
    """For what depends on the time of day. Signatures and waits use the real clock."""
    account: str | None = None
    sub_account: str | None = None
    token_env: str | None = None
    """The variable with a sub-merchant's grant, such as Alipay's app_auth_token."""
    lists_payouts: bool = False
    """A day is its payouts and the rows that they pay out, whatever their date. Only Stripe needs telling."""


@dataclass(frozen=True)
class Offer:
    """A bill that is ready to be downloaded."""

    name: str
    url: str = field(repr=False)
    sha1: str | None = None
    """Of the file before gzip. Capture checks it."""


@dataclass(frozen=True)
class NoActivity:
    doubt: str | None = None
    """Set, in the channel's words, when the reply could also mean that the bill is not ready."""


@runtime_checkable
class BillApi(Protocol):
    def apply(self, window: Window) -> Offer | NoActivity: ...

    def download(self, offer: Offer, target: Path) -> None: ...


@dataclass(frozen=True)
class Page:
    body: bytes
    """The reply as it is stored, without secrets."""
    next_cursor: str | None
    """None on the last page."""
    total: int | None = None
    """How many rows all the pages of this `part` have, if the API says."""
    part: str = ""
    """Names a piece of a window that had to be split."""


class PagedApi(Protocol):
    def check_ready(self, window: Window) -> None:
        """At the cost of one small request at most. The window has ended when this is asked."""

    def page(self, window: Window, cursor: str | None) -> Page:
        """The first page has no cursor. A cursor holds all that another process needs to go on."""

    def records(self, body: bytes) -> list[tuple[str, dict[str, Any]]]:
        """A stored page's rows for the source's format, each with a key that no other row has."""
