"""The open differences that so far only events show, for the analysts' file."""

import polars as pl
from sqlalchemy import Connection

from recon.model.ticket import Ticket
from recon.store import duck
from recon.store.journal import Reader


def load(db: duck.Connection, connection: Connection) -> None:
    """Needs `all_tickets`, `all_days` and `cases_rows`. A matched day's own cases say all about it."""
    db.execute(duck.script("recon.store", "early_cases"))
    ids = [id_ for (id_,) in db.execute("from unmatched_tickets").fetchall()]
    cases = [
        dict(t.evidence, scope=t.scope, day=t.business_date, difference_id=t.difference_id, state="confirmed")
        | {"merchant": t.merchant, "channel": t.channel, "currency": t.currency}
        for t in Reader(connection).among(Ticket, "id", ids)
        if t.evidence and t.evidence.is_early
    ]
    if cases:
        frame = pl.DataFrame(cases, infer_schema_length=None)
        duck.load(db, "foreseen", frame.drop(pl.selectors.by_dtype(pl.Null)))
        db.execute("""
            insert into early_cases by name
            from foreseen anti join (from cases_rows where state <> 'cleared') using (difference_id);
            drop table foreseen
        """)
