"""People's decisions about rows. Each is an input to clearing, which alone can end a difference."""

from collections.abc import Sequence
from uuid import uuid4

import polars as pl

from recon.desk import steps, suggestions, tickets
from recon.desk.desk import Desk
from recon.desk.orders import order_of
from recon.desk.suggestions import OpenRow
from recon.model.action import Action
from recon.model.day import Day, Entries, Imported, RawFile
from recon.model.decision import Decision, Member
from recon.model.digest import digest
from recon.model.errors import NotAllowedError, UsageError
from recon.model.kinds import INCOMING, SIDES, Category, Side
from recon.model.money import to_major
from recon.model.oversight import User
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.store import parquet
from recon.store.journal import Journal
from recon.store.lake import Lake

# Both sides have the movement, and only a remainder is in question.
REMAINDERS: tuple[Category, ...] = (
    *("amount_mismatch", "fee_mismatch", "order_mismatch", "time_mismatch"),
    *("fee_overcharge", "fee_undercharge", "payout_mismatch", "ledger_mismatch"),
)


def pair(desk: Desk, user: User, name: str, partners: Sequence[str], why: str, root_cause: str) -> Decision:
    """`partners` are tickets, or the ids of open rows. Unequal sums leave an amount_mismatch."""
    with desk.reading() as reader:
        [ticket] = tickets.named(reader, [name])
        known = {partner: tickets.matching(reader, partner) for partner in partners}
    _must_pair(desk.scope(ticket.scope))
    candidates = suggestions.open_rows(desk, ticket, [t.business_date for ts in known.values() for t in ts])
    chosen = [_named_row(candidates, partner, known[partner]) for partner in dict.fromkeys(partners)]
    for side in SIDES:
        own = [row for row in candidates if (row.difference_id, row.side) == (ticket.difference_id, side)]
        # An ambiguous order gives a side's row only where there is no choice.
        if len(own) == 1 and own[0] not in chosen:
            chosen += own
    if {row.side for row in chosen} != set(SIDES) or ticket.difference_id not in {
        r.difference_id for r in chosen
    }:
        raise NotAllowedError(
            f"a pair takes rows of both sides, one of them {ticket.id}'s; see `tickets suggest`"
        )
    _must_hide_no_shortage(desk.scope(ticket.scope), ticket, chosen)
    members = tuple(Member.model_validate(row, from_attributes=True) for row in chosen)
    dates = [member.business_date for member in members]
    decision = Decision(
        id=_new_id(),
        scope=ticket.scope,
        type="pair",
        first_date=min(dates),
        last_date=max(dates),
        root_cause=root_cause,
        members=members,
    )
    with desk.decide(user, "operator", why) as journal:
        concerned = journal.among(
            Ticket, "difference_id", {row.difference_id for row in chosen}, is_open=True
        )
        return _decide(desk, journal, decision, concerned, why)


def write_off(desk: Desk, user: User, names: Sequence[str], why: str, root_cause: str) -> list[Decision]:
    with desk.decide(user, "operator", why) as journal:
        decided = []
        for ticket in tickets.named(journal, names):
            evidence, limit = ticket.evidence, desk.scope(ticket.scope).write_off_limit
            if not evidence or not ticket.is_open or ticket.category not in REMAINDERS:
                raise NotAllowedError(
                    f"{ticket.id} is not the open remainder of a pair, so it cannot be written off"
                )
            # A wrong amount may hide a wrong fee, which would go with it.
            billed, others = evidence.channel_fee, (evidence.local_fee, evidence.contract_fee)
            fee_gap = max(0 if billed is None or fee is None else abs(billed - fee) for fee in others)
            remainder = to_major(max(evidence.amount, fee_gap), ticket.currency)
            if remainder > limit:
                raise NotAllowedError(f"{ticket.id} is off by {remainder}, and write_off_limit is {limit}")
            decision = Decision(
                id=_new_id(),
                scope=ticket.scope,
                type="write_off",
                first_date=ticket.business_date,
                last_date=ticket.business_date,
                root_cause=root_cause,
                difference_id=ticket.difference_id,
                evidence=evidence,
            )
            decided.append(_decide(desk, journal, decision, [ticket], why))
        return decided


def refunded(desk: Desk, user: User, name: str, why: str, root_cause: str) -> Decision:
    """A closed order's payment was given back outside Recon. It stands while the bills show that."""
    with desk.reading() as reader:
        [ticket] = tickets.named(reader, [name])
    order = order_of(desk, ticket)
    if not ticket.is_open or not order.has_given_back(ticket.evidence):
        raise NotAllowedError(
            f"{ticket.id} is not an open local_closed whose one payment the bills show as refunded in full"
        )
    members = tuple(Member.model_validate(row, from_attributes=True) for row in order.bills)
    decision = Decision(
        id=_new_id(),
        scope=ticket.scope,
        type="refund",
        first_date=min(member.business_date for member in members),
        last_date=max(member.business_date for member in members),
        root_cause=root_cause,
        members=members,
        evidence=ticket.evidence,
    )
    with desk.decide(user, "operator", why) as journal:
        if journal.again(ticket) != ticket:
            raise NotAllowedError(f"{ticket.id} has just changed; look at it again")
        return _decide(desk, journal, decision, [ticket], why)


