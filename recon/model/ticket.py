"""A ticket is the work on one difference, on a flood of them, or on a closed day's reissued bill."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import Any, ClassVar, Literal, Self

from recon.model.day import Record, Reissue
from recon.model.errors import NotAllowedError
from recon.model.kinds import INCOMING, Kind, Status, TicketState

TRANSITIONS: dict[TicketState, tuple[TicketState, ...]] = {
    "discovered": ("confirmed", "closed", "false_alarm"),
    "confirmed": ("processing", "closed", "false_alarm", "discovered"),
    # Straight back to confirmed when an action is void, refused or undone, or did not take.
    "processing": ("closed", "rejected", "confirmed"),
    "rejected": ("confirmed",),
    "closed": ("discovered", "confirmed"),
    "false_alarm": ("discovered", "confirmed", "closed"),
}
AT_WORK: tuple[TicketState, ...] = ("discovered", "confirmed", "processing")
# The version of a day that events speak of, before any bill.
EARLY = 0
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)


class Entity(Record):
    """Something that the desk stores. Each change to one is an entry of the audit log."""

    id: str

    @property
    def concerns(self) -> set[str]:
        """The merchants whom a user must see, to see this."""
        return set()

    def as_seen_by(self, merchants: Collection[str] | None) -> Self:
        return self


class Scoped(Entity):
    SHOWN: ClassVar[tuple[str, ...]] = ()
    """The columns of its view."""

    scope: str

    @property
    def merchant(self) -> str:
        return self.scope.partition("/")[0]

    @property
    def concerns(self) -> set[str]:
        return {self.merchant}

    @property
    def channel(self) -> str:
        return self.scope.split("/")[1]

    @property
    def currency(self) -> str:
        return self.scope.rpartition("/")[2]

    def summary(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.SHOWN}


class Facts(Record):
    """What a difference says. An approval is void when any of this changes."""

    business_date: date
    category: str
    kind: Kind
    amount: int
    order_id: str | None = None
    refund_id: str | None = None
    channel_txn_id: str | None = None
    alias_id: str | None = None
    local_id: str | None = None
    local_order_id: str | None = None
    local_status: Status | None = None
    channel_rows: int = 0
    local_rows: int = 0
    channel_amount: int | None = None
    local_amount: int | None = None
    channel_fee: int | None = None
    local_fee: int | None = None
    channel_currency: str | None = None
    local_currency: str | None = None
    contract_fee: int | None = None
    other_scope: str | None = None
    subject_id: str | None = None
    ref_id: str | None = None
    document: str | None = None
    expected_state: str | None = None
    actual_state: str | None = None


class Evidence(Facts):
    """The facts, and where that version of the day had them."""

    version: int
    occurred_at: datetime | None = None
    channel_file: str | None = None
    channel_line: int | None = None
    local_date: date | None = None
    local_file: str | None = None
    local_line: int | None = None

    def says_the_same_as(self, other: "Evidence") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in ("is_early", *_FACTS))

    @property
    def is_early(self) -> bool:
        return self.version == EARLY

    @property
    def dates(self) -> set[date]:
        return {self.business_date, self.local_date or self.business_date}


_FACTS = tuple(Facts.model_fields)
UNSEEN = "*"


def without_other_scope(facts: dict[str, Any], merchants: Collection[str] | None) -> dict[str, Any]:
    """A scope_mismatch shows a record of the other scope, which may be none of these merchants'."""
    other = facts.get("other_scope")
    if not other or merchants is None or other.partition("/")[0] in merchants:
        return facts
    theirs = (name for name in facts if name.startswith("local_") and name != "local_rows")
    return facts | dict.fromkeys(theirs) | {"other_scope": UNSEEN}


class Shortage(Record):
    scope: str
    pending_amount: int
    confirmed: int


class Flood(Record):
    scopes: tuple[str, ...]
    differences: int
    rows: int
    clusters: dict[str, dict[str, int]]
    """By category, hour and amount pattern: the commonest values, with their counts."""
    shortages: tuple[Shortage, ...]


class Ticket(Scoped):
    SHOWN = (
        *(
            "merchant",
            "channel",
            "currency",
            "business_date",
            "ticket_id",
            "difference_id",
            "state",
            "category",
        ),
        *(
            "order_id",
            "amount",
            "evidence_version",
            "is_history",
            "owner",
            "opened_at",
            "due_at",
            "escalation",
        ),
        *("closed_at", "root_cause", "settled_by", "resolution"),
    )

    business_date: date
    difference_id: str | None = None
    category: str
    state: TicketState = "discovered"
    evidence: Evidence | None = None
    flood: Flood | None = None
    reissues: tuple[Reissue, ...] = ()
    evidence_version: int = 1
    is_pending: bool = True
    is_history: bool = False
    is_split: bool = False
    """A flood whose differences have tickets of their own."""
    owner: str | None = None
    opened_at: datetime
    due_at: datetime | None = None
    escalation: int = 0
    escalates_at: datetime | None = None
    channel_says: Literal["paid", "denied", "unsure"] | None = None
    decision_id: str | None = None
    closed_at: datetime | None = None
    root_cause: str | None = None
    settled_by: str | None = None
    resolution: Literal["data", "automatic", "manual"] | None = None

    @property
    def ticket_id(self) -> str:
        return self.id

    @property
    def concerns(self) -> set[str]:
        return {key.partition("/")[0] for key in self.flood.scopes} if self.flood else {self.merchant}

    @property
    def whose(self) -> str | None:
        """Its merchant, unless it is a flood over several."""
        return self.merchant if len(self.concerns) == 1 else None

    @property
    def order_id(self) -> str | None:
        return self.evidence.order_id if self.evidence else None

    @property
    def reference(self) -> str | None:
        return self.evidence.subject_id or self.order_id if self.evidence else None

    @property
    def amount(self) -> int | None:
        return self.evidence.amount if self.evidence else None

    @property
    def movement_id(self) -> str | None:
        facts = self.evidence
        return facts.subject_id or facts.channel_txn_id or facts.local_id if facts else None

    @property
    def weight(self) -> int:
        """This and `urgency` sort lists, and so are never empty."""
        return self.amount or 0

    @property
    def urgency(self) -> datetime:
        return self.due_at or _NEVER

    @property
    def is_open(self) -> bool:
        """Whether its difference is. Calling it a false alarm does not make it go away."""
        return self.state != "closed"

    @property
    def is_shortage(self) -> bool:
        is_incoming = self.evidence is not None and self.evidence.kind in INCOMING
        return self.category == "missing_channel" and is_incoming and self.is_open and not self.is_history

    def as_seen_by(self, merchants: Collection[str] | None) -> Self:
        if not self.evidence or not self.evidence.other_scope:
            return self
        return self.but(evidence=self.evidence.but(**without_other_scope(dict(self.evidence), merchants)))

    def moved(self, state: TicketState) -> Self:
        if state not in TRANSITIONS[self.state]:
            raise NotAllowedError(f"{self.id} is {self.state}, and cannot become {state}")
        return self.but(state=state)
