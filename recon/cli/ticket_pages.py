"""Tickets as people read them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from recon.cli.output import money, note, print_json, print_table, say
from recon.desk import approvals, dossier, queue, suggestions, tickets
from recon.desk.desk import Desk
from recon.model.action import UNFINISHED, Action
from recon.model.decision import Decision
from recon.model.kinds import SIDES
from recon.model.ticket import Evidence, Flood, Ticket

SHOWN_HELD_UP = 5


def print_list(desk: Desk, listed: list[Ticket], limit: int | None, *, as_json: bool) -> None:
    with desk.reading() as reader:
        latest, is_paused = queue.latest_actions(reader, listed), approvals.is_paused(reader)
    if as_json:
        print_json(
            [t.summary() | {"action": latest[t.id].summary() if t.id in latest else None} for t in listed]
        )
        return
    rows = [
        (
            *(t.id, t.scope, t.business_date, t.category, t.state, t.reference, money(t.amount, t.currency)),
            *(t.owner, _due(t, desk.now), _progress(latest[t.id], is_brief=True) if t.id in latest else None),
        )
        for t in listed[:limit]
    ]
    print_table(
        ("ticket", "scope", "date", "category", "state", "order", "amount", "owner", "due", "action"),
        rows,
        wrapped=("action",),
        spare=("owner", "scope", "order", "date", "state"),
    )
    if len(listed) > len(rows):
        note(f"These are the first {len(rows)}. For all, use --json or --ids, or narrow them down.")
    if is_paused:
        note("Actions are paused.")


def print_ticket(desk: Desk, name: str, *, as_json: bool) -> None:
    found = dossier.of(desk, name)
    if as_json:
        print_json(found.summary())
        return
    ticket, actions = found.ticket, found.actions
    say(f"{ticket.id}: {ticket.category} in {ticket.scope} on {ticket.business_date}, {ticket.state}", "bold")
    if ticket.closed_at:
        say(f"Root cause: {ticket.root_cause}. Settled by: {ticket.settled_by or 'nothing'}.")
    else:
        say(f"Owner: {ticket.owner or 'nobody'}. Due: {_due(ticket, desk.now) or 'no time'}.")
    say()
    if ticket.evidence:
        (_print_finding if ticket.evidence.subject_id else _print_sides)(
            ticket.evidence, ticket.evidence_version
        )
    if ticket.flood:
        _print_flood(desk, ticket, ticket.flood)
    say()
    for action in actions:
        say(_line(action), "bold")
        if action.note:
            say(f"    {action.note}")
        if action.state == "stuck":
            say(f"    Next: {_next_step(action)}")
    for refund in found.other_refunds:
        say(
            f"Recon has refunded {refund.evidence.channel_txn_id} of this order already: {_line(refund)}",
            "bold",
        )
        if refund.awaits_proof and (ticket.category, ticket.amount) == ("duplicate_payment", refund.amount):
            say("    One surplus payment of the order closes by itself when a bill shows that refund.")
    if found.is_given_back:
        say(f"The bills show this payment as refunded. Next: recon tickets refunded {ticket.id} --why …")
    if found.choices and not found.live and not found.is_under_way:
        say(f"Possible actions: {', '.join(found.choices)}")
    say()
    entries = [
        (e["at"][:19].replace("T", " "), e["actor"], e["subject"], e["event"], e["why"])
        for e in found.history
    ]
    print_table(("time (UTC)", "who", "on", "what", "why"), entries, wrapped=("why",), spare=("on",))


def print_suggestions(desk: Desk, name: str, limit: int, *, as_json: bool) -> None:
    with desk.reading() as reader:
        [ticket] = tickets.named(reader, [name])
    rows = suggestions.suggest(desk, ticket, limit)
    if as_json:
        print_json([asdict(row) for row in rows])
        return
    print_table(
        ("partner", "side", "date", "order", "channel id", "local id", "amount", "why"),
        [
            (
                *(r.name, r.side, r.business_date, r.order_id, r.channel_txn_id, r.id),
                *(money(r.amount, ticket.currency), ", ".join(r.reasons)),
            )
            for r in rows
        ],
    )
    note(
        f"To pair: recon tickets pair {ticket.id} PARTNER --why …"
        if rows
        else "No open row is like this one."
    )


def print_held_up(desk: Desk) -> None:
    """Why a cycle has left things undone."""
    with desk.reading() as reader:
        is_paused, actions = approvals.is_paused(reader), tickets.held_up(reader)
    if is_paused:
        say("Actions are paused, so none is sent. Next: recon resume --why …", "yellow")
    for action in actions[:SHOWN_HELD_UP]:
        state = "waiting" if action.state in ("proposed", "approved") else action.state
        say(f"{action.ticket_id}: {action.name} is {state}: {action.note}")
        say(f"    Next: {_next_step(action)}")
    if more := actions[SHOWN_HELD_UP:]:
        say(f"… and {len(more):,} more; see recon tickets list")


def print_changed(
    desk: Desk, changed: Sequence[Ticket | Action | Decision], outcome: str | None, *, as_json: bool
) -> None:
    """`outcome` is what the command has done, where the new state does not say."""
    if as_json:
        print_json([each if isinstance(each, Decision) else each.summary() for each in changed])
        return
    for each in changed:
        if isinstance(each, Action):
            say("; ".join(filter(None, [_line(each), outcome])))
        elif isinstance(each, Ticket):
            say(f"{each.id}: {outcome or each.state}")
        else:
            say(f"{each.id}: {_decided(desk, each)}")


def _print_sides(e: Evidence, version: int) -> None:
    def side(
        currency: str | None, amount: int | None, fee: int | None, file: str | None, line: int | None
    ) -> list[str | None]:
        figures = (
            f"{money(value, currency)} {currency}" if value is not None else None for value in (amount, fee)
        )
        return [*figures, file and f"{file}, line {line}"]

    bill: list[str | None] = [e.order_id, e.channel_txn_id, "succeeded"] if e.channel_rows else [None] * 3
    local: list[str | None] = (
        [e.local_order_id or e.order_id, e.local_id, e.local_status]
        if e.local_rows or e.other_scope
        else [None] * 3
    )
    bill += side(e.channel_currency, e.channel_amount, e.channel_fee, e.channel_file, e.channel_line)
    local += side(e.local_currency, e.local_amount, e.local_fee, e.local_file, e.local_line)
    rows = list(zip(("order", "id", "status", "amount", "fee", "first row"), bill, local, strict=True))
    if e.contract_fee is not None:
        rows.append(("contract fee", side(e.channel_currency, None, e.contract_fee, None, None)[1], None))
    sides = f"bill ({e.channel_rows})", e.other_scope or f"local ({e.local_rows})"
    print_table((f"{e.kind}, evidence {version}", *sides), rows, wrapped=sides)


def _print_finding(e: Evidence, version: int) -> None:
    def amount(value: int | None) -> str | None:
        return None if value is None or not e.channel_currency else _sum(value, e.channel_currency)

    rows = [
        ("state", e.expected_state, e.actual_state),
        ("amount", amount(e.channel_amount), amount(e.local_amount)),
    ]
    print_table(
        (f"{e.subject_id}, evidence {version}", "expected", "found"), rows, wrapped=("expected", "found")
    )
    for file, line in dict.fromkeys([(e.channel_file, e.channel_line), (e.local_file, e.local_line)]):
        if file:
            say(f"See {file}, line {line}")


def _print_flood(desk: Desk, ticket: Ticket, flood: Flood) -> None:
    where = f"{len(flood.scopes):,} scopes" if flood.scopes[1:] else flood.scopes[0]
    say(f"{flood.differences:,} differences in {flood.rows:,} rows of {where}")
    clusters = [(by, *cluster) for by, counts in flood.clusters.items() for cluster in counts.items()]
    print_table(("by", "commonest", "differences"), clusters)
    if not ticket.is_open:
        return
    sums = Counter[str]()
    for day in desk.control.days(flood.scopes, ticket.business_date, ticket.business_date):
        sums[day.currency] += day.result.figures.open_amount if day.result else 0
    say(f"In question: {', '.join(_sum(amount, currency) for currency, amount in sums.items())}")
    if not ticket.is_split:
        say(f"Next: mend the cause, then: recon run --date {ticket.business_date}")
        say(f"If the differences are real: recon tickets split {ticket.id} --why …")


def _decided(desk: Desk, decision: Decision) -> str:
    currency = decision.scope.rpartition("/")[2]
    if not decision.is_active:
        return f"{decision.type} withdrawn"
    if decision.type == "import":
        imports = desk.control.day(decision.scope, decision.first_date).imports
        [rows] = [each.entries for each in imports if each.decision_id == decision.id]
        return (
            f"imported {rows.rows:,} row{'s' * (rows.rows != 1)}, net {_sum(rows.moved(currency), currency)}"
        )
    if evidence := decision.evidence:
        how = "written off" if decision.type == "write_off" else "refunded outside Recon"
        name = evidence.subject_id or evidence.order_id or evidence.channel_txn_id or evidence.local_id
        return f"{_sum(evidence.amount, currency)} {how}, for the {evidence.category} of {name}"
    billed, recorded = (sum(m.amount for m in decision.members if m.side == side) for side in SIDES)
    left = (
        f"a remainder of {_sum(abs(billed - recorded), currency)}" if billed != recorded else "no remainder"
    )
    return f"paired {_sum(billed, currency)} billed with {_sum(recorded, currency)} recorded; {left}"


def _next_step(action: Action) -> str:
    if action.state == "stuck":
        return f"recon tickets retry {action.id} --why …, or reject it"
    if action.state in UNFINISHED:
        return "once that is mended or over, recon work"
    return f"recon tickets show {action.ticket_id}, then correct the data or request again"


def _sum(amount: int, currency: str) -> str:
    return f"{money(amount, currency):,} {currency}"


def _line(action: Action) -> str:
    return f"{action.id}: {_progress(action)}, {money(action.amount, action.currency)} {action.currency}"


def _progress(action: Action, *, is_brief: bool = False) -> str:
    if action.state in ("proposed", "requested") and not is_brief:
        missing = action.needs - len(action.signers)
        signed = f"asked for by {action.signers[0]}" if action.signers else "proposed"
        return f"{action.name} {signed}, needs {missing} {'more' if action.signers else 'to sign'}"
    proof = (
        {None: ", awaits proof", True: "", False: ", did not take"}[action.took]
        if action.state == "done"
        else ""
    )
    return f"{action.name} {action.state}{proof}"


def _due(ticket: Ticket, now: datetime) -> str | None:
    if not ticket.due_at or ticket.closed_at:
        return None
    minutes = abs(ticket.due_at - now).total_seconds() / 60
    span = (
        f"{minutes:.0f} min"
        if minutes < 120
        else f"{minutes / 60:.0f} h"
        if minutes < 2880
        else f"{minutes / 1440:.0f} days"
    )
    return f"in {span}" if ticket.due_at > now else f"{span} late"