def take_over(
    desk: Desk, user: User, scope: Scope, side: Side, file: RawFile, rows: Entries, why: str
) -> Decision:
    """Open items of an earlier system join the scope's first day, and are matched like any other rows."""
    _must_pair(scope)
    decision = Decision(
        id="D" + digest(scope.key, side, file.sha256)[:15],
        scope=scope.key,
        type="import",
        first_date=scope.start,
        last_date=scope.start,
        file=file,
    )
    imported = Imported(decision_id=decision.id, side=side, entries=rows)

    def extended(day: Day) -> Day:
        for earlier in day.imports:
            _must_not_repeat(desk.run.lake, imported, earlier)
        return _with(day, (*day.imports, imported))

    with desk.decide(user, "approver", why) as journal:
        if (earlier := journal.get(Decision, decision.id)) and earlier.is_active:
            raise NotAllowedError(f"this file has been imported, as {decision.id}")
        desk.run.amend_days(journal.connection, scope.key, [scope.start], extended)
        return journal.save(decision, "decided", why)


def withdraw(desk: Desk, user: User, name: str, why: str) -> Decision:
    """By the decision's id, or by a ticket that it has closed."""
    with desk.decide(user, "operator", why) as journal:
        decision = journal.get(Decision, name) or journal.get(
            Decision, tickets.named(journal, [name])[0].decision_id or ""
        )
        if not decision or not decision.is_active or decision.refund_id:
            raise NotAllowedError(f"{name} has no decision of a person that stands")
        if decision.type == "import":
            user.must_be("approver")
            desk.run.amend_days(
                journal.connection,
                decision.scope,
                [decision.first_date],
                lambda day: _with(
                    day, tuple(each for each in day.imports if each.decision_id != decision.id)
                ),
            )
        else:
            desk.run.mark_dirty(journal.connection, decision.scope, decision.dates)
        return journal.save(decision.but(is_active=False), "withdrawn", why)


def _must_pair(scope: Scope) -> None:
    if not scope.is_pairing:
        raise NotAllowedError(f"the {scope.matcher} matcher of {scope.key} pairs no rows")


def _decide(desk: Desk, journal: Journal, decision: Decision, concerned: list[Ticket], why: str) -> Decision:
    for ticket in concerned:
        if ticket.decision_id and desk.control.day(ticket.scope, ticket.business_date).dirty:
            raise NotAllowedError(f"{ticket.id} has just been decided, by {ticket.decision_id}")
        if any(map(steps.is_under_way, journal.find(Action, ticket_id=ticket.id))):
            raise NotAllowedError(f"{ticket.id} has an action under way")
        journal.save(ticket.but(decision_id=decision.id), "decided", why)
    desk.run.mark_dirty(journal.connection, decision.scope, decision.dates)
    return journal.save(decision, "decided", why)


def _must_hide_no_shortage(scope: Scope, ticket: Ticket, rows: list[OpenRow]) -> None:
    """The remainder of a pair holds no payout, and lifting a hold takes two people."""
    excess = to_major(sum(r.amount if r.side == "local" else -r.amount for r in rows), scope.currency)
    is_held = any(
        row.side == "local"
        and row.kind in INCOMING
        and scope.is_live(row.business_date)
        and (row.difference_id, ticket.category) != (ticket.difference_id, "ambiguous")
        for row in rows
    )
    if is_held and excess > scope.write_off_limit:
        raise NotAllowedError(
            f"the records exceed the bill's rows by {excess} {scope.currency}, and write_off_limit is "
            f"{scope.write_off_limit}: this pair would lift the hold on money that is still missing. "
            "Add the bill's other rows, correct the record, or request reverse_record"
        )


def _must_not_repeat(lake: Lake, new: Imported, earlier: Imported) -> None:
    if new.side != earlier.side:
        return
    # A row is known by its own id, and for want of one by what it says.
    own_id = (
        pl.coalesce("channel_txn_id", "id") if new.side == "bill" else pl.coalesce("id", "channel_txn_id")
    )
    content = pl.concat_str("order_id", "refund_id", "amount", separator=" ", ignore_nulls=True)
    rows, known = (
        parquet.scan(lake, each.entries.path).select("line", "kind", name=pl.coalesce(own_id, content))
        for each in (new, earlier)
    )
    lines = rows.join(known, on=["kind", "name"], how="semi").collect()["line"].sort()
    if len(lines):
        raise NotAllowedError(
            f"{earlier.decision_id} has imported {len(lines):,} of these rows, the first on line {lines[0]}; "
            "import only the new rows, or withdraw that import first"
        )


def _named_row(candidates: list[OpenRow], name: str, known: list[Ticket]) -> OpenRow:
    differences = {ticket.difference_id for ticket in known}
    found = [row for row in candidates if name == row.name] or [
        row for row in candidates if row.difference_id in differences or name in (row.id, row.channel_txn_id)
    ]
    if len(found) != 1:
        raise UsageError(f"{name} names {len(found)} open rows of that kind and scope; see `tickets suggest`")
    return found[0]


def _with(day: Day, imports: tuple[Imported, ...]) -> Day:
    return day.but(imports=imports, status="ready" if day.is_complete else day.status)


def _new_id() -> str:
    return f"D{uuid4().hex[:15]}"
