"""Ticket a channel's success that has no local final state, without waiting for the bill."""

import random
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta
from typing import Any

from recon.channels.events import of_record
from recon.channels.merchant import NAME, Endpoint
from recon.desk import foresight
from recon.desk.desk import Desk
from recon.desk.differences import Differences
from recon.desk.executor import MAX_FAILURES
from recon.desk.foresight import Heard
from recon.model.day import Day
from recon.model.errors import RefusedError, UnreachableError, UsageError
from recon.model.event import Event
from recon.model.oversight import Cause
from recon.model.scope import Scope
from recon.model.ticket import Evidence, Ticket
from recon.store import rows
from recon.store.events import Events, EventStoreError, Question

# A payment that the channel does not confirm is asked about after each pause, and then left to the bill.
PAUSES = tuple(timedelta(minutes=minutes) for minutes in (5, 15, 45, 135))
# Of a day's overdue payments, and of its open tickets. The rest wait for the next cycle.
ASKED_AT_ONCE = 500


def look_ahead(desk: Desk) -> list[str]:
    """Returns its problems, since nothing that goes wrong here may stop the rest of the cycle."""
    problems: list[str] = []
    if not (waits := [(s, s.realtime.wait) for s in desk.scopes.values() if s.realtime and s.takes_events]):
        return problems
    try:
        with closing(Events(desk.run.workspace.var)) as events:
            for scope, wait in waits:
                problems += _look_at(desk, events, scope, wait)
    except EventStoreError as error:
        problems.append(f"events were not checked: {error}")
    return problems


def _look_at(desk: Desk, events: Events, scope: Scope, wait: timedelta) -> list[str]:
    with closing(_Witnesses(desk, scope)) as witnesses:
        for business_date in events.dates(scope.key):
            day = desk.control.day(scope.key, business_date)
            if day.result or not scope.has(business_date):
                if (scope.date_at(desk.now) - business_date).days > scope.longest_grace_days:
                    events.prune(scope.key, business_date)
            elif scope.is_live(business_date):
                _OpenDay(desk, events, scope, day, witnesses).check(wait)
    return [f"{scope.key}: an overdue payment could not be checked: {why}" for why in witnesses.failures]


class _Witnesses:
    """The merchant's endpoint and the channel, as far as the scope has them."""

    def __init__(self, desk: Desk, scope: Scope) -> None:
        self._desk, self._scope = desk, scope
        self._endpoint: Endpoint | None = None
        self._in_a_row = 0
        self.failures = Counter[str]()

    def close(self) -> None:
        if self._endpoint:
            self._endpoint.close()

    @property
    def are_down(self) -> bool:
        return self._in_a_row >= MAX_FAILURES

    @contextmanager
    def asking(self) -> Iterator[None]:
        """A failure ends the block, and is noted."""
        try:
            yield
            self._in_a_row = 0
        except (UnreachableError, RefusedError, UsageError) as error:
            self.failures[str(error)] += 1
            self._in_a_row += 1

    def records(self, order_id: str | None) -> list[Event] | None:
        """None where nobody can be asked."""
        if not (settings := self._scope.actions) or not order_id:
            return None
        self._endpoint = self._endpoint or Endpoint(
            settings.url, settings.secret_env, settings.timeout_seconds, self._desk.run.clock
        )
        listed = self._endpoint.records(order_id)
        try:
            return [of_record(record, self._scope.currency) for record in listed if record.kind == "payment"]
        except ValueError as error:
            raise RefusedError(f"{NAME} sent records that cannot be read: {error}") from None

    def doubts(self, payment: Event) -> bool:
        if not (channel := self._desk.channel(self._scope)):
            return False
        said = channel.payment(payment.order_id, payment.channel_txn_id)
        is_alike = said.amount is None or (said.amount, said.currency) == (payment.amount, payment.currency)
        return not (said.is_paid and is_alike)


