"""The daily digest: when it goes out, and what it says."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import ColumnElement, Table, func, select

from recon.model.money import to_major
from recon.model.oversight import Cause, Digest, Release
from recon.model.scope import Scope
from recon.model.ticket import AT_WORK
from recon.store import calendar
from recon.store import journal as journals
from recon.store.journal import Journal
from recon.store.schema import actions, closings, days, releases, tickets

NAMED_DAYS = 10


def key_at(now: datetime) -> str:
    return f"daily_report {now.date()}"


def is_due(scopes: Collection[Scope], now: datetime, last_cycle_at: datetime | None) -> bool:
    """Once the UTC day's last deadline has passed, or at once if the desk was not running then yesterday."""

    def is_past_deadlines(at: datetime) -> bool:
        end = datetime.combine(at.date(), time.max, UTC)
        going = (scope for scope in scopes if scope.has(scope.date_at(end - scope.deadline) - timedelta(1)))
        return all(s.date_at(at - s.deadline) == s.date_at(end - s.deadline) for s in going)

    last = last_cycle_at.astimezone(UTC) if last_cycle_at else now
    days_since = (now.date() - last.date()).days
    return is_past_deadlines(now) or days_since > 1 or (days_since == 1 and not is_past_deadlines(last))


def report(
    journal: Journal, due: Mapping[str, date | None], late: Collection[tuple[str, date]], at_work: int
) -> Cause:
    """`due` has each scope's last due day, if that is one of its days."""
    statuses, new = _last_days(journal, {key: day for key, day in due.items() if day})
    states, at_risk = _open_items(journal, due)
    unusable = select(days.c.scope, days.c.business_date).where(
        days.c.status == "incomplete", ~days.c.is_closed
    )
    incomplete = [(key, day) for key, day in journal.connection.execute(unusable) if key in due]
    journal.flush()
    entries, head = journals.head(journal.connection)
    return Cause(
        key=key_at(journal.now),
        type="daily_report",
        merchant="all",
        business_date=max(filter(None, due.values()), default=None),
        figures={
            "late_days": len(late),
            "incomplete_days": len(incomplete),
            "new": new,
            "pending": states["pending"],
            "confirmed": states["confirmed"],
            "tickets": at_work,
            "overdue_tickets": _overdue_tickets(journal),
            "approvals": _approvals(journal),
            "audit_entries": entries,
            "audit_head": head,
        },
        digest=Digest(statuses=statuses, at_risk=at_risk, late=_latest(late), incomplete=_latest(incomplete)),
    )


def text(cause: Cause, digest: Digest) -> str:
    said = {name: f"{value:,}" if isinstance(value, int) else value for name, value in cause.figures.items()}
    statuses = (f"{count:,} {status.replace('_', ' ')}" for status, count in digest.statuses.items())
    at_risk = (f"{to_major(amount, currency):,} {currency}" for currency, amount in digest.at_risk.items())
    lines = [
        f"Days: {', '.join(statuses) or 'none was due'}",
        f"New differences: {said['new']}",
        f"Open differences: {said['confirmed']} confirmed, {said['pending']} pending",
        f"Money at risk: {', '.join(at_risk) or 'none'}",
        f"Tickets: {said['tickets']} at work, {said['overdue_tickets']} overdue",
        f"Approvals waiting: {said['approvals']}",
    ]
    for name, named in (("late", digest.late), ("incomplete", digest.incomplete)):
        lines.append(f"{name.capitalize()} days: {said[f'{name}_days']}")
        lines += [f"- {key}, {day}" for key, day in named]
    return "\n".join([*lines, f"Audit log: {said['audit_entries']} entries, head {said['audit_head']}"])


def _last_days(journal: Journal, due: Mapping[str, date]) -> tuple[dict[str, int], int]:
    """How many are of each status, and how many differences they have had."""
    span = min(due.values(), default=date.max), max(due.values(), default=date.min)
    own = [
        day for day in calendar.cells(journal.connection, due, *span) if due[day.scope] == day.business_date
    ]
    statuses = Counter(sorted(day.status for day in own)) + Counter(not_run=len(due) - len(own))
    return dict(statuses), sum(day.pending + day.confirmed + day.cleared for day in own)


def _open_items(journal: Journal, keys: Collection[str]) -> tuple[Counter[str], dict[str, int]]:
    """Of all days: the differences in each state, and the money in each currency."""
    states, at_risk = Counter[str](), Counter[str]()
    for key, pending, confirmed, amount in calendar.open_since(journal.connection, keys, []):
        states.update(pending=int(pending), confirmed=int(confirmed))
        at_risk[key.rpartition("/")[2]] += int(amount)
    return states, dict(sorted((+at_risk).items()))


def _overdue_tickets(journal: Journal) -> int:
    """A ticket's clock has stopped while its fix awaits proof."""
    is_fixed = tickets.c.id.in_(select(actions.c.ticket_id).where(actions.c.awaits_proof))
    return _count(journal, tickets, tickets.c.state.in_(AT_WORK), tickets.c.due_at <= journal.now, ~is_fixed)


def _approvals(journal: Journal) -> int:
    releasing = journal.find(Release, releases.c.until > journal.now)
    signed_once = (_count(journal, table, table.c.state == "requested") for table in (actions, closings))
    return sum(signed_once) + sum(len(release.signers) == 1 for release in releasing)


def _count(journal: Journal, table: Table, *conditions: ColumnElement[bool]) -> int:
    return journal.connection.scalar(select(func.count()).select_from(table).where(*conditions)) or 0


def _latest(found: Collection[tuple[str, date]]) -> tuple[tuple[str, date], ...]:
    return tuple(sorted(found, key=lambda each: (-each[1].toordinal(), each[0]))[:NAMED_DAYS])
