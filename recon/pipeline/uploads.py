"""A file from a person, in a source's place. It goes through the same reader and gate."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from recon import formats
from recon.capture.delivery import Arrival, Delivery
from recon.capture.feed import Feed
from recon.capture.snapshot import Capture
from recon.desk.desk import Desk
from recon.model.day import Snapshot
from recon.model.decision import UPLOADED, Upload
from recon.model.errors import NotAllowedError, UsageError
from recon.model.kinds import Role, Side
from recon.model.oversight import User
from recon.model.progress import silent
from recon.model.scope import Scope
from recon.pipeline.inspection import Inspection, inspect_delivery
from recon.pipeline.reconcile import Work

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Preview:
    inspection: Inspection
    first_rows: list[dict[str, Any]]
    replaces: Snapshot | None
    """The complete capture that it would follow."""

    @property
    def role(self) -> Role:
        """Whose word it takes."""
        return "approver" if self.replaces else "operator"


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
        feed, first_rows = self._feed(), list[dict[str, Any]]()

        def observe(batch: pl.DataFrame) -> None:
            first_rows.extend(batch.head(SHOWN_ROWS - len(first_rows)).to_dicts())

        delivery = Delivery(files=(Arrival(self.name, self.path),))
        found = inspect_delivery(delivery, feed.source.format, feed.expected(self.day), observe)
        latest = self.desk.control.latest_snapshot(feed.key, self.day)
        return Preview(found, first_rows, latest if latest and latest.verdict == "complete" else None)

    def accept(self, why: str) -> Work:
        """Capture it. Returns the days to reconcile in this same run, which asks no live source again."""
        run, feed, preview = self.desk.run, self._feed(), self.preview()
        if preview.inspection.reason:
            raise NotAllowedError(preview.inspection.reason)
        file = run.lake.archive(self.path, f"{UPLOADED}{self.name}", run.scratch)
        upload = Upload(
            id=f"U{uuid4().hex[:15]}", scope=self.scope.key, business_date=self.day, side=self.side, file=file
        )
        with self.desk.decide(self.user, preview.role, why) as journal:
            journal.save(upload, "uploaded", why)
        Capture(run, feed, self.day, silent, lambda: None).by_hand(
            Arrival(file.name, run.lake.raw(file.sha256))
        )
        return [(reader, [self.day]) for reader in feed.readers if reader.has(self.day)]

    def _feed(self) -> Feed:
        self.user.must_be("operator")
        scope = self.scope
        if self.side not in scope.sides or (feed := Feed(self.desk.run.workspace, scope, self.side)).is_void:
            raise UsageError(f"{scope.key} has no such source")
        if not scope.has(self.day) or self.day > scope.date_at(self.desk.now):
            raise UsageError(f"{self.day} is not a day of {scope.key}")
        if not self.user.sees(reader.merchant for reader in feed.readers):
            raise NotAllowedError("other merchants share this source, so it takes someone who sees them all")
        if formats.is_serial(feed.source.format):
            raise NotAllowedError(
                "this source is a sequence of statements and not of days; put the file in its folder"
            )
        if self.side == "bill" and any(
            self.desk.control.day(r.key, self.day).is_closed for r in feed.readers
        ):
            raise NotAllowedError(f"{self.day} is closed; reopen it first")
        return feed
