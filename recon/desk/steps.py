"""The moves of a ticket and its actions that people, clearing and the worker all make."""

from collections.abc import Collection
from datetime import date
from typing import Literal

from recon.model.action import IN_FLIGHT, UNSENT, Action
from recon.model.kinds import ActionName, TicketState
from recon.model.oversight import AlertType, Cause
from recon.model.scope import Scope
from recon.model.ticket import Evidence, Ticket
from recon.store.journal import Journal, Reader
from recon.store.schema import tickets

ROOT_CAUSES: dict[ActionName, str] = {
    "book_payment": "lost_callback",
    "create_record": "unrecorded",
    "create_payment": "unrecorded",
    "create_order": "unrecorded",
    "refund": "overpayment",
    "reverse_record": "false_record",
    "adjust_amount": "wrong_amount",
}


def move(journal: Journal, ticket: Ticket, state: TicketState, why: str) -> Ticket:
    return journal.save(ticket.moved(state), state, why)


def with_clock_started(journal: Journal, ticket: Ticket, scope: Scope) -> Ticket:
    due_at = None if ticket.is_history else journal.now + scope.sla_of(ticket.category)
    return ticket.but(due_at=due_at, escalates_at=due_at, escalation=0)


def hand_back(journal: Journal, scope: Scope, ticket: Ticket, why: str) -> None:
    if ticket.state == "processing":
        move(journal, with_clock_started(journal, ticket, scope), "confirmed", why)


def close(journal: Journal, ticket: Ticket, root_cause: str, settled_by: str, resolution: str) -> Ticket:
    ended = ticket.but(
        closed_at=journal.now,
        root_cause=root_cause,
        settled_by=settled_by,
        resolution=resolution,
        escalates_at=None,
    )
    return move(journal, ended, "closed", f"{root_cause}, settled by {settled_by}")


def credit(action: Action) -> tuple[str, str, str]:
    """How a ticket that this action has settled is closed."""
    record = f"{action.name} {action.reference or action.key}"
    return ROOT_CAUSES[action.name], record, "manual" if action.signers else "automatic"


def end(journal: Journal, action: Action, state: Literal["refused", "rejected", "void"], why: str) -> None:
    """An action is over without effect, and its ticket goes back to the people."""
    journal.save(action.but(state=state, note=why, overdue_at=None), state, why)
    ticket = ticket_of(journal, action)
    # With an undo over, its booking stands, and may still await its proof.
    if ticket.state == "processing" and not action.undoes:
        if state == "rejected":
            ticket = move(journal, ticket, "rejected", why)
        move(journal, ticket, "confirmed", f"{action.name} is {state}")


def withdraw_unsent(journal: Journal, actions: list[Action], why: str) -> None:
    for action in actions:
        if action.state in UNSENT:
            journal.save(action.but(state="void", note=why, overdue_at=None), "void", why)


def is_under_way(action: Action) -> bool:
    """Nothing else may be tried until it has been answered, and has been seen to take or not."""
    return action.state in IN_FLIGHT or action.awaits_proof


def ticket_of(journal: Journal, action: Action) -> Ticket:
    if not (ticket := journal.get(Ticket, action.ticket_id)):
        raise LookupError(f"the ticket of {action.id} is gone; run `recon audit verify`")
    return ticket


def alert(journal: Journal, type_: AlertType, ticket: Ticket, occasion: object, level: int = 0) -> None:
    # An action is of today, however old its difference.
    if not ticket.is_history or type_ in ("stuck_action", "failed_fix"):
        figures: dict[str, int | str] = {"differences": ticket.flood.differences} if ticket.flood else {}
        journal.alert(
            Cause(
                key=f"{type_} {ticket.id} {occasion}",
                type=type_,
                merchant=ticket.merchant,
                category=ticket.category,
                scope=ticket.scope,
                business_date=ticket.business_date,
                ticket_id=ticket.id,
                amount=ticket.amount,
                level=level,
                figures=figures,
            )
        )


def on_the_days(reader: Reader, scope: str, days: Collection[date]) -> list[Ticket]:
    return reader.find(Ticket, tickets.c.business_date.in_(list(days)), scope=scope)


def on_the_order(reader: Reader, scope: str, evidence: Evidence) -> list[Action]:
    """Every action on the evidence's order, over all the merchant's channels."""
    merchant = scope.partition("/")[0]
    if evidence.order_id:
        return reader.find(Action, order_id=evidence.order_id, merchant=merchant)
    return reader.among(
        Action,
        "movement",
        [f"{evidence.kind} {evidence.channel_txn_id or (evidence.document and evidence.local_id)}"],
        merchant=merchant,
    )
