"""What a list may be asked for, in the console and the API alike."""

from datetime import date
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from recon.desk import queue
from recon.desk.desk import Desk
from recon.model.kinds import Category, TicketState
from recon.model.ticket import AT_WORK

MOST_ITEMS = 500

Text = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00]*$")]
# Near the calendar's ends, a day has no neighbours.
Date = Annotated[date, Field(ge=date(1900, 1, 1), le=date(3000, 1, 1))]
Texts = Annotated[list[Text], Field(max_length=1000)]


def _known_category(name: str) -> str:
    # A chain of documents may have its own.
    if name not in get_args(Category) and not name.startswith("missing_"):
        raise ValueError("that is no category")
    return name


Categories = Annotated[list[Annotated[Text, AfterValidator(_known_category)]], Field(max_length=100)]


class Strict(BaseModel):
    """A misspelt filter would otherwise give everything."""

    model_config = ConfigDict(extra="forbid")


class Signing(BaseModel):
    move: Literal["approve", "reject"]
    why: Text = ""


class Paged(Strict):
    limit: int = Field(100, ge=1, le=MOST_ITEMS)
    cursor: Text | None = Field(None, description="The `next` of the page before.")


class Scoped(Paged):
    scope: Texts = Field([], description="`merchant/channel/currency`, a glob of that, or a merchant.")


class Dated(Scoped):
    first: date | None = Field(None, alias="from")
    last: date | None = Field(None, alias="to")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.first and self.last and self.first > self.last:
            raise ValueError("the last date is before the first")
        return self


class TicketQuery(Dated):
    state: list[TicketState | Literal["all"]] = Field([], description="By default, those at work.")
    category: Categories = []
    owner: Text | None = Field(None, description=f"A user, or `{queue.NOBODY}` for nobody.")
    q: Text | None = Field(None, description="The id of a ticket, difference, order or transaction.")
    sort: queue.Sort | None = Field(None, description="By default `due` for those at work, else `newest`.")

    def filter(self, desk: Desk) -> queue.Filter:
        states = () if "all" in self.state else self.state or AT_WORK
        sort = self.sort or ("due" if states and set(states) <= set(AT_WORK) else "newest")
        scopes = desk.matching(self.scope)
        return queue.Filter(scopes, states, self.category, self.owner, self.first, self.last, self.q, sort)
