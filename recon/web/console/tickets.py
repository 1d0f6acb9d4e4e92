"""The queue, a ticket, and what people do to them."""

from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from starlette.datastructures import QueryParams
from starlette.responses import Response, StreamingResponse

from recon.desk import approvals, dossier, moves, queue, suggestions, tickets
from recon.desk.desk import Desk
from recon.model.action import UNFINISHED
from recon.model.errors import NotAllowedError, UsageError
from recon.model.kinds import ActionName, Category
from recon.model.money import to_major
from recon.model.ticket import Ticket
from recon.pipeline import raw_lines
from recon.reports import csv_file
from recon.web.console.visit import Pages, Visit
from recon.web.queries import Text, Texts, TicketQuery

pages = Pages()

PER_PAGE = 50
SHOWN_PARTNERS = 8
_EXPORTED = (
    *("ticket_id", "merchant", "channel", "currency", "business_date", "category", "state", "owner"),
    *("opened_at", "due_at", "closed_at", "root_cause", "settled_by", "difference_id"),
)
_FACTS = ("kind", "order_id", "refund_id", "channel_txn_id", "local_id", "subject_id")


class _Selection(BaseModel):
    ticket: Texts = []
    """Each as it was shown: `ID@VERSION`, and then its action's id if it has one."""
    everything: bool = False
    """In place of those, all that the filter finds."""
    filter: Text = ""


class _Moving(_Selection):
    move: moves.Move
    why: Text = ""
    action: ActionName | None = None
    owner: Text | None = None
    partners: Texts = []
    cause: Text | None = None


@pages.get("/tickets")
def queue_page(visit: Visit) -> Response:
    asked = visit.asked(TicketQuery)
    wanted, limit = asked.filter(visit.desk), asked.limit if "limit" in asked.model_fields_set else PER_PAGE
    with visit.desk.reading() as reader:
        page = queue.page(reader, wanted, limit, asked.cursor)
        count = queue.count(reader, wanted) if page.next or asked.cursor else len(page.items)
        actions, is_paused = queue.latest_actions(reader, page.items), approvals.is_paused(reader)
    return visit.render(
        "queue",
        asked=asked,
        sort=wanted.sort,
        page=page,
        count=count,
        most_counted=queue.MOST_COUNTED,
        actions=actions,
        unfinished=UNFINISHED,
        is_paused=is_paused,
        categories=get_args(Category),
        owners=tickets.owners(visit.desk),
    )


@pages.get("/tickets/{id}")
def ticket_page(visit: Visit) -> Response:
    desk, found = visit.desk, dossier.of(visit.desk, visit.path("id"))
    ticket = found.ticket
    can_pair = (
        suggestions.lacks_partner(ticket)
        and ticket.scope in desk.scopes
        and desk.scope(ticket.scope).is_pairing
    )
    return visit.render(
        "ticket",
        dossier=found,
        ticket=ticket,
        scope=desk.scopes.get(ticket.scope),
        moves=moves.open_to(visit.user, found),
        lines=raw_lines.of(desk, ticket),
        recorded_at=raw_lines.recorded_at(desk, ticket),
        partners=suggestions.suggest(desk, ticket, SHOWN_PARTNERS) if can_pair else None,
        owners=tickets.owners(desk, ticket),
    )


@pages.post("/tickets/move", "operator")
def move(visit: Visit) -> Response:
    asked = visit.asked(_Moving)
    is_on_actions = asked.move in ("request", *get_args(moves.OnActions))
    names = [shown.split(" ")[-1 if is_on_actions else 0] for shown in asked.ticket]
    if asked.move in get_args(moves.OnActions) and (idle := [name for name in names if "@" in name]):
        # It may have got one since the page was shown.
        raise NotAllowedError(f"{idle[0].partition('@')[0]} has no action that waits for approval")
    if asked.everything:
        # Nobody signs for what they have not had before their eyes.
        if asked.move != "assign":
            raise UsageError(
                "only assigning and exporting take all that the filter finds; tick the tickets themselves"
            )
        with visit.desk.reading() as reader:
            found = queue.page(reader, _filter(visit, asked), queue.MOST_COUNTED)
        if found.next:
            raise UsageError(f"at most {queue.MOST_COUNTED:,} tickets are assigned at once")
        names = [ticket.id for ticket in found.items]
    details = moves.Details(asked.why, asked.action, asked.owner, asked.partners, asked.cause)
    with visit.deciding() as desk:
        changed = moves.make(desk, visit.user, asked.move, names, details)
    states = {getattr(each, "state", None) for each in changed} if is_on_actions else set()
    if states == {"requested"}:
        visit.say("Signed. A second person must now approve.")
    elif states == {"approved"}:
        visit.say("Approved. Recon checks the records again, and then sends it.")
    elif changed[1:]:
        visit.say("Recorded for %(count)s tickets.", count=f"{len(changed):,}")
    else:
        visit.say("Recorded.")
    return visit.back()


@pages.post("/tickets/export", "viewer")
def export(visit: Visit) -> Response:
    asked, desk = visit.asked(_Selection), visit.desk
    if asked.ticket and not asked.everything:
        with desk.reading() as reader:
            batches = iter([tickets.named(reader, [shown.partition("@")[0] for shown in asked.ticket])])
    else:
        batches = queue.batches(desk, _filter(visit, asked))
    header = (
        *_EXPORTED,
        *_FACTS,
        "amount",
        "channel_amount",
        "channel_currency",
        "local_amount",
        "local_currency",
    )
    rows = (_row(desk, ticket) for batch in batches for ticket in batch)
    attachment = {"Content-Disposition": f'attachment; filename="tickets-{desk.now:%Y%m%d-%H%M}.csv"'}
    return StreamingResponse(csv_file.chunks(header, rows), headers=attachment, media_type="text/csv")


def _filter(visit: Visit, asked: _Selection) -> queue.Filter:
    return visit.asked(TicketQuery, QueryParams(asked.filter)).filter(visit.desk)


def _row(desk: Desk, ticket: Ticket) -> list[Any]:
    row, facts = [getattr(ticket, name) for name in _EXPORTED], ticket.evidence
    if scope := desk.scopes.get(ticket.scope):
        row = [v.astimezone(ZoneInfo(scope.timezone)) if isinstance(v, datetime) else v for v in row]
    if not facts:
        return [*row, *[None] * (len(_FACTS) + 5)]
    row += [*(getattr(facts, name) for name in _FACTS), to_major(facts.amount, ticket.currency)]
    for amount, currency in (
        (facts.channel_amount, facts.channel_currency),
        (facts.local_amount, facts.local_currency),
    ):
        row += [None if amount is None else to_major(amount, currency or ticket.currency), currency]
    return row
