import csv
import random
import shutil
from itertools import product

import pytest

from recon.desk import holds, queue
from recon.desk.desk import Desk
from recon.matchers.across import marks
from recon.model.action import Action
from recon.pipeline import across, stages, work
from recon.pipeline.reconcile import reconcile
from recon.store.run import Run
from tests.shop import COLUMNS, Shop, day, pay, refund

WECHAT, ALIPAY, DOLLARS, OTHER = SCOPES = (
    "acme/wechat/CNY",
    "acme/alipay/CNY",
    "acme/stripe/USD",
    "beta/wechat/CNY",
)
LOOKBACK = 2
BLOCK = """
[[scope]]
merchant = "{0}"
channel = "{1}"
currency = "{2}"
timezone = "UTC"
start = 2026-12-01
grace_days = 0
lookback_days = {3}
sources.bill = {{ format = "table", path = "inbox/bill/{0}-{1}-{{date}}.csv" }}
sources.local = {{ format = "table", path = "inbox/local/{0}-{1}-{{date}}.csv" }}
actions = {{ url = "http://127.0.0.1:9/never-called", secret_env = "SHOP_SECRET" }}
"""


class Mall(Shop):
    def configure(self, scopes=SCOPES):
        blocks = (BLOCK.format(*scope.split("/"), LOOKBACK) for scope in scopes)
        (self.root / "recon.toml").write_text("".join(blocks))
        return self

    def put(self, scope, bill=(), local=(), on=1):
        merchant, channel, currency = scope.split("/")
        for side, rows in (("bill", bill), ("local", local)):
            with (self.root / "inbox" / side / f"{merchant}-{channel}-{day(on)}.csv").open("w") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                writer.writerows(row | {"currency": currency} for row in rows)

    def take(self, *places):
        workspace = self.workspace
        with Run.start(workspace, "test") as run:
            reconcile(run, [(workspace.scopes[scope], [day(on)]) for scope, on in places])

    def settle(self, scope, bill=(), local=(), on=1):
        self.put(scope, bill, local, on)
        self.take((scope, on))


@pytest.fixture
def mall(tmp_path):
    return Mall(tmp_path / "mall")


def part(txn, amount="10.00", due="10.00"):
    return pay(txn, "O", amount, order_amount=due)


def paid(mall, scope, *rows, on=1):
    mall.settle(scope, rows, rows, on)


def test_two_payments_booked_to_each_others_merchant_are_found_though_all_totals_agree(mall):
    mall.settle(WECHAT, [pay("A")], [pay("B")])
    [(before,)] = mall.sql("select difference_id from differences where category = 'missing_local'")
    mall.settle(OTHER, [pay("B")], [pay("A")])
    assert mall.sql("select distinct channel_amount - local_amount from days") == [(0,)]
    assert mall.open("merchant, category, state, other_scope, local_id, local_amount, amount") == [
        ("acme", "scope_mismatch", "confirmed", OTHER, "L-A", 1000, 1000),
        ("beta", "scope_mismatch", "confirmed", WECHAT, "L-B", 1000, 1000),
    ]
    assert before in mall.open("difference_id")
    assert mall.sql("select outcome from outcomes where side = 'local'") == [("billed_elsewhere",)] * 2
    heirs = mall.sql("select superseded_by from differences where state = 'cleared' order by 1")
    assert [heir for (heir,) in heirs] == mall.open("difference_id")


@pytest.mark.parametrize(
    ("record", "on", "found"),
    [
        (pay("alias", "other"), 3, True),
        (pay(None, "O", id="L"), 1, True),
        (pay("A"), 4, False),
        (pay("B", "O"), 1, False),
        (pay(None, "O", "9.00", id="L"), 1, False),
        (refund("A", "O", "R"), 1, False),
    ],
)
def test_a_record_in_another_currency_is_known_by_its_id_or_else_its_order_and_amount(
    mall, record, on, found
):
    mall.settle(WECHAT, [pay("A", "O", alias_id="alias")])
    mall.settle(DOLLARS, local=[record], on=on)
    assert mall.open() == (["scope_mismatch"] if found else ["missing_channel", "missing_local"])


def test_a_mark_lapses_with_a_choice_a_correction_or_its_scope(mall):
    mall.settle(WECHAT, [pay("A")])
    mall.settle(OTHER, local=[pay("A")])
    mall.settle(ALIPAY, local=[pay("A")])
    assert mall.open() == ["missing_channel", "missing_channel", "missing_local"]
    mall.settle(ALIPAY)
    assert mall.open() == ["scope_mismatch"]
    mall.settle(WECHAT, local=[pay("A")], on=2)
    assert mall.open("merchant, category") == [("beta", "missing_channel")]
    mall.settle(WECHAT, on=2)
    assert mall.open() == ["scope_mismatch"]
    mall.configure([WECHAT]).take((WECHAT, 1))
    assert mall.open() == ["missing_local"]


