"""Where in all the scopes and days an id may be: a cache, so that a search opens a few files and not all.

Each day's entries and cases are cut into blocks of rows. A segment lists some blocks, and holds the
sorted hashes of their ids, with the block's number in place of the low bits. Text decides.
"""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, dataclass, fields
from datetime import date
from functools import reduce
from uuid import uuid4

import numpy as np
import polars as pl
from filelock import FileLock, Timeout

from recon.model.day import Day, Record
from recon.store import parquet
from recon.store.control import Control
from recon.store.key_index import TAG, distinct
from recon.store.lake import Lake, fsync, write_durably

CASES = "cases"
ENTRY_IDS = ("id", "order_id", "refund_id", "channel_txn_id", "alias_id")
CASE_IDS = ("difference_id", "order_id", "refund_id", "channel_txn_id", "local_id", "subject_id")
BLOCK_ROWS = 1 << 16
SEGMENT_ROWS = 1 << 21
_BLOCKS_AT_ONCE = 1000
_MASK = np.uint64((1 << 20) - 1)


@dataclass(frozen=True)
class Block:
    scope: str
    day: date
    side: str
    """Or CASES."""
    path: str
    start: int
    rows: int

    def scan(self, lake: Lake) -> pl.LazyFrame:
        return parquet.scan(lake, self.path).slice(self.start, self.rows).with_row_index("number", self.start)


class _Contents(Record):
    segments: tuple[str, ...] = ()
    generations: dict[str, int] = {}


class IdIndex:
    def __init__(self, control: Control) -> None:
        self._control, self._lake = control, Lake(control.var)
        self._folder = control.var / "cache" / f"ids.{TAG}"

    def find(self, texts: Collection[str]) -> list[Block]:
        """The blocks that may have one of these ids. Some may be of a day's earlier versions."""
        wanted = pl.Series(list(texts), dtype=pl.String).hash(0).to_numpy() & ~_MASK
        while True:
            contents = self._contents()
            try:
                return [block for name in contents.segments for block in self._blocks_having(name, wanted)]
            except FileNotFoundError:
                if contents == self._contents():  # Otherwise its last segment has just been extended.
                    raise

    def catch_up(self, seconds: float) -> bool:
        """For someone who waits: as `update`, for about this long."""
        end = time.monotonic() + seconds
        return self.update(seconds, lambda: time.monotonic() > end)

    def update(self, wait_seconds: float = -1, is_stopped: Callable[[], bool] = lambda: False) -> bool:
        """Take in the days that have changed. False if it is still behind."""
        if self._contents().generations == self._control.generations():
            return True
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._folder / "lock", timeout=wait_seconds):
                generations, pending, rows = self._control.generations(), [], 0
                for block in self._new_blocks(generations):
                    pending.append(block)
                    rows += block.rows
                    if rows >= SEGMENT_ROWS or len(pending) >= _BLOCKS_AT_ONCE:
                        self._add(pending)
                        pending, rows = [], 0
                        if is_stopped():
                            return False
                self._add(pending)
                self._publish(self._contents().but(generations=generations))
        except Timeout:
            return False
        return True

    def _new_blocks(self, generations: dict[str, int]) -> Iterator[Block]:
        contents = self._contents()
        listed = [
            self._listing(name).select("scope", "day", "side", "path", "start") for name in contents.segments
        ]
        known = pl.concat(listed).collect() if listed else None
        for scope, generation in generations.items():
            if (since := contents.generations.get(scope, 0)) != generation:
                own = set() if known is None else set(known.filter(scope=scope).rows())
                for day, *_ in self._control.changed_days(scope, since if since < generation else 0):
                    yield from (block for block in self._blocks_of(day) if astuple(block)[:-1] not in own)

    def _blocks_of(self, day: Day) -> Iterator[Block]:
        if not (result := day.result):
            return
        files = [(side, entries.path, entries.rows) for side, entries in result.matching.entries.items()]
        if day.open_differences or result.figures.cleared:
            for path in result.cases:
                files.append((CASES, path, parquet.scan(self._lake, path).select(pl.len()).collect().item()))
        for side, path, rows in files:
            for start in range(0, rows, BLOCK_ROWS):
                yield Block(day.scope, day.business_date, side, path, start, min(BLOCK_ROWS, rows - start))

    def _add(self, blocks: list[Block]) -> None:
        """To the last segment while that is small, so that segments stay few."""
        if not blocks:
            return
        contents, earlier, last = self._contents(), np.empty(0, np.uint64), None
        listing = pl.DataFrame(map(astuple, blocks), [field.name for field in fields(Block)], orient="row")
        if contents.segments:
            before = self._listing(contents.segments[-1]).collect()
            if before["rows"].sum() < SEGMENT_ROWS // 2 and before.height < _MASK // 2:
                last, listing = contents.segments[-1], pl.concat([before, listing])
                earlier = np.load(self._folder / f"{last}.npy")
        found = (self._hashes(block).collect(engine="in-memory") for block in blocks)
        numbered = (
            frame.to_series().to_numpy() & ~_MASK | np.uint64(number)
            for number, frame in enumerate(found, listing.height - len(blocks))
        )
        name = uuid4().hex
        np.save(self._folder / f"{name}.npy", distinct(np.sort(np.concatenate([earlier, *numbered]))))
        listing.write_parquet(self._folder / f"{name}.parquet")
        for path in self._folder.glob(f"{name}.*"):
            fsync(path)
        self._publish(contents.but(segments=(*(kept for kept in contents.segments if kept != last), name)))
        for path in self._folder.glob(f"{last}.*"):
            path.unlink()

    def _hashes(self, block: Block) -> pl.LazyFrame:
        rows = block.scan(self._lake)
        if block.side == CASES:
            rows, ids = rows.filter(pl.col("state").is_not_null()), [pl.col(name) for name in CASE_IDS]
        else:
            # All of a payout's rows name it, and a search wants only the payout.
            leads = pl.when(pl.col("kind").cast(pl.String).is_in(["payout", "document"])).then("ref_id")
            ids = [*map(pl.col, ENTRY_IDS), leads]
        return rows.select(reduce(pl.Expr.append, (text.drop_nulls().hash(0) for text in ids)))

    def _blocks_having(self, name: str, wanted: np.ndarray) -> list[Block]:
        hashes = np.asarray(np.load(self._folder / f"{name}.npy", "r"))
        spans = zip(hashes.searchsorted(wanted), hashes.searchsorted(wanted | _MASK, "right"), strict=True)
        numbers = sorted({int(number) for first, last in spans for number in hashes[first:last] & _MASK})
        return [Block(*row) for row in self._listing(name).collect()[numbers].rows()] if numbers else []

    def _listing(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._folder / f"{name}.parquet", glob=False)

    def _contents(self) -> _Contents:
        path = self._folder / "contents.json"
        return _Contents.model_validate_json(path.read_bytes()) if path.exists() else _Contents()

    def _publish(self, contents: _Contents) -> None:
        write_durably(self._folder / "contents.json", contents.model_dump_json())
