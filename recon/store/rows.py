"""The stored entries that have given ids, found through the days' key indexes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from recon.model.day import Day
from recon.model.kinds import KINDS, Kind, Side, Status
from recon.store import duck
from recon.store.key_index import MEETS, Hashes, Key, KeyIndex, hashed
from recon.store.lake import Lake


@dataclass(frozen=True)
class Row:
    scope: str
    business_date: date
    side: Side
    file: str
    line: int
    kind: Kind
    status: Status
    id: str | None
    order_id: str | None
    refund_id: str | None
    channel_txn_id: str | None
    alias_id: str | None
    currency: str
    amount: int
    order_amount: int | None


_QUERY = """
    select
        file, line, kind, status, if($side = 'local', id, null), order_id, refund_id, channel_txn_id,
        alias_id, currency, amount, order_amount
    from {entries} where file_row_number in (select row_no from wanted) order by file_row_number
"""


def having(
    lake: Lake, scratch: Path, days: Iterable[Day], ids: Mapping[Key, Collection[str | None]]
) -> list[Row]:
    """Of any kind, in the order of `days`. A few other rows may come too: the caller compares the text."""
    wanted = {key: _hashes(key, texts) for key, texts in ids.items() if any(texts)}
    hits = []
    for day in days if wanted else ():
        for side, entries in day.result.matching.entries.items() if day.result else ():
            index = KeyIndex(lake, entries, side)
            found = [index.find(key, wanted[MEETS[key]]) for key in index.keys if MEETS[key] in wanted]
            if any(map(len, found)):
                hits.append((day, side, entries, np.concatenate(found)))
    if not hits:
        return []
    rows = []
    with duck.connect(scratch) as db:
        for day, side, entries, numbers in hits:
            duck.load(db, "wanted", pl.DataFrame({"row_no": numbers}))
            fetched = db.execute(
                _QUERY.format(entries=duck.parquet("entries", [lake / entries.path])), {"side": side}
            ).fetchall()
            rows += [Row(day.scope, day.business_date, side, *values) for values in fetched]
    return rows


def _hashes(key: Key, texts: Collection[str | None]) -> Hashes:
    asked = pl.DataFrame({key: list(filter(None, texts))}).join(pl.DataFrame({"kind": KINDS}), how="cross")
    return np.sort(asked.select(hashed(key)).to_series().to_numpy())
