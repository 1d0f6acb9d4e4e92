"""Sources that are asked for a day once it is over: a channel's bill, or the merchant's database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING
from uuid import uuid4
from zoneinfo import ZoneInfo

from recon.capture.delivery import Arrival, Delivery, Errand, Sighting, nothing
from recon.capture.feed import Feed
from recon.channels.contract import BillApi, NoActivity
from recon.model.digest import digest
from recon.model.errors import NotArrivedError
from recon.model.source import LiveSource, SqlSource
from recon.store.run import Clock

if TYPE_CHECKING:
    from recon.capture.databases import Snapshot

DURING_THE_DAY = timedelta(minutes=15)


def next_reading(source: LiveSource, ended_at: datetime, now: datetime) -> datetime | None:
    """Late rows grow rarer with time: an hour after the day's end, then 2, 4, 8… up to `reread_days`."""
    if now < ended_at:
        return ended_at - (ended_at - now - timedelta.resolution) // DURING_THE_DAY * DURING_THE_DAY
    age, wait, last = now - ended_at, timedelta(hours=1), timedelta(days=source.reread_days)
    while wait <= age:
        wait *= 2
    return ended_at + min(wait, last) if age < last else None


@dataclass(frozen=True)
class Live:
    feed: Feed
    source: LiveSource
    clock: Clock

    def check_ended(self, day: date) -> None:
        if self.clock() < self.feed.window(day).end:
            raise NotArrivedError(f"{day} is not over in {self.feed.scope.timezone}")

    def stamp(self, day: date, read_at: datetime) -> str:
        """For a source that cannot say whether it has changed: the same until its next reading is due."""
        return digest(next_reading(self.source, self.feed.window(day).end, read_at))


@dataclass(frozen=True)
class Bills(Live):
    api: BillApi

    def look(self, day: date) -> Sighting:
        self.check_ended(day)
        offer = self.api.apply(self.feed.window(day))
        if isinstance(offer, NoActivity):
            return nothing(offer.doubt)
        stamps = (offer.sha1 or self.stamp(day, self.clock()),)

        def fetch(errand: Errand) -> Delivery:
            self.api.download(offer, target := errand.folder / uuid4().hex)
            return Delivery(stamps, (Arrival(offer.name, target, offer.sha1),))

        return Sighting(stamps, fetch, is_exact=bool(offer.sha1))


@dataclass(frozen=True)
class Query(Live):
    source: SqlSource

    def look(self, day: date) -> Sighting:
        window = self.feed.window(day)
        is_today = self.feed.reads_today and window.start <= self.clock() < window.end
        if not is_today:
            self.check_ended(day)
        with self.caught_up(day, is_today=is_today):
            stamps = (self.stamp(day, self.clock()),)

        def fetch(errand: Errand) -> Delivery:
            with self.caught_up(day, is_today=is_today) as database:
                database.export(self.feed.window(day), target := errand.folder / uuid4().hex)
            return Delivery(stamps, (Arrival(f"query {day}", target),))

        return Sighting(stamps, fetch, is_exact=False)

    @contextmanager
    def caught_up(self, day: date, *, is_today: bool = False) -> Iterator["Snapshot"]:
        """One snapshot of the database, whose own watermark shows that it has the whole day."""
        from recon.capture.databases import open_snapshot

        zone = ZoneInfo(self.feed.scope.timezone)
        end = self.feed.window(day).end.astimezone(zone)
        with open_snapshot(self.source, self.feed.scope.timezone, self.feed.sub_account) as database:
            watermark = database.watermark()
            if not is_today and (watermark is None or watermark < end):
                found = watermark.astimezone(zone).isoformat(" ", "seconds") if watermark else "empty"
                raise NotArrivedError(f"the database's watermark is {found}, and the day ends at {end}")
            yield database
