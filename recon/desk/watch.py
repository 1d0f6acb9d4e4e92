"""What deserves an alert although nobody has done anything: lateness, age, backlog and sudden change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from functools import cache

from sqlalchemy import String, case, cast, func, select

from recon import formats
from recon.desk import daily, steps
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.day import Day, dates
from recon.model.digest import digest
from recon.model.errors import ReconError
from recon.model.oversight import AlertType, Cause
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.store import beats
from recon.store.journal import Journal, Reader
from recon.store.schema import actions, days, tickets

# A breach escalates at 1, 2 and 4 times the SLA.
ESCALATIONS = (1, 2, 4)
RECENT_DAYS, FEWEST_RECENT_DAYS = 14, 3
JUMP_FACTOR, FEWEST_TO_JUMP = 3, 10
SHORTAGES_ASKED_AT_ONCE = 100
SEQUENCE_SLACK_DAYS = 4
_UNMATCHED = ("waiting", "capturing", "incomplete", "ready")


def overdue_days(desk: Desk, reader: Reader) -> Iterator[tuple[Scope, date]]:
    """Live days that are not matched although their deadline has passed, whether anyone ran them or not."""
    now, done = desk.now, _days_done(reader, list(desk.scopes))
    spelt = cache(lambda first, last: {day.isoformat() for day in dates(first, last)})
    for key, scope in desk.scopes.items():
        expected = spelt(scope.first_live, min(last_due(scope, now), scope.end or date.max))
        for day in sorted(expected.difference(done[key].split())):
            yield scope, date.fromisoformat(day)


def last_due(scope: Scope, now: datetime) -> date:
    """A day without a batch or statement is known to be empty only once the next one has come."""
    is_serial = formats.is_serial(scope.source("bill").format)
    slack = timedelta(max(SEQUENCE_SLACK_DAYS, scope.longest_grace_days) if is_serial else 0)
    return scope.date_at(now - scope.deadline) - timedelta(1) - slack


def days_that_changed(desk: Desk, journal: Journal, scope: Scope, changed: Iterable[Day]) -> None:
    for day in changed:
        if not scope.is_live(day.business_date):
            continue
        if day.status == "incomplete":
            journal.alert(_about(scope, day.business_date, "incomplete_bill", day.version))
        if day.ticketed_differences >= FEWEST_TO_JUMP:
            first, last = (day.business_date - timedelta(back) for back in (RECENT_DAYS, 1))
            recent = [each for each in desk.control.days([scope.key], first, last) if each.result]
            # Their differences may have been worked off since, so the cleared ones count too.
            usual = sum(
                each.result.figures.cleared + each.ticketed_differences for each in recent if each.result
            )
            rows = sum(each.rows for each in recent)
            if (
                len(recent) >= FEWEST_RECENT_DAYS
                and day.ticketed_differences * rows > JUMP_FACTOR * usual * day.rows
            ):
                figures = {
                    "differences": day.ticketed_differences,
                    "rows": day.rows,
                    "usual": usual * day.rows // rows,
                }
                journal.alert(_about(scope, day.business_date, "rate_jump").but(figures=figures))


def look_around(desk: Desk) -> None:
    last_cycle_at = beats.latest(desk.control).get("desk")
    with desk.change() as journal:
        _late_bills(desk, journal)
        _breaches(desk, journal)
        for action in journal.find(Action, actions.c.overdue_at <= journal.now):
            journal.save(action.but(overdue_at=None), "overdue", action.note or "it has no outcome")
            steps.alert(
                journal, "stuck_action", steps.ticket_of(journal, action), f"{action.id} {action.overdue_at}"
            )
        _daily(desk, journal, last_cycle_at)


def ask_about_shortages(desk: Desk) -> list[str]:
    """A payment that the channel denies cannot be on tomorrow's bill, so its alert need not wait."""
    with desk.reading() as reader:
        unasked = [t for t in reader.find(Ticket, is_shortage=True, state="discovered") if not t.channel_says]
    asked: Counter[str] = Counter()
    problems = []
    for ticket in unasked:
        scope, evidence = desk.scopes.get(ticket.scope), ticket.evidence
        if (
            not scope
            or not evidence
            or evidence.kind != "payment"
            or asked[scope.key] >= SHORTAGES_ASKED_AT_ONCE
        ):
            continue
        try:
            if not (channel := desk.channel(scope)):
                continue
            is_paid = channel.payment(evidence.order_id, evidence.channel_txn_id).is_paid
            asked[scope.key] += 1
        except ReconError as error:
            problems.append(f"{scope.key}: the channel could not be asked about shortages: {error}")
            asked[scope.key] = SHORTAGES_ASKED_AT_ONCE
            continue
        with desk.change() as journal:
            if (
                current := journal.again(ticket)
            ).evidence_version == ticket.evidence_version and current.is_open:
                word = "unsure" if is_paid is None else "paid" if is_paid else "denied"
                journal.save(current.but(channel_says=word), "asked the channel", word)
                if is_paid is False:
                    steps.alert(journal, "shortage", current, current.evidence_version)
    return problems


