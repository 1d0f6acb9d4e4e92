"""The open differences that so far only events show, for the analysts' file."""

from datetime import timedelta

import polars as pl
from sqlalchemy import Connection

from recon.model.ticket import Ticket
from recon.store import duck
from recon.store.journal import Reader


def load(db: duck.Connection, connection: Connection) -> None:
    """A matched day's own cases say all about it."""
    ids = [id_ for (id_,) in db.execute(duck.script(__package__, "early_cases")).fetchall()]
    cases = [
        dict(t.evidence, scope=t.scope, day=t.business_date, difference_id=t.difference_id, state="confirmed")
        | {"merchant": t.merchant, "channel": t.channel, "currency": t.currency}
        for t in Reader(connection).among(Ticket, "id", ids)
        if t.evidence and t.evidence.is_early
    ]
    if cases:
        frame = pl.DataFrame(cases, infer_schema_length=None).drop(pl.selectors.by_dtype(pl.Null))
        [(reach,)] = db.execute("select coalesce(max(lookback_days), 0) from store.all_days").fetchall()
        with duck.lent(db, frame) as foreseen:
            db.execute(
                f"""
                insert into store.early_cases by name from {foreseen}
                anti join (from store.cases_rows where state <> 'cleared' and day >= ?) using (difference_id)
                """,
                [frame.select(pl.min("day")).item() - timedelta(reach)],
            )
