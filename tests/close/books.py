"""A shop whose days get closed. It leaves the views alone, which take longer than the rest."""

from recon.desk import closing, queue, users
from recon.desk.desk import Desk
from recon.model.oversight import User
from recon.pipeline import stages, work
from recon.reports import statement
from recon.store import open_items
from recon.store.run import Run
from tests.shop import SCOPE, day, noon


class Books:
    def __init__(self, shop, stack):
        self.shop, self._stack = shop, stack
        self.configure()
        self.tokens = {}
        self.clerk, self.chief = self.hire("clerk", "operator"), self.hire("chief", "approver")

    def configure(self, **settings):
        if settings:
            self.shop.configure(**{"rules": "grace_days = 0"} | settings)
        self.desk = Desk(self._stack.enter_context(Run.start(self.shop.workspace, "test", lambda: noon(9))))

    def hire(self, name, role, merchants=None):
        self.tokens[name] = users.add(self.desk, "test", name, role, replace=True)
        with self.desk.change() as journal:
            return journal.save(journal.get(User, name).but(merchants=merchants), "limited", "test")

    def run(self, *numbers, again=False):
        for scope in self.desk.scopes.values():
            for on in filter(scope.has, map(day, numbers)):
                stages.capture(self.desk.run, scope, on)
                stages.match(self.desk.run, scope, on, again=again)
        assert work.catch_up(self.desk) == []

    def deliver(self, on, bill, local):
        self.shop.deliver(on, bill, local)
        self.run(on)

    def request(self, first=1, last=1, keys=(), **options):
        return closing.request(self.desk, self.clerk, keys, day(first), day(last), "month end", **options)

    def approve(self, requested):
        return closing.approve(self.desk, self.chief, requested.id, "checked")

    def close(self, first=1, last=1, keys=()):
        return self.approve(self.request(first, last, keys, carry=True))

    def reopen(self, first=1, keys=()):
        return self.approve(closing.request_reopening(self.desk, self.clerk, keys, day(first), "reissued"))

    def day(self, number=1, key=SCOPE):
        return self.desk.control.day(key, day(number))

    def proof(self, first=1, last=9):
        return open_items.proof(self.desk.control, SCOPE, day(first), day(last))

    def statement(self, first=1, last=1, merchant="acme"):
        return statement.of(self.desk, merchant, day(first), day(last))

    def tickets(self, *categories):
        with self.desk.reading() as reader:
            return list(queue.page(reader, queue.Filter(states=(), categories=categories)).items)
