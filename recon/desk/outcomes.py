"""Record what became of an action, and later whether the books show it."""

from collections import defaultdict
from datetime import date, timedelta

from recon.channels.payments import Outcome
from recon.desk import steps
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.day import Day, dates
from recon.model.decision import Decision, Member
from recon.model.scope import Scope
from recon.store import rows
from recon.store.journal import Journal, Reader
from recon.store.rows import Row

# A refund that the channel has accepted may take days, and that is no fault yet.
SLOW_REFUND = timedelta(days=3)


def next_attempt(reader: Reader, action: Action) -> int:
    """Only people raise it. An automatic action that was sent before finds its old key."""
    return 1 + (last_attempt(reader, action) if action.signers else 0)


def last_attempt(reader: Reader, action: Action) -> int:
    earlier = reader.among(Action, "movement", [action.movement], scope=action.scope, name=action.name)
    return max((a.attempt or 0 for a in earlier), default=0)


def begin(journal: Journal, action: Action) -> None:
    """From here on it may have taken effect."""
    ticket = steps.ticket_of(journal, action)
    if ticket.state == "confirmed" and not action.undoes:
        steps.move(journal, ticket, "processing", f"{action.name} is under way")
    # Before it is sent, so that clearing knows the refund for Recon's own by the time a bill has it.
    if action.name == "refund" and not journal.get(Decision, _decision_id(action)):
        decision = Decision(
            id=_decision_id(action),
            scope=action.scope,
            type="refund",
            first_date=action.business_date,
            last_date=date.max,
            root_cause=steps.ROOT_CAUSES["refund"],
            evidence=action.evidence,
            refund_id=action.key,
        )
        journal.save(decision, "decided", f"for {action.id}")


def record(desk: Desk, journal: Journal, action: Action, outcome: Outcome, *, is_reply: bool) -> str:
    if outcome.state == "refused":
        steps.end(journal, action, "refused", outcome.detail or "no reason was given")
        abandon(desk, journal, action)
        steps.alert(journal, "failed_fix", steps.ticket_of(journal, action), action.id)
        return "refused"
    begin(journal, action)
    action = action.but(reference=outcome.reference, note=None, is_absent=False)
    decision = journal.get(Decision, _decision_id(action))
    if decision and decision.refund_txn_id != outcome.reference:
        journal.save(decision.but(refund_txn_id=outcome.reference), "reference", "as the channel gave it")
        if not is_reply:  # A bill that came meanwhile may have the refund under the channel's id alone.
            _clear_again(desk, journal, action)
    if outcome.state == "accepted":
        journal.save(
            action.but(state="sent", overdue_at=journal.now + SLOW_REFUND), "accepted", "it is under way"
        )
        return "accepted"
    action = action.but(state="done", done_at=journal.now, overdue_at=None)
    journal.save(action, "done", f"reference {outcome.reference}")
    _after_success(journal, action)
    return "done"


def abandon(desk: Desk, journal: Journal, action: Action) -> None:
    """If a bill shows this refund after all, that is a difference."""
    if decision := journal.get(Decision, _decision_id(action)):
        journal.save(decision.but(is_active=False), "withdrawn", f"{action.id} is over")
        _clear_again(desk, journal, action)


def doubt_refunds(journal: Journal, actions: list[Action]) -> None:
    """Their difference is back, so a reissued bill may have moved a refund's row to any day, or lost it."""
    for action in actions:
        if action.name == "refund" and action.took:
            journal.save(action.but(took=None), "in doubt", "the difference is back")
            decision = _decision_of(journal, action).but(last_date=date.max)
            journal.save(decision, "in doubt", "the difference is back")


def verify(desk: Desk, scope: Scope, waiting: list[Action]) -> None:
    """A fix took if it shows by the time that its own day, and the grace after it, are reconciled."""
    days = desk.control.days([scope.key], min(action.business_date for action in waiting))
    matched = {day.business_date for day in days if day.status == "matched" and not day.dirty}
    billed = _billed_refunds(desk, days, [action for action in waiting if action.name == "refund"])

    def is_overdue(action: Action) -> bool:
        made_on = scope.date_at(action.done_at or desk.now)
        kind = "refund" if action.name == "refund" else action.evidence.kind
        last = made_on + timedelta(scope.grace_days_of(kind))
        return action.took is None and matched.issuperset(dates(made_on, last))

    if not billed and not any(action.undoes or is_overdue(action) for action in waiting):
        return
    with desk.change() as journal:
        for action in map(journal.again, waiting):
            ticket = steps.ticket_of(journal, action)
            if not action.awaits_proof:
                continue
            if action.id in billed:
                _settle_refund(desk, journal, action, billed[action.id])
            elif action.undoes and ticket.is_open:
                journal.save(action.but(took=True), "took", "the difference is open again")
            elif is_overdue(action):
                journal.save(action.but(took=False), "did not take", "later days do not show it")
                steps.alert(journal, "failed_fix", ticket, action.id)
                steps.hand_back(journal, scope, ticket, f"{action.name} did not take")


