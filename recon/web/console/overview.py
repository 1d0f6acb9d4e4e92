"""The first page, and the search box."""

from pydantic import BaseModel, Field
from starlette.responses import Response

from recon.desk import board, queue
from recon.pipeline import story
from recon.store.id_index import IdIndex
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Date, Text, Texts

pages = Pages()

SHOWN_SCOPES = 25
SHOWN_ROWS = 200
_INDEXING_SECONDS = 0.4


class _Window(BaseModel):
    scope: Texts = []
    to: Date | None = None
    start: int = Field(0, ge=0)


class _Search(BaseModel):
    q: Text = ""


@pages.get("/")
def overview(visit: Visit) -> Response:
    asked = visit.asked(_Window)
    found = board.of(visit.desk, visit.desk.matching_or_all(asked.scope), asked.to)
    rows = [found.row(key) for key in found.ranked[asked.start : asked.start + SHOWN_SCOPES]]
    return visit.render("overview", board=found, rows=rows, asked=asked, per_page=SHOWN_SCOPES)


@pages.get("/search")
def search(visit: Visit) -> Response:
    # A bill's cells begin with a mark that keeps them text, and it is easily copied too.
    text = visit.asked(_Search).q.strip().removeprefix("`")
    is_current = IdIndex(visit.desk.control).catch_up(_INDEXING_SECONDS)
    found = story.trace(visit.desk, text, SHOWN_ROWS) if text else story.Story()
    with visit.desk.reading() as reader:
        actions = queue.latest_actions(reader, found.tickets)
    return visit.render("search", text=text, story=found, actions=actions, is_current=is_current)
