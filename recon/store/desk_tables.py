"""Tickets and actions as tables of the analysts' file. Only those that have changed are read again."""

from typing import Any

import polars as pl
from sqlalchemy import Connection, select

from recon.model.action import Action
from recon.model.ticket import Ticket
from recon.store import duck, journal

_TIME = pl.Datetime("us", "UTC")
_TYPES: dict[str, Any] = {
    "business_date": pl.Date,
    **dict.fromkeys(("amount", "evidence_version", "escalation", "attempt", "tries"), pl.Int64),
    **dict.fromkeys(("opened_at", "due_at", "closed_at", "created_at", "sent_at", "done_at"), _TIME),
    **dict.fromkeys(("is_history", "is_automatic", "took"), pl.Boolean),
    "signers": pl.List(pl.String),
}
_SORTS: dict[str, type[Ticket | Action]] = {"ticket": Ticket, "action": Action}


def create(db: duck.Connection) -> None:
    for name, sort in _SORTS.items():
        duck.load(db, f"store.all_{name}s", pl.DataFrame(schema=_schema(sort)))


def changed(connection: Connection, since_seq: int) -> dict[str, pl.DataFrame]:
    found = {}
    for name, sort in _SORTS.items():
        table = journal.TABLES[sort]
        newer = select(table.c.record).where(table.c.seq > since_seq)
        batches = [
            pl.DataFrame([sort.model_validate_json(record).summary() for record in some], _schema(sort))
            for some in connection.scalars(newer.execution_options(yield_per=50_000)).partitions()
        ]
        if batches:
            found[name] = pl.concat(batches)
    return found


def replace(db: duck.Connection, changes: dict[str, pl.DataFrame]) -> None:
    for name, rows in changes.items():
        with duck.lent(db, rows.select(f"{name}_id")) as ids:
            db.execute(f"delete from store.all_{name}s where {name}_id in (from {ids})")
        with duck.lent(db, rows) as new:
            db.execute(f"insert into store.all_{name}s from {new}")


def _schema(sort: type[Ticket | Action]) -> pl.Schema:
    return pl.Schema({name: _TYPES.get(name, pl.String) for name in sort.SHOWN})
