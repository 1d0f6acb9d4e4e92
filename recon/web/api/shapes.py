"""What the API takes and gives. Amounts are integer minor units."""

from datetime import date, datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from recon.desk.holds import Reason
from recon.model.action import State
from recon.model.day import DayStatus, RawFile, Reissue, Total, Verdict
from recon.model.kinds import ActionName, TicketState
from recon.model.ticket import Evidence, Flood
from recon.web.queries import Categories, Dated, Paged, Scoped, Strict, Text, Texts

T = TypeVar("T")


class Listed(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(
        description="Give it as `cursor` for more. Null on the last page, and only there."
    )


class Refusal(BaseModel):
    error: str


class OnADay(BaseModel):
    merchant: str
    channel: str
    currency: str
    business_date: date


class Day(OnADay):
    status: DayStatus | Literal["closed"]
    reason: str | None
    version: int
    matched_version: int | None
    channel_rows: int | None
    local_rows: int | None
    channel_amount: int | None
    local_amount: int | None
    matched: int
    pending: int
    confirmed: int
    cleared: int
    open_amount: int


class Source(BaseModel):
    name: str
    verdict: Verdict
    reason: str | None
    files: list[RawFile]
    totals: list[Total] = Field(description="Of this scope's rows, in the last version that was matched.")


class WholeDay(Day):
    sources: list[Source]


class Difference(Evidence, OnADay):
    difference_id: str
    state: Literal["pending", "confirmed", "cleared"]
    cleared_on: date | None
    superseded_by: str | None


class Action(OnADay):
    action_id: str
    ticket_id: str
    difference_id: str | None
    action: ActionName
    state: State
    order_id: str | None
    amount: int
    evidence_version: int
    signers: list[str]
    is_automatic: bool
    key: str | None
    reference: str | None
    note: str | None
    created_at: datetime
    sent_at: datetime | None
    done_at: datetime | None
    took: bool | None


class Ticket(OnADay):
    ticket_id: str
    difference_id: str | None
    state: TicketState
    category: str
    order_id: str | None
    amount: int | None
    evidence_version: int
    owner: str | None
    opened_at: datetime
    due_at: datetime | None
    closed_at: datetime | None
    root_cause: str | None
    settled_by: str | None
    resolution: str | None


class WholeTicket(Ticket):
    evidence: list[Evidence | Flood] = Field(description="Each version, the oldest first.")
    reissues: list[Reissue] = Field(description="Of a `reissued_bill`.")
    choices: list[ActionName]
    actions: list[Action]
    history: list[dict[str, Any]]
    moves: list[str] = Field(
        description="Those open to the token's user. `approve`, `reject` and `retry` go to /actions."
    )


class Release(BaseModel):
    id: str
    merchant: str
    until: datetime
    signers: list[str]


class Hold(BaseModel):
    merchant: str
    currency: str
    holds_all: bool
    amount: int | None = Field(description="Null when all of the payout is held.")
    reason_count: int
    reasons: list[Reason] = Field(description="The oldest few.")
    waiting_releases: list[Release]


class DayQuery(Dated):
    status: list[DayStatus | Literal["closed"]] = []


class DifferenceQuery(Dated):
    state: list[Literal["pending", "confirmed", "cleared"]] = Field(
        [], description="By default, the open ones."
    )
    category: Categories = []


class ActionQuery(Scoped):
    state: list[State] = []


class HoldQuery(Paged):
    merchant: Texts = []


class Why(Strict):
    why: Text = Field(description="The reason, for the audit log.")


class Moving(Strict):
    why: Text = Field("", description="The reason, or the comment. Only `assign` needs none.")
    evidence_version: int | None = Field(
        None, ge=0, description="Refuse if the ticket no longer has this one."
    )
    action: ActionName | None = Field(None, description="For `request`. By default, Recon's proposal.")
    owner: Text | None = Field(None, description="For `assign`.")
    partners: Texts = Field([], description="For `pair`: tickets, or the ids of open rows.")
    cause: Text | None = None


class Releasing(Why):
    merchant: Text
    hours: int = Field(ge=1, le=10**6)


class Running(Strict):
    scope: Texts = []
    first: date = Field(alias="from")
    last: date = Field(alias="to")
    rematch: bool = False
