"""A day's page."""

from collections.abc import Callable
from datetime import date, timedelta
from itertools import groupby

from starlette.responses import Response

from recon.desk import board, discretion
from recon.desk.desk import Desk
from recon.model.day import Day
from recon.model.errors import NotFoundError
from recon.model.kinds import KINDS, STATUSES
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.pipeline import day_file
from recon.pipeline.reconcile import Work
from recon.store import differences, horizon, open_items, runs, versions
from recon.web.console.visit import Pages, Visit, day_url
from recon.web.service import PATIENCE_SECONDS

pages = Pages()

SHOWN_DIFFERENCES = 25
SHOWN_CHANGES = 20
PROOF_DAYS = 7
_PATH = "/days/{merchant}/{channel}/{currency}/{date}"


@pages.get(_PATH)
def day_page(visit: Visit) -> Response:
    desk, (scope, day) = visit.desk, _named(visit)
    on, reported = day.business_date, day.as_reported()
    largest = [
        discretion.difference(desk, d) for d in differences.largest(desk.run.lake, day, SHOWN_DIFFERENCES)
    ]
    with desk.reading() as reader:
        ticketed = reader.among(
            Ticket, "difference_id", [each["difference_id"] for each in largest], is_open=True
        )
    sources = day_file.sources(scope, day.but(result=reported.result))
    totals = [
        (t.currency, KINDS.index(t.kind), STATUSES.index(t.status), s.side, t)
        for s in sources
        for t in s.totals
    ]
    return visit.render(
        "day",
        scope=scope,
        day=day,
        figures=reported.summary(),
        is_late=day.status != "matched" and board.is_due(scope, on, desk.now),
        sources=sources,
        totals=[{row[3]: row[4] for row in same} for _, same in groupby(sorted(totals), lambda row: row[:3])],
        versions=versions.of(desk.control, day),
        changed_rows=differences.changed_rows(desk.run.lake, day, SHOWN_CHANGES),
        proof=open_items.proof(desk.control, scope.key, on - timedelta(PROOF_DAYS - 1), on),
        largest=largest,
        tickets={ticket.difference_id: ticket for ticket in ticketed},
        neighbours=[
            near if scope.has(near) and near <= scope.date_at(desk.now) else None
            for near in (on - timedelta(1), on + timedelta(1))
        ],
        dagster_url=visit.request.app.state.dagster_url
        if on >= (horizon.read(desk.run.workspace.root) or on)
        else None,
    )


@pages.post(f"{_PATH}/run", "operator")
def run_again(visit: Visit) -> Response:
    scope, day = _named(visit)
    on = day.business_date
    run_and_report(visit, lambda desk: day_file.work(desk, [scope.key], on, on))
    return visit.go(day_url(scope.key, on))


def run_and_report(visit: Visit, work: Callable[[Desk], Work]) -> None:
    run_id, ended = visit.service.start(visit.user, work)
    if not ended.wait(PATIENCE_SECONDS):
        visit.say("The day is being reconciled. Load this page again in a moment.")
        return
    with visit.desk.reading() as reader:
        [ran] = runs.page(reader.connection, visit.desk.now, 1, run_id=run_id).items
    if ran.error:
        visit.say("The run failed. An engineer finds the cause under the run %(id)s.", "bad", id=run_id)
    else:
        visit.say("The day has been run.")


def _named(visit: Visit) -> tuple[Scope, Day]:
    scope = visit.desk.scope("/".join(map(visit.path, ("merchant", "channel", "currency"))))
    try:
        on = date.fromisoformat(visit.path("date"))
    except ValueError:
        raise NotFoundError(f"{visit.path('date')} is not a day of {scope.key}") from None
    return scope, day_file.day_of(visit.desk, scope, on)
