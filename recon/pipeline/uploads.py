"""A file from a person, in a source's place. It goes through the same reader and gate."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from recon import formats
from recon.capture import transports
from recon.capture.delivery import Arrival, Delivery
from recon.capture.feed import Feed
from recon.capture.snapshot import Capture, has_read
from recon.desk import holds, signatures
from recon.desk.desk import Desk
from recon.model.decision import UPLOADED, Doubt, Upload
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotAllowedError, NotArrivedError, NotFoundError, UsageError
from recon.model.kinds import Side
from recon.model.oversight import User
from recon.model.progress import silent
from recon.model.scope import Scope
from recon.pipeline.inspection import Inspection, inspect_delivery
from recon.pipeline.reconcile import Work
from recon.store.journal import Journal, Reader

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Preview:
    inspection: Inspection
    first_rows: list[dict[str, Any]]
    doubts: tuple[Doubt, ...]
    """With any of these, it takes a second person."""
    over: str


@dataclass(frozen=True)
class Offer:
    desk: Desk
    user: User
    scope: Scope
    side: Side
    day: date
    name: str
    path: Path

    def preview(self) -> Preview:
        feed = _feed(self.desk, self.user, self.scope, self.side, self.day)
        first_rows, timed, window = list[dict[str, Any]](), Counter[str](), feed.window(self.day)

        def observe(batch: pl.DataFrame) -> None:
            first_rows.extend(batch.head(SHOWN_ROWS - len(first_rows)).to_dicts())
            instants = batch["occurred_at"].drop_nulls().dt.epoch("s")
            within = instants.is_between(window.start.timestamp(), window.end.timestamp(), "left")
            timed.update(rows=len(instants), within=int(within.sum()))

        delivery = Delivery(files=(Arrival(self.name, self.path),))
        found = inspect_delivery(delivery, feed.source.format, feed.expected(self.day), observe)
        has_own, over = _standing(self.desk, feed, self.day)
        currencies = {reader.currency for reader in feed.readers}
        doubts: dict[Doubt, object] = {
            "replaces": has_own,
            "held": _is_held(self.desk, feed),
            "empty": not found.rows,
            "other_dates": timed["rows"] and not timed["within"],
            "other_currency": found.rows and currencies.isdisjoint(t.currency for t in found.totals),
        }
        return Preview(found, first_rows, tuple(doubt for doubt, is_so in doubts.items() if is_so), over)

    def submit(self, why: str) -> Upload:
        """It is accepted at once, unless its preview has doubts."""
        run, preview = self.desk.run, self.preview()
        if preview.inspection.reason or not why.strip():
            raise NotAllowedError(preview.inspection.reason or "give a reason")
        upload = Upload(
            id=f"U{uuid4().hex[:15]}",
            scope=self.scope.key,
            business_date=self.day,
            side=self.side,
            file=run.lake.archive(self.path, f"{UPLOADED}{self.name}", run.scratch),
            totals=preview.inspection.totals,
            doubts=preview.doubts,
            over=preview.over,
            sharers=tuple(sorted({each.merchant for each in run.workspace.readers(self.scope, self.side)})),
            state="requested" if preview.doubts else "approved",
            signers=(self.user.id,),
        )
        with self.desk.decide(self.user, "operator", why) as journal:
            return journal.save(upload, upload.state, why)


def named(reader: Reader, upload_id: str) -> Upload:
    if not (upload := reader.get(Upload, upload_id)):
        raise NotFoundError(f"there is no upload {upload_id}")
    return upload


def approve(desk: Desk, user: User, upload_id: str, why: str) -> Upload:
    with desk.reading() as reader:
        seen = named(reader, upload_id)
    feed = _feed(desk, user, desk.scope(seen.scope), seen.side, seen.business_date)
    _, over = _standing(desk, feed, seen.business_date)
    with desk.decide(user, "approver", why) as journal:
        upload = _waiting(journal, upload_id)
        signatures.must_be_second(user, upload)
        if over != upload.over:
            raise NotAllowedError("its source has delivered something since; reject it, and look at the day")
        return journal.save(upload.but(state="approved", signers=(*upload.signers, user.id)), "approved", why)


def reject(desk: Desk, user: User, upload_id: str, why: str) -> Upload:
    with desk.decide(user, "operator", why) as journal:
        upload = _waiting(journal, upload_id)
        signatures.must_be_able_to_reject(journal, user, upload)
        return journal.save(upload.but(state="rejected"), "rejected", why)


def capture(desk: Desk, upload: Upload) -> Work:
    """Once approved. Returns the days to reconcile in this run, which asks no live source again."""
    run, day = desk.run, upload.business_date
    feed, file = Feed(run.workspace, desk.scope(upload.scope), upload.side), upload.file
    arrival = Arrival(file.name, run.lake.lend_raw(file.sha256, run.scratch))
    Capture(run, feed, day, silent, lambda: None).by_hand(arrival)
    return [(reader, [day]) for reader in feed.readers if reader.has(day)]


def _waiting(journal: Journal, upload_id: str) -> Upload:
    if (upload := named(journal, upload_id)).state != "requested":
        raise NotAllowedError(f"{upload.id} is {upload.state}")
    return upload


def _feed(desk: Desk, user: User, scope: Scope, side: Side, day: date) -> Feed:
    user.must_be("operator")
    if side not in scope.sides or (feed := Feed(desk.run.workspace, scope, side)).is_void:
        raise UsageError(f"{scope.key} has no such source")
    if not scope.has(day) or day > scope.date_at(desk.now):
        raise UsageError(f"{day} is not a day of {scope.key}")
    if not user.sees(reader.merchant for reader in feed.readers):
        raise NotAllowedError("other merchants share this source, so it takes someone who sees them all")
    if formats.is_serial(feed.source.format):
        raise NotAllowedError(
            "this source is a sequence of statements and not of days; put the file in its folder"
        )
    if side == "bill" and any(desk.control.day(reader.key, day).is_closed for reader in feed.readers):
        raise NotAllowedError(f"{day} is closed; reopen it first")
    return feed


def _standing(desk: Desk, feed: Feed, day: date) -> tuple[bool, str]:
    """Whether the source has a complete or an unread file of its own, and a digest of what it has."""
    latest, stamps = desk.control.latest_snapshot(feed.key, day), tuple[str, ...]()
    if not feed.is_live:
        with (
            suppress(NotArrivedError, IncompleteError),
            transports.connect(feed, desk.control, desk.run.clock) as source,
        ):
            stamps = source.look(day).stamps
    is_unread = bool(stamps) and not has_read(feed, latest, stamps)
    is_complete = bool(latest and latest.verdict == "complete")
    return is_unread or is_complete, digest(stamps, is_complete and latest and latest.content)


def _is_held(desk: Desk, feed: Feed) -> bool:
    """A file can lift a hold, and that takes two people."""
    keys = {reader.key for reader in feed.readers}
    with desk.reading() as reader:
        found = holds.holdings(desk, reader, {each.merchant for each in feed.readers})
    return any(reason.scope in keys for holding in found for reason in holding.reasons)
