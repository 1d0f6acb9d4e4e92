"""What the store must say before an action is sent."""

from collections.abc import Collection
from datetime import date
from functools import cache

from sqlalchemy import select

from recon.desk import floods, intake, plans, reissues
from recon.desk.approvals import is_paused
from recon.desk.desk import Desk
from recon.model.action import IN_FLIGHT, Action
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.store.journal import Reader
from recon.store.schema import days


class OvertakenError(Exception):
    """The scope's days have changed since its actions were picked."""


class Clearance:
    def __init__(self, desk: Desk, scope: Scope) -> None:
        self._desk, self._scope, self._rules = desk, scope, plans.rules_version(scope)
        self._generation = desk.control.generations().get(scope.key, 0)
        # These hold for as long as the generation does, which every intent checks.
        self._why_not_on = cache(self._day_obstacle)
        self._why_not_automatic_on = cache(self._automatic_obstacle)

    def obstacle(self, reader: Reader, action: Action, others: Collection[Action]) -> str | None:
        """What the action has to wait for. `others` are the other actions on its order."""
        if is_paused(reader):
            return "actions are paused"
        if not intake.is_current(reader, self._scope, self._generation) or self._is_dirty(reader):
            raise OvertakenError
        if other := next((other for other in others if other.state in IN_FLIGHT), None):
            return f"{other.id} on the same order has no outcome yet"
        if action.evidence.is_early and not self._desk.control.day(action.scope, action.business_date).result:
            # No bill vouches for it, so a person or the channel must.
            is_vouched = action.signers or self._scope.payments_api
            return None if is_vouched else "without the channel's API, it needs a person or the bill"
        reasons = [self._why_not_on(day) for day in sorted(action.evidence.dates)]
        if not action.signers:
            reasons.append(self._why_not_automatic_on(action.business_date))
        return next(filter(None, reasons), None)

    def lapse(self, reader: Reader, action: Action) -> str | None:
        """Why what was approved is no longer what would be done."""
        ticket = reader.get(Ticket, action.ticket_id)
        if action.rules != self._rules:
            return "the rules have changed"
        if not action.signers and not (self._scope.actions and action.name in self._scope.actions.automatic):
            return "it is no longer automatic"
        if not action.undoes and not (
            ticket and ticket.state in ("confirmed", "processing") and not ticket.is_pending
        ):
            return "its difference is no longer confirmed"
        return (
            None
            if ticket and ticket.evidence_version == action.evidence_version
            else "the evidence has changed"
        )

    def _is_dirty(self, reader: Reader) -> bool:
        dirty = select(days.c.scope).where(days.c.dirty.is_(True), days.c.scope == self._scope.key)
        return reader.connection.execute(dirty.limit(1)).first() is not None

    def _day_obstacle(self, business_date: date) -> str | None:
        day = self._desk.control.day(self._scope.key, business_date)
        if day.status != "matched":
            return f"the latest version of {business_date} is {day.status}"
        if day.reissues:
            with self._desk.reading() as reader:
                ticket = reader.get(Ticket, reissues.ticket_id(day))
            if not ticket or ticket.state != "false_alarm":
                return f"the bill of {business_date} has been reissued; see {reissues.ticket_id(day)}"
        if day.result and day.result.matching.rules != self._scope.rules_digest:
            return f"{business_date} was matched under other rules; run it again"
        return None

    def _automatic_obstacle(self, business_date: date) -> str | None:
        with self._desk.reading() as reader:
            for ticket, flood in floods.open_floods(reader):
                if ticket.business_date == business_date and self._scope.key in flood.scopes:
                    return "its day is flooded, so it needs a person"
        # A flood over a shared source shows only once all its scopes have been tried.
        groups = floods.groups_of(self._desk.scopes.values())[self._scope.key]
        keys = {key for group in groups for key in group if self._desk.scope(key).has(business_date)}
        stored = self._desk.control.days(keys, business_date, business_date) if keys else []
        untried = keys - {day.scope for day in stored if day.status != "ready"}
        return f"{min(untried)} shares its source, and has not run {business_date}" if untried else None
