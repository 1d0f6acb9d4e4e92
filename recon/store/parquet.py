"""The lake's Parquet files, for Polars."""

from io import BytesIO
from pathlib import Path
from threading import RLock
from typing import Any

import polars as pl

from recon.store.lake import Lake

# Up to here a file is handled whole, since starting a query over it costs more than all its rows.
SMALL_ROWS = 1 << 13
_KEPT_ROWS = 1 << 17
# Rows are found by their number, so statistics would be work for nothing.
_FORMAT: dict[str, Any] = {"compression": "lz4", "statistics": False, "data_page_size": 1 << 16}


def scan(lake: Lake, *paths: str) -> pl.LazyFrame:
    return pl.scan_parquet([lake / path for path in paths], glob=False, hive_partitioning=False)


def sink(rows: pl.LazyFrame, path: Path, *, is_sorted: bool = False) -> None:
    """A reader can skip the row groups of a file that is sorted, if only in stretches."""
    skippable: dict[str, Any] = {"statistics": True, "row_group_size": SMALL_ROWS} if is_sorted else {}
    rows.sink_parquet(path, **_FORMAT | skippable)


def write(rows: pl.DataFrame, path: Path) -> None:
    """The next stage is about to `read` it, so a small frame is kept."""
    if rows.height > SMALL_ROWS:
        sink(rows.lazy(), path)
        return
    rows.lazy().sink_parquet(content := BytesIO(), engine="in-memory", **_FORMAT)
    path.write_bytes(content.getbuffer())
    _written.keep(path, rows)


def read(lake: Lake, path: str) -> pl.DataFrame:
    kept = _written.get(lake / path)
    return scan(lake, path).collect() if kept is None else kept


def forget(lake: Lake, path: str) -> None:
    """Make room for frames that are still to be read."""
    _written.drop(lake / path)


class _Written:
    """The frames of the latest small files, for as long as those are untouched."""

    def __init__(self) -> None:
        self._frames: dict[Path, tuple[tuple[int, int], pl.DataFrame]] = {}
        self._weight = 0
        self._lock = RLock()

    def keep(self, path: Path, rows: pl.DataFrame) -> None:
        stamp = _stamp(path)
        with self._lock:
            self._frames[path] = stamp, rows
            self._weight += _weight(rows)
            while self._weight > _KEPT_ROWS:
                self.drop(next(iter(self._frames)))

    def get(self, path: Path) -> pl.DataFrame | None:
        kept = self._frames.get(path)
        return kept[1] if kept and kept[0] == _stamp(path) else None

    def drop(self, path: Path) -> None:
        with self._lock:
            if kept := self._frames.pop(path, None):
                self._weight -= _weight(kept[1])


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_ctime_ns


def _weight(rows: pl.DataFrame) -> int:
    return max(rows.height, 64)


_written = _Written()