class _OpenDay:
    """A day that has not been matched yet."""

    def __init__(self, desk: Desk, events: Events, scope: Scope, day: Day, witnesses: _Witnesses) -> None:
        self._desk, self._events, self._scope, self._witnesses = desk, events, scope, witnesses
        self._day, self._date = day, day.business_date
        self._open: dict[str, Evidence] = {}
        self._cleared: dict[str, str] = {}
        """By difference, where its record was seen."""

    def check(self, wait: timedelta) -> None:
        with self._desk.reading() as reader:
            tickets = reader.find(Ticket, scope=self._scope.key, business_date=self._date, is_open=True)
        self._follow([ticket.evidence for ticket in tickets if ticket.evidence])
        bill = self._day.snapshots.get("bill")
        is_billed = bill and bill.verdict == "complete"
        answered = [] if is_billed else self._ask(self._overdue(wait, len(tickets) - len(self._cleared)))
        self._record()
        # Only now, so that a crash before this asks again.
        self._events.settle(answered)

    def _follow(self, ticketed: list[Evidence]) -> None:
        # By lot, so that each has its turn when there are too many.
        random.shuffle(ticketed)
        heard = Heard(self._events.around(self._scope.key, ticketed))
        for place, payment in enumerate(filter(None, (heard.payment(e.channel_txn_id) for e in ticketed))):
            if (record := heard.partner(payment)) and record.status == "succeeded":
                self._note(payment, record, "a local event")
            elif place < ASKED_AT_ONCE and not self._witnesses.are_down:
                with self._witnesses.asking():
                    self._note(payment, self._current(heard, payment), "the endpoint")

    def _overdue(self, wait: timedelta, ticketed: int) -> list[Question]:
        """Those that no local event answers. None in a flood, as the local feed is likely to be down."""
        scope, now, overdue, successes = self._scope, self._desk.now, [], 0
        for page in self._events.questions(scope.key, self._date, now - wait, now):
            heard = Heard(self._events.around(scope.key, [question.payment for question in page]))
            unanswered = {
                question
                for question in page
                if heard.payment((payment := question.payment).channel_txn_id) == payment
                and foresight.is_unanswered(payment, heard.partner(payment))
            }
            self._events.settle(question for question in page if question not in unanswered)
            overdue += [question for question in page if question in unanswered]
            if overdue and (count := len(overdue) + ticketed) > scope.flood_rows:
                successes = successes or self._events.count_successes(scope.key, self._date, now - wait)
                if 100 * count > scope.flood_percent * successes:
                    self._alert_flood({"overdue_events": count, "channel_events": successes})
                    return []
        return overdue[:ASKED_AT_ONCE]

    def _ask(self, overdue: list[Question]) -> list[Question]:
        """Returns those that need no asking again."""
        payments = [question.payment for question in overdue]
        heard, billed = Heard(self._events.around(self._scope.key, payments)), self._billed(payments)
        answered = []
        for question in overdue:
            if self._witnesses.are_down:
                break
            # One that fails goes last, so that it cannot keep the others waiting.
            until: datetime | None = self._desk.now
            with self._witnesses.asking():
                payment, doubts = question.payment, question.doubts
                if payment.channel_txn_id in billed or self._decides(heard, payment) or doubts == len(PAUSES):
                    until = None
                else:
                    question, until = question._replace(doubts=doubts + 1), self._desk.now + PAUSES[doubts]
            if until:
                self._events.put_off(question, until)
            else:
                answered.append(question)
        return answered

    def _decides(self, heard: Heard, payment: Event) -> bool:
        record = self._current(heard, payment)
        if foresight.is_unanswered(payment, record):
            if self._witnesses.doubts(payment):
                return False
            self._note(payment, record, "the endpoint")
        return True

    def _current(self, heard: Heard, payment: Event) -> Event | None:
        """The payment's record: by the endpoint's word where there is one, and else by the events."""
        told = heard.partner(payment)
        records = self._witnesses.records((told and told.order_id) or payment.order_id)
        return told if records is None else heard.partner(payment, records)

    def _billed(self, payments: list[Event]) -> set[str | None]:
        """A payment near midnight may be on the next or the last day's bill."""
        run, step = self._desk.run, timedelta(1)
        days = self._desk.control.days([self._scope.key], self._date - step, self._date + step)
        found = rows.having(
            run.lake, run.scratch, days, {"channel_txn_id": [p.channel_txn_id for p in payments]}
        )
        return {row.channel_txn_id for row in found if (row.side, row.kind) == ("bill", "payment")}

    def _note(self, payment: Event, record: Event | None, source: str) -> None:
        difference_id = foresight.difference_id(self._scope.key, payment)
        if record and record.status == "succeeded":
            self._cleared[difference_id] = source
        elif foresight.is_unanswered(payment, record):
            self._open[difference_id] = foresight.evidence(self._date, payment, record)

    def _alert_flood(self, figures: dict[str, int | str]) -> None:
        scope = self._scope
        with self._desk.change() as journal:
            journal.alert(
                Cause(
                    key=f"flood of events {scope.key} {self._date}",
                    type="flood",
                    merchant=scope.merchant,
                    scope=scope.key,
                    business_date=self._date,
                    figures=figures,
                )
            )

    def _record(self) -> None:
        """Under the intake's lease, so that a day which is matched meanwhile finds these tickets."""
        if not self._open and not self._cleared:
            return
        desk, scope = self._desk, self._scope
        with desk.run.lease("desk intake") as lease:
            if (day := desk.control.day(scope.key, self._date)).result:
                return
            with desk.reading() as reader:
                known = reader.among(Ticket, "difference_id", self._open)
            for ticket in known:
                # Only a bill reopens a ticket, or changes one that a bill has spoken of.
                is_ours = ticket.is_open and ticket.evidence and ticket.evidence.is_early
                if not is_ours and abs(ticket.business_date - self._date).days <= scope.lookback_days:
                    self._open.pop(ticket.difference_id or "", None)
            differences = _EarlyDifferences(desk, scope, day, self._open, self._cleared)
            with desk.change(lease=lease) as journal:
                differences.record(journal)


class _EarlyDifferences(Differences):
    """The intake's own work on tickets and proposals, with events in place of a day's cases."""

    def __init__(
        self, desk: Desk, scope: Scope, day: Day, found: dict[str, Evidence], cleared: dict[str, str]
    ) -> None:
        self._found, self._cleared = found, cleared
        super().__init__(desk, scope, {day.business_date: day}, set())

    def _cases(self, flooded: Set[date]) -> list[dict[str, Any]]:
        return [
            dict(evidence, difference_id=difference_id, state="confirmed", superseded_by=None)
            for difference_id, evidence in self._found.items()
        ]

    def _can_close(self, ticket: Ticket, evidence: Evidence) -> bool:
        return evidence.is_early and ticket.difference_id in self._cleared

    def _explanation(self, evidence: Evidence) -> tuple[str, str]:
        return "late_callback", self._cleared[foresight.difference_id(self._scope.key, evidence)]
