"""Try every source of a workspace on its newest day."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl

from recon.capture import databases, transports
from recon.capture.delivery import Errand, Sighting
from recon.capture.feed import Feed
from recon.capture.folder import literal_start
from recon.model.errors import NotArrivedError, ReconError, UnreachableError, UsageError
from recon.model.kinds import TOTALLED
from recon.model.progress import Progress
from recon.model.scope import UNCLAIMED
from recon.model.settings import Settings, secret
from recon.model.source import FileSource, SqlSource, split_origin
from recon.pipeline.inspection import inspect_delivery
from recon.store.config import CONFIG
from recon.store.control import Control
from recon.store.database import trial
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
        control = Control(workspace.var)
        yield Finding("store", "ok", f"{len(control.days())} days in {control.backend.place}")
    else:
        yield Finding("store", "problem", f"{workspace.var} is not writable")
    yield from _unset_variables(workspace)
    feeds: dict[str, Feed] = {}
    for feed in (Feed(workspace, scope, side) for scope in workspace.scopes.values() for side in scope.sides):
        if not feed.is_void:
            feeds.setdefault(feed.key, feed)
    # Pages and statements are stored as they come, so the trial has a store of its own.
    with trial() as var, Run.start(replace(workspace, var=var), "doctor", lambda: now) as run:
        for feed in feeds.values():
            scope = feed.scope
            whose = f"the platform's {scope.channel}/{scope.currency}" if feed.platform else scope.key
            subject = f"{whose} {scope.name_of(feed.side)}"
            with progress(f"reading {subject}", None):
                try:
                    finding = Finding(subject, *_try(run, feed))
                except ReconError as error:
                    finding = Finding(subject, "problem", str(error))
            yield finding


def _unset_variables(workspace: Workspace) -> Iterator[Finding]:
    """The desk reads its secrets only when it has something to send, which is too late to find out."""
    named = list(_variables("alerts", workspace.alerts))
    for scope in workspace.scopes.values():
        named += [*_variables("actions", scope.actions), *_variables("late_bill", scope.late_bill)]
    for key, name in dict.fromkeys(named):
        try:
            secret(name)
        except UsageError as error:
            yield Finding(key, "problem", str(error))


def _variables(table: str, settings: Settings | None) -> Iterator[tuple[str, str]]:
    for key, value in settings or ():
        if isinstance(value, Settings):
            yield from _variables(f"{table}.{key}", value)
        elif key.endswith("_env") and value:
            yield from ((f"{table}.{key}", name) for name in ([value] if isinstance(value, str) else value))


def _try(run: Run, feed: Feed) -> tuple[Result, str]:
    days = feed.dates(feed.scope.date_at(run.clock()))
    awaited: tuple[Result, str] = "waiting", f"its first day is {feed.scope.start}"
    if isinstance(feed.source, SqlSource):
        with databases.open_snapshot(feed.source, feed.scope.timezone, feed.sub_account) as database:
            database.check_query(feed.window(feed.scope.start))
    with transports.connect(feed, run.control, run.clock) as transport:
        for day in reversed(days[-LIVE_DAYS_TRIED:] if feed.is_live else days):
            try:
                return _read(run, feed, day, transport.look(day))
            except UnreachableError:
                raise
            except NotArrivedError as error:
                awaited = "waiting", str(error)
    if isinstance(feed.source, FileSource) and (folder := _missing_folder(feed.source, feed.workspace.root)):
        return "problem", f"the folder {folder} does not exist"
    return awaited


def _missing_folder(source: FileSource, root: Path) -> str | None:
    start = literal_start(split_origin(source.path)[1])
    folder = start[: start.rfind("/") + 1]
    if not source.origin:
        return None if (root / folder).is_dir() else str(root / folder)
    if not source.origin.startswith("sftp:"):
        return None  # A bucket has no folders.
    from recon.capture.sftp import SftpFolder

    with closing(SftpFolder(source.origin, source, root)) as server:
        return None if server.has_folder(folder) else f"{source.origin}/{folder}"


def _read(run: Run, feed: Feed, day: date, sighting: Sighting) -> tuple[Result, str]:
    counts, is_comparable = Counter[str](), ~pl.col("kind").is_in(TOTALLED)
    is_unclaimed = _unclaimed(feed, day)

    def count(batch: pl.DataFrame) -> None:
        sums = batch.filter(is_comparable).select(rows=pl.len(), orders=pl.count("order_id"))
        counts.update(sums.row(0, named=True), unclaimed=batch.filter(is_comparable & is_unclaimed).height)

    with run.lease(feed.key) as lease, TemporaryDirectory(dir=run.scratch) as scratch:
        delivery = sighting.fetch(Errand(run, Path(scratch), lease))
        found = inspect_delivery(delivery, feed.source.format, feed.expected(day), count)
    if found.reason:
        return "problem", found.reason
    names = ", ".join(file.name for file in delivery.files) or str(day)
    if feed.source.where and not found.rows:
        return "problem", f"{names}: `where` keeps no row; check its values"
    notes = [f"{names}: {found.rows:,} rows, complete"]
    if feed.platform:
        notes.append(f"{counts['unclaimed']:,} that no merchant claims")
    if feed.scope.matcher == "channel" and counts["rows"] and not counts["orders"]:
        is_stripe = feed.source.format.startswith("stripe_")
        advice = f' (is order_key = "{feed.source.order_key}" right?)' if is_stripe else ""
        notes.append(f"no row has an order id{advice}, so only channel ids can match")
    return "ok", "; ".join([*notes, *found.notes])


def _unclaimed(feed: Feed, day: date) -> pl.Expr:
    if not feed.platform:
        return pl.lit(False)
    rest = feed.workspace.scopes[f"{UNCLAIMED}/{feed.scope.channel}/{feed.scope.currency}"]
    return replace(feed, scope=rest).claim(day).sub_accounts.test(pl.col("sub_account").fill_null(""))
