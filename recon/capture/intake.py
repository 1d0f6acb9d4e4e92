"""From a delivery to a snapshot: archive its bytes while another thread reads them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from recon.capture.delivery import Arrival, Delivery
from recon.capture.feed import Feed
from recon.capture.reading import Reading
from recon.model.day import RawFile, Snapshot
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.progress import Progress
from recon.store import entries
from recon.store.run import Run

Copies = Callable[[Arrival], RawFile]


@dataclass(frozen=True)
class Intake:
    run: Run
    feed: Feed
    day: date
    scratch: Path
    progress: Progress

    def snapshot(self, delivery: Delivery, earlier: Snapshot | None) -> Snapshot:
        size_bytes = sum(file.path.stat().st_size for file in delivery.everything)
        with (
            self.progress(delivery.files[0].name if delivery.files else str(self.day), size_bytes) as advance,
            ThreadPoolExecutor(1) as archivist,
        ):
            futures = {
                file: archivist.submit(self.run.lake.archive, file.path, file.name, self.scratch, advance)
                for file in delivery.everything
            }

            def copy_of(file: Arrival) -> RawFile:
                return futures[file].result()

            # A file that was touched or sent again is worth hashing before it is parsed.
            if earlier and self._may_repeat(delivery, earlier, size_bytes):
                again = self._evidence(delivery, copy_of)
                if (again.files, again.manifests, again.doubt) == (
                    earlier.files,
                    earlier.manifests,
                    earlier.doubt,
                ):
                    return earlier.but(stamps=delivery.stamps)
            try:
                return self._read(delivery, copy_of, earlier)
            except (NotArrivedError, IncompleteError) as error:
                return self._evidence(delivery, copy_of).refused(error)

    def _may_repeat(self, delivery: Delivery, earlier: Snapshot, size_bytes: int) -> bool:
        is_same_size = size_bytes == sum(raw.size_bytes for raw in earlier.files + earlier.manifests)
        has_other_proof = delivery.statements or any(file.sha1 for file in delivery.files)
        return is_same_size and not has_other_proof and earlier.verdict == "complete"

    def _read(self, delivery: Delivery, copy_of: Copies, earlier: Snapshot | None) -> Snapshot:
        lake, feed = self.run.lake, self.feed
        reading = Reading(
            delivery, feed.source.format, feed.expected(self.day), self.scratch, lambda f: copy_of(f).sha256
        )
        names = [part.name for part in reading.parts]
        if feed.platform:
            written = entries.write_by_sub_account(lake, self.day, names, reading.batches())
        else:
            written = entries.write(lake, self.day, feed.indexed_side, names, reading.batches())
        # An export's time, a zip's dates and the order of a query's rows make no new version.
        may_be_alike = (feed.is_live or delivery.statements) and earlier and earlier.doubt == delivery.doubt
        if may_be_alike and earlier and earlier.entries and entries.are_alike(lake, earlier.entries, written):
            entries.discard(lake, written)
            return earlier.but(stamps=delivery.stamps)
        content = digest(sorted(file.content for file in reading.files), sorted(delivery.statements.values()))
        return self._evidence(delivery, copy_of).but(content=content, entries=written, covers=reading.covers)

    def _evidence(self, delivery: Delivery, copy_of: Copies) -> Snapshot:
        return Snapshot(
            source=self.feed.key,
            stamps=delivery.stamps,
            content=digest(sorted({copy_of(file).sha256 for file in delivery.everything})),
            verdict="complete",
            files=tuple(map(copy_of, delivery.files)),
            manifests=tuple(map(copy_of, delivery.manifests)),
            doubt=delivery.doubt,
            read_at=self.run.clock() if self.feed.is_live else None,
        )
