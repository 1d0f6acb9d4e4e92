"""Whatever happens later, a closed period says what it said, and the open one takes up the rest."""

import os
import random
from itertools import pairwise

import pytest

from recon.desk import decisions
from recon.model.day import Proof
from recon.reports import bundle, bundle_check, period
from recon.store import open_items, view_builder
from tests.shop import day, noon, pay

SEEDS = range(int(os.environ.get("RECON_SEEDS", "1")))
RULES = "write_off_limit = 100\n"


class World:
    def __init__(self, books, seed):
        self.books, self.random, self.closed = books, random.Random(seed), 0
        self.rows = {(side, on): [] for side in ("bill", "local") for on in range(1, 6)}
        for on in range(1, 6):
            for number in range(4):
                row = pay(f"T{on}{number}", amount=self.amount(), fee="0.10")
                bill, local = self.random.choice(
                    [(row, row), (row, None), (None, row), (row, self.wrong(row))]
                )
                self.rows["bill", on] += filter(None, [bill])
                self.rows["local", on] += filter(None, [local])
            self.books.shop.deliver(on, self.rows["bill", on], self.rows["local", on])

    def amount(self):
        return f"{self.random.randint(1, 50)}.00"

    def wrong(self, row):
        return row | {"amount": self.amount()}

    def any_row(self, side):
        return self.random.choice([r for on in (1, 2, 3) for r in self.rows[side, on]] or [pay("none")])

    def change(self, side, on, rows):
        self.rows[side, on] = rows
        self.books.shop.write(side, rows, on)
        self.books.run(on)

    def add(self, side, on, row):
        self.change(side, on, [*self.rows[side, on], row])

    def late_record(self):
        self.add("local", self.random.randint(1, 5), self.any_row("bill"))

    def later_bill_explains(self):
        self.add("bill", 5, self.any_row("local"))

    def billed_again(self):
        self.add("bill", 5, self.wrong(self.any_row("bill")))

    def export_changes(self):
        on = self.random.randint(1, self.closed)
        self.change("local", on, [self.wrong(row) for row in self.rows["local", on][1:]])

    def export_breaks(self):
        self.books.shop.file("local", on := self.random.randint(1, self.closed)).write_text(
            "id,amount\n1,x\n"
        )
        self.books.run(on)

    def reissue(self):
        self.add("bill", self.random.randint(1, self.closed), pay("new", amount=self.amount()))

    def write_off(self):
        for ticket in [t for t in self.books.tickets("amount_mismatch") if t.is_open][:1]:
            decisions.write_off(self.books.desk, self.books.clerk, [ticket.id], "small", "rounding")
        self.books.run()

    def pair(self):
        one, other = (
            [t for t in self.books.tickets(c) if t.is_open] for c in ("missing_local", "missing_channel")
        )
        if one and other:
            decisions.pair(self.books.desk, self.books.clerk, one[0].id, [other[0].id], "same", "wrong_id")
        self.books.run()

    def rules_change(self):
        self.books.configure(rules=RULES + f"amount_tolerance = {self.random.choice([0, 20])}")
        self.books.run(1, 2, 3, again=True)

    def bill_is_read_otherwise(self):
        self.books.configure(rules=RULES, bill='amount_unit = "major"\ncolumns.amount = "fee"')
        self.books.run(1, 2)

    EVENTS = (
        *(late_record, later_bill_explains, billed_again, export_changes, export_breaks),
        *(reissue, write_off, pair, rules_change, bill_is_read_otherwise),
    )


def figures(books, closed, target):
    first, last = closed.first_date.day, closed.last_date.day
    days = [books.day(number) for number in range(first, last + 1)]
    bundle.write(books.desk, closed.id, target)
    reported = [(each.summary(), each.as_reported()) for each in days]
    return reported, books.proof(first, last), books.statement(first, last), target.read_bytes()


