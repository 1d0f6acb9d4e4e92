"""Finding tickets, and what people do to them that sends nothing anywhere."""

from collections.abc import Sequence

from sqlalchemy import func, select

from recon.desk import intake, steps
from recon.desk.desk import Desk
from recon.model.action import IN_FLIGHT, Action
from recon.model.errors import NotAllowedError, NotFoundError, UsageError
from recon.model.oversight import User
from recon.model.ticket import AT_WORK, Ticket
from recon.store.journal import Reader
from recon.store.schema import actions
from recon.store.schema import tickets as table

SHORTEST_PREFIX = 5


def at_work(reader: Reader) -> dict[str, int]:
    counts = select(table.c.state, func.count()).where(table.c.state.in_(AT_WORK)).group_by(table.c.state)
    return dict(reader.connection.execute(counts).tuples().all())


def held_up(reader: Reader) -> list[Action]:
    """Each ticket's latest action, where it waits for something or has come to nothing. Stuck ones first."""
    worked = select(table.c.id).where(table.c.state.in_(AT_WORK))
    found = reader.find(Action, actions.c.ticket_id.in_(worked))
    found += reader.among(Action, "state", ("approved", *IN_FLIGHT))
    latest = {action.ticket_id: action for action in sorted(found, key=lambda action: action.number)}
    noted = [a for a in latest.values() if a.note and a.state not in ("requested", "rejected", "done")]
    return sorted(noted, key=lambda action: (action.state != "stuck", action.id))


def matching(reader: Reader, name: str) -> list[Ticket]:
    """By its id or the start of it, by its difference's id, or by the id of one of its actions.

    `ID@2` is the ticket only for as long as its evidence has the version 2.
    """
    if "@" in name and (version := name.rpartition("@")[2]).isdecimal():
        found = reader.find(Ticket, id=name.rpartition("@")[0])
        if found and str(found[0].evidence_version) != version:
            raise NotAllowedError(f"{found[0].id} has just got new evidence; look at it again")
        return found
    if action := reader.get(Action, name):
        name = action.ticket_id
    start = name[:1].upper() + name[1:].lower()
    by_id = table.c.id.between(start, start + "z") if len(name) >= SHORTEST_PREFIX else table.c.id == name
    return reader.find(Ticket, by_id | (table.c.difference_id == name), limit=2)


def named(reader: Reader, names: Sequence[str]) -> list[Ticket]:
    exact = {ticket.id: ticket for ticket in reader.among(Ticket, "id", names)}
    found: dict[str, Ticket] = {}
    for name in names:
        candidates = [exact[name]] if name in exact else matching(reader, name)
        if not candidates:
            raise NotFoundError(f"no ticket is known as {name}")
        if candidates[1:]:
            raise UsageError(f"several tickets are known as {name}")
        found[candidates[0].id] = candidates[0]
    return list(found.values())


def owners(desk: Desk, ticket: Ticket | None = None) -> list[str]:
    """Those who can work the ticket, or any of the desk's scopes."""
    merchants = {scope.merchant for scope in desk.scopes.values()}
    with desk.reading() as reader:
        able = (user for user in reader.find(User) if user.token_sha256 and user.has("operator"))
    return sorted(
        user.id
        for user in able
        if (user.sees(ticket.concerns) if ticket else merchants & set(user.merchants or merchants))
    )


def assign(desk: Desk, user: User, names: Sequence[str], owner: str | None) -> list[Ticket]:
    why = f"to {owner or 'nobody'}"
    with desk.decide(user, "operator", why) as journal:
        known = journal.get(User, owner.casefold()) if owner else None
        if owner and not (known and known.token_sha256):
            raise UsageError(f"there is no user {owner}")
        found = named(journal, names)
        if known and (hidden := [ticket.id for ticket in found if not known.sees(ticket.concerns)]):
            raise NotAllowedError(f"{known.id} does not see the merchant of {hidden[0]}")
        return [journal.save(ticket.but(owner=known and known.id), "assigned", why) for ticket in found]


def comment(desk: Desk, user: User, names: Sequence[str], text: str) -> list[Ticket]:
    with desk.decide(user, "operator", text) as journal:
        return [journal.save(ticket, "comment", text) for ticket in named(journal, names)]


def dismiss(desk: Desk, user: User, names: Sequence[str], why: str, root_cause: str) -> list[Ticket]:
    """A false alarm ends the work. The difference stays in the figures, and any hold stays too."""
    with desk.decide(user, "approver", why) as journal:
        dismissed = []
        for ticket in named(journal, names):
            ended = ticket.but(
                closed_at=journal.now, root_cause=root_cause, resolution="manual", escalates_at=None
            )
            dismissed.append(steps.move(journal, ended, "false_alarm", why))
            steps.withdraw_unsent(journal, journal.find(Action, ticket_id=ticket.id), "it is a false alarm")
        return dismissed


def reopen(desk: Desk, user: User, names: Sequence[str], why: str) -> list[Ticket]:
    with desk.decide(user, "operator", why) as journal:
        reopened = []
        for ticket in named(journal, names):
            if ticket.state != "false_alarm":
                raise NotAllowedError(
                    f"{ticket.id} is {ticket.state}; only a false alarm is reopened by hand"
                )
            ticket = ticket.but(closed_at=None, root_cause=None, resolution=None)
            if not ticket.is_pending:
                ticket = steps.with_clock_started(journal, ticket, desk.scope(ticket.scope))
            reopened.append(
                steps.move(journal, ticket, "discovered" if ticket.is_pending else "confirmed", why)
            )
        return reopened


def split(desk: Desk, user: User, name: str, why: str) -> Ticket:
    """For a flood of real differences, which have to be worked one by one. None of that is automatic."""
    with desk.run.lease("desk intake"), desk.decide(user, "approver", why) as journal:
        [ticket] = named(journal, [name])
        if not ticket.flood or not ticket.is_open:
            raise NotAllowedError(f"{ticket.id} is not an open flood")
        intake.start_over(journal, ticket.flood.scopes)
        return journal.save(ticket.but(is_split=True, escalates_at=None), "split", why)
