"""A closed day whose bill has been reissued has one ticket, until it is matched on the bill that stands."""

from collections.abc import Collection

from recon.desk import steps
from recon.model.day import Day
from recon.model.digest import digest
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.store.journal import Journal


def ticket_id(day: Day) -> str:
    return "R" + digest(day.scope, day.business_date)[:15]


def record(journal: Journal, scope: Scope, days: Collection[Day]) -> None:
    known = {ticket.id: ticket for ticket in journal.among(Ticket, "id", [ticket_id(day) for day in days])}
    for day in days:
        ticket = known.get(ticket_id(day))
        if day.reissues:
            _raise(journal, scope, day, ticket)
        elif ticket and ticket.is_open and day.status == "matched":
            bill = "a bill with the signed rows" if day.is_closed else f"version {day.version} of the day"
            steps.close(journal, ticket, "corrected_data", bill, "data")


def _raise(journal: Journal, scope: Scope, day: Day, known: Ticket | None) -> None:
    reissues = tuple(day.reissues.values())
    if known and known.is_open and known.reissues == reissues:
        return
    ticket = Ticket(
        id=ticket_id(day),
        scope=scope.key,
        business_date=day.business_date,
        category="reissued_bill",
        state="confirmed",
        reissues=reissues,
        evidence_version=known.evidence_version + 1 if known else 1,
        is_pending=False,
        owner=known.owner if known else None,
        opened_at=known.opened_at if known else journal.now,
    )
    why = "; ".join(reissue.describe(day.currency) for reissue in reissues)
    journal.save(steps.with_clock_started(journal, ticket, scope), "evidence" if known else "opened", why)
    steps.alert(journal, "difference", ticket, ticket.evidence_version)
