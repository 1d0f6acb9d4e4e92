"""Closing a period, and reopening one."""

from starlette.responses import Response

from recon.desk import closing
from recon.reports import bundle
from recon.web.console import reports
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Signing, Text

pages = Pages()

SHOWN_CLOSINGS = 50


class _Asking(reports.Period):
    why: Text = ""
    carry: bool = False
    seen: Text | None = None


@pages.get("/close")
def close_page(visit: Visit) -> Response:
    desk, asked = visit.desk, visit.asked(reports.Period)
    first, last = asked.span(visit)
    standing = closing.standing(desk, desk.matching(asked.scope), first, last)
    with desk.reading() as reader:
        listed = closing.listed(reader, SHOWN_CLOSINGS)
    return visit.render("close", asked=asked, first=first, last=last, standing=standing, listed=listed)


@pages.post("/close", "operator")
def request_close(visit: Visit) -> Response:
    asked = visit.asked(_Asking)
    with visit.deciding() as desk:
        keys = desk.matching(asked.scope)
        made = closing.request(desk, visit.user, keys, *asked.span(visit), asked.why, asked.carry, asked.seen)
    visit.say("Signed. A second person must now approve.")
    return visit.go(f"/close/{made.id}")


@pages.post("/close/reopen", "operator")
def request_reopening(visit: Visit) -> Response:
    asked = visit.asked(_Asking)
    with visit.deciding() as desk:
        made = closing.request_reopening(
            desk, visit.user, desk.matching(asked.scope), asked.span(visit)[0], asked.why
        )
    visit.say("Signed. A second person must now approve.")
    return visit.go(f"/close/{made.id}")


@pages.get("/close/{id}")
def closing_page(visit: Visit) -> Response:
    with visit.desk.reading() as reader:
        found = closing.named(reader, visit.path("id"))
    return visit.render("closing", closing=found)


@pages.post("/close/{id}", "operator")
def sign(visit: Visit) -> Response:
    asked = visit.asked(Signing)
    with visit.deciding() as desk:
        (closing.approve if asked.move == "approve" else closing.reject)(
            desk, visit.user, visit.path("id"), asked.why
        )
    visit.say("Recorded.")
    return visit.back()


# Its raw files have customers' data, which a viewer does not see.
@pages.post("/close/{id}/bundle", "operator")
def export_bundle(visit: Visit) -> Response:
    with visit.deciding() as desk:
        with desk.reading() as reader:
            found = closing.named(reader, visit.path("id"))
        return reports.download(
            visit, f"evidence-{found.id}.zip", lambda path: bundle.write(desk, found.id, path)
        )
