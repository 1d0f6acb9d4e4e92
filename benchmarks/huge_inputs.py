"""A day too large to hold in memory, as `table` CSV on both sides, written in pieces and kept.

It has 5% refunds, a shuffled local side, and one row in a thousand different. Channel ids have 28
characters, orders 16 and records' ids 12. Rows have no status, currency or time, to spare the disk.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs import AMOUNT, FEE, LOST, UNBILLED
from recon.demo.traffic import digits, scatter, yuan

_PIECE_ROWS = 1_000_000
_N = pl.col("n")
_IS_REFUND = (scatter(1) % 100 < 5) & (_N > 0)
_MINOR = pl.when(_IS_REFUND).then(scatter(2) % 900 + 100).otherwise(scatter(2) % 49_000 + 1000)
_FEE_MINOR = (_MINOR * 6 + 500) // 1000 * pl.when(_IS_REFUND).then(-1).otherwise(1)
_BILL = {
    "kind": pl.when(_IS_REFUND).then(pl.lit("refund")).otherwise(pl.lit("payment")),
    # A refund belongs to the order of the row before it.
    "order_id": "SO2612" + digits(_N - _IS_REFUND, 10),
    "refund_id": pl.when(_IS_REFUND).then("RF2612" + digits(_N, 10)),
    "channel_txn_id": pl.format("4200{}20261201{}", digits(_N % 997, 6), digits(_N, 10)),
    "amount": yuan(_MINOR),
    "fee": yuan(_FEE_MINOR),
}
_LOCAL = {"id": "P" + digits(_N, 11), **_BILL, "amount": yuan(_MINOR + AMOUNT), "fee": yuan(_FEE_MINOR + FEE)}


def write(folder: Path, rows: int) -> None:
    """The day, a next day of a tenth the size with the day's lost records, and the rows that the bill lacks.

    `facts.json` comes last, and has the differences that each step must find.
    """
    folder.mkdir(parents=True, exist_ok=True)
    day, following = np.arange(rows, dtype=np.int32), np.arange(rows, rows + rows // 10, dtype=np.int32)
    lost, unbilled = _among(day, LOST), _among(day, UNBILLED)
    _write(folder / "bill.csv", _pieces(day, ~UNBILLED), _BILL)
    _write(folder / "unbilled.csv", _pieces(unbilled), _BILL)
    _write(folder / "next_bill.csv", _pieces(following, ~UNBILLED), _BILL)
    for numbers in (day, following):
        np.random.default_rng(7).shuffle(numbers)
    _write(folder / "local.csv", _pieces(day, ~LOST), _LOCAL)
    _write(folder / "next_local.csv", [*_pieces(following, ~LOST), *_pieces(lost)], _LOCAL)
    misstated = len(_among(day, AMOUNT | FEE))
    facts = {
        "bill_bytes": (folder / "bill.csv").stat().st_size,
        "day": misstated + len(lost) + len(unbilled),
        "next_day": len(_among(following, LOST | UNBILLED | AMOUNT | FEE)),
        "reissued": misstated,
    }
    (folder / "facts.json").write_text(json.dumps(facts))


def _pieces(numbers: np.ndarray, kept: pl.Expr | bool = True) -> Iterator[pl.LazyFrame]:
    for start in range(0, len(numbers) + 1, _PIECE_ROWS):
        yield pl.LazyFrame({"n": numbers[start : start + _PIECE_ROWS].astype(np.int64)}).filter(kept)


def _among(numbers: np.ndarray, kept: pl.Expr) -> np.ndarray:
    return np.concatenate([piece.collect()["n"].to_numpy() for piece in _pieces(numbers, kept)])


def _write(path: Path, pieces: Iterable[pl.LazyFrame], columns: dict[str, pl.Expr]) -> None:
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            piece.select(**columns).collect().write_csv(file, include_header=not number)
