"""Lists of tickets and actions: filtered, sorted and paged."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, or_, select

from recon.desk import floods
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.ticket import AT_WORK, Ticket
from recon.store import paging
from recon.store.journal import Reader
from recon.store.paging import Page
from recon.store.schema import actions, tickets

Sort = Literal["due", "amount", "newest", "oldest"]

NOBODY = "-"
MOST_COUNTED = 10_000
_AT_ONCE = 5000
_t = tickets.c
_KEYS: dict[Sort, tuple[ColumnElement[Any], ...]] = {
    "due": (_t.urgency, _t.business_date, _t.id),
    "amount": (_t.weight, _t.id),
    "newest": (_t.business_date, _t.id),
    "oldest": (_t.business_date, _t.id),
}


@dataclass(frozen=True)
class Filter:
    scopes: Sequence[str] = ()
    states: Sequence[str] = AT_WORK
    categories: Sequence[str] = ()
    owner: str | None = None
    first: date | None = None
    last: date | None = None
    text: str | None = None
    """The id of a ticket, its difference, its order or its movement."""
    sort: Sort = "due"


def page(reader: Reader, wanted: Filter, limit: int | None = None, cursor: str | None = None) -> Page[Ticket]:
    found = paging.page(
        reader.connection,
        select(_t.id).where(*_conditions(reader, wanted)),
        _KEYS[wanted.sort],
        cursor,
        limit,
        descending=wanted.sort in ("amount", "newest"),
    )
    by_id = {ticket.id: ticket for ticket in reader.among(Ticket, "id", [row[0] for row in found.items])}
    return Page([by_id[row[0]] for row in found.items], found.next)


def batches(desk: Desk, wanted: Filter) -> Iterator[list[Ticket]]:
    """Each is read by itself, so that a slow download keeps no connection."""
    cursor: str | None = ""
    while cursor is not None:
        with desk.reading() as reader:
            found = page(reader, wanted, _AT_ONCE, cursor)
        yield found.items
        cursor = found.next


def resolutions(reader: Reader, wanted: Filter) -> dict[date, tuple[int, int]]:
    """By business date, the tickets that were closed automatically, and all that were closed."""
    automatic = func.count().filter(_t.resolution != "manual")
    query = select(_t.business_date, automatic, func.count(_t.resolution)).where(*_conditions(reader, wanted))
    return {
        day: (some, closed)
        for day, some, closed in reader.connection.execute(query.group_by(_t.business_date))
    }


def count(reader: Reader, wanted: Filter) -> int:
    """Stops at one more than MOST_COUNTED."""
    some = select(_t.id).where(*_conditions(reader, wanted)).limit(MOST_COUNTED + 1)
    return reader.connection.scalar(select(func.count()).select_from(some.subquery())) or 0


def latest_actions(reader: Reader, listed: Collection[Ticket]) -> dict[str, Action]:
    found = reader.among(Action, "ticket_id", [ticket.id for ticket in listed])
    return {action.ticket_id: action for action in sorted(found, key=lambda action: action.number)}


def page_of_actions(
    reader: Reader, scopes: Sequence[str], states: Sequence[str], limit: int, cursor: str | None = None
) -> Page[Action]:
    among = {"scope": scopes, "state": states}
    conditions = [actions.c[column].in_(values) for column, values in among.items() if values]
    if reader.user and reader.user.merchants is not None:
        conditions.append(actions.c.merchant.in_(reader.user.merchants))
    query = select(actions.c.record).where(*conditions)
    found = paging.page(reader.connection, query, [actions.c.id], cursor, limit)
    return Page([Action.model_validate_json(row[0]) for row in found.items], found.next)


def _seen_by(reader: Reader) -> list[ColumnElement[bool]]:
    merchants = reader.user and reader.user.merchants
    return [] if merchants is None else [_t.whose.in_(merchants)]


def _conditions(reader: Reader, wanted: Filter) -> list[ColumnElement[bool]]:
    among = {"state": wanted.states, "category": wanted.categories}
    conditions = _seen_by(reader) + [_t[column].in_(values) for column, values in among.items() if values]
    if wanted.scopes:
        # A flood is filed under the first of its scopes.
        spanning = [
            t.id for t, flood in floods.open_floods(reader) if not set(flood.scopes).isdisjoint(wanted.scopes)
        ]
        conditions.append(or_(_t.scope.in_(wanted.scopes), *[_t.id.in_(spanning)] * bool(spanning)))
    if wanted.owner:
        conditions.append(_t.owner == (None if wanted.owner == NOBODY else wanted.owner.casefold()))
    if wanted.first:
        conditions.append(_t.business_date >= wanted.first)
    if wanted.last:
        conditions.append(_t.business_date <= wanted.last)
    if text := (wanted.text or "").strip():
        named = or_(*(column == text for column in (_t.id, _t.difference_id, _t.order_id, _t.movement_id)))
        conditions.append(_t.id.in_(select(_t.id).where(named).correlate(None)))
    return conditions
