"""One scope's changed days against its tickets: open, update, reopen and close them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from datetime import date, timedelta
from typing import Any

import polars as pl

from recon.desk import outcomes, plans, steps
from recon.desk.desk import Desk
from recon.desk.orders import Order, Orders
from recon.model.action import UNFINISHED, UNSENT, Action
from recon.model.day import Day
from recon.model.decision import UPLOADED, Decision
from recon.model.digest import digest
from recon.model.kinds import ONE_SIDED
from recon.model.oversight import AlertType
from recon.model.scope import Scope
from recon.model.ticket import Evidence, Ticket
from recon.store import parquet, rows
from recon.store.journal import Journal
from recon.store.rows import Row

_COLUMNS = ["difference_id", "state", "superseded_by", *Evidence.model_fields]
_REOPENED = dict.fromkeys(("closed_at", "root_cause", "settled_by", "resolution"))


def _is_over(action: Action) -> bool:
    return action.state not in UNFINISHED and not action.awaits_proof


class Differences:
    """Making one reads the lake, so that the transaction that records it stays short."""

    def __init__(self, desk: Desk, scope: Scope, days: Mapping[date, Day], flooded: Set[date]) -> None:
        self._desk, self._scope, self._days = desk, scope, days
        self._rules = plans.rules_version(scope)
        with desk.reading() as reader:
            self._tickets = [
                t
                for t in steps.on_the_days(reader, scope.key, days)
                if t.evidence and self._can_close(t, t.evidence)
            ]
        cases = self._cases(flooded)
        self._heirs = {case["difference_id"]: case["superseded_by"] for case in cases}
        self._open = [
            (case["difference_id"], case["state"] == "pending", Evidence.model_validate(case))
            for case in cases
            if case["state"] != "cleared"
        ]
        planned = [
            evidence for *_, evidence in self._open if scope.actions and plans.needs_the_order(evidence)
        ]
        self._orders = Orders(desk, scope, planned)
        still_open = {difference_id for difference_id, *_ in self._open}
        self._witnesses = self._rows_like(
            [t for t in self._tickets if t.is_open and t.difference_id not in still_open]
        )

    def record(self, journal: Journal) -> None:
        known: defaultdict[str | None, list[Ticket]] = defaultdict(list)
        ids = {difference_id for difference_id, *_ in self._open} | {t.difference_id for t in self._tickets}
        for ticket in journal.among(Ticket, "difference_id", ids):
            known[ticket.difference_id].append(ticket)
        actions: defaultdict[str, list[Action]] = defaultdict(list)
        for action in journal.among(Action, "ticket_id", [t.id for same in known.values() for t in same]):
            actions[action.ticket_id].append(action)
        seen = set()
        for difference_id, is_pending, evidence in self._open:
            ticket = self._ticket_for(journal, known[difference_id], difference_id, evidence)
            seen.add(ticket.id)
            ticket = self._updated(journal, ticket, actions[ticket.id], evidence, is_pending)
            self._propose(journal, ticket, actions[ticket.id], evidence)
        for ticket in map(journal.again, self._tickets):
            if ticket.is_open and ticket.id not in seen and ticket.evidence:
                self._close(journal, ticket, actions[ticket.id], ticket.evidence)

    def _can_close(self, ticket: Ticket, evidence: Evidence) -> bool:
        """A day that is waiting or incomplete says nothing about an early difference."""
        return not evidence.is_early or self._days[ticket.business_date].result is not None

    def _cases(self, flooded: Set[date]) -> list[dict[str, Any]]:
        """On a flooded day, only the differences that had a ticket before."""
        has_ticket = pl.col("difference_id").is_in([ticket.difference_id for ticket in self._tickets])
        paths = [path for day in self._days.values() if day.result for path in day.result.cases]
        if not paths:
            return []
        states = ["pending", "confirmed"] if self._scope.matcher == "channel" else ["confirmed"]
        is_wanted = pl.col("state").is_in(states) & ~pl.col("business_date").is_in(list(flooded)) | has_ticket
        return (
            parquet.scan(self._desk.run.lake, *paths).filter(is_wanted).select(_COLUMNS).collect().to_dicts()
        )

    def _ticket_for(
        self, journal: Journal, known: list[Ticket], difference_id: str, evidence: Evidence
    ) -> Ticket:
        """An id that is used again beyond the lookback is another difference."""
        day, scope = evidence.business_date, self._scope
        nearest = min(known, key=lambda ticket: abs(ticket.business_date - day), default=None)
        if nearest and abs(nearest.business_date - day).days <= scope.lookback_days:
            return nearest
        ticket = Ticket(
            id="T" + (digest(difference_id, day) if known else difference_id)[:15],
            scope=scope.key,
            business_date=day,
            difference_id=difference_id,
            category=evidence.category,
            evidence=evidence,
            is_history=not scope.is_live(day),
            opened_at=journal.now,
        )
        known.append(ticket)
        return journal.save(ticket, "discovered", f"version {evidence.version} of {day}")

    def _updated(
        self, journal: Journal, ticket: Ticket, actions: list[Action], evidence: Evidence, is_pending: bool
    ) -> Ticket:
        is_history = not self._scope.is_live(evidence.business_date)
        if ticket.is_history != is_history:
            ticket = ticket.but(is_history=is_history)
            if ticket.state in ("confirmed", "processing"):
                ticket = steps.with_clock_started(journal, ticket, self._scope)
            ticket = journal.save(ticket, "settings", "live_from has moved")
        is_same = ticket.evidence is evidence or (
            ticket.evidence and ticket.evidence.says_the_same_as(evidence)
        )
        # That a confirmed difference is in doubt again is news too.
        is_new = not (ticket.is_open and is_same) or (is_pending and not ticket.is_pending)
        if not is_new and ticket.is_pending == is_pending:
            if not self._days[evidence.business_date].dirty and all(map(_is_over, actions)):
                # Its refund is on a bill, and has not settled what the difference has become.
                steps.hand_back(journal, self._scope, ticket, "its fix has left a difference")
            return ticket
        if is_new:
            why = f"version {evidence.version} of {evidence.business_date}"
            ticket = ticket.but(
                evidence=evidence,
                evidence_version=ticket.evidence_version + 1,
                business_date=evidence.business_date,
                category=evidence.category,
                decision_id=None,
                channel_says=None,
            )
            if ticket.due_at and journal.now + self._scope.sla_of(ticket.category) < ticket.due_at:
                ticket = steps.with_clock_started(journal, ticket, self._scope)
            journal.save(ticket, "evidence", why if ticket.is_open else f"it is back in {why}")
            steps.withdraw_unsent(journal, actions, "the evidence has changed")
            outcomes.doubt_refunds(journal, actions)
        return self._placed(journal, ticket.but(is_pending=is_pending), actions, is_new)

    def _placed(self, journal: Journal, ticket: Ticket, actions: list[Action], is_new: bool) -> Ticket:
        """In the state that its difference now calls for."""
        stays_dismissed = ticket.state == "false_alarm" and not is_new
        if not (ticket.is_pending or stays_dismissed):
            type_: AlertType = "shortage" if ticket.but(state="confirmed").is_shortage else "difference"
            steps.alert(journal, type_, ticket, ticket.evidence_version)
        if stays_dismissed or (ticket.state == "processing" and any(map(steps.is_under_way, actions))):
            return journal.save(ticket, "evidence", "pending" if ticket.is_pending else "confirmed")
        if ticket.state == "processing":
            ticket = steps.move(journal, ticket, "confirmed", "its approval is void")
        if ticket.is_pending:
            waiting = ticket.but(**_REOPENED, due_at=None, escalates_at=None)
            return (
                ticket
                if ticket.state == "discovered"
                else steps.move(journal, waiting, "discovered", "pending")
            )
        if ticket.state != "confirmed":
            ticket = steps.with_clock_started(journal, ticket.but(**_REOPENED), self._scope)
            is_early = ticket.evidence and ticket.evidence.is_early
            why = "its record is overdue" if is_early else "no other day can explain it"
            ticket = steps.move(journal, ticket, "confirmed", why)
        return ticket

    def _propose(self, journal: Journal, ticket: Ticket, actions: list[Action], evidence: Evidence) -> None:
        """Once for each evidence and rules, so that a proposal that was rejected stays so."""
        if not self._scope.actions:
            return
        for action in map(journal.again, actions):
            if action.state in UNSENT and action.rules != self._rules:
                steps.end(journal, action, "void", "the rules have changed")
        ticket, current = journal.again(ticket), [journal.again(action) for action in actions]
        if ticket.state != "confirmed" or any(
            not _is_over(a) or (a.evidence_version, a.rules) == (ticket.evidence_version, self._rules)
            for a in current
        ):
            return
        order = Order()
        if plans.needs_the_order(evidence):
            order = self._orders.of(evidence, steps.on_the_order(journal, ticket.scope, evidence))
        plan = plans.plan(evidence, self._scope, order)
        if plan.proposal:
            action = plans.drafted(
                ticket, evidence, plan.proposal, self._rules, len(actions) + 1, journal.now
            )
            # What has been tried or turned down before is never tried again by itself.
            is_first = all(earlier.state == "void" and not earlier.attempt for earlier in current)
            action = action.but(
                needs=1 if plan.is_routine else 2, may_be_automatic=plan.is_routine and is_first
            )
            journal.save(action, "proposed", f"for {evidence.category}")

    def _close(self, journal: Journal, ticket: Ticket, actions: list[Action], evidence: Evidence) -> None:
        steps.withdraw_unsent(journal, [a for a in actions if not a.undoes], "the difference has cleared")
        decision = journal.get(Decision, ticket.decision_id) if ticket.decision_id else None
        # A refund is proved by the bill that shows it, and not by its difference going away.
        fix = next((a for a in actions if a.awaits_proof and a.name != "refund" and not a.undoes), None)
        if decision and decision.is_active:
            record = decision.refund_txn_id or decision.id
            steps.close(
                journal, ticket, decision.root_cause or decision.type, f"{decision.type} {record}", "manual"
            )
        elif fix:
            journal.save(fix.but(took=True), "took", "the difference has cleared")
            steps.close(journal, ticket, *steps.credit(fix))
        elif refund := next((a for a in actions if a.name == "refund" and a.may_have_acted), None):
            # The payment was booked after all, so its refund now belongs to another difference.
            steps.close(journal, ticket, "superseded", *steps.credit(refund)[1:])
        elif heir := self._heirs.get(ticket.difference_id):
            steps.close(journal, ticket, "superseded", f"difference {heir}", "data")
        else:
            cause, place = self._explanation(evidence)
            snapshots = self._days[evidence.business_date].snapshots.values()
            names = place, *(file.name for snapshot in snapshots for file in snapshot.files)
            is_by_hand = any(name.startswith(UPLOADED) for name in names)
            steps.close(journal, ticket, cause, place, "manual" if is_by_hand else "data")

    def _explanation(self, evidence: Evidence) -> tuple[str, str]:
        """The root cause of a difference that later data has cleared, and the row that did it."""
        side = "bill" if evidence.category in ("missing_channel", "missing_event") else "local"
        names = evidence.channel_txn_id, evidence.alias_id, evidence.local_id, evidence.order_id
        alike = [row for name in names if name for row in self._witnesses[side, evidence.kind, name][-1:]]
        if not alike:
            return "corrected_data", f"version {self._days[evidence.business_date].version} of the day"
        place = f"{alike[0].file}, line {alike[0].line}"
        if evidence.category in ONE_SIDED and alike[0].business_date != evidence.business_date:
            return "timing", place
        return "late_callback" if evidence.category == "local_unpaid" else "corrected_data", place

    def _rows_like(self, tickets: Collection[Ticket]) -> defaultdict[tuple[str, str, str], list[Row]]:
        found: defaultdict[tuple[str, str, str], list[Row]] = defaultdict(list)
        if evidence := [ticket.evidence for ticket in tickets if ticket.evidence]:
            reach, dates = timedelta(self._scope.lookback_days), [each.business_date for each in evidence]
            days = self._desk.control.days([self._scope.key], min(dates) - reach, max(dates) + reach)
            for row in rows.having(
                self._desk.run.lake,
                self._desk.run.scratch,
                days,
                {
                    "order_id": {e.order_id for e in evidence},
                    "channel_txn_id": {e.channel_txn_id for e in evidence},
                },
            ):
                for name in filter(None, (row.channel_txn_id, row.alias_id, row.id, row.order_id)):
                    found[row.side, row.kind, name].append(row)
        return found
