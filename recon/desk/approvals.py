"""People ask for actions, and other people approve them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from recon.desk import outcomes, plans, signatures, steps, tickets
from recon.desk.desk import Desk
from recon.desk.orders import Order, Orders
from recon.model.action import IN_FLIGHT, UNFINISHED, Action, State
from recon.model.errors import NotAllowedError
from recon.model.kinds import ActionName
from recon.model.oversight import Switch, User
from recon.model.ticket import Evidence, Ticket
from recon.store.journal import Journal, Reader

PAUSE = "pause"
# An action that is approved or sent, and has no outcome after this long, is alerted as stuck.
OVERDUE = timedelta(minutes=30)


def request(
    desk: Desk, user: User, names: Sequence[str], why: str, name: ActionName | None = None
) -> list[Action]:
    """Put one's name to Recon's proposal, or to another of the actions that the difference allows."""
    cases = _Cases(desk, names)
    with desk.decide(user, "operator", why) as journal:
        requested = []
        for case in cases.within(journal):
            live = case.live
            if live and name not in (None, live.name) and live.state == "proposed":
                steps.end(journal, live, "void", f"{name} was chosen instead")
                live = None
            if live and live.state != "proposed":
                raise NotAllowedError(f"{case.ticket.id} has {live.name}, which is {live.state}")
            if any(map(steps.is_under_way, case.actions)):
                raise NotAllowedError(f"{case.ticket.id} has a fix that awaits its proof")
            if live and not name:
                case.must_still_propose(live)
            action = live or case.drafted(case.chosen(name), journal)
            requested.append(case.signed(journal, action.but(needs=2), user, why))
        return requested


def approve(desk: Desk, user: User, names: Sequence[str], why: str) -> list[Action]:
    cases = _Cases(desk, names)
    with desk.decide(user, "approver", why) as journal:
        approved = []
        for case in cases.within(journal):
            if not (action := case.live) or action.state not in ("proposed", "requested"):
                raise NotAllowedError(f"{case.ticket.id} has no action that waits for approval")
            signatures.must_be_second(user, action)
            if action.state == "proposed":
                case.must_still_propose(action)
            approved.append(case.signed(journal, action, user, why))
        return approved


def undo(desk: Desk, user: User, names: Sequence[str], why: str) -> list[Action]:
    """Ask to take back a booking. It takes two people, as any reversal does."""
    cases = _Cases(desk, names)
    with desk.decide(user, "operator", why) as journal:
        requested = []
        for case in cases.within(journal, ("done",)):
            if case.live or not (last := booking_of(case.actions)):
                raise NotAllowedError(f"{case.ticket.id} has no booking that can be undone now")
            action = case.drafted("reverse_record", journal).but(evidence=last.evidence, undoes=last.key)
            requested.append(case.signed(journal, action, user, why))
        return requested


def live_of(actions: Sequence[Action]) -> Action | None:
    return next((action for action in actions if action.state in UNFINISHED), None)


def booking_of(actions: Sequence[Action]) -> Action | None:
    """A ticket's last action that was done, if it is one that can be undone."""
    last = max((a for a in actions if a.state == "done"), key=lambda a: a.number, default=None)
    return last if last and last.name in ("book_payment", "create_record") else None


def reject(desk: Desk, user: User, names: Sequence[str], why: str) -> list[Action]:
    with desk.decide(user, "operator", why) as journal:
        rejected = []
        for action in _live_actions(journal, names):
            signatures.must_be_able_to_reject(journal, user, action)
            if action.state in IN_FLIGHT and not (action.state == "stuck" and action.is_absent):
                raise NotAllowedError(f"{action.id} has been sent, and nobody knows yet whether it was done")
            steps.end(journal, action, "rejected", why)
            outcomes.abandon(desk, journal, action)
            rejected.append(journal.again(action))
        return rejected


def retry(desk: Desk, user: User, names: Sequence[str], why: str) -> list[Action]:
    """Give a stuck action its tries again, under the same key."""
    with desk.decide(user, "approver", why) as journal:
        retried = []
        for action in _live_actions(journal, names):
            if action.state != "stuck":
                raise NotAllowedError(f"{action.id} is {action.state}, and not stuck")
            again = action.but(state="sent", tries=0, overdue_at=journal.now + OVERDUE)
            retried.append(journal.save(again, "retry", why))
        return retried


def pause(desk: Desk, user: User, why: str, *, is_on: bool) -> None:
    """Any operator can stop all actions. Starting them again takes an approver."""
    with desk.decide(user, "operator" if is_on else "approver", why) as journal:
        if not is_on and user.merchants is not None:
            raise NotAllowedError("resuming is for all merchants, so it takes someone who sees them all")
        switch = journal.get(Switch, PAUSE) or Switch(id=PAUSE)
        journal.save(switch.but(is_on=is_on), "paused" if is_on else "resumed", why)


