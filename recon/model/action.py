"""An action is one fix, from its proposal to the proof that it took."""

from datetime import date, datetime
from typing import Literal

from recon.model.digest import digest
from recon.model.kinds import ActionName
from recon.model.ticket import Evidence, Scoped

State = Literal["proposed", "requested", "approved", "sent", "stuck", "done", "refused", "rejected", "void"]

UNSENT: tuple[State, ...] = ("proposed", "requested", "approved")
# It may or may not have taken effect.
IN_FLIGHT: tuple[State, ...] = ("sent", "stuck")
UNFINISHED = UNSENT + IN_FLIGHT


class Action(Scoped):
    SHOWN = (
        *("merchant", "channel", "currency", "business_date", "action_id", "ticket_id", "difference_id"),
        *("action", "state", "order_id", "amount", "evidence_version", "signers", "is_automatic", "key"),
        *("attempt", "tries", "reference", "note", "created_at", "sent_at", "done_at", "took"),
    )

    ticket_id: str
    difference_id: str | None
    name: ActionName
    state: State = "proposed"
    evidence: Evidence
    evidence_version: int
    rules: str
    movement: str
    created_at: datetime
    needs: int = 2
    """How many people must sign it."""
    may_be_automatic: bool = False
    signers: tuple[str, ...] = ()
    known_refunds: int = 0
    """What had been refunded on the order when it was first signed."""
    undoes: str | None = None
    """The key of the booking that it takes back."""
    attempt: int | None = None
    tries: int = 0
    sent_at: datetime | None = None
    is_absent: bool = False
    """The other side had not seen the key, even after the last try had settled."""
    overdue_at: datetime | None = None
    reference: str | None = None
    note: str | None = None
    done_at: datetime | None = None
    took: bool | None = None

    @property
    def key(self) -> str | None:
        """Nothing random goes into it, so a restored backup derives the same."""
        return digest(self.scope, self.name, self.movement, self.attempt) if self.attempt else None

    @property
    def action_id(self) -> str:
        return self.id

    @property
    def action(self) -> ActionName:
        return self.name

    @property
    def number(self) -> int:
        """Among its ticket's actions."""
        return int(self.id.rpartition("-")[2])

    @property
    def is_automatic(self) -> bool:
        return bool(self.attempt) and not self.signers

    @property
    def business_date(self) -> date:
        return self.evidence.business_date

    @property
    def order_id(self) -> str | None:
        return self.evidence.order_id

    @property
    def amount(self) -> int:
        """Never negative: the kind gives the sign."""
        billed = self.evidence.channel_amount
        return abs(self.evidence.local_amount or 0 if billed is None else billed)

    @property
    def awaits_proof(self) -> bool:
        """A refund that was missed on the bills is still looked for: nothing else can settle its payment."""
        return self.state == "done" and (self.took is None or (self.name == "refund" and not self.took))

    @property
    def may_have_acted(self) -> bool:
        return self.state == "done" or self.state in IN_FLIGHT
