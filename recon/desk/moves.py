"""What a person can do to tickets, by name. Each function has the last word on whether it may be done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from recon.desk import approvals, decisions, suggestions, tickets
from recon.desk.desk import Desk
from recon.desk.dossier import Dossier
from recon.model.action import UNSENT, Action
from recon.model.decision import Decision
from recon.model.errors import UsageError
from recon.model.kinds import ActionName
from recon.model.oversight import User
from recon.model.ticket import TRANSITIONS, Ticket

OnActions = Literal["approve", "reject", "retry"]
OnTickets = Literal[
    "request",
    "undo",
    "pair",
    "write_off",
    "refunded",
    "withdraw",
    "false_alarm",
    "reopen",
    "split",
    "assign",
    "comment",
]
Move = Literal[OnActions, OnTickets]

ROOT_CAUSES: dict[Move, str] = {
    "pair": "wrong_reference",
    "write_off": "written_off",
    "refunded": "refunded_elsewhere",
    "false_alarm": "false_alarm",
}


@dataclass(frozen=True)
class Details:
    why: str = ""
    action: ActionName | None = None
    owner: str | None = None
    partners: Sequence[str] = ()
    cause: str | None = None


def make(
    desk: Desk, user: User, move: Move, names: Sequence[str], details: Details
) -> Sequence[Ticket | Action | Decision]:
    """For all of the tickets, or for none."""
    why, cause = details.why, details.cause or ROOT_CAUSES.get(move, "")
    if not names:
        raise UsageError("choose at least one ticket")
    if names[1:] and move in ("pair", "refunded", "withdraw", "split"):
        raise UsageError("that is done to one ticket at a time")
    made: dict[Move, Callable[[], Sequence[Ticket | Action | Decision]]] = {
        "request": lambda: approvals.request(desk, user, names, why, details.action),
        "approve": lambda: approvals.approve(desk, user, names, why),
        "reject": lambda: approvals.reject(desk, user, names, why),
        "retry": lambda: approvals.retry(desk, user, names, why),
        "undo": lambda: approvals.undo(desk, user, names, why),
        "pair": lambda: [decisions.pair(desk, user, names[0], details.partners, why, cause)],
        "write_off": lambda: decisions.write_off(desk, user, names, why, cause),
        "refunded": lambda: [decisions.refunded(desk, user, names[0], why, cause)],
        "withdraw": lambda: [decisions.withdraw(desk, user, names[0], why)],
        "false_alarm": lambda: tickets.dismiss(desk, user, names, why, cause),
        "reopen": lambda: tickets.reopen(desk, user, names, why),
        "split": lambda: [tickets.split(desk, user, names[0], why)],
        "assign": lambda: tickets.assign(desk, user, names, details.owner or None),
        "comment": lambda: tickets.comment(desk, user, names, why),
    }
    return made[move]()


def open_to(user: User, dossier: Dossier) -> list[Move]:
    """The moves worth offering."""
    if not user.has("operator"):
        return []
    if not dossier.has_scope:
        return ["false_alarm", "comment"] if user.has("approver") and dossier.ticket.is_open else ["comment"]
    ticket, live, decision = dossier.ticket, dossier.live, dossier.decision
    is_approver, state = user.has("approver"), live and live.state
    is_signer = bool(live and user.id in live.signers)
    is_free = ticket.is_open and not dossier.is_under_way
    is_idle = is_free and state in (None, "proposed")
    can_end = state in UNSENT or (live and state == "stuck" and live.is_absent)
    offers: dict[Move, object] = {
        "request": is_idle and ticket.state == "confirmed" and dossier.choices,
        "approve": is_approver and state in ("proposed", "requested") and not is_signer,
        "reject": can_end and (is_approver or is_signer),
        "retry": is_approver and state == "stuck",
        "undo": not live and approvals.booking_of(dossier.actions),
        "pair": is_free and suggestions.lacks_partner(ticket),
        "write_off": is_free and ticket.category in decisions.REMAINDERS,
        "refunded": is_free and dossier.is_given_back,
        "withdraw": decision and decision.is_active and not decision.refund_id,
        "false_alarm": is_approver and "false_alarm" in TRANSITIONS[ticket.state],
        "reopen": ticket.state == "false_alarm",
        "split": is_approver and ticket.flood and ticket.is_open and not ticket.is_split,
        "assign": True,
        "comment": True,
    }
    return [move for move, is_open in offers.items() if is_open]
