"""What a list may be asked for, in the console and the API alike."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from recon.desk import queue
from recon.desk.desk import Desk
from recon.model.kinds import TicketState
from recon.model.ticket import AT_WORK

MOST_ITEMS = 500

Text = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00]*$")]
# Near the calendar's ends, a day has no neighbours.
Date = Annotated[date, Field(ge=date(1900, 1, 1), le=date(3000, 1, 1))]
Texts = Annotated[list[Text], Field(max_length=1000)]


class Strict(BaseModel):
    """A misspelt filter would otherwise give everything."""

    model_config = ConfigDict(extra="forbid")


class Paged(Strict):
    limit: int = Field(100, ge=1, le=MOST_ITEMS)
    cursor: Text | None = Field(None, description="The `next` of the page before.")


class Scoped(Paged):
    scope: Texts = Field([], description="`merchant/channel/currency`, a glob of that, or a merchant.")


class Dated(Scoped):
    first: date | None = Field(None, alias="from")
    last: date | None = Field(None, alias="to")

    def keys(self, desk: Desk) -> list[str]:
        return desk.matching(self.scope) or list(desk.scopes)


class TicketQuery(Dated):
    state: list[TicketState | Literal["all"]] = Field([], description="By default, those at work.")
    category: Texts = []
    owner: Text | None = Field(None, description=f"A user, or `{queue.NOBODY}` for nobody.")
    q: Text | None = Field(None, description="The id of a ticket, difference, order or transaction.")
    sort: queue.Sort | None = Field(None, description="By default `due` for those at work, else `newest`.")

    def filter(self, desk: Desk) -> queue.Filter:
        states = () if "all" in self.state else self.state or AT_WORK
        sort = self.sort or ("due" if states and set(states) <= set(AT_WORK) else "newest")
        scopes = desk.matching(self.scope)
        return queue.Filter(scopes, states, self.category, self.owner, self.first, self.last, self.q, sort)