def _after_success(journal: Journal, action: Action) -> None:
    ticket = steps.ticket_of(journal, action)
    if action.name == "refund":
        merchant, channel, currency = action.scope.split("/")
        ids = {"refund_id": action.key, "channel_txn_id": action.reference}
        event = {
            "type": "refund_made",
            "merchant": merchant,
            "channel": channel,
            "order_id": action.order_id,
            **ids,
        }
        event |= {"payment_txn_id": action.evidence.channel_txn_id, "currency": currency}
        journal.post(f"merchant {action.scope}", f"refund-{action.key}", {**event, "amount": action.amount})
    if action.undoes:
        for undone in journal.find(Action, ticket_id=ticket.id, awaits_proof=True):
            if undone.key == action.undoes:
                journal.save(undone.but(took=False), "undone", f"by {action.id}")
        if ticket.state == "processing":
            steps.move(journal, ticket.but(escalates_at=ticket.due_at), "confirmed", "its booking was undone")
    elif ticket.is_open:
        if ticket.evidence_version == action.evidence_version:
            fixed = ticket.but(escalates_at=None)
            journal.save(fixed, "fixed", "it closes when a reconciliation shows the fix")
    elif action.name != "refund":
        # The books showed the fix before its lost reply was asked for.
        root_cause, settled_by, resolution = steps.credit(action)
        journal.save(action.but(took=True), "took", "the difference has cleared")
        journal.save(
            ticket.but(root_cause=root_cause, settled_by=settled_by, resolution=resolution),
            "cause",
            action.id,
        )


def _clear_again(desk: Desk, journal: Journal, refund: Action) -> None:
    def has_refunds(day: Day) -> bool:
        return bool(day.matching and any(t.kind == "refund" for t in day.matching.entries["bill"].totals))

    later = filter(has_refunds, desk.control.days([refund.scope], refund.business_date))
    desk.run.mark_dirty(journal.connection, refund.scope, [day.business_date for day in later])


def _billed_refunds(desk: Desk, days: list[Day], refunds: list[Action]) -> dict[str, list[Row]]:
    """For each refund that a bill has shown: its row, and the order's payments."""
    found = rows.having(
        desk.run.lake,
        desk.run.scratch,
        days,
        {
            "order_id": {action.order_id for action in refunds},
            "channel_txn_id": {txn for a in refunds for txn in (a.reference, a.evidence.channel_txn_id)},
        },
    )
    by_name: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in found:
        if row.side == "bill" and row.status == "succeeded":
            for name in filter(None, {row.order_id, row.refund_id, row.channel_txn_id}):
                by_name[row.kind, name].append(row)
    billed = {}
    for action in refunds:
        shown = by_name["refund", action.key] or by_name["refund", action.reference]
        if shown and shown[0].amount == -action.amount:
            billed[action.id] = [
                shown[0],
                *by_name["payment", action.order_id or action.evidence.channel_txn_id],
            ]
    return billed


def _settle_refund(desk: Desk, journal: Journal, action: Action, shown: list[Row]) -> None:
    journal.save(action.but(took=True), "took", f"{shown[0].file}, line {shown[0].line}")
    members = tuple(Member.model_validate(row, from_attributes=True) for row in shown)
    decision = _decision_of(journal, action).but(
        members=members, last_date=max(member.business_date for member in members)
    )
    journal.save(decision, "billed", "the bill shows the refund")
    own = steps.ticket_of(journal, action)
    desk.run.mark_dirty(journal.connection, action.scope, {*decision.dates, own.business_date})
    # A late callback may have made the order's other payment the surplus one.
    days = [] if own.is_open else steps.on_the_days(journal, action.scope, decision.dates)
    heirs = [
        t for t in days if t.is_open and (t.order_id, t.category) == (action.order_id, "duplicate_payment")
    ]
    for ticket in [own] if own.is_open else heirs[:1]:
        journal.save(ticket.but(decision_id=decision.id), "decided", "the bill shows the refund")


def _decision_of(journal: Journal, refund: Action) -> Decision:
    if not (decision := journal.get(Decision, _decision_id(refund))):
        raise LookupError(f"the decision of {refund.id} is gone; run `recon audit verify`")
    return decision


def _decision_id(action: Action) -> str:
    return f"D{(action.key or '')[:15]}"
