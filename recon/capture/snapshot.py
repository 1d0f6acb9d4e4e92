"""Capture one source for one date: decide whether to read it, and what its failures mean."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from recon import formats
from recon.capture import folder, transports
from recon.capture.delivery import Arrival, Delivery, Errand, Sighting
from recon.capture.feed import Feed
from recon.capture.intake import Intake
from recon.model.day import RawFile, Snapshot
from recon.model.decision import UPLOADED
from recon.model.errors import IncompleteError, NotArrivedError, RefusedError, UnreachableError
from recon.model.progress import Progress
from recon.model.source import FileSource
from recon.store.run import Lease, Run

# One sub-merchant's source may fail alone. When this many do in a row, their server is down.
SILENT_SOURCES = 3


def has_read(feed: Feed, snapshot: Snapshot | None, stamps: tuple[str, ...]) -> bool:
    """Files may be taken out of the inbox once they are archived: that changes nothing."""
    if not snapshot or snapshot.source != feed.key:
        return False
    if snapshot.verdict == "complete":
        return set(stamps) <= set(snapshot.stamps)
    # A download that failed its proof may succeed the next time.
    return stamps == snapshot.stamps and not feed.is_live


def may_be_locked(feed: Feed, snapshot: Snapshot | None) -> bool:
    """A password lies outside the file and the settings, so the same file may be read the next time."""
    return bool(feed.source.password_env and snapshot and snapshot.verdict == "incomplete")


@dataclass(frozen=True)
class Capture:
    run: Run
    feed: Feed
    day: date
    progress: Progress
    on_paging: Callable[[], object]

    def snapshot(self, previous: Snapshot | None) -> Snapshot:
        """`previous` is the day's own last snapshot, which may be of other settings."""
        run, feed = self.run, self.feed
        needs_lease = feed.is_shared or feed.is_polled
        with run.lease(f"source {feed.key} {self.day}") if needs_lease else nullcontext() as lease:
            latest = run.control.latest_snapshot(feed.key, self.day)
            is_recent = latest and latest.asked_at and latest.asked_at > run.requested_at
            if feed.is_live and latest and is_recent:
                return latest  # Read for another scope, or by another worker, since this run was asked for.
            if may_be_locked(feed, latest) and not is_recent:
                latest = None
            if not (feed.is_live and feed.is_shared):
                return self._ask(latest, previous, lease)
            if (feed.key, self.day) not in run.answers:
                run.answers[feed.key, self.day] = self._ask(latest, previous, lease)
            return run.answers[feed.key, self.day]

    def by_hand(self, file: Arrival) -> Snapshot:
        """A person's file, which stands until the source delivers something new."""
        run, feed = self.run, self.feed
        with run.lease(f"source {feed.key} {self.day}") as lease:
            latest = run.control.latest_snapshot(feed.key, self.day)
            stamps = latest.stamps if latest else ()
            with suppress(NotArrivedError, IncompleteError):
                stamps = self._look().stamps
            sighting = Sighting(stamps, lambda _: Delivery(stamps, (file,)))
            return self._fetched(sighting, None, lease, self._is_partial(sighting, run.clock()))

    def _ask(self, latest: Snapshot | None, previous: Snapshot | None, lease: Lease | None) -> Snapshot:
        now = self.run.clock()
        try:
            sighting = self._look()
        except (NotArrivedError, RefusedError) as error:
            return self._kept(latest, error) or self._reread(previous, error) or self._failed(error)
        except IncompleteError as error:
            return self._failed(error)
        if latest and sighting.is_exact and has_read(self.feed, latest, sighting.stamps):
            self._note_answer()
            return latest
        try:
            snapshot = self._fetched(sighting, latest, lease, self._is_partial(sighting, now))
        except (NotArrivedError, IncompleteError) as error:
            self._note_failure(error)
            # Where the look has shown new content, the old is no longer the truth.
            is_outage = isinstance(error, NotArrivedError | RefusedError) and not sighting.is_exact
            return (is_outage and self._kept(latest, error)) or self._failed(error)
        self._note_answer()
        return snapshot

    def _look(self) -> Sighting:
        run, feed = self.run, self.feed
        if outage := run.outages.get(feed.key) or run.outages.get(feed.server):
            raise type(outage)(str(outage))
        try:
            return run.keep(feed.key, lambda: transports.connect(feed, run.control, run.clock)).look(self.day)
        except (NotArrivedError, IncompleteError) as error:
            self._note_failure(error)
            if isinstance(error, RefusedError) and not feed.is_live:
                run.outages[feed.key] = error  # One listing serves all days, and failed logins lock accounts.
            raise

    def _is_partial(self, sighting: Sighting, now: datetime) -> bool:
        written_at = min(now.timestamp(), sighting.written_ns / 1e9 or math.inf)
        return self.feed.reads_today and written_at < self.feed.window(self.day).end.timestamp()

    def _note_answer(self) -> None:
        self.run.silences[self.feed.server] = 0

    def _note_failure(self, error: Exception) -> None:
        """A server that is down costs a run a few timeouts, and not one for every day and scope."""
        run, feed = self.run, self.feed
        if not isinstance(error, UnreachableError):
            self._note_answer()
            return
        run.outages[feed.key] = UnreachableError(f"{error} (on {self.day}, so no other day was tried)")
        run.silences[feed.server] += 1
        if run.silences[feed.server] >= SILENT_SOURCES:
            cause = f"{error} (for {feed.scope.key} and others, so this scope was not tried)"
            run.outages[feed.server] = UnreachableError(cause)

    def _fetched(
        self, sighting: Sighting, latest: Snapshot | None, lease: Lease | None, is_partial: bool
    ) -> Snapshot:
        with TemporaryDirectory(dir=self.run.scratch) as scratch:
            with self.progress(f"fetching {self.day}", None) if self.feed.is_polled else nullcontext():
                delivery = sighting.fetch(Errand(self.run, Path(scratch), lease, self.on_paging))
            snapshot = None
            try:
                snapshot = self._intake(Path(scratch)).snapshot(delivery, latest)
            except OSError:
                if delivery.held_still():
                    raise
        # The copy and the entries are of the same bytes only if the files held still.
        if not snapshot or not delivery.held_still():
            raise NotArrivedError(f"{delivery.files[0].name} is still being written")
        snapshot = self._asked(snapshot.but(is_partial=is_partial))
        self.run.add_snapshot(lease, snapshot, self.day)
        return snapshot

    def _kept(self, latest: Snapshot | None, error: Exception) -> Snapshot | None:
        """What was captured stands when its files are gone, or its server is."""
        if not latest or not (latest.files or latest.verdict == "complete"):
            return None
        if self.feed.is_live or isinstance(error, UnreachableError | RefusedError):
            latest = latest.but(failure=str(error))
        return self._asked(latest)

    def _reread(self, previous: Snapshot | None, error: Exception) -> Snapshot | None:
        """From the archive, when the settings changed after the inbox was emptied."""
        source = self.feed.source
        if (
            not (previous and previous.files and isinstance(source, FileSource))
            or type(error) is not NotArrivedError
            or formats.is_serial(source.format)  # Its files hold other days too, and it inherits them itself.
        ):
            return None
        is_by_hand = previous.files[0].name.startswith(UPLOADED)
        if not is_by_hand and not all(
            folder.would_find(source.path, self.day, raw.name) for raw in previous.files
        ):
            return None
        awaited = (
            "the archived files have no manifest"
            if source.manifest and not (previous.manifests or is_by_hand)
            else None
        )
        files, manifests = previous.files, previous.manifests if source.manifest else ()

        def fetch(errand: Errand) -> Delivery:
            return Delivery((), _archived(errand, files), _archived(errand, manifests), awaited)

        return self._fetched(Sighting((), fetch), None, None, previous.is_partial)

    def _intake(self, scratch: Path) -> Intake:
        return Intake(self.run, self.feed, self.day, scratch, self.progress)

    def _failed(self, error: NotArrivedError | IncompleteError) -> Snapshot:
        return self._asked(Snapshot(source=self.feed.key, verdict="waiting").refused(error))

    def _asked(self, snapshot: Snapshot) -> Snapshot:
        is_asked_again = self.feed.is_polled or may_be_locked(self.feed, snapshot)
        return snapshot.but(asked_at=self.run.clock()) if is_asked_again else snapshot


def _archived(errand: Errand, files: tuple[RawFile, ...]) -> tuple[Arrival, ...]:
    return tuple(Arrival(file.name, errand.run.lake.lend_raw(file.sha256, errand.folder)) for file in files)
