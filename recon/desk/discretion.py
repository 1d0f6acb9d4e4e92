"""What is kept from a user within results that they may see: other merchants' rows, and customers' data."""

from typing import Any

from recon.desk.desk import Desk
from recon.model.day import Day, Reissue
from recon.model.kinds import Side
from recon.model.oversight import User
from recon.model.quotes import without_quotes
from recon.model.ticket import without_other_scope

WITHHELD = "other merchants share this source, so only those who see them all are shown the cause"


def difference(desk: Desk, facts: dict[str, Any]) -> dict[str, Any]:
    return without_other_scope(facts, desk.user.merchants if desk.user else None)


def day(desk: Desk, day: Day) -> Day:
    """Why a shared file is incomplete may quote its totals, or anybody's row."""
    if not desk.user or day.status != "incomplete":
        return day
    snapshots = {
        side: s.but(reason=WITHHELD if _is_others(desk, desk.user, day, side) else reason(desk, s.reason))
        for side, s in day.snapshots.items()
        if s.reason
    }
    is_withheld = any(snapshot.reason == WITHHELD for snapshot in snapshots.values())
    return day.but(
        snapshots=day.snapshots | snapshots, reason=WITHHELD if is_withheld else reason(desk, day.reason)
    )


def reissue(desk: Desk, reissue: Reissue) -> Reissue:
    return reissue.but(reason=reason(desk, reissue.reason))


def reason(desk: Desk, text: str | None) -> str | None:
    """What a reason quotes from a file may be a customer's."""
    if not text or not desk.user or desk.user.has("operator"):
        return text
    return without_quotes(text)


def _is_others(desk: Desk, user: User, day: Day, side: Side) -> bool:
    scope = desk.scope(day.scope)
    readers = desk.run.workspace.readers(scope, side) if side in scope.sides else [scope]
    return not user.sees(reader.merchant for reader in readers)
