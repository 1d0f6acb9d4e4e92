"""Capture one source for one date: archive its bytes while another thread reads them."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from recon.capture.feed import Feed
from recon.capture.folder import Arrival, Delivery
from recon.capture.reading import Reading
from recon.formats.contract import Expected
from recon.model.day import RawFile, Snapshot, Verdict
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.progress import Progress
from recon.store import entries
from recon.store.run import Run


def expectation(feed: Feed, day: date) -> Expected:
    return Expected(day, feed.scope.account, feed.default_currency, feed.scope.timezone, feed.source)


@dataclass(frozen=True)
class Capture:
    run: Run
    feed: Feed
    day: date
    progress: Progress

    def snapshot(self, previous: Snapshot | None) -> Snapshot:
        """`previous` is the day's own last snapshot, which may be of other settings."""
        feed, delivery = self.feed, self.feed.look(self.day)
        if previous and feed.is_unchanged(previous, delivery):
            return previous
        shared = self.run.control.latest_snapshot(feed.key, self.day)
        if shared and feed.is_unchanged(shared, delivery):
            return shared
        if delivery.files:
            return self._from_inbox(delivery, shared)
        if previous and previous.files and all(feed.would_find(raw.name, self.day) for raw in previous.files):
            # The settings changed after the inbox was emptied.
            return self._read(
                Delivery(self._archived(previous.files), self._archived(previous.manifests)), None
            )
        return self._without_files("waiting", f"no file matches {feed.source.path.format(date=self.day)}")

    def _from_inbox(self, delivery: Delivery, earlier: Snapshot | None) -> Snapshot:
        for file in delivery.everything:
            if not os.access(file.path, os.R_OK):
                return self._without_files("incomplete", f"{file.name}: permission to read it is denied")
        try:
            snapshot = self._read(delivery, earlier)
        except OSError:
            if self.feed.look(self.day) == delivery:
                raise
        else:
            # The copy and the entries are of the same bytes only if the files held still.
            if self.feed.look(self.day) == delivery:
                self.run.add_snapshot(snapshot, self.day)
                return snapshot
        return self._without_files("waiting", f"{delivery.files[0].name} is still being written")

    def _read(self, delivery: Delivery, earlier: Snapshot | None) -> Snapshot:
        lake, feed = self.run.lake, self.feed
        size_bytes = sum(file.size_bytes for file in delivery.everything)
        with (
            TemporaryDirectory(dir=self.run.scratch) as folder,
            self.progress(delivery.files[0].name, size_bytes) as advance,
            ThreadPoolExecutor(1) as archivist,
        ):
            copies = {
                file: archivist.submit(lake.archive, file.path, file.name, Path(folder), advance)
                for file in delivery.everything
            }
            # A file that was touched or sent again is worth hashing before it is parsed.
            if earlier and size_bytes == sum(raw.size_bytes for raw in earlier.files + earlier.manifests):
                again = self._evidence(delivery, copies, earlier.verdict)
                if (again.files, again.manifests) == (earlier.files, earlier.manifests):
                    return earlier.but(stamps=delivery.stamps)
            expected = expectation(feed, self.day)
            try:
                reading = Reading(
                    delivery, feed.source, expected, Path(folder), lambda f: copies[f].result().sha256
                )
                names = [part.name for part in reading.parts]
                written = entries.write(lake, self.day, feed.side, names, reading.batches())
            except (NotArrivedError, IncompleteError) as error:
                verdict: Verdict = "waiting" if isinstance(error, NotArrivedError) else "incomplete"
                return self._evidence(delivery, copies, verdict).but(reason=str(error))
            content = digest(sorted(file.content for file in reading.files))
            return self._evidence(delivery, copies, "complete").but(
                content=content, entries=written, covers=reading.covers
            )

    def _evidence(
        self, delivery: Delivery, copies: dict[Arrival, Future[RawFile]], verdict: Verdict
    ) -> Snapshot:
        return Snapshot(
            source=self.feed.key,
            stamps=delivery.stamps,
            content=digest(sorted({copy.result().sha256 for copy in copies.values()})),
            verdict=verdict,
            files=tuple(copies[file].result() for file in delivery.files),
            manifests=tuple(copies[file].result() for file in delivery.manifests),
        )

    def _without_files(self, verdict: Verdict, reason: str) -> Snapshot:
        return Snapshot(source=self.feed.key, verdict=verdict, reason=reason)

    def _archived(self, files: tuple[RawFile, ...]) -> tuple[Arrival, ...]:
        return tuple(Arrival.at(self.run.lake.raw(file.sha256), file.name) for file in files)
