"""Tickets as people read them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from recon.cli.output import money, note, print_json, print_table, say
from recon.desk import approvals, audit, suggestions, tickets
from recon.desk.desk import Desk
from recon.model.action import UNFINISHED, Action
from recon.model.decision import Decision
from recon.model.ticket import Evidence, Ticket


def print_list(desk: Desk, listed: list[Ticket], limit: int | None, *, as_json: bool) -> None:
    with desk.reading() as reader:
        actions = reader.among(Action, "ticket_id", [ticket.id for ticket in listed])
        is_paused = approvals.is_paused(reader)
    latest = {action.ticket_id: action for action in sorted(actions, key=lambda action: action.number)}
    if as_json:
        print_json(
            [t.summary() | {"action": latest[t.id].summary() if t.id in latest else None} for t in listed]
        )
        return
    rows = [
        (
            *(t.id, t.scope, t.business_date, t.category, t.state, t.order_id, money(t.amount, t.currency)),
            *(t.owner, _due(t, desk.now), _progress(latest[t.id]) if t.id in latest else None),
        )
        for t in listed[:limit]
    ]
    print_table(
        ("ticket", "scope", "date", "category", "state", "order", "amount", "owner", "due", "action"), rows
    )
    if len(listed) > len(rows):
        note(f"These are the first {len(rows)}. For all, use --json or --ids, or narrow them down.")
    if is_paused:
        note("Actions are paused.")


def print_ticket(desk: Desk, name: str, *, as_json: bool) -> None:
    with desk.reading() as reader:
        [ticket] = tickets.named(reader, [name])
        actions = sorted(reader.find(Action, ticket_id=ticket.id), key=lambda action: action.number)
        history = audit.history(reader, ticket)
    choices = approvals.choices(desk, ticket) if ticket.is_open else ()
    versions = {past.evidence_version: past.evidence or past.flood for past in audit.replay(history)}
    if as_json:
        page = {"evidence": list(versions.values()), "choices": choices, "history": history}
        print_json(ticket.summary() | page | {"actions": [action.summary() for action in actions]})
        return
    say(f"{ticket.id}: {ticket.category} in {ticket.scope} on {ticket.business_date}, {ticket.state}", "bold")
    if ticket.closed_at:
        say(f"Root cause: {ticket.root_cause}. Settled by: {ticket.settled_by or 'nothing'}.")
    else:
        say(f"Owner: {ticket.owner or 'nobody'}. Due: {_due(ticket, desk.now) or 'no time'}.")
    say()
    if ticket.evidence:
        _print_sides(ticket.evidence, ticket.evidence_version)
    if flood := ticket.flood:
        say(f"{flood.differences:,} differences in {flood.rows:,} rows of {len(flood.scopes):,} scopes")
        clusters = [(by, *cluster) for by, counts in flood.clusters.items() for cluster in counts.items()]
        print_table(("by", "commonest", "differences"), clusters)
    say()
    for action in actions:
        say(
            f"{action.id}: {_progress(action)}, {money(action.amount, action.currency)} {action.currency}",
            "bold",
        )
        if action.note:
            say(f"    {action.note}")
    if choices and not any(action.state in UNFINISHED or action.awaits_proof for action in actions):
        say(f"Possible actions: {', '.join(choices)}")
    say()
    entries = [
        (e["at"][:19].replace("T", " "), e["actor"], e["subject"], e["event"], e["why"]) for e in history
    ]
    print_table(("time (UTC)", "who", "on", "what", "why"), entries)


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


def print_changed(changed: Sequence[Ticket | Action | Decision], *, as_json: bool) -> None:
    if as_json:
        print_json([each if isinstance(each, Decision) else each.summary() for each in changed])
        return
    for each in changed:
        if isinstance(each, Action):
            say(f"{each.id}: {_progress(each)}, {money(each.amount, each.currency)} {each.currency}")
        elif isinstance(each, Ticket):
            say(f"{each.id}: {each.state}")
        else:
            say(f"{each.id}: {each.type} {'recorded' if each.is_active else 'withdrawn'}")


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
        [e.local_order_id or e.order_id, e.local_id, e.local_status] if e.local_rows else [None] * 3
    )
    bill += side(e.channel_currency, e.channel_amount, e.channel_fee, e.channel_file, e.channel_line)
    local += side(e.local_currency, e.local_amount, e.local_fee, e.local_file, e.local_line)
    rows = zip(("order", "id", "status", "amount", "fee", "first row"), bill, local, strict=True)
    print_table(
        (f"{e.kind}, evidence {version}", f"bill ({e.channel_rows})", f"local ({e.local_rows})"), list(rows)
    )


def _progress(action: Action) -> str:
    if action.state in ("proposed", "requested"):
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
