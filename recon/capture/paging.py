"""Read a day page by page, so that any later run can go on from the last page stored."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

from recon.capture.delivery import Arrival, Delivery, Errand, Sighting
from recon.capture.live import Live
from recon.channels.contract import Page, PagedApi
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError, RefusedError, UnreachableError
from recon.store.checkpoints import Checkpoint, Checkpoints

MAX_PAGES = 200_000
MAX_EMPTY_PAGES = 100
TRIES_FOR_A_NEW_PAGE = 3


@dataclass(frozen=True)
class Pages(Live):
    api: PagedApi

    def look(self, day: date) -> Sighting:
        self.check_ended(day)
        self.api.check_ready(self.feed.window(day))
        return Sighting(
            (self.stamp(day, self.clock()),), lambda errand: self._fetch(day, errand), is_exact=False
        )

    def _fetch(self, day: date, errand: Errand) -> Delivery:
        errand.on_paging()
        stored = Checkpoints(errand.run, errand.lease, self.feed.key, day)
        target = errand.folder / uuid4().hex
        try:
            self._turn_pages(day, stored)
            rows = _gather(((page, self._rows(stored.body(page))) for page in stored.pages), target)
        except (IncompleteError, _MovedError):
            stored.abandon()  # Perhaps the cursor has expired. Going on could only fail again.
            raise
        # The first page is the oldest, so it says when to read again.
        stamps = (self.stamp(day, stored.pages[0].fetched_at), stored.stamp)
        return Delivery(stamps, (Arrival(f"pages {day}", target),) if rows else ())

    def _turn_pages(self, day: date, stored: Checkpoints) -> None:
        seen = {mark for page in stored.pages for mark in (page.keys, page.next_cursor)}
        while not stored.pages or stored.pages[-1].next_cursor is not None:
            number = len(stored.pages) + 1
            _check_limits(stored.pages)
            try:
                page, keys = self._new_page(day, stored.cursor, seen)
            except RefusedError as error:
                raise RefusedError(f"page {number}: {error}") from None
            except NotArrivedError as error:
                raise type(error)(f"page {number}: {error}; the next run goes on from there") from None
            stored.add(page.body, keys=keys, next_cursor=page.next_cursor, total=page.total, part=page.part)
            seen |= {keys, page.next_cursor}

    def _new_page(self, day: date, cursor: str | None, seen: set[str | None]) -> tuple[Page, str | None]:
        """Going on after a page that came before would skip the one that was asked for."""
        for _ in range(TRIES_FOR_A_NEW_PAGE):
            page = self.api.page(self.feed.window(day), cursor)
            found = sorted(key for key, _ in self.api.records(page.body))
            if twice := next((key for key, following in pairwise(found) if key == following), None):
                raise RefusedError(f"several rows have one key, {twice}; `key` must tell rows apart")
            keys = digest(found) if found else None
            if seen.isdisjoint(filter(None, [keys, page.next_cursor])):
                return page, keys
        raise UnreachableError("the API keeps sending a page that it has sent before, or `key` is not unique")

    def _rows(self, body: bytes) -> list[tuple[str, str]]:
        return [(key, json.dumps(row, separators=(",", ":"))) for key, row in self.api.records(body)]


class _MovedError(NotArrivedError):
    def __init__(self, sign: str) -> None:
        super().__init__(f"the day changed while its pages were read ({sign}); the next run starts again")


def _check_limits(pages: list[Checkpoint]) -> None:
    if len(pages) >= MAX_PAGES:
        raise RefusedError(f"a day may have at most {MAX_PAGES:,} pages; ask for larger ones")
    if len(pages) >= MAX_EMPTY_PAGES and not any(page.keys for page in pages[-MAX_EMPTY_PAGES:]):
        raise RefusedError(f"the last {MAX_EMPTY_PAGES} pages are empty, and the API still announces more")


def _gather(pages: Iterable[tuple[Checkpoint, list[tuple[str, str]]]], target: Path) -> int:
    """Write each row once, as JSON Lines, and hold the count against the API's own."""
    contents: dict[str, int] = {}
    counts: dict[str, int] = {}
    totals: dict[str, int] = {}
    with target.open("w", encoding="utf-8") as file:
        for number, (page, rows) in enumerate(pages, 1):
            if page.total is not None and totals.setdefault(page.part, page.total) != page.total:
                raise _MovedError(f"its total went from {totals[page.part]} to {page.total}")
            for key, line in rows:
                if key not in contents:
                    print(line, file=file)
                    counts[page.part] = counts.get(page.part, 0) + 1
                if contents.setdefault(key, hash(line)) != hash(line):
                    raise _MovedError(
                        f"page {number} has another version of the row {key}, or `key` is not unique"
                    )
    for part, total in totals.items():
        if counts.get(part, 0) != total:
            raise IncompleteError(f"the API states {total} rows, but its pages have {counts.get(part, 0)}")
    return len(contents)
