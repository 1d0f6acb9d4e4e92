"""Try every source of a workspace on its newest day."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from recon.capture import transports
from recon.capture.delivery import Errand, Sighting
from recon.capture.feed import Feed
from recon.capture.folder import literal_start
from recon.model.errors import NotArrivedError, ReconError, UnreachableError
from recon.model.kinds import SIDES
from recon.model.progress import Progress
from recon.model.source import FileSource
from recon.pipeline.inspection import inspect_delivery
from recon.store.config import CONFIG
from recon.store.control import Control
from recon.store.run import Run
from recon.store.workspace import Workspace, some_of

# Today is not over, and yesterday's bill may not be ready.
LIVE_DAYS_TRIED = 3

Result = Literal["ok", "waiting", "problem"]


@dataclass(frozen=True)
class Finding:
    subject: str
    result: Result
    detail: str


def examine(workspace: Workspace, now: datetime, progress: Progress) -> Iterator[Finding]:
    yield Finding(CONFIG, "ok", f"scopes: {some_of(workspace.scopes)}")
    if os.access(workspace.var if workspace.var.exists() else workspace.root, os.W_OK):
        yield Finding("store", "ok", f"{len(Control(workspace.var).days())} days in {workspace.var}")
    else:
        yield Finding("store", "problem", f"{workspace.var} is not writable")
    feeds: dict[str, Feed] = {}
    for feed in (Feed(workspace, scope, side) for scope in workspace.scopes.values() for side in SIDES):
        if not feed.is_void:
            feeds.setdefault(feed.key, feed)
    # Pages and statements are stored as they come, so the trial has a store of its own.
    with (
        TemporaryDirectory() as var,
        Run.start(replace(workspace, var=Path(var)), "doctor", lambda: now) as run,
    ):
        for feed in feeds.values():
            subject = f"{feed.scope.key} {feed.side}"
            with progress(f"reading {subject}", None):
                try:
                    finding = Finding(subject, *_try(run, feed))
                except ReconError as error:
                    finding = Finding(subject, "problem", str(error))
            yield finding


def _try(run: Run, feed: Feed) -> tuple[Result, str]:
    days = feed.dates(feed.scope.date_at(run.clock()))
    awaited: tuple[Result, str] = "waiting", f"its first day is {feed.scope.start}"
    with transports.connect(feed, run.control, run.clock) as transport:
        for day in reversed(days[-LIVE_DAYS_TRIED:] if feed.is_live else days):
            try:
                return _read(run, feed, day, transport.look(day))
            except UnreachableError:
                raise
            except NotArrivedError as error:
                awaited = "waiting", str(error)
    if isinstance(feed.source, FileSource) and not feed.source.origin:
        folder = feed.workspace.root / Path(literal_start(feed.source.path) + "_").parent
        if not folder.is_dir():
            return "problem", f"the folder {folder} does not exist"
    return awaited


def _read(run: Run, feed: Feed, day: date, sighting: Sighting) -> tuple[Result, str]:
    with run.lease(feed.key) as lease, TemporaryDirectory(dir=run.scratch) as scratch:
        delivery = sighting.fetch(Errand(run, Path(scratch), lease))
        found = inspect_delivery(delivery, feed.source.format, feed.expected(day))
    if found.reason:
        return "problem", found.reason
    names = ", ".join(file.name for file in delivery.files) or str(day)
    if feed.source.where and not found.rows:
        return "problem", f"{names}: `where` keeps no row; check its values"
    return "ok", "; ".join([f"{names}: {found.rows:,} rows, complete", *found.notes])
