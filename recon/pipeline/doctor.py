"""Try every source of a workspace on its newest files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Literal

from recon.capture.feed import Feed
from recon.capture.snapshot import expectation
from recon.model.day import dates
from recon.model.kinds import SIDES
from recon.model.progress import Progress
from recon.pipeline.inspection import inspect_delivery
from recon.store.control import Control
from recon.store.workspace import CONFIG, Workspace


@dataclass(frozen=True)
class Finding:
    subject: str
    result: Literal["ok", "waiting", "problem"]
    detail: str


def examine(workspace: Workspace, now: datetime, progress: Progress) -> Iterator[Finding]:
    yield Finding(CONFIG, "ok", f"scopes: {', '.join(workspace.scopes)}")
    if os.access(workspace.var if workspace.var.exists() else workspace.root, os.W_OK):
        yield Finding("store", "ok", f"{len(Control(workspace.var).days())} days in {workspace.var}")
    else:
        yield Finding("store", "problem", f"{workspace.var} is not writable")
    for scope in workspace.scopes.values():
        for side in SIDES:
            with progress(f"reading {scope.key} {side}", None):
                finding = _source(Feed(workspace, scope, side), scope.date_at(now))
            yield finding


def _source(feed: Feed, today: date) -> Finding:
    subject = f"{feed.scope.key} {feed.side}"
    for day in reversed(dates(feed.scope.start, today)):
        delivery = feed.look(day)
        if delivery.files:
            found = inspect_delivery(delivery, feed.source, expectation(feed, day))
            if found.reason:
                return Finding(subject, "problem", found.reason)
            names = ", ".join(file.name for file in delivery.files)
            if feed.source.where and not found.rows:
                return Finding(subject, "problem", f"{names}: `where` keeps no row; check its values")
            return Finding(
                subject, "ok", "; ".join([f"{names}: {found.rows:,} rows, complete", *found.notes])
            )
    folder = feed.workspace.root / Path(re.split(r"[{*?\[]", feed.source.path)[0] + "_").parent
    if not folder.is_dir():
        return Finding(subject, "problem", f"the folder {folder} does not exist")
    example = feed.source.path.format(date=feed.scope.start)
    return Finding(
        subject, "waiting", f"no file for any day from {feed.scope.start} on; the first would match {example}"
    )
