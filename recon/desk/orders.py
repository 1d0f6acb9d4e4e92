"""What the stored bills and records, and Recon's own refunds, say about an order."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta

from recon.desk import steps
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.kinds import Kind
from recon.model.scope import Scope
from recon.model.ticket import Evidence, Ticket
from recon.store import rows
from recon.store.rows import Row

_RETURNS: tuple[Kind, ...] = (
    "refund",
    "chargeback",
    "payment_reversal",
    "refund_reversal",
    "chargeback_reversal",
)


@dataclass(frozen=True)
class Order:
    """Over all the merchant's channels in one currency, since a customer may pay through two."""

    bills: list[Row] = field(default_factory=list)
    records: list[Row] = field(default_factory=list)
    own_refunds: list[Action] = field(default_factory=list)
    own_bookings: list[Action] = field(default_factory=list)
    """The records that Recon has had created, and that nobody has undone."""

    @property
    def payments(self) -> list[Row]:
        return [row for row in self.bills if row.kind == "payment"]

    @property
    def due(self) -> int | None:
        """What the whole order costs, where its records agree on that."""
        stated = {row.order_amount for row in self.records if row.kind == "payment" and row.order_amount}
        return stated.pop() if len(stated) == 1 else None

    @property
    def refunded_by_recon(self) -> int:
        return sum(action.amount for action in self.own_refunds)

    @property
    def refunded_by_others(self) -> int:
        """By whichever side knows of more."""
        return max(
            0,
            *(
                -sum(
                    r.amount
                    for r in side
                    if r.kind in _RETURNS and not self.is_own(r.refund_id, r.channel_txn_id)
                )
                for side in (self.bills, [r for r in self.records if r.status in ("succeeded", "pending")])
            ),
        )

    def has_given_back(self, evidence: Evidence | None) -> bool:
        """Whether this is a closed order's only payment, and its own channel's bills refund all of it."""
        if not evidence or (evidence.category, evidence.kind) != ("local_closed", "payment"):
            return False
        return (
            not self.own_refunds
            and bool(evidence.channel_txn_id)
            and [row.channel_txn_id for row in self.payments] == [evidence.channel_txn_id]
            and len({row.scope for row in self.bills}) == 1
            and {row.kind for row in self.bills} == {"payment", "refund"}
            and sum(row.amount for row in self.bills) == 0
        )

    def is_own(self, refund_id: str | None, channel_txn_id: str | None) -> bool:
        return any(
            refund_id == a.key or (a.reference and channel_txn_id == a.reference) for a in self.own_refunds
        )

    def held(self, refunded_by_others: int) -> int:
        return sum(row.amount for row in self.payments) - self.refunded_by_recon - refunded_by_others


class Orders:
    """The orders of some differences, looked up together."""

    def __init__(self, desk: Desk, scope: Scope, evidence: Collection[Evidence]) -> None:
        self._desk, self._scope = desk, scope
        self._rows: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
        if not evidence:
            return
        first = min(each.business_date for each in evidence) - timedelta(scope.lookback_days)
        siblings = [
            s.key
            for s in desk.scopes.values()
            if (s.merchant, s.currency, s.matcher) == (scope.merchant, scope.currency, "channel")
        ]
        ids = {each.channel_txn_id for each in evidence if not each.order_id}
        days = desk.control.days(siblings, first)
        wanted = {each.order_id for each in evidence}
        for row in rows.having(
            desk.run.lake, desk.run.scratch, days, {"order_id": wanted, "channel_txn_id": ids}
        ):
            if row.currency == scope.currency:
                self._rows[_name(row)].append(row)

    def of(self, evidence: Evidence, actions: Collection[Action]) -> Order:
        """`actions` are those on the order, as they are now."""
        bills: dict[object, Row] = {}
        records: dict[object, Row] = {}
        for row in self._rows[_name(evidence)]:
            if row.side == "local":
                records[row.scope, row.kind, row.id or row] = row  # The latest day's stands.
            elif row.status == "succeeded":
                bills.setdefault((row.scope, row.kind, row.channel_txn_id or row), row)
        own = [
            a
            for a in actions
            if a.name == "refund" and a.may_have_acted and a.currency == self._scope.currency
        ]
        # An undo is refused when its record does not stand.
        undone = {a.undoes for a in actions if a.state in ("done", "refused")}
        booked = [
            a for a in actions if (a.name, a.state) == ("create_record", "done") and a.key not in undone
        ]
        return Order(list(bills.values()), list(records.values()), own, booked)


def order_of(desk: Desk, ticket: Ticket) -> Order:
    if not (evidence := ticket.evidence) or ticket.scope not in desk.scopes:
        return Order()
    with desk.reading() as reader:
        actions = steps.on_the_order(reader, ticket.scope, evidence)
    return Orders(desk, desk.scope(ticket.scope), [evidence]).of(evidence, actions)


def _name(row: Row | Evidence) -> tuple[str, str | None]:
    """A payment with no order is one by itself."""
    return ("order", row.order_id) if row.order_id else ("channel", row.channel_txn_id)
