"""Close or reopen a scope's days together. Every other writer waits for this, and there may be many."""

from collections.abc import Callable, Collection
from datetime import date

from sqlalchemy import Connection, bindparam, select, update

from recon.model.day import Day
from recon.store.schema import days, scopes


def amend(connection: Connection, scope: str, dates: Collection[date], change: Callable[[Day], Day]) -> None:
    """`change` leaves the results alone. The new generation turns away any clearing that began before."""
    raised = update(scopes).filter_by(scope=scope).values(generation=scopes.c.generation + 1)
    generation = connection.scalar(raised.returning(scopes.c.generation))
    stored = select(days.c.record).where(days.c.scope == scope, days.c.business_date.in_(dates))
    changed = [change(Day.model_validate_json(record)) for record in connection.scalars(stored)]
    rows = [
        {
            "on": day.business_date,
            "record": day.model_dump_json(),
            "is_closed": day.is_closed,
            "status": day.status,
        }
        for day in changed
    ]
    own = update(days).where(days.c.scope == scope, days.c.business_date == bindparam("on"))
    connection.execute(own.values(generation=generation), rows)
