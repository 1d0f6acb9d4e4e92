"""Which actions a difference allows, and who decides. Only supplying information can be automatic."""

from dataclasses import dataclass
from datetime import datetime

from recon.desk.orders import Order
from recon.model.action import Action
from recon.model.decision import IMPORTED, UPLOADED
from recon.model.digest import digest
from recon.model.kinds import ActionName
from recon.model.scope import Scope
from recon.model.ticket import Evidence, Ticket

# Raise this when the same evidence would lead to another plan. It voids the approvals given before.
VERSION = 1


@dataclass(frozen=True)
class Plan:
    choices: tuple[ActionName, ...] = ()
    proposal: ActionName | None = None
    is_routine: bool = False
    """The proposal may be automatic, and otherwise takes one person rather than two."""


def plan(evidence: Evidence, scope: Scope, order: Order) -> Plan:
    if scope.matcher != "channel":
        name = scope.lifecycle.actions.get(evidence.category) if scope.lifecycle else None
        return _proposing(name) if name else Plan()
    is_one_each = evidence.channel_rows <= 1 and evidence.local_rows <= 1
    if not is_one_each or {evidence.channel_currency, evidence.local_currency} - {scope.currency, None}:
        return Plan()
    # Records are asked for by their order, so this one could not be rechecked.
    if evidence.local_rows and not evidence.order_id:
        return Plan()
    if evidence.category == "missing_channel":
        return _proposing("reverse_record")
    if evidence.category in ("amount_mismatch", "fee_mismatch"):
        return _proposing("adjust_amount")
    if evidence.kind == "payment":
        return _for_a_payment(evidence, order)
    is_unrecorded = evidence.category in ("missing_local", "local_unpaid", "local_closed")
    return _proposing("create_record") if is_unrecorded and evidence.kind != "unknown" else Plan()


def needs_the_order(evidence: Evidence) -> bool:
    return evidence.category == "duplicate_payment"


def rules_version(scope: Scope) -> str:
    """Also of where an action would go: an approval for one endpoint is none for another."""
    api = scope.payments_api
    target = (
        scope.actions and scope.actions.url,
        api and (api.api, api.base_url),
        scope.account,
        scope.sub_account,
    )
    return digest(VERSION, scope.rules_digest, target)


def drafted(
    ticket: Ticket, evidence: Evidence, name: ActionName, rules: str, number: int, now: datetime
) -> Action:
    """The ticket's action of that number."""
    movement = evidence.channel_txn_id or evidence.local_id or ticket.difference_id
    return Action(
        id=f"A{ticket.id[1:]}-{number}",
        ticket_id=ticket.id,
        difference_id=ticket.difference_id,
        scope=ticket.scope,
        name=name,
        evidence=evidence,
        evidence_version=ticket.evidence_version,
        rules=rules,
        movement=f"{evidence.kind} {movement}",
        created_at=now,
    )


def _for_a_payment(evidence: Evidence, order: Order) -> Plan:
    # An imported or uploaded row is somebody's word, and no channel's.
    is_billed = not (evidence.channel_file or "").startswith((IMPORTED, UPLOADED))
    either = Plan(("create_record", "refund") if evidence.channel_txn_id else ("create_record",))
    match evidence.category:
        case "local_unpaid":
            return _proposing("book_payment", is_billed and evidence.channel_amount == evidence.local_amount)
        case "missing_local":
            return _proposing("create_record", is_billed) if evidence.order_id else either
        case "local_closed" if evidence.channel_txn_id:
            return _proposing("refund")
        case "duplicate_payment":
            overpaid = order.held(order.refunded_by_others) - order.due if order.due else 0
            is_surplus = "refund" in either.choices and overpaid >= evidence.amount
            return Plan(either.choices, "refund") if is_surplus else either
    return Plan()


def _proposing(name: ActionName, is_routine: bool = False) -> Plan:
    return Plan((name,), name, is_routine)
