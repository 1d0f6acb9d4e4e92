"""An office whose scope takes events, at noon on its first day."""

import json
from contextlib import closing

from recon.channels import events
from recon.store.events import Events
from tests.shop import SCOPE, noon, pay

REALTIME = 'realtime = { secret_env = "SHOP_SECRET" }\n'


def success(txn="T1", order="O", on=1, **fields):
    return pay(txn, order, side="channel", id=None, occurred_at=noon(on).isoformat()) | fields


def local(record, **fields):
    return record | {"side": "local"} | fields


class Feed:
    def __init__(self, office):
        self.office, office.now = office, noon(1)
        self.configure()

    def configure(self, rules="", **settings):
        self.office.configure(rules=REALTIME + rules, **settings)

    def automate(self):
        """With the channel's API, which knows the payment."""
        self.office.connect().paid("O", "T1", 1000)
        self.office.enable(rules=REALTIME)

    def without_endpoint(self):
        office = self.office
        lines = [line for line in office.shop.text.splitlines() if not line.startswith('"actions"')]
        (office.shop.root / "recon.toml").write_text("\n".join(lines))
        office.desk.run.workspace = office.shop.workspace

    def post(self, *rows):
        scope, now = self.office.desk.scope(SCOPE), self.office.now
        with closing(Events(self.office.shop.root / "var")) as store:
            return store.add(events.read(json.dumps(rows).encode(), {"CNY": scope}, now), now)

    def overdue(self, *records):
        """The channel's success, and a cycle after the wait. The endpoint has these records."""
        self.office.endpoint.records = [dict(record) for record in records]
        self.post(success())
        return self.office.work(minutes=15)

    def dates(self):
        with closing(Events(self.office.shop.root / "var")) as store:
            return list(store.dates(SCOPE))
