"""What every transport provides: a cheap look at a day, and then its files on this machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Protocol

from recon.model.digest import digest
from recon.store.run import Lease, Run


@dataclass(frozen=True)
class Arrival:
    name: str
    path: Path
    sha1: str | None = None
    """What the sender says that it is."""


@dataclass(frozen=True)
class Delivery:
    """With no files, the source's word that the day had no activity."""

    stamps: tuple[str, ...] = ()
    files: tuple[Arrival, ...] = ()
    manifests: tuple[Arrival, ...] = ()
    awaited: str | None = None
    """What has yet to come before the files can be read."""
    doubt: str | None = None
    statements: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each file of a sequence, which of its statements are the day's."""
    held_still: Callable[[], bool] = lambda: True

    @property
    def everything(self) -> tuple[Arrival, ...]:
        return self.files + self.manifests


@dataclass(frozen=True)
class Errand:
    """What a transport may use while it fetches."""

    run: Run
    folder: Path
    lease: Lease | None = None
    """On the source and date. Only a folder that one scope has to itself goes without."""
    on_paging: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Sighting:
    stamps: tuple[str, ...]
    """They change when the day is worth reading again."""
    fetch: Callable[[Errand], Delivery]
    is_exact: bool = True
    """The same stamps mean the same content."""
    written_ns: int = 0
    is_whole: bool = True

    def is_quiet(self, now: datetime, seconds: int) -> bool:
        return self.written_ns <= (now.timestamp() - seconds) * 1e9


class Transport(Protocol):
    def look(self, day: date) -> Sighting:
        """Raises NotArrivedError when there is nothing yet, and IncompleteError for a failed proof."""


def nothing(doubt: str | None = None) -> Sighting:
    stamps = (digest("no activity", doubt),)
    return Sighting(stamps, lambda _: Delivery(stamps, doubt=doubt))
