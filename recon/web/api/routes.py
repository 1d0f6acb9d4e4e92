"""The API's routes. Each is a call into the desk or the store."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer

from recon.desk import discretion, dossier, holds, moves, queue
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.errors import NotFoundError
from recon.model.oversight import User
from recon.pipeline import day_file
from recon.store import calendar, differences, runs
from recon.store.paging import Page
from recon.web.api import bearer, shapes
from recon.web.api.shapes import Listed
from recon.web.queries import Paged, Text, TicketQuery
from recon.web.service import Service

SHOWN_REASONS = 20


@dataclass(frozen=True)
class _Call:
    service: Service
    user: User
    desk: Desk


def _call(request: Request) -> _Call:
    service: Service = request.app.state.service
    return _Call(service, user := bearer.user_of(service, request), service.desk(user))


Call = Annotated[_Call, Depends(_call)]
# For the document alone: `_call` does the checking.
router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])


@router.get("/openapi.json", include_in_schema=False)
def document(_: Call, request: Request) -> Any:
    return request.app.openapi()


@router.get("/days", tags=["days"], response_model=Listed[shapes.Day])
def list_days(call: Call, query: Annotated[shapes.DayQuery, Query()]) -> object:
    """The days that have been run, the newest first."""
    with call.desk.reading() as reader:
        found = calendar.page(
            reader.connection,
            call.desk.matching_or_all(query.scope),
            query.first,
            query.last,
            query.limit,
            query.cursor,
            statuses=query.status,
        )
    return _summarised(Page([discretion.day(call.desk, day) for day in found.items], found.next))


@router.get(
    "/days/{merchant}/{channel}/{currency}/{business_date}", tags=["days"], response_model=shapes.WholeDay
)
def get_day(call: Call, merchant: Text, channel: Text, currency: Text, business_date: date) -> object:
    scope = call.desk.scope(f"{merchant}/{channel}/{currency}")
    day = day_file.day_of(call.desk, scope, business_date)
    return day.summary() | {"sources": [vars(source) for source in day_file.sources(scope, day)]}


@router.get("/differences", tags=["differences"], response_model=Listed[shapes.Difference])
def list_differences(call: Call, query: Annotated[shapes.DifferenceQuery, Query()]) -> object:
    """The newest day first. A page may be short, or empty, and still have a `next`."""
    span, states = (query.first, query.last), query.state or differences.OPEN
    found = differences.page(
        call.desk.control,
        call.desk.matching_or_all(query.scope),
        span,
        states,
        query.category,
        query.limit,
        query.cursor,
    )
    return Page([discretion.difference(call.desk, each) for each in found.items], found.next)


@router.get("/tickets", tags=["tickets"], response_model=Listed[shapes.Ticket])
def list_tickets(call: Call, query: Annotated[TicketQuery, Query()]) -> object:
    with call.desk.reading() as reader:
        return _summarised(queue.page(reader, query.filter(call.desk), query.limit, query.cursor))


@router.get("/tickets/{ticket_id}", tags=["tickets"], response_model=shapes.WholeTicket)
def get_ticket(call: Call, ticket_id: Text) -> object:
    found = dossier.of(call.desk, ticket_id)
    return found.summary() | {"moves": moves.open_to(call.user, found)}


@router.post("/tickets/{ticket_id}/{move}", tags=["tickets"], response_model=shapes.WholeTicket)
def move_ticket(call: Call, ticket_id: Text, move: moves.OnTickets, body: shapes.Moving) -> object:
    """Gives the ticket as it then stands."""
    name = ticket_id if body.evidence_version is None else f"{ticket_id}@{body.evidence_version}"
    with call.service.deciding(call.user) as desk:
        moves.make(
            desk, call.user, move, [name], moves.Details(**body.model_dump(exclude={"evidence_version"}))
        )
    return get_ticket(call, ticket_id)


@router.get("/actions", tags=["actions"], response_model=Listed[shapes.Action])
def list_actions(call: Call, query: Annotated[shapes.ActionQuery, Query()]) -> object:
    with call.desk.reading() as reader:
        scopes = call.desk.matching(query.scope)
        return _summarised(queue.page_of_actions(reader, scopes, query.state, query.limit, query.cursor))


@router.get("/actions/{action_id}", tags=["actions"], response_model=shapes.Action)
def get_action(call: Call, action_id: Text) -> object:
    with call.desk.reading() as reader:
        if action := reader.get(Action, action_id):
            return action.summary()
    raise NotFoundError(f"there is no action {action_id}")


@router.post("/actions/{action_id}/{move}", tags=["actions"], response_model=shapes.Action)
def move_action(call: Call, action_id: Text, move: moves.OnActions, body: shapes.Why) -> object:
    """An action is named by its own id, so that nobody signs another than the one they have seen."""
    get_action(call, action_id)
    with call.service.deciding(call.user) as desk:
        moves.make(desk, call.user, move, [action_id], moves.Details(body.why))
    return get_action(call, action_id)


@router.get("/runs", tags=["runs"], response_model=Listed[runs.Ran])
def list_runs(call: Call, query: Annotated[Paged, Query()]) -> object:
    """The latest first."""
    return _runs(call, query.limit, query.cursor)


@router.get("/runs/{run_id}", tags=["runs"], response_model=runs.Ran)
def get_run(call: Call, run_id: Text) -> object:
    for run in _runs(call, 1, None, run_id).items:
        return run
    raise NotFoundError(f"there is no run {run_id}")


@router.post("/runs", tags=["runs"], response_model=runs.Ran, status_code=202)
def start_run(call: Call, body: shapes.Running) -> object:
    """Reconcile days, as `recon run` does. Ask for the run until it is no longer `running`."""
    run_id, _ = call.service.start(
        call.user, lambda desk: day_file.work(desk, body.scope, body.first, body.last), rematch=body.rematch
    )
    return get_run(call, run_id)


@router.get("/holds", tags=["holds"], response_model=Listed[shapes.Hold])
def list_holds(call: Call, query: Annotated[shapes.HoldQuery, Query()]) -> object:
    """How much of each payout to hold back. `limit` counts merchants, each with an item for each currency."""
    found = holds.page(call.desk, query.merchant, query.limit, query.cursor)
    with call.desk.reading() as reader:
        waiting = holds.waiting_releases(call.desk, reader)
    items = [
        replace(each, reasons=each.reasons[:SHOWN_REASONS]).summary()
        | {"holds_all": each.holds_all, "amount": each.amount, "reason_count": len(each.reasons)}
        | {"waiting_releases": [dict(release) for release in waiting if release.merchant == each.merchant]}
        for each in found.items
    ]
    return Page(items, found.next)


@router.post("/holds/releases", tags=["holds"], response_model=shapes.Release, status_code=201)
def request_release(call: Call, body: shapes.Releasing) -> object:
    """Ask to release what is held now. Another person must approve."""
    with call.service.deciding(call.user) as desk:
        return holds.request_release(
            desk, call.user, body.merchant, desk.now + timedelta(hours=body.hours), body.why
        )


@router.post("/holds/releases/{release_id}/approve", tags=["holds"], response_model=shapes.Release)
def approve_release(call: Call, release_id: Text, body: shapes.Why) -> object:
    with call.service.deciding(call.user) as desk:
        return holds.approve_release(desk, call.user, release_id, body.why)


def _summarised(found: Page[Any]) -> Page[dict[str, object]]:
    return Page([each.summary() for each in found.items], found.next)


def _runs(call: _Call, limit: int, cursor: str | None, run_id: str | None = None) -> Page[runs.Ran]:
    within = None if call.user.merchants is None else (f"web {call.user.id}", call.desk.scopes)
    with call.desk.reading() as reader:
        return runs.page(reader.connection, call.desk.now, limit, cursor, run_id=run_id, within=within)