def test_an_unclaimed_row_meets_the_record_of_the_merchant_that_it_was_meant_for(shop):
    shop.configure(merchant='merchants = [{ merchant = "north", sub_account = "N" }]', account="")
    for side, mark in (("bill", "mistyped"), ("local", "N")):
        shop.file(side).write_text(f"id,order_id,channel_txn_id,amount,sub_account\nL,O,A,10.00,{mark}\n")
    shop.run()
    assert shop.open("merchant, category, other_scope") == [
        ("_unclaimed", "scope_mismatch", "north/wechat/CNY")
    ]


def test_the_desk_finishes_a_run_that_died_after_clearing_and_neither_holds_nor_proposes(mall, monkeypatch):
    mall.put(WECHAT, [pay("A")])
    mall.put(OTHER, local=[pay("A")])
    with monkeypatch.context() as dying:
        dying.setattr(across, "cross", lambda *_, **__: [])
        mall.take((WECHAT, 1), (OTHER, 1))
    with Run.start(mall.workspace, "test") as run:
        with monkeypatch.context() as dying:
            dying.setattr(stages, "clear", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                across.cross(run)
        work.catch_up(desk := Desk(run))
        with desk.reading() as reader:
            [ticket] = queue.page(reader, queue.Filter(states=())).items
            assert (ticket.category, ticket.evidence.other_scope) == ("scope_mismatch", OTHER)
            assert reader.find(Action) == []
            assert not [r for holding in holds.holdings(desk, reader) for r in holding.reasons if r.ticket_id]


def test_only_changed_days_are_read_for_mismatches_and_all_when_the_cache_is_gone(mall, monkeypatch):
    read, view_cases = [], marks.view_cases

    def noting(db, lake, days):
        days = list(days)
        read.append({(found.scope, found.business_date.day) for found in days})
        view_cases(db, lake, days)

    mall.settle(WECHAT, [pay("A"), pay("B")])
    monkeypatch.setattr(marks, "view_cases", noting)
    mall.settle(OTHER, [], [pay("A")], on=2)
    assert read[0] == {(OTHER, 2)}
    shutil.rmtree(mall.root / "var/cache/one_sided")
    mall.settle(ALIPAY, [], [pay("B")])
    assert mall.open() == ["scope_mismatch"] * 2


def test_one_scope_or_clean_days_without_order_amounts_read_no_results(mall, monkeypatch):
    monkeypatch.delattr(marks, "view_cases")
    paid(mall, WECHAT, pay("A"))
    paid(mall, ALIPAY, pay("B", "O-A"))
    mall.configure([WECHAT]).settle(WECHAT, [pay("C")], on=2)
    assert mall.open() == ["missing_local"]


def test_an_order_paid_on_two_channels_is_overpaid_until_a_refund_however_late(mall):
    paid(mall, WECHAT, part("A"), pay("U", amount="5.00", order_amount="15.00"))
    paid(mall, OTHER, part("X"))
    paid(mall, DOLLARS, part("Y"))
    assert mall.open() == []
    paid(mall, ALIPAY, part("B"), on=2)
    columns = "difference_id, channel, business_date, category, state, channel_amount, local_amount, amount"
    [(name, *found)] = mall.open(columns)
    assert found == ["alipay", day(2), "overpaid_order", "confirmed", 2000, 1000, 1000]
    assert mall.sql("select distinct outcome from outcomes") == [("matched",)]
    paid(mall, WECHAT, refund("R1", "O", "R1", "4.00"), on=3)
    assert mall.open("difference_id, amount") == [(name, 600)]
    paid(mall, WECHAT, refund("R2", "O", "R2", "6.00"), on=20)
    assert mall.open() == []
    paid(mall, WECHAT, refund("R2", "another", "R2", "6.00"), on=20)
    assert mall.open("difference_id, amount") == [(name, 600)]


def test_instalments_and_what_other_differences_report_are_no_overpayment(mall):
    paid(mall, WECHAT, part("A", "6.00"))
    halves = [part("B", "4.00"), part("C")]
    mall.settle(ALIPAY, [*halves, halves[0], part("D")], [halves[0], halves[1] | {"status": "closed"}])
    assert mall.open() == ["duplicate_channel", "duplicate_payment", "local_closed"]


def test_an_overpayment_outlasts_a_neighbours_clearing_and_goes_with_its_order_amount(mall):
    mall.settle(WECHAT, [part("A", "12.00"), pay("B")], [part("A", "12.00")])
    mall.settle(WECHAT, local=[pay("B")], on=2)
    assert mall.open("category, amount") == [("overpaid_order", 200)]
    mall.settle(WECHAT, [part("A", "12.00"), pay("B")], [part("A", "12.00", due=None)])
    assert mall.open() == []


def test_a_second_payment_that_another_scope_recorded_is_misbooked_and_overpaid(mall, recon):
    mall.settle(WECHAT, [part("A"), part("B")], [part("A")])
    assert mall.open() == ["duplicate_payment"]
    mall.settle(ALIPAY, local=[part("B"), part("B")])
    assert mall.open() == ["overpaid_order", "scope_mismatch"]
    pages = [
        recon("--workspace", mall.root, "tickets", "show", f"T{name[:15]}")[1]
        for _, name in mall.open("category, difference_id")
    ]
    assert "20.00" in pages[0]
    assert ALIPAY in pages[1]


def some_world(rng):
    """Rows as (scope, day, side, row). A scope never has both one-sided rows of an order."""
    world = []
    for number in range(14):
        scope, on = rng.choice(SCOPES), rng.randint(1, 4)
        world.append((scope, on, "bill", pay(f"T{number}", f"S{number}")))
        for other in rng.sample([s for s in SCOPES if s != scope], rng.choice([0, 1, 1, 1, 2])):
            txn, amount = rng.choice([f"T{number}", None]), rng.choice(["10.00", "10.00", "9.00"])
            world.append((other, rng.randint(1, 4), "local", pay(txn, f"S{number}", amount, id=f"L{number}")))
    for number in range(45):
        order, scope, on = f"O{rng.randrange(8)}", rng.choice([*SCOPES, WECHAT, ALIPAY]), rng.randint(1, 4)
        row = pay(f"P{number}", order, rng.choice(["4.00", "6.00", "11.00"]))
        row |= {"order_amount": rng.choice([*["10.00"] * 6, "12.00", None])}
        if rng.random() < 0.2:
            row = refund(f"P{number}", order, f"R{number}", "4.00")
        world += [
            (scope, on, side, row | {"occurred_at": f"{day(on)} 00:00:{number:02}"})
            for side in ("bill", "local")
        ]
    return world


def fen(major):
    return int(major.replace(".", ""))


def naive_strays(world):
    strays = [item for item in world if item[3]["order_id"].startswith("S")]
    found = [
        (
            scope,
            day(on),
            "missing_local" if side == "bill" else "missing_channel",
            row["order_id"],
            fen(row["amount"]),
        )
        for scope, on, side, row in strays
    ]
    for place, (scope, on, side, row) in enumerate(strays):
        near = [
            (n, other)
            for n, (_, when, whose, other) in enumerate(strays)
            if (side, whose, other["order_id"]) == ("bill", "local", row["order_id"])
            and abs(when - on) <= LOOKBACK
        ]
        partners = [n for n, other in near if other["channel_txn_id"]] or [
            n for n, other in near if other["amount"] == row["amount"]
        ]
        if len(partners) == 1:
            found[place] = (scope, day(on), "scope_mismatch", row["order_id"], 1000)
            found[partners[0]] = None
    return list(filter(None, found))


def naive_overpaid(world):
    for family, number in product([(WECHAT, ALIPAY), (DOLLARS,), (OTHER,)], range(8)):
        rows = [
            (s, on, r)
            for s, on, side, r in world
            if s in family and side == "bill" and r["order_id"] == f"O{number}"
        ]
        payments = [item for item in rows if item[2]["kind"] == "payment"]
        for scope, last, row in payments:
            if any(r["occurred_at"] > row["occurred_at"] and on - last <= LOOKBACK for _, on, r in payments):
                continue
            near = [r for _, on, r in payments if abs(on - last) <= LOOKBACK]
            back = [r for _, on, r in rows if r["kind"] == "refund" and on >= last - LOOKBACK]
            dues = {fen(r["order_amount"]) for r in near if r["order_amount"]}
            net = sum(fen(r["amount"]) for r in near) - sum(fen(r["amount"]) for r in back)
            if len(dues) == 1 and net > min(dues):
                yield scope, day(last), "overpaid_order", row["order_id"], net - min(dues)


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_days_scopes_and_versions_agrees_with_a_naive_model(tmp_path, seed):
    rng = random.Random(seed)
    draft, world = some_world(rng), some_world(rng)
    places = list(product(SCOPES, range(1, 5)))

    def put(mall, rows, scope, on):
        sides = ([row for *at, row in rows if at == [scope, on, side]] for side in ("bill", "local"))
        mall.put(scope, *(rng.sample(side, len(side)) for side in sides), on=on)

    together, apart = Mall(tmp_path / "together"), Mall(tmp_path / "apart")
    for place in places:
        put(together, world, *place)
    together.take(*places)
    for rows, some in ((draft, rng.sample(places, 6)), (world, rng.sample(places, len(places)))):
        for batch in (some[:1], some[1:6], some[6:11], some[11:-1], some[6:][-1:]):
            for place in batch:
                put(apart, rows, *place)
            apart.take(*batch)
    columns = "concat_ws('/', merchant, channel, currency), business_date, category, order_id, amount"
    assert together.open(columns) == sorted([*naive_strays(world), *naive_overpaid(world)])
    assert {"scope_mismatch", "overpaid_order"} <= set(together.open())
    columns += ", difference_id, state, other_scope, local_id, local_amount"
    assert apart.open(columns) == together.open(columns)
