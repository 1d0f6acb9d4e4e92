"""What of one merchant's results is really another's, and so is kept from a user who does not see them."""

from typing import Any

from recon.desk.desk import Desk
from recon.model.day import Day
from recon.model.ticket import without_other_scope

WITHHELD = "other merchants share this source, so only those who see them all are shown the cause"


def difference(desk: Desk, facts: dict[str, Any]) -> dict[str, Any]:
    return without_other_scope(facts, desk.user.merchants if desk.user else None)


def day(desk: Desk, day: Day) -> Day:
    """Why a shared file is incomplete may quote its totals, or anybody's row."""
    if not desk.user or desk.user.merchants is None or day.status != "incomplete":
        return day
    scope, readers = desk.scope(day.scope), desk.run.workspace.readers
    withheld = {
        side: snapshot.but(reason=WITHHELD)
        for side, snapshot in day.snapshots.items()
        if snapshot.reason
        and not (side in scope.sides and desk.user.sees(s.merchant for s in readers(scope, side)))
    }
    return day.but(snapshots=day.snapshots | withheld, reason=WITHHELD) if withheld else day
