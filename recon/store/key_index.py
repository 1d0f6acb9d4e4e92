"""Which rows of a day may hold an id: a cache beside the entries, rebuilt when it is missing.

Each key's file holds every row's 64-bit hash in row order, then the hashes of the rows that have the key,
sorted, with the row's number in place of their low bits. An index only finds candidates; text decides.

The first part is read a *stretch* of rows at a time, and the second a *bucket* of hashes at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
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
# The least and the greatest hash. Hashes with the same leading bits are in one bucket.
Bucket = tuple[np.uint64, np.uint64]

T = TypeVar("T")

KEYS: dict[Side, tuple[Key, ...]] = {
    "bill": ("channel_txn_id", "order_id"),
    "local": ("channel_txn_id", "order_id", "id"),
}
# The key of other rows that each key is looked up among.
MEETS: dict[Key, Key] = {key: key for key in KEYS["local"]} | {"alias_id": "channel_txn_id"}
ROW_MASK = np.uint64(MAX_ROWS - 1)
NO_KEY = 0
NO_ROW = -1
# Memory holds about this many rows of a bucket or stretch, and the processor's cache a piece.
BUCKET_ROWS = 1 << 24
PIECE_ROWS = 1 << 16
_SMALL_ROWS = 1 << 13


@cache
def hashed(column: str, seed: int = 0) -> pl.Expr:
    """Rows pair only with their own kind, so the kind is part of every key."""
    kind = pl.col("kind").cast(KIND).to_physical().cast(pl.UInt64) * (0x9E3779B97F4A7C15 >> 4)
    text = pl.col(column)
    # A hash without leading bits would be in no bucket.
    return pl.when(text.is_not_null()).then((text.hash(seed) ^ kind).clip(MAX_ROWS)).otherwise(NO_KEY)


# Library hashes change between versions and processors, and the cache must change with them.
TAG = digest(pl.__version__, KINDS, pl.Series(["a", "a" * 40]).hash(0).to_list())[:12]


class IndexWriter:
    """Builds the index of the entries in `folder` from their batches."""

    def __init__(self, folder: Path, side: Side) -> None:
        self._folder = folder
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
            with self._drafts["alias_id"].open("wb") as file:
                file.writelines(
                    np.full(_length(piece), NO_KEY, np.uint64).data for piece in pieces(self._rows)
                )
        self._rows += batch.height
        hashes = batch.select(hashed(key).alias(key) for key in self._drafts)
        for key, draft in self._drafts.items():
            with draft.open("ab") as file:
                file.write(hashes[key].to_numpy().data)

    def finish(self, place: Callable[[Path, Path], object]) -> None:
        for key, draft in self._drafts.items():
            with draft.open("ab") as file:
                # Each bucket costs a pass over the draft, and nothing else is held, so they are larger.
                for bucket in buckets(self._rows // 4):
                    file.write(self._ordered(draft, bucket).data)
            place(draft, _path(self._folder, key))

    def _ordered(self, draft: Path, bucket: Bucket) -> Hashes:
        least, greatest = bucket
        entries, count = np.empty(self._rows, np.uint64), 0  # Only what is filled takes memory.
        with draft.open("rb") as file:
            for piece in pieces(self._rows):
                hashes = np.fromfile(file, np.uint64, _length(piece))
                rows = np.flatnonzero((hashes >= least) & (hashes <= greatest))
                numbers = (rows + piece.start).view(np.uint64)
                entries[count : count + len(rows)] = hashes.take(rows) & ~ROW_MASK | numbers
                count += len(rows)
        entries[:count].sort()
        return entries[:count]


class KeyIndex:
    def __init__(self, lake: Lake, entries: Entries, side: Side) -> None:
        self.keys: tuple[Key, ...] = (*KEYS[side], "alias_id") if entries.has_aliases else KEYS[side]
        self._size = entries.rows
        folder = (lake / entries.path).parent
        self._paths = {key: _path(folder, key) for key in self.keys}
        if not all(map(Path.exists, self._paths.values())):
            writer = IndexWriter(folder, side)
            for batch in scan(lake, entries.path).select("kind", "alias_id", *KEYS[side]).collect_batches():
                writer.add(batch)
            writer.finish(lake.place)
        small = self.keys if self._size <= _SMALL_ROWS else ()
        self._loaded = {key: np.frombuffer(self._paths[key].read_bytes(), np.uint64) for key in small}

    def meeting(self, key: Key) -> list[Key]:
        return [own for own in self.keys if MEETS[own] == key]

    def hashes(self, key: Key) -> Hashes:
        return self._file(key)[: self._size]

    def hashes_at(self, key: Key, rows: Rows) -> Hashes:
        if key in self._loaded:
            return self.hashes(key).take(rows)
        hashes = np.empty(len(rows), np.uint64)
        for stretch in stretches(self._size):
            is_inside = (rows >= stretch.start) & (rows < stretch.stop)
            hashes[is_inside] = self.hashes(key).take(rows[is_inside])
        return hashes

    def ordered(self, key: Key, bucket: Bucket) -> Hashes:
        return _within(self._file(key)[self._size :], bucket)

    def repeated(self, key: Key) -> Iterator[Rows]:
        """The rows whose hash is in the index more than once."""
        for bucket in buckets(self._size):
            ordered, firsts = self.ordered(key, bucket), [np.empty(0, np.intp)]
            for piece in pieces(len(ordered) - 1):
                following = ordered[piece.start + 1 : piece.stop + 1]
                firsts.append(np.flatnonzero(ordered[piece] ^ following <= ROW_MASK) + piece.start)
            positions = np.concatenate(firsts)
            # Among 100 million rows, one in 700 shares its leading bits with a stranger.
            rows = row_numbers(distinct(np.sort(ordered[np.append(positions, positions + 1)])))
            hashes = self.hashes_at(key, rows)
            alike = np.sort(hashes)
            yield rows[among(hashes, alike[1:][alike[1:] == alike[:-1]])]

    def find(self, key: Key, wanted: Hashes) -> Rows:
        """The rows whose hash is among `wanted`, which is sorted."""
        rows = self._rows_beginning(key, wanted)
        return rows[among(self.hashes_at(key, rows), wanted)] if len(rows) else rows

    def holders(self, key: Key, hashes: Hashes) -> Rows:
        """For each hash a row that has it, or NO_ROW."""
        rows = self.find(key, np.sort(hashes))
        found = self.hashes_at(key, rows)
        order = found.argsort()
        holders = np.append(rows[order], np.int32(NO_ROW))[found[order].searchsorted(hashes)]
        holders[~among(hashes, found[order])] = NO_ROW
        return holders

    def _rows_beginning(self, key: Key, wanted: Hashes) -> Rows:
        prefixes = distinct(wanted & ~ROW_MASK)
        return np.concatenate(
            [
                _beginning(self.ordered(key, bucket), _within(prefixes, bucket))
                for bucket in buckets(self._size)
            ]
        )

    def shared_with(self, key: Key, others: Sequence["KeyIndex"]) -> Iterator[Rows]:
        """For each of `others`, its rows whose hash is in this index too."""
        suspects: list[list[Rows]] = [[np.empty(0, np.int32)] for _ in others]
        for bucket in buckets(max(index._size for index in (self, *others))):
            sieve = _Sieve(self.ordered(key, bucket), bucket)
            for other, found in zip(others, suspects, strict=True):
                found += sieve.rows_meeting(other.ordered(key, bucket))
        for other, rows in zip(others, map(np.concatenate, suspects), strict=True):
            if len(rows):
                # A meeting names only our first row with its leading bits.
                alike = self._rows_beginning(key, np.sort(self.hashes_at(key, rows)))
                yield other.find(key, np.sort(self.hashes_at(key, alike)))
            else:
                yield rows

    def count(self, key: Key, prefixes: Hashes) -> NDArray[np.intp]:
        """At most how many rows have each hash. `prefixes` is sorted, and lacks NO_KEY and the low bits."""
        counts = []
        for bucket in buckets(self._size):
            ordered, asked = self.ordered(key, bucket), _within(prefixes, bucket)
            counts.append(ordered.searchsorted(asked | ROW_MASK, "right") - ordered.searchsorted(asked))
        return np.concatenate(counts) if counts[1:] else counts[0]

    def _file(self, key: Key) -> Hashes:
        if key in self._loaded:
            return self._loaded[key]
        # Mapped anew for each use, so that its pages leave this process's memory afterwards.
        return np.asarray(np.memmap(self._paths[key], np.uint64, "r"))


class _Sieve:
    """A table of a bucket's leading bits, which turns most strangers away for the price of reading them."""

    def __init__(self, ours: Hashes, bucket: Bucket) -> None:
        self._ours, self._least = ours, bucket[0]
        width = int(bucket[1] - bucket[0])
        self._shift = np.uint64(width.bit_length() - len(ours).bit_length() - 4)
        self._table = np.zeros((width >> int(self._shift)) + 1, np.bool_)
        in_pieces(len(ours), lambda piece: self._table.put(self._places(ours[piece]), True))

    def rows_meeting(self, theirs: Hashes) -> list[Rows]:
        def of_piece(piece: slice) -> list[Rows]:
            passed = theirs[piece].compress(self._table.take(self._places(theirs[piece])))
            return [our_rows for _, our_rows in meetings(passed, self._ours)]

        return [rows for some in in_pieces(len(theirs), of_piece) for rows in some]

    def _places(self, entries: Hashes) -> NDArray[np.int64]:
        places = entries - self._least
        places >>= self._shift
        return places.view(np.int64)