def is_paused(reader: Reader) -> bool:
    switch = reader.get(Switch, PAUSE)
    return bool(switch and switch.is_on)


def choices(desk: Desk, ticket: Ticket) -> tuple[ActionName, ...]:
    scope = desk.scopes.get(ticket.scope)
    return plans.plan(ticket.evidence, scope, Order()).choices if scope and ticket.evidence else ()


def _check_action_ids(journal: Journal, names: Sequence[str], states: tuple[State, ...]) -> None:
    """An action's id stands for just what a person has seen, and never for its ticket's next action."""
    for action in journal.among(Action, "id", names):
        if action.state not in states:
            raise NotAllowedError(": ".join(filter(None, [f"{action.id} is {action.state}", action.note])))


def _live_actions(journal: Journal, names: Sequence[str]) -> list[Action]:
    _check_action_ids(journal, names, UNFINISHED)
    found = tickets.named(journal, names)
    live = {
        a.ticket_id: a
        for a in journal.among(Action, "ticket_id", [t.id for t in found])
        if a.state in UNFINISHED
    }
    if idle := [ticket.id for ticket in found if ticket.id not in live]:
        raise NotAllowedError(f"{idle[0]} has no action under way")
    return list(live.values())


@dataclass(frozen=True)
class _Case:
    desk: Desk
    ticket: Ticket
    evidence: Evidence
    actions: list[Action]
    order: Order

    @property
    def live(self) -> Action | None:
        return live_of(self.actions)

    def chosen(self, name: ActionName | None) -> ActionName:
        allowed = choices(self.desk, self.ticket)
        if not allowed:
            raise NotAllowedError(f"no action mends {self.ticket.id}; correct the data, or pair it by hand")
        if name not in allowed and (name or len(allowed) > 1):
            raise NotAllowedError(f"for {self.ticket.id}, choose the action {' or '.join(allowed)}")
        return name or allowed[0]

    def must_still_propose(self, action: Action) -> None:
        """A refund made by someone else ends an overpayment, and leaves the evidence as it was."""
        if plans.plan(self.evidence, self.desk.scope(self.ticket.scope), self.order).proposal != action.name:
            raise NotAllowedError(
                f"Recon no longer proposes {action.name} for {self.ticket.id}; request it with --action"
            )

    def drafted(self, name: ActionName, journal: Journal) -> Action:
        rules = plans.rules_version(self.desk.scope(self.ticket.scope))
        return plans.drafted(self.ticket, self.evidence, name, rules, len(self.actions) + 1, journal.now)

    def signed(self, journal: Journal, action: Action, user: User, why: str) -> Action:
        ticket, scope = journal.again(self.ticket), self.desk.scope(self.ticket.scope)
        if not scope.actions:
            raise NotAllowedError(f"{scope.key} has no [scope.actions], so nothing can be rechecked or sent")
        if action.rules != plans.rules_version(scope):
            raise NotAllowedError(f"the rules have changed since {action.id} was made; look at it again")
        if action.name == "refund" and self.order.has_given_back(self.evidence):
            raise NotAllowedError(
                f"the bills show this payment as refunded; run: recon tickets refunded {ticket.id} --why …"
            )
        if not action.signers:
            action = action.but(known_refunds=self.order.refunded_by_others, may_be_automatic=False)
            if not action.undoes:
                steps.move(journal, ticket, "processing", f"{action.name}: {why}")
        signers = (*action.signers, user.id)
        if len(signers) < action.needs:
            return journal.save(action.but(state="requested", signers=signers), "requested", why)
        approved = action.but(state="approved", signers=signers, overdue_at=journal.now + OVERDUE)
        return journal.save(approved, "approved", why)


class _Cases:
    """Tickets with their orders. The lake is read before the transaction begins."""

    def __init__(self, desk: Desk, names: Sequence[str]) -> None:
        self._desk, self._names = desk, names
        with desk.reading() as reader:
            self._seen = tickets.named(reader, names)
        self._orders = {
            key: Orders(
                desk, desk.scope(key), [t.evidence for t in self._seen if t.scope == key and t.evidence]
            )
            for key in {ticket.scope for ticket in self._seen}
        }

    def within(self, journal: Journal, states: tuple[State, ...] = UNFINISHED) -> list[_Case]:
        """An action that is named by its id must be in one of `states`."""
        _check_action_ids(journal, self._names, states)
        cases = []
        for seen in self._seen:
            ticket = journal.again(seen)
            if not (evidence := ticket.evidence):
                raise NotAllowedError(f"{ticket.id} is a flood; mend its cause, or split it")
            if ticket.evidence_version != seen.evidence_version:
                raise NotAllowedError(f"{ticket.id} has just got new evidence; look at it again")
            order = self._orders[ticket.scope].of(
                evidence, steps.on_the_order(journal, ticket.scope, evidence)
            )
            cases.append(
                _Case(self._desk, ticket, evidence, journal.find(Action, ticket_id=ticket.id), order)
            )
        return cases
