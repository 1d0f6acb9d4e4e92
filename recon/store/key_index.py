"""Which rows of a day may hold an id: a cache beside the entries, rebuilt when it is missing.

For each key the file holds every row's 64-bit hash in row order, then the same hashes sorted,
with the row's number in place of their low bits. An index only finds candidates; text decides.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from uuid import uuid4

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.model.day import Entries
from recon.model.digest import digest
from recon.model.entry import KIND
from recon.model.kinds import KINDS, Side
from recon.store import entries as stored
from recon.store.lake import Lake

Key = Literal["channel_txn_id", "order_id", "id"]
Hashes = NDArray[np.uint64]
Rows = NDArray[np.int32]

KEYS: dict[Side, tuple[Key, ...]] = {
    "bill": ("channel_txn_id", "order_id"),
    "local": ("channel_txn_id", "order_id", "id"),
}
ROW_MASK = np.uint64(stored.MAX_ROWS - 1)
NO_KEY = 0
# Work in pieces that stay in the processor's cache, and keep memory flat.
PIECE_ROWS = 1 << 16
_SMALL_ROWS = 1 << 13


def hashed(column: str, seed: int = 0) -> pl.Expr:
    """Rows pair only with their own kind, so the kind is part of every key."""
    kind = pl.col("kind").cast(KIND).to_physical().cast(pl.UInt64) * (0x9E3779B97F4A7C15 >> 4)
    text = pl.col(column)
    return pl.when(text.is_not_null()).then(text.hash(seed) ^ kind).otherwise(NO_KEY)


# Library hashes change between versions and processors, and the cache must change with them.
_TAG = digest(pl.__version__, KINDS, pl.Series(["a", "a" * 40]).hash(0).to_list())[:12]


class KeyIndex:
    def __init__(self, lake: Lake, entries: Entries, side: Side) -> None:
        self.keys = KEYS[side]
        self.size = entries.rows
        self._path = (lake / entries.path).with_name(f"{side}-{_TAG}.index")
        if not self._path.exists():
            self._build(lake, entries)
        self._small = np.fromfile(self._path, np.uint64) if self.size <= _SMALL_ROWS else None

    def hashes(self, key: Key) -> Hashes:
        return self._array(2 * self.keys.index(key))

    def ordered(self, key: Key) -> Hashes:
        """The sorted entries of the rows that have this key."""
        entries = self._array(2 * self.keys.index(key) + 1)
        return entries[entries.searchsorted(ROW_MASK, "right") :]

    def find(self, key: Key, wanted: Hashes) -> Rows:
        """The rows whose hash is among `wanted`, which is sorted."""
        ordered = self.ordered(key)
        prefixes = distinct(wanted & ~ROW_MASK)
        starts = ordered.searchsorted(prefixes)
        hit = starts < len(ordered)
        hit[hit] = ordered[starts[hit]] & ~ROW_MASK == prefixes[hit]
        starts = starts[hit]
        counts = ordered.searchsorted(prefixes[hit] | ROW_MASK, "right") - starts
        positions = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        rows = row_numbers(ordered[positions])
        return rows[among(self.hashes(key)[rows], wanted)]

    def count(self, key: Key, prefixes: Hashes) -> NDArray[np.intp]:
        """At most how many rows have each hash. `prefixes` is sorted, and lacks the low bits."""
        ordered = self.ordered(key)
        return ordered.searchsorted(prefixes | ROW_MASK, "right") - ordered.searchsorted(prefixes)

    def _array(self, number: int) -> Hashes:
        if self._small is not None:
            return self._small[number * self.size : (number + 1) * self.size]
        # Mapped anew for each use, so that its pages leave this process's memory afterwards.
        return np.asarray(np.memmap(self._path, np.uint64, "r", 8 * number * self.size, self.size))

    def _build(self, lake: Lake, entries: Entries) -> None:
        draft = Path(f"{self._path}.{uuid4().hex}")
        hashes = np.empty(self.size, np.uint64)
        with draft.open("wb") as file:
            for key in self.keys:
                start = 0
                for batch in stored.scan(lake, entries).select(hashed(key)).collect_batches():
                    hashes[start : start + batch.height] = batch.to_series().to_numpy()
                    start += batch.height
                file.write(hashes.data)
                for piece in pieces(self.size):
                    hashes[piece] &= ~ROW_MASK
                    hashes[piece] |= np.arange(piece.start, piece.stop, dtype=np.uint64)
                hashes.sort()
                file.write(hashes.data)
        lake.place(draft, self._path)


def pieces(size: int) -> list[slice]:
    return [slice(start, min(start + PIECE_ROWS, size)) for start in range(0, size, PIECE_ROWS)]


def row_numbers(entries: Hashes) -> Rows:
    return (entries & ROW_MASK).astype(np.int32)


def distinct(ordered: Hashes) -> Hashes:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def among(values: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(values), np.bool_)
    return np.equal(ordered.take(ordered.searchsorted(values), mode="clip"), values)


def repeated(ordered: Hashes) -> Rows:
    """The rows whose hash is in the index more than once."""
    firsts = [np.empty(0, np.intp)]
    for piece in pieces(len(ordered) - 1):
        following = ordered[piece.start + 1 : piece.stop + 1]
        firsts.append(np.flatnonzero(ordered[piece] ^ following <= ROW_MASK) + piece.start)
    positions = np.concatenate(firsts)
    return row_numbers(ordered[np.append(positions, positions + 1)])


def meetings(left: Hashes, right: Hashes) -> Iterator[tuple[Rows, Rows]]:
    """Join two sorted indexes, bucket by bucket: each left row with its first right row."""
    for piece in pieces(len(left) if len(right) else 0):
        prefixes = left[piece] & ~ROW_MASK
        first, last = right.searchsorted(prefixes[[0, -1]])
        bucket = right[min(first, len(right) - 1) : last + 1]
        found = bucket.take(bucket.searchsorted(prefixes), mode="clip")
        met = found ^ prefixes <= ROW_MASK
        yield row_numbers(left[piece][met]), row_numbers(found[met])
