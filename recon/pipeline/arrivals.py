"""Which days have new inputs. Only names, sizes and times are looked at."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from recon.capture.feed import Feed
from recon.capture.folder import Delivery
from recon.model.day import Day, Snapshot, dates
from recon.model.digest import digest
from recon.model.kinds import SIDES
from recon.model.scope import Scope
from recon.store.control import Control
from recon.store.workspace import Workspace


@dataclass(frozen=True)
class Due:
    business_date: date
    stamp: str
    """The same until the day is captured or its inputs change again."""


def due_days(workspace: Workspace, control: Control, scope: Scope, now: datetime) -> Iterator[Due]:
    """Days whose sources have all come to rest, and are not what the store has."""
    stored = {day.business_date: day for day in control.days([scope.key])}
    feeds = [Feed(workspace, scope, side) for side in SIDES]
    for business_date in dates(scope.start, scope.date_at(now)):
        day = stored.get(business_date) or Day(scope=scope.key, business_date=business_date)
        looks = [(feed, day.snapshots.get(feed.side), feed.look(business_date)) for feed in feeds]
        is_unchanged = all(
            snapshot and feed.is_unchanged(snapshot, delivery) for feed, snapshot, delivery in looks
        )
        if not is_unchanged and all(_is_at_rest(*look, now) for look in looks):
            yield Due(
                business_date,
                digest(day.captures, [(feed.key, delivery.stamps) for feed, _, delivery in looks]),
            )


def _is_at_rest(feed: Feed, snapshot: Snapshot | None, delivery: Delivery, now: datetime) -> bool:
    has_arrived = delivery.files and (delivery.manifests or not feed.source.manifest)
    was_captured = (
        snapshot and snapshot.files and (not delivery.files or feed.is_unchanged(snapshot, delivery))
    )
    quiet_since_ns = (now.timestamp() - feed.source.quiet_seconds) * 1e9
    return bool(has_arrived or was_captured) and all(
        file.written_ns <= quiet_since_ns for file in delivery.everything
    )
