"""Which days have new inputs. Only names, sizes and times are looked at."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from recon.capture.feed import Feed
from recon.model.day import Day, dates
from recon.model.digest import digest
from recon.model.kinds import SIDES
from recon.model.scope import Scope
from recon.store.control import Control
from recon.store.workspace import Workspace


@dataclass(frozen=True)
class Due:
    business_date: date
    stamp: str
    """The same for as long as the inputs are."""


def due_days(workspace: Workspace, control: Control, scope: Scope, now: datetime) -> Iterator[Due]:
    """Days whose sources have all delivered, are not what the store has, and are not being written."""
    stored = {day.business_date: day for day in control.days([scope.key])}
    feeds = [Feed(workspace, scope, side) for side in SIDES]
    for business_date in dates(scope.start, scope.date_at(now)):
        day = stored.get(business_date) or Day(scope=scope.key, business_date=business_date)
        is_new, stamps = day.status == "ready", []
        for feed in feeds:
            delivery, snapshot = feed.look(business_date), day.snapshots.get(feed.side)
            has_arrived = delivery.files and (delivery.manifests or not feed.source.manifest)
            was_captured = snapshot and snapshot.files and not delivery.files
            quiet_since_ns = (now.timestamp() - feed.source.quiet_seconds) * 1e9
            if not (has_arrived or was_captured) or any(
                file.written_ns > quiet_since_ns for file in delivery.everything
            ):
                break
            is_new |= not (snapshot and feed.is_unchanged(snapshot, delivery))
            stamps.append((feed.key, delivery.stamp))
        else:
            if is_new:
                yield Due(business_date, digest(stamps))