def _path(folder: Path, key: Key) -> Path:
    return folder / f"{key}.{TAG}.index"


def buckets(size: int) -> tuple[Bucket, ...]:
    """Equal ranges of all hashes but NO_KEY, for an index of so many rows."""
    return _buckets(max(1, -(-size // BUCKET_ROWS)))


@cache
def _buckets(count: int) -> tuple[Bucket, ...]:
    edges = [MAX_ROWS, *((number << 64) // count // MAX_ROWS * MAX_ROWS for number in range(1, count + 1))]
    return tuple((np.uint64(least), np.uint64(end - 1)) for least, end in pairwise(edges))


def stretches(size: int) -> list[slice]:
    """At least one, so that an empty day takes the way of any other."""
    return _slices(size, BUCKET_ROWS) or [slice(0, 0)]


def pieces(size: int) -> list[slice]:
    return _slices(size, PIECE_ROWS)


def _slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def _length(rows: slice) -> int:
    return int(rows.stop - rows.start)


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


def _within(ordered: Hashes, bucket: Bucket) -> Hashes:
    if bucket is _buckets(1)[0] and (not len(ordered) or ordered[0] >= bucket[0]):
        return ordered
    return ordered[ordered.searchsorted(bucket[0]) : ordered.searchsorted(bucket[1], "right")]


def _beginning(ordered: Hashes, prefixes: Hashes) -> Rows:
    starts = ordered.searchsorted(prefixes)
    hit = starts < len(ordered)
    hit[hit] = ordered[starts[hit]] & ~ROW_MASK == prefixes[hit]
    starts = starts[hit]
    counts = ordered.searchsorted(prefixes[hit] | ROW_MASK, "right") - starts
    positions = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    return row_numbers(ordered[positions])


def meetings(left: Hashes, right: Hashes) -> Iterator[tuple[Rows, Rows]]:
    """Join two sorted indexes, piece by piece: each left row with its first right row."""
    for piece in pieces(len(left) if len(right) else 0):
        prefixes = left[piece] & ~ROW_MASK
        first, last = right.searchsorted(prefixes[[0, -1]])
        near = right[min(first, len(right) - 1) : last + 1]
        found = near.take(near.searchsorted(prefixes), mode="clip")
        met = found ^ prefixes <= ROW_MASK
        yield row_numbers(left[piece][met]), row_numbers(found[met])
