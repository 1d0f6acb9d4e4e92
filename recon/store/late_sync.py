"""Sync many small days' files in one go, just before the transaction that publishes them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.model.errors import writing_to
from recon.store.lake import Lake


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
    with writing_to(lake.root):
        lake.sync(unsynced.paths)
