"""The desk as it stood at a close's second signature, replayed from the audit log."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, false, func, select

from recon.desk.audit import replayed
from recon.model.action import Action
from recon.model.closing import Closing
from recon.model.decision import Decision, Upload
from recon.model.ticket import Entity, Ticket
from recon.store import schema
from recon.store.journal import GENESIS, TABLES, E

Entries = list[dict[str, Any]]
"""Of the audit log, each with the hash of the one before it."""

_audit = schema.audit.c


class Past:
    """Each sort has to be read before the next, since tickets lead to their actions and decisions."""

    def __init__(self, connection: Connection, closing: Closing) -> None:
        self._connection, self._closing = connection, closing
        signature = select(_audit.seq).filter_by(entity="closings", subject=closing.id, event="approved")
        self._seq = connection.execute(signature).scalar_one()
        self._keys, self._merchants = set(closing.scopes), closing.concerns
        self._tickets: set[str] = set()
        self._decisions: set[str | None] = set()

    def sorts(self) -> Iterator[tuple[type[Entity], Iterator[tuple[Entity, Entries]]]]:
        yield Closing, self._kept(Closing, self._closing.overlaps)
        yield Ticket, self._kept(Ticket, self._takes_ticket)
        yield Action, self._kept(Action, lambda action: action.ticket_id in self._tickets)
        yield Decision, self._kept(Decision, self._takes_decision)
        yield Upload, self._kept(Upload, self._takes_upload)

    def _kept(self, sort: type[E], takes: Callable[[E], bool]) -> Iterator[tuple[E, Entries]]:
        table, before = TABLES[sort], schema.audit.alias()
        query = (
            select(schema.audit, func.coalesce(before.c.hash, GENESIS).label("previous_hash"))
            .outerjoin_from(schema.audit, before, before.c.seq == _audit.seq - 1)
            .where(_audit.entity == table.name, _audit.seq <= self._seq)
            .order_by(_audit.subject, _audit.seq)
        )
        # A flood is filed under its first scope, which need not be one of these.
        if "scope" in table.c:
            is_flood = table.c.category == "flood" if "category" in table.c else false()
            is_ours = table.c.scope.in_(self._keys) | is_flood
            query = query.where(_audit.subject.in_(select(table.c.id).where(is_ours)))
        rows = self._connection.execute(query.execution_options(yield_per=1000)).mappings()
        for _, group in groupby(rows, lambda row: row["subject"]):
            entries = [dict(row) for row in group]
            entity = replayed(sort, entries)
            if entity.concerns <= self._merchants and takes(entity):
                yield entity, entries

    def _takes_ticket(self, ticket: Ticket) -> bool:
        """Those of the period, and the earlier ones that were carried into it."""
        first, last = self._closing.first_date, self._closing.last_date
        was_carried = ticket.is_open or (ticket.closed_at and ticket.closed_at >= _start(first))
        if self._keys.isdisjoint(ticket.flood.scopes if ticket.flood else [ticket.scope]):
            return False
        if ticket.business_date > last or (ticket.business_date < first and not was_carried):
            return False
        self._tickets.add(ticket.id)
        self._decisions.add(ticket.decision_id)
        return True

    def _takes_decision(self, decision: Decision) -> bool:
        first, last = self._closing.first_date, self._closing.last_date
        return decision.id in self._decisions or (decision.first_date <= last and first <= decision.last_date)

    def _takes_upload(self, upload: Upload) -> bool:
        first, last = self._closing.first_date, self._closing.last_date
        return upload.scope in self._keys and first <= upload.business_date <= last


def _start(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
