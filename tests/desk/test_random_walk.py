"""Deliveries, people's commands, faults and time in any order. WALKS=200 takes more and longer walks."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from recon.desk import approvals, audit, decisions, steps, tickets
from recon.model.action import UNFINISHED
from recon.model.errors import NotAllowedError, UsageError
from tests.shop import pay, refund

WALKS = int(os.environ.get("WALKS", "0"))
BILLED = [pay("T1", "O"), pay("T2", "O"), pay("T3"), pay("T4") | {"order_id": None}]
VARIANTS = [{}, {"amount": "9.50"}, *({"status": s, "channel_txn_id": None} for s in ("pending", "closed"))]


class Walk:
    def __init__(self, office, seed):
        self.office, self.random = office, random.Random(seed)
        self.channel = office.connect()
        self.channel.faulty = "refund"
        for row in BILLED:
            self.channel.paid(row["order_id"] or "none", row["channel_txn_id"], 1000)
        self.configure()
        self.deliver()

    def step(self):
        weights = {
            self.deliver: 2,
            self.export: 2,
            self.sign: 5,
            self.command: 6,
            self.fault: 2,
            self.work: 6,
            self.configure: 1,
        }
        [move] = self.random.choices(list(weights), list(weights.values()))
        refusals = (NotAllowedError, UsageError) if move in (self.sign, self.command) else ()
        with suppress(*refusals):
            move()

    def configure(self):
        self.office.enable(
            grace=self.random.choice([0, 0, 1]), rules=f"flood_rows = {self.random.choice([3, 9])}"
        )
        self.office.shop.run(1, 2)

    def deliver(self):
        local = [row | self.random.choice(VARIANTS) for row in BILLED if self.random.random() < 0.5]
        self.office.endpoint.records = [dict(row) for row in local]
        self.office.deliver([row for row in BILLED if self.random.random() < 0.85], local)

    def export(self):
        made = [a for a in self.office.actions() if a.name == "refund" and a.state == "done"]
        self.office.export(self.random.choice([2, 3]), [refund(a.reference, a.order_id, a.key) for a in made])

    def sign(self):
        if ticket := self._ticket("confirmed"):
            self.office.sign_twice(
                ticket, self.random.choice(approvals.choices(self.office.desk, ticket) or [None])
            )

    def command(self):
        office, ticket, other = self.office, self._ticket(), self._ticket()
        if not ticket:
            return
        plain = approvals.request, approvals.approve, approvals.reject, approvals.retry, approvals.undo
        function, arguments, options = self.random.choice(
            [
                *((function, [[ticket.id]], {}) for function in (*plain, *plain, tickets.reopen)),
                *((f, [[ticket.id]], {"root_cause": "x"}) for f in (tickets.dismiss, decisions.write_off)),
                *((function, [ticket.id], {}) for function in (tickets.split, decisions.withdraw)),
                (decisions.pair, [ticket.id, [other.id]], {"root_cause": "x"}),
            ]
        )
        office.decide(function, self.random.choice([office.chief, office.deputy]), *arguments, **options)

    def fault(self):
        party = self.random.choice([self.office.endpoint, self.channel])
        party.deliver_delayed()
        fault = self.random.choice(["lose request", "lose reply", "delay", 500])
        party.misbehave(fault, at=len(party.pages) + 1, times=self.random.choice([1, 3]))

    def work(self):
        self.office.work(seconds=self.random.choice([0, 331, 331, 20_000]))

    def check(self):
        office, actions = self.office, self.office.actions()
        keys = [key for key, _ in office.endpoint.effects] + [made.key for made in self.channel.refunds]
        assert len(keys) == len(set(keys))
        for action in (action for action in actions if action.key in keys):
            is_routine = action.name in ("book_payment", "create_record")
            assert len(set(action.signers)) >= 2 or is_routine
            assert action.may_have_acted or (action.name, action.state) == ("refund", "rejected")
        live = Counter(action.ticket_id for action in actions if action.state in UNFINISHED)
        assert set(live.values()) <= {1}
        busy = {*live, *(action.ticket_id for action in actions if steps.is_under_way(action))}
        for ticket in office.tickets():
            assert ticket.state != "processing" or ticket.id in busy
            assert ticket.state != "confirmed" or ticket.due_at

    def _ticket(self, *states):
        return self.random.choice(self.office.tickets(states=states) or [None])


@pytest.mark.parametrize("seed", range(WALKS or 2))
def test_no_order_of_events_breaks_the_desk_or_has_a_second_effect(office, seed):
    walk = Walk(office, seed)
    for _ in range(80 if WALKS else 40):
        walk.step()
        walk.check()
    assert audit.verify(office.desk.control).findings == []