def _late_bills(desk: Desk, journal: Journal) -> None:
    late = {
        cause.key: (scope, cause)
        for scope, day in overdue_days(desk, journal)
        for cause in [_about(scope, day, "late_bill")]
    }
    for scope, cause in (late[key] for key in journal.not_yet_raised(late)):
        day = desk.control.day(scope.key, cause.business_date or date.min)
        journal.alert(cause.but(figures={"status": day.status}))
        bill = day.snapshots.get("bill")
        if scope.late_bill and not (bill and bill.verdict == "complete"):
            names = dict(zip(("merchant", "channel", "currency"), scope.key.split("/"), strict=True))
            event = {"type": "bill_requested", **names, "business_date": day.business_date}
            journal.post(f"late_bill {scope.key}", digest(cause.key), event)


def _breaches(desk: Desk, journal: Journal) -> None:
    for ticket in journal.find(Ticket, tickets.c.escalates_at <= journal.now):
        scope, due_at = desk.scopes.get(ticket.scope), ticket.due_at or journal.now
        times = [due_at + scope.sla_of(ticket.category) * (n - 1) for n in ESCALATIONS] if scope else [due_at]
        level = sum(time <= journal.now for time in times)
        later = next((time for time in times if time > journal.now), None)
        journal.save(ticket.but(escalation=level, escalates_at=later), "escalated", f"to level {level}")
        steps.alert(journal, "sla_breach", ticket, f"{due_at} {level}", level)


def _daily(desk: Desk, journal: Journal, last_cycle_at: datetime | None) -> None:
    """Once a day: each merchant's backlog, and the digest, whose head of the chain shows a cut tail."""
    now, at_work = journal.now, Counter[str]()
    counts = select(tickets.c.scope, func.count()).where(tickets.c.state.in_(("confirmed", "processing")))
    for key, count in journal.connection.execute(
        counts.where(tickets.c.due_at.is_not(None)).group_by(tickets.c.scope)
    ):
        at_work[key.partition("/")[0]] += count
    for merchant, count in at_work.items():
        if count > desk.run.workspace.alerts.backlog:
            journal.alert(
                Cause(
                    key=f"backlog {merchant} {now.date()}",
                    type="backlog",
                    merchant=merchant,
                    figures={"tickets": count},
                )
            )
    if journal.not_yet_raised([daily.key_at(now)]) and daily.is_due(desk.scopes.values(), now, last_cycle_at):
        due = {key: day if s.has(day := last_due(s, now)) else None for key, s in desk.scopes.items()}
        late = [(scope.key, day) for scope, day in overdue_days(desk, journal)]
        journal.alert(daily.report(journal, due, late, at_work.total()))


def _days_done(reader: Reader, scope_keys: list[str]) -> defaultdict[str, str]:
    """Each scope's dates as one text, which comes back many times faster than a row for each."""
    ours, done = days.c.scope.in_(scope_keys), defaultdict[str, str](str)
    listed = select(days.c.scope, func.aggregate_strings(cast(days.c.business_date, String), " "))
    matched = listed.where(days.c.status == "matched", ours).group_by(days.c.scope)
    done.update(reader.connection.execute(matched).tuples().all())
    # A day that is closed, or is only being matched again, has not fallen behind.
    is_again = days.c.status == "ready"
    unsure = case((~days.c.is_closed & (days.c.rows == 0), days.c.record))
    others = select(days.c.scope, days.c.business_date, unsure).where(
        days.c.status.in_(_UNMATCHED), is_again | days.c.is_closed
    )
    for key, day, record in reader.connection.execute(others):
        if not record or Day.model_validate_json(record).result:
            done[key] += f" {day}"
    return done


def _about(scope: Scope, day: date, type_: AlertType, occasion: object = "") -> Cause:
    return Cause(
        key=f"{type_} {scope.key} {day} {occasion}",
        type=type_,
        merchant=scope.merchant,
        scope=scope.key,
        business_date=day,
    )
