"""Which rows of a day may hold an id: a cache beside the entries, rebuilt when it is missing.

Each key's file holds every row's 64-bit hash in row order, then the same hashes sorted,
with the row's number in place of their low bits. An index only finds candidates; text decides.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar
from uuid import uuid4

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon import THREADS
from recon.model.day import Entries
from recon.model.digest import digest
from recon.model.entry import KIND, MAX_ROWS
from recon.model.kinds import KINDS, Side
from recon.store.lake import Lake
from recon.store.parquet import scan

Key = Literal["channel_txn_id", "alias_id", "order_id", "id"]
Hashes = NDArray[np.uint64]
Rows = NDArray[np.int32]
Mask = NDArray[np.bool_]

T = TypeVar("T")

KEYS: dict[Side, tuple[Key, ...]] = {
    "bill": ("channel_txn_id", "order_id"),
    "local": ("channel_txn_id", "order_id", "id"),
}
# The key of other rows that each key is looked up among.
MEETS: dict[Key, Key] = {key: key for key in KEYS["local"]} | {"alias_id": "channel_txn_id"}
ROW_MASK = np.uint64(MAX_ROWS - 1)
NO_KEY = 0
# Work in pieces that stay in the processor's cache, and keep memory flat.
PIECE_ROWS = 1 << 16
_SIEVE_BITS = 28
_SMALL_ROWS = 1 << 13


def hashed(column: str, seed: int = 0) -> pl.Expr:
    """Rows pair only with their own kind, so the kind is part of every key."""
    kind = pl.col("kind").cast(KIND).to_physical().cast(pl.UInt64) * (0x9E3779B97F4A7C15 >> 4)
    text = pl.col(column)
    return pl.when(text.is_not_null()).then(text.hash(seed) ^ kind).otherwise(NO_KEY)


# Library hashes change between versions and processors, and the cache must change with them.
_TAG = digest(pl.__version__, KINDS, pl.Series(["a", "a" * 40]).hash(0).to_list())[:12]


class IndexWriter:
    """Builds the index of the entries in `folder` from their batches."""

    def __init__(self, lake: Lake, folder: Path, side: Side) -> None:
        self._lake, self._folder = lake, folder
        self._drafts = {key: folder / uuid4().hex for key in KEYS[side]}
        self._rows = 0
        for draft in self._drafts.values():
            draft.touch()

    @property
    def has_aliases(self) -> bool:
        return "alias_id" in self._drafts

    def add(self, batch: pl.DataFrame) -> None:
        # Most bills have no aliases, and pay nothing for them.
        if not self.has_aliases and batch["alias_id"].null_count() < batch.height:
            self._drafts["alias_id"] = self._folder / uuid4().hex
            np.full(self._rows, NO_KEY, np.uint64).tofile(self._drafts["alias_id"])
        self._rows += batch.height
        hashes = batch.select(hashed(key).alias(key) for key in self._drafts)
        for key, draft in self._drafts.items():
            with draft.open("ab") as file:
                file.write(hashes[key].to_numpy().data)

    def finish(self) -> None:
        for key, draft in self._drafts.items():
            ordered = np.fromfile(draft, np.uint64)
            for piece in pieces(len(ordered)):
                ordered[piece] &= ~ROW_MASK
                ordered[piece] |= np.arange(piece.start, piece.stop, dtype=np.uint64)
            ordered.sort()
            with draft.open("ab") as file:
                file.write(ordered.data)
            self._lake.place(draft, _path(self._folder, key))


class KeyIndex:
    def __init__(self, lake: Lake, entries: Entries, side: Side) -> None:
        self.keys: tuple[Key, ...] = (*KEYS[side], "alias_id") if entries.has_aliases else KEYS[side]
        self._size = entries.rows
        self._folder = (lake / entries.path).parent
        if not all(_path(self._folder, key).exists() for key in self.keys):
            writer = IndexWriter(lake, self._folder, side)
            for batch in scan(lake, entries.path).select("kind", "alias_id", *KEYS[side]).collect_batches():
                writer.add(batch)
            writer.finish()
        small = self.keys if self._size <= _SMALL_ROWS else ()
        self._loaded = {key: np.fromfile(_path(self._folder, key), np.uint64) for key in small}

    def meeting(self, key: Key) -> list[Key]:
        return [own for own in self.keys if MEETS[own] == key]

    def hashes(self, key: Key) -> Hashes:
        return self._file(key)[: self._size]

    def ordered(self, key: Key) -> Hashes:
        """The sorted entries of the rows that have this key."""
        entries = self._file(key)[self._size :]
        return entries[entries.searchsorted(ROW_MASK, "right") :]

    def find(self, key: Key, wanted: Hashes) -> Rows:
        """The rows whose hash is among `wanted`, which is sorted."""
        rows = self._rows_beginning(key, wanted)
        return rows[among(self.hashes(key)[rows], wanted)]

    def _rows_beginning(self, key: Key, wanted: Hashes) -> Rows:
        ordered = self.ordered(key)
        prefixes = distinct(wanted & ~ROW_MASK)
        starts = ordered.searchsorted(prefixes)
        hit = starts < len(ordered)
        hit[hit] = ordered[starts[hit]] & ~ROW_MASK == prefixes[hit]
        starts = starts[hit]
        counts = ordered.searchsorted(prefixes[hit] | ROW_MASK, "right") - starts
        positions = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        return row_numbers(ordered[positions])

    def shared_with(self, key: Key, others: Sequence["KeyIndex"]) -> Iterator[Rows]:
        """For each of `others`, its rows whose hash is in this index too."""
        ours = self.ordered(key)
        # A table of leading bits turns most of their entries away for the price of reading them.
        shift = np.uint64(64 - min(len(ours).bit_length() + 4, _SIEVE_BITS))
        sieve = np.zeros(1 << (64 - int(shift)), np.bool_)
        in_pieces(len(ours), lambda piece: sieve.put((ours[piece] >> shift).view(np.int64), True))

        def suspects(theirs: Hashes, piece: slice) -> list[Rows]:
            passed = theirs[piece].compress(sieve.take((theirs[piece] >> shift).view(np.int64)))
            return [our_rows for _, our_rows in meetings(passed, ours)]

        for other in others:
            theirs = other.ordered(key)
            found = [rows for some in in_pieces(len(theirs), partial(suspects, theirs)) for rows in some]
            rows = np.concatenate([np.empty(0, np.int32), *found])
            if len(rows):
                # A meeting names only our first row with its leading bits.
                alike = self._rows_beginning(key, np.sort(self.hashes(key)[rows]))
                rows = other.find(key, np.sort(self.hashes(key)[alike]))
            yield rows

    def count(self, key: Key, prefixes: Hashes) -> NDArray[np.intp]:
        """At most how many rows have each hash. `prefixes` is sorted, and lacks the low bits."""
        ordered = self.ordered(key)
        return ordered.searchsorted(prefixes | ROW_MASK, "right") - ordered.searchsorted(prefixes)

    def _file(self, key: Key) -> Hashes:
        if key in self._loaded:
            return self._loaded[key]
        # Mapped anew for each use, so that its pages leave this process's memory afterwards.
        return np.asarray(np.memmap(_path(self._folder, key), np.uint64, "r"))


def _path(folder: Path, key: Key) -> Path:
    return folder / f"{key}.{_TAG}.index"


def pieces(size: int) -> list[slice]:
    return [slice(start, min(start + PIECE_ROWS, size)) for start in range(0, size, PIECE_ROWS)]


def in_pieces(size: int, work: Callable[[slice], T]) -> list[T]:
    """NumPy lets go of the interpreter while it works, so pieces can use several cores."""
    if size <= PIECE_ROWS:
        return [work(slice(0, size))]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, pieces(size)))


def row_numbers(entries: Hashes) -> Rows:
    return (entries & ROW_MASK).astype(np.int32)


def distinct(ordered: Hashes) -> Hashes:
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def among(values: Hashes, ordered: Hashes) -> Mask:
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
