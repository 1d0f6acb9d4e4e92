"""Reports and statements to take away."""

from calendar import monthrange
from collections.abc import Callable
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Semaphore

from pydantic import BaseModel, Field
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from recon.desk import board
from recon.desk.standing import check_period
from recon.model.errors import NotFoundError
from recon.reports import files, period, statement, statement_document
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Date, Text, Texts
from recon.web.service import BusyError

pages = Pages()

_WAIT_SECONDS = 30
_writing = Semaphore(2)


class Period(BaseModel):
    scope: Texts = []
    day: Date | None = None
    whole_month: bool = False
    """The month that `day` is in."""

    def span(self, visit: Visit) -> tuple[date, date]:
        day = self.day or board.yesterday(visit.desk)
        if not self.whole_month:
            return day, day
        return day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1])


class _Wanted(Period):
    sort: files.Sort = "xlsx"
    merchant: Text = ""
    first: Date | None = Field(None, alias="from")
    last: Date | None = Field(None, alias="to")

    def span(self, visit: Visit) -> tuple[date, date]:
        if not self.first or not self.last:
            return super().span(visit)
        check_period(self.first, self.last)
        return self.first, self.last


@pages.get("/reports")
def reports_page(visit: Visit) -> Response:
    return visit.render("reports", day=board.yesterday(visit.desk), merchants=statement.merchants(visit.desk))


@pages.get("/reports/period")
def period_report(visit: Visit) -> Response:
    desk, asked = visit.desk, visit.asked(_Wanted)
    scopes = [desk.scope(key) for key in desk.matching_or_all(asked.scope)]
    first, last = asked.span(visit)
    return download(
        visit,
        f"report-{first}-{last}.{asked.sort}",
        lambda path: period.write(
            desk.control, scopes, first, last, path, asked.sort, visit.words.language, desk.now
        ),
    )


@pages.get("/reports/statement")
def merchant_statement(visit: Visit) -> Response:
    desk, asked = visit.desk, visit.asked(_Wanted)
    first, last = asked.span(visit)
    if asked.merchant not in statement.merchants(desk):
        raise NotFoundError(f"there is no merchant {asked.merchant}")
    found = statement_document.document(statement.of(desk, asked.merchant, first, last), visit.words.language)
    return download(
        visit,
        f"statement-{asked.merchant}-{first}-{last}.{asked.sort}",
        lambda path: files.write(found, path, asked.sort),
    )


def download(visit: Visit, name: str, write: Callable[[Path], object]) -> Response:
    """Written first, so that a failure is a page and never half a file."""
    if not _writing.acquire(timeout=_WAIT_SECONDS):
        raise BusyError("other reports are being written; try again in a moment")
    folder = TemporaryDirectory(dir=visit.desk.control.var / "cache")
    try:
        write(path := Path(folder.name) / f"download{Path(name).suffix}")
    except BaseException:
        folder.cleanup()
        raise
    finally:
        _writing.release()
    # If the download breaks off, the folder goes when this object does.
    return FileResponse(path, filename=name, background=BackgroundTask(folder.cleanup))
