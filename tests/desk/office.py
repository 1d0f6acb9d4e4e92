"""A shop with its desk: an endpoint, three users, and a clock that a test moves."""

import json
import os
from datetime import timedelta

from recon.desk import approvals, audit, holds, queue, users
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.pipeline import work as pipeline
from recon.store.run import Run
from tests.channels.fakes import FakeShop, FakeWechat, Scripted
from tests.shop import noon, pay, toml

PAID = pay("T1", "O")
UNPAID = PAID | {"status": "pending", "channel_txn_id": None}
CLOSED = PAID | {"status": "closed", "channel_txn_id": None}


class Office:
    def __init__(self, shop, serve, stack):
        self.shop, self.serve, self._stack = shop, serve, stack
        self.now = noon(2)
        self.endpoint = serve(FakeShop(lambda: self.clock()))
        self.pager = serve(Scripted({}))
        self.channel = None
        self.configure()
        self.tokens = {
            name: users.add(self.desk, "test", name, role)
            for name, role in {"clerk": "operator", "chief": "approver", "deputy": "approver"}.items()
        }
        self.clerk, self.chief, self.deputy = (users.authenticate(self.desk, t) for t in self.tokens.values())

    def clock(self):
        return self.now

    def configure(self, rules="", grace=0, alerts=None, actions=None, **settings):
        actions = self.endpoint.settings | (actions or {})
        if self.channel:
            actions["channel"] = self.channel.source(self.shop.root) | {"requests_per_second": 1e6}
        self.shop.configure(rules=f"grace_days = {grace}\n{rules}\n{toml({'actions': actions})}", **settings)
        webhook = {"webhook": {"url": self.pager.url, "secret_env": "SHOP_SECRET"}}
        with (self.shop.root / "recon.toml").open("a") as config:
            print("[alerts]", toml(webhook | (alerts or {}), "\n"), sep="\n", file=config)
        self.start()

    def start(self):
        self.desk = Desk(
            self._stack.enter_context(Run.start(self.shop.workspace, "test", lambda: self.clock()))
        )

    def enable(self, **settings):
        self.configure(actions={"automatic": ["book_payment", "create_record"]}, **settings)

    def connect(self, channel=None):
        self.channel = self.serve(channel or FakeWechat())
        self.configure()
        return self.channel

    def reconcile(self, bill, local, on=1):
        """The endpoint gets these records, and the channel these payments."""
        ids = {record.get("id") for record in local}
        self.endpoint.records = [r for r in self.endpoint.records if r["id"] not in ids] + [
            dict(r) for r in local
        ]
        for row in bill if self.channel else ():
            if row["kind"] == "payment":
                self.channel.paid(row["order_id"], row["channel_txn_id"], int(row["amount"].replace(".", "")))
        return self.deliver(bill, local, on)

    def deliver(self, bill, local, on=1):
        day = self.shop.reconcile(bill, local, on)
        pipeline.catch_up(self.desk)
        return day

    def export(self, on, bill=()):
        """A later day, whose export has every record as it is now."""
        return self.deliver(list(bill), self.endpoint.records, on)

    def work(self, **later):
        self.now += timedelta(**later)
        return pipeline.work(self.desk)

    def decide(self, function, user, *arguments, why="because", **options):
        result = function(self.desk, user, *arguments, why=why, **options)
        pipeline.catch_up(self.desk)
        return result

    def sign_twice(self, ticket=None, action=None):
        names = [(ticket or self.ticket).id]
        self.decide(approvals.request, self.clerk, names, name=action)
        return self.decide(approvals.approve, self.chief, names)[0]

    def tickets(self, **wanted):
        with self.desk.reading() as reader:
            found = queue.page(reader, queue.Filter(**{"states": ()} | wanted)).items
        return sorted(found, key=lambda ticket: (ticket.category, ticket.order_id or ""))

    @property
    def ticket(self):
        [only] = self.tickets()
        return only

    def actions(self):
        with self.desk.reading() as reader:
            return sorted(reader.find(Action), key=lambda action: (action.number, action.name))

    @property
    def action(self):
        return self.actions()[-1]

    def history(self, ticket=None):
        with self.desk.reading() as reader:
            return audit.history(reader, ticket or self.ticket)

    def states(self, ticket=None):
        states = [past.state for past in audit.replay(self.history(ticket))]
        return [state for state, before in zip(states, [None, *states], strict=False) if state != before]

    @property
    def effects(self):
        return [body["action"] for _, body in self.endpoint.effects]

    def alerts(self, type_):
        return [alert for seen in self.pager.requests if (alert := json.loads(seen.body))["type"] == type_]

    def held(self):
        with self.desk.reading() as reader:
            [holding] = holds.holdings(self.desk, reader)
        return "all" if holding.holds_all else holding.amount

    def cli(self, recon, user, *arguments):
        os.environ["RECON_TOKEN"] = self.tokens.get(user, user)
        try:
            return recon("--workspace", self.shop.root, *arguments)
        finally:
            del os.environ["RECON_TOKEN"]
