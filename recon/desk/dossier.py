"""All that the desk knows about one ticket."""

from dataclasses import dataclass
from typing import Any

from recon.desk import approvals, audit, discretion, steps, tickets
from recon.desk.desk import Desk
from recon.desk.orders import Order, order_of
from recon.model.action import Action
from recon.model.decision import Decision
from recon.model.kinds import ActionName
from recon.model.ticket import Evidence, Flood, Ticket


@dataclass(frozen=True)
class Dossier:
    ticket: Ticket
    actions: list[Action]
    history: list[dict[str, Any]]
    decision: Decision | None
    choices: tuple[ActionName, ...]
    other_refunds: list[Action]
    """Those that Recon has made on the same order, for other tickets."""
    is_given_back: bool
    """The bills show its payment as refunded outside Recon."""
    has_scope: bool
    """False once its scope has been taken out of recon.toml."""

    @property
    def live(self) -> Action | None:
        return approvals.live_of(self.actions)

    @property
    def is_under_way(self) -> bool:
        return any(map(steps.is_under_way, self.actions))

    @property
    def versions(self) -> list[Evidence | Flood]:
        past = {t.evidence_version: t.evidence or t.flood for t in audit.replay(self.history)}
        return list(filter(None, past.values()))

    def summary(self) -> dict[str, Any]:
        return self.ticket.summary() | {
            "evidence": self.versions,
            "reissues": self.ticket.reissues,
            "choices": self.choices,
            "history": self.history,
            "other_refunds": [refund.summary() for refund in self.other_refunds],
            "actions": [action.summary() for action in self.actions],
        }


def of(desk: Desk, name: str) -> Dossier:
    with desk.reading() as reader:
        [ticket] = tickets.named(reader, [name])
        actions = sorted(reader.find(Action, ticket_id=ticket.id), key=lambda action: action.number)
        history = audit.history(reader, ticket)
        decision = reader.get(Decision, ticket.decision_id) if ticket.decision_id else None
    for changes in (entry["changes"] for entry in history if entry["changes"].get("evidence")):
        changes["evidence"] = discretion.difference(desk, changes["evidence"])
    if ticket.reissues:
        ticket = ticket.but(reissues=tuple(discretion.reissue(desk, each) for each in ticket.reissues))
        for changes in (entry["changes"] for entry in history if "reissues" in entry["changes"]):
            del changes["reissues"]
    choices = approvals.choices(desk, ticket) if ticket.is_open else ()
    order = order_of(desk, ticket) if "refund" in choices else Order()
    is_given_back = order.has_given_back(ticket.evidence)
    refunds = [refund for refund in order.own_refunds if refund.ticket_id != ticket.id]
    return Dossier(
        ticket,
        actions,
        history,
        decision,
        () if is_given_back else choices,
        refunds,
        is_given_back,
        ticket.scope in desk.scopes,
    )