def report(books, target):
    period.write(
        books.desk.control, list(books.desk.scopes.values()), day(1), day(2), target, "html", "en", noon(9)
    )
    return [line for line in target.read_text().splitlines() if "reissued" not in line]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_later_event_changes_a_closed_figure(books, seed, tmp_path):
    books.configure(rules=RULES)
    world, signed, target = World(books, seed), {}, tmp_path / "bundle.zip"
    books.run(1, 2, 3, 4, 5)
    reports = []
    events = world.random.sample(World.EVENTS, len(World.EVENTS))
    for (first, last), later in (((1, 2), events[:5]), ((3, 3), events[5:])):
        books.shop.deliver(last, world.rows["bill", last], world.rows["local", last])
        books.run(last)
        closed, world.closed = books.close(first, last), last
        signed[closed] = figures(books, closed, target)
        reports.append(report(books, tmp_path / "report.html"))
        for event in later:
            event(world)
            assert {each: figures(books, each, target) for each in signed} == signed, event.__name__
            proof, days = books.proof(), books.desk.control.days()
            assert all(
                a.open_amount == b.opening_amount and a.open_rows == b.opening_rows
                for a, b in pairwise(proof)
            )
            assert books.shop.sql(f"select {', '.join(Proof.model_fields)} from open_items") == [
                tuple(vars(line).values()) for line, _ in open_items.roll(days)
            ]
            assert min(min(p.new_rows, p.new_amount, p.cleared_rows, p.cleared_amount) for p in proof) >= 0
            balances = [books.statement(n, n).accounts[0] for n in range(1, 6)]
            assert all(a.closing == b.opening for a, b in pairwise(balances))
    assert reports == [report(books, tmp_path / "report.html")] * 2
    with view_builder.over(books.desk.run.lake, tmp_path, days) as db:
        still_open = db.execute(
            "select count(*), coalesce(sum(amount), 0) from differences where state <> 'cleared'"
        )
        assert still_open.fetchone() == (proof[-1].open_rows, proof[-1].open_amount)
        once = "side = 'bill' and category is distinct from 'duplicate_channel'"
        assert db.execute(f"select sum(amount - coalesce(fee, 0)) from outcomes where {once}").fetchone() == (
            balances[-1].closing,
        )
    assert bundle_check.verify(target).findings == []


def test_what_a_database_says_later_of_a_closed_day_is_booked_on_the_first_open_one(books, postgres):
    postgres.sql("create table payments (id text, channel_txn_id text, status text, amount text, at date)")
    postgres.insert("payments", [("1", "A", "succeeded", "10", day(1)), ("2", "B", "pending", "7", day(1))])
    query = "select id, channel_txn_id, status, amount from payments where at >= :start and at < :end"
    source = postgres.settings | {"query": query, "watermark": "select date '2030-01-01'"}
    books.configure(local_source=source, timezone="UTC")
    books.shop.write("bill", [pay("A"), pay("B", amount="7.00"), pay("C", amount="3.00")])
    books.run(1)
    books.close()
    signed = books.day().summary(), books.proof(1, 1), books.statement()
    for change, still_open in (
        ("update payments set status = 'succeeded'", 300),
        (f"insert into payments values ('3', 'C', 'succeeded', '3', '{day(5)}')", 0),
        ("update payments set amount = '9' where id = '1'", 100),
        ("update payments set amount = 'ten' where id = '1'", 100),
        ("alter table payments rename to away", 100),
        ("alter table away rename to payments; delete from payments where id = '1'", 1000),
    ):
        postgres.sql(change)
        books.shop.run(1, clock=lambda: noon(9))
        books.run()
        assert (books.day().summary(), books.proof(1, 1), books.statement()) == signed
        ticketed = sum(ticket.evidence.amount for ticket in books.tickets() if ticket.is_open)
        assert (books.proof(2, 2)[0].open_amount, ticketed) == (still_open, still_open), change
    assert (books.day().status, books.day().snapshots["local"].failure) == ("matched", None)
