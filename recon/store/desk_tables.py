"""Tickets and actions as tables for the analysts' file. Only those that have changed are read again."""

from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import Connection, select

from recon.model.action import Action
from recon.model.ticket import Ticket
from recon.store import journal
from recon.store.schema import audit

_TIME = pl.Datetime("us", "UTC")
_TYPES: dict[str, Any] = {
    "business_date": pl.Date,
    **dict.fromkeys(("amount", "evidence_version", "escalation", "attempt", "tries"), pl.Int64),
    **dict.fromkeys(("opened_at", "due_at", "closed_at", "created_at", "sent_at", "done_at"), _TIME),
    **dict.fromkeys(("is_history", "is_automatic", "took"), pl.Boolean),
    "signers": pl.List(pl.String),
}


def current(connection: Connection, sort: type[Ticket | Action], cache: Path) -> pl.DataFrame:
    """A cached file is named for the audit entry that it has reached, which a restored store may lack."""
    table, (seq, head) = journal.TABLES[sort], journal.head(connection)
    schema = pl.Schema({name: _TYPES.get(name, pl.String) for name in sort.SHOWN})
    rows, since = pl.DataFrame(schema=schema), 0
    cached = list(cache.glob(f"{table.name}.*.parquet"))
    for path in cached:
        _, number, known_hash, _ = path.name.split(".")
        is_ours = connection.scalar(select(audit.c.hash).filter_by(seq=int(number))) == known_hash
        if is_ours and pl.read_parquet_schema(path) == schema:
            rows, since = pl.read_parquet(path, glob=False), int(number)
    if since == seq:
        return rows
    newer = select(table.c.record).where(table.c.seq > since)
    records = connection.scalars(newer.execution_options(yield_per=50_000))
    batches = [
        pl.DataFrame([sort.model_validate_json(record).summary() for record in some], schema)
        for some in records.partitions()
    ]
    if not batches:
        return rows
    changed = pl.concat(batches)
    rows = pl.concat([rows.join(changed, f"{table.name[:-1]}_id", how="anti"), changed])
    cache.mkdir(exist_ok=True)
    rows.write_parquet(draft := cache / "draft", compression="lz4")
    for path in cached:
        path.unlink()
    draft.replace(cache / f"{table.name}.{seq}.{head}.parquet")
    return rows
