"""Each time that a day was matched: from which files, and by whom."""

from datetime import datetime

from sqlalchemy import select

from recon.model.day import Day, Matching, Record, Snapshot
from recon.model.kinds import Side
from recon.store.control import Control
from recon.store.schema import matchings, runs

MOST = 50


class Matched(Record):
    snapshots: dict[Side, Snapshot]
    matching: Matching
    at: datetime | None = None
    by: str | None = None


def of(control: Control, day: Day) -> list[Matched]:
    """The latest first."""
    query = (
        select(matchings.c.record, runs.c.started_at, runs.c.started_by)
        .join(runs)
        .where(matchings.c.scope == day.scope, matchings.c.business_date == day.business_date)
        .order_by(matchings.c.id.desc())
        .limit(MOST)
    )
    with control.engine.connect() as connection:
        return [
            Matched.model_validate_json(record).but(at=at, by=by)
            for record, at, by in connection.execute(query)
        ]
