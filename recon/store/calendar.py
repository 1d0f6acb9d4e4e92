"""Questions about many days at once, answered from their columns and not their records."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, case, func, or_, select

from recon.model.day import Day
from recon.store import paging
from recon.store.control import Control
from recon.store.paging import Page
from recon.store.schema import FIGURES, days

_d = days.c
_STATUS = case((_d.is_closed, "closed"), else_=_d.status)
_IS_OPEN = _d.pending + _d.confirmed > 0
# It leads the planner to the index that has the figures.
_EVERY_DATE = _d.business_date >= date.min


def cells(connection: Connection, scopes: Collection[str], first: date, last: date) -> Sequence[Row[Any]]:
    """Each stored day's scope, date, status and figures."""
    query = select(_d.scope, _d.business_date, _STATUS.label("status"), *(_d[name] for name in FIGURES))
    return connection.execute(query.where(_d.scope.in_(scopes), _d.business_date.between(first, last))).all()


def open_since(connection: Connection, scopes: Collection[str], dates: Sequence[date]) -> Sequence[Row[Any]]:
    """By scope: its pending and confirmed differences, their money, and how many from each date on."""
    sums = (func.sum(_d[name]) for name in ("pending", "confirmed", "open_amount"))
    since = (func.sum(case((_d.business_date >= on, _d.pending + _d.confirmed), else_=0)) for on in dates)
    query = select(_d.scope, *sums, *since).where(_d.scope.in_(scopes), _IS_OPEN).group_by(_d.scope)
    return connection.execute(query).all()


def large_open_days(control: Control, rows: int) -> list[Day]:
    query = select(_d.scope, _d.business_date).where(_EVERY_DATE, _IS_OPEN, _d.rows >= rows)
    with control.engine.connect() as connection:
        places = connection.execute(query).all()
    return [control.day(*place) for place in places]


def page(
    connection: Connection,
    scopes: Collection[str],
    first: date | None,
    last: date | None,
    limit: int,
    cursor: str | None,
    *,
    statuses: Sequence[str] = (),
    having: Sequence[str] = (),
) -> Page[Day]:
    """The newest first. With `having`, only days that have differences in one of these states."""
    conditions: list[ColumnElement[bool]] = [_d.business_date.between(first or date.min, last or date.max)]
    if statuses:
        conditions.append(_STATUS.in_(statuses))
    if having:
        conditions.append(or_(*(_d[state] > 0 for state in having)))
    # An expression, so that the days are read in the order of their dates and not scope by scope.
    query = select(_d.record).where(_d.scope.concat("").in_(scopes), *conditions)
    found = paging.page(connection, query, [_d.business_date, _d.scope], cursor, limit, descending=True)
    return Page([Day.model_validate_json(row[0]) for row in found.items], found.next)
