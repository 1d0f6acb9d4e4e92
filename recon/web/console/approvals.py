"""What waits for a signature, and what is held back from payouts."""

from datetime import timedelta

from pydantic import BaseModel, Field
from starlette.responses import Response

from recon.desk import approvals, holds, inbox
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Text, Texts

pages = Pages()

PER_PAGE = 25


class _Tab(BaseModel):
    proposed: bool = False
    cursor: Text | None = None


class _Merchants(BaseModel):
    merchant: Texts = []
    cursor: Text | None = None


class _Why(BaseModel):
    why: Text = ""


class _Pausing(_Why):
    is_on: bool


class _Releasing(_Why):
    merchant: Text
    hours: int = Field(ge=1, le=10**6)


@pages.get("/approvals")
def approvals_page(visit: Visit) -> Response:
    asked = visit.asked(_Tab)
    found = inbox.of(visit.desk, PER_PAGE, asked.cursor, proposed=asked.proposed)
    with visit.desk.reading() as reader:
        return visit.render("approvals", inbox=found, asked=asked, is_paused=approvals.is_paused(reader))


@pages.post("/pause", "operator")
def pause(visit: Visit) -> Response:
    asked = visit.asked(_Pausing)
    with visit.deciding() as desk:
        approvals.pause(desk, visit.user, asked.why, is_on=asked.is_on)
    visit.say("Recorded.")
    return visit.back()


@pages.get("/holds")
def holds_page(visit: Visit) -> Response:
    asked = visit.asked(_Merchants)
    page = holds.page(visit.desk, asked.merchant, PER_PAGE, asked.cursor)
    return visit.render(
        "holds", page=page, asked=asked, longest_hours=holds.LONGEST_RELEASE // timedelta(hours=1)
    )


@pages.post("/holds/releases", "operator")
def request_release(visit: Visit) -> Response:
    asked = visit.asked(_Releasing)
    with visit.deciding() as desk:
        holds.request_release(
            desk, visit.user, asked.merchant, desk.now + timedelta(hours=asked.hours), asked.why
        )
    visit.say("Signed. A second person must now approve.")
    return visit.back()


@pages.post("/holds/releases/{id}/approve", "approver")
def approve_release(visit: Visit) -> Response:
    with visit.deciding() as desk:
        holds.approve_release(desk, visit.user, visit.path("id"), visit.asked(_Why).why)
    visit.say("Recorded.")
    return visit.back()
