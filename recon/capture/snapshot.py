"""Capture one source for one date: archive its bytes while another thread reads them."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from recon.capture.feed import Feed
from recon.capture.folder import Arrival, Delivery
from recon.capture.reading import NotArrivedError, Reading
from recon.formats.contract import Expected
from recon.model.day import RawFile, Snapshot, Verdict
from recon.model.digest import digest
from recon.model.errors import IncompleteError
from recon.model.progress import Progress
from recon.store import entries
from recon.store.run import Run


def capture(run: Run, feed: Feed, day: date, previous: Snapshot | None, progress: Progress) -> Snapshot:
    delivery = feed.look(day)
    if previous and feed.is_unchanged(previous, delivery):
        return previous
    if not delivery.files:
        if previous and previous.files:
            return _read(run, feed, day, _archived(run, previous), progress)
        return _without_files(feed, "waiting", f"no file matches {feed.source.path.format(date=day)}")
    shared = run.control.latest_snapshot(feed.key, day)
    if shared and shared.stamp == delivery.stamp:
        return shared
    for file in delivery.everything:
        if not os.access(file.path, os.R_OK):
            return _without_files(feed, "incomplete", f"{file.name}: permission to read it is denied")

    try:
        snapshot = _read(run, feed, day, delivery, progress, shared)
    except OSError:
        if feed.look(day) == delivery:
            raise
    else:
        # The copy and the entries are of the same bytes only if the files held still.
        if feed.look(day) == delivery:
            run.add_snapshot(snapshot, day)
            return snapshot
    return _without_files(feed, "waiting", f"{delivery.files[0].name} is still being written")


def expectation(feed: Feed, day: date) -> Expected:
    return Expected(day, feed.scope.account, feed.default_currency, feed.scope.timezone, feed.source)


def _without_files(feed: Feed, verdict: Verdict, reason: str) -> Snapshot:
    return Snapshot(source=feed.key, stamp="", content="", verdict=verdict, reason=reason)


def _archived(run: Run, snapshot: Snapshot) -> Delivery:
    """The settings changed after the inbox was emptied, so read the archived bytes again."""

    def arrivals(files: tuple[RawFile, ...]) -> tuple[Arrival, ...]:
        return tuple(Arrival.at(run.lake.raw(file.sha256), file.name) for file in files)

    return Delivery(arrivals(snapshot.files), arrivals(snapshot.manifests))


def _read(
    run: Run, feed: Feed, day: date, delivery: Delivery, progress: Progress, earlier: Snapshot | None = None
) -> Snapshot:
    size_bytes = sum(file.size_bytes for file in delivery.everything)
    with (
        TemporaryDirectory(dir=run.scratch) as folder,
        progress(delivery.files[0].name, size_bytes) as advance,
        ThreadPoolExecutor(1) as archivist,
    ):
        scratch = Path(folder)
        copies = {
            file: archivist.submit(run.lake.archive, file.path, file.name, scratch, advance)
            for file in delivery.everything
        }

        def evidence(verdict: Verdict, reason: str | None = None) -> Snapshot:
            files, manifests = (
                tuple(copies[f].result() for f in group) for group in (delivery.files, delivery.manifests)
            )
            content = digest(sorted({raw.sha256 for raw in files + manifests}))
            return Snapshot(
                source=feed.key,
                stamp=delivery.stamp,
                content=content,
                verdict=verdict,
                reason=reason,
                files=files,
                manifests=manifests,
            )

        # A file that was touched or sent again is worth hashing before it is parsed.
        if earlier and size_bytes == sum(raw.size_bytes for raw in earlier.files + earlier.manifests):
            again = evidence(earlier.verdict)
            if (again.files, again.manifests) == (earlier.files, earlier.manifests):
                return earlier.but(stamp=delivery.stamp)
        try:
            reading = Reading(
                delivery,
                feed.source,
                expectation(feed, day),
                scratch,
                lambda file: copies[file].result().sha256,
            )
            written = entries.write(
                run.lake, day, feed.side, [file.name for file in reading.files], reading.batches()
            )
        except NotArrivedError as error:
            return evidence("waiting", str(error))
        except IncompleteError as error:
            return evidence("incomplete", str(error))
        content = digest(sorted(file.content for file in reading.files))
        return evidence("complete").but(content=content, entries=written, covers=reading.covers)
