"""Sync many small days' files in one go, just before the transaction that publishes them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from recon.model.errors import writing_to
from recon.store.lake import Lake, fsync

# A disk serves the syncs that wait together with one flush.
_AT_ONCE = 16


class _Unsynced(Lake):
    def __init__(self, lake: Lake) -> None:
        self.root = lake.root
        self.paths: set[Path] = set()

    def sync(self, paths: Iterable[Path]) -> None:
        self.paths.update(list(paths))


@contextmanager
def late_sync(lake: Lake) -> Iterator[Lake]:
    """A lake whose new files are durable only once the block has ended."""
    yield (unsynced := _Unsynced(lake))
    paths, above = set[Path](), unsynced.paths
    while above := {path for path in above - paths if path != lake.root.parent}:
        paths |= above
        above = {path.parent for path in above}
    listed, threads = list(paths), min(_AT_ONCE, len(paths) // _AT_ONCE + 1)
    with writing_to(lake.root), ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda first: list(map(fsync, listed[first::threads])), range(threads)))
