"""Open rows that may be a ticket's partner. Likeness never pairs anything: it only ranks."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from recon.desk.desk import Desk
from recon.model.errors import NotAllowedError
from recon.model.kinds import ONE_SIDED, Kind, Side
from recon.model.ticket import Ticket
from recon.store import duck


@dataclass(frozen=True)
class OpenRow:
    name: str
    """Stays the same for as long as the row's content does."""
    difference_id: str
    side: Side
    business_date: date
    kind: Kind
    id: str | None
    order_id: str | None
    channel_txn_id: str | None
    amount: int
    occurred_at: datetime | None
    score: float
    reasons: list[str]


def lacks_partner(ticket: Ticket) -> bool:
    return ticket.is_open and ticket.category in (*ONE_SIDED, "ambiguous")


def suggest(desk: Desk, ticket: Ticket, limit: int) -> list[OpenRow]:
    return _ranked(
        desk, ticket, [], f"where is_partner and reasons <> [] order by score desc, name limit {limit:d}"
    )


def open_rows(desk: Desk, ticket: Ticket, other_days: Iterable[date]) -> list[OpenRow]:
    return _ranked(desk, ticket, other_days, "")


def _ranked(desk: Desk, ticket: Ticket, other_days: Iterable[date], choice: str) -> list[OpenRow]:
    if not ticket.evidence or not lacks_partner(ticket):
        raise NotAllowedError(f"{ticket.id} has no open row that lacks a partner")
    reach = timedelta(desk.scope(ticket.scope).lookback_days)
    days = desk.control.days([ticket.scope], ticket.business_date - reach, ticket.business_date + reach)
    days += [desk.control.day(ticket.scope, day) for day in set(other_days) - {d.business_date for d in days}]
    with duck.connect(desk.run.scratch) as db:
        db.execute(duck.script("recon.store", "results"))
        for table in ("cases", "rulings"):
            paths = [
                desk.run.lake / path for day in days if day.result for path in getattr(day.result, table)
            ]
            db.execute(f"create view {table} as from {duck.parquet(table, paths)}")
        duck.bind(
            db, difference_id=ticket.difference_id, kind=ticket.evidence.kind, one_sided=list(ONE_SIDED)
        )
        db.execute(duck.script(__package__, "suggestions"))
        return [
            OpenRow(**row)
            for row in duck.records(db.execute(f"select * exclude (is_partner) from ranked {choice}"))
        ]
