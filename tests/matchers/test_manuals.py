"""Each matcher's page has a configuration that works, and its differences reach the desk."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from recon.demo import beyond
from recon.desk import decisions
from recon.desk.desk import Desk
from recon.model.errors import NotAllowedError
from recon.store.run import Run
from tests.books import Books
from tests.channels.fakes import FakeDouyin, FakeStripe
from tests.desk.office import Office
from tests.shop import day, noon, toml
from tests.test_docs import blocks

GOLDEN = Path(__file__).parents[1] / "formats" / "golden"


def configured(root, matcher, text):
    books = Books(root, matcher)
    (root / "recon.toml").write_text(text)
    return books


@pytest.mark.parametrize(
    ("matcher", "page", "example"),
    [
        ("lifecycle", "lifecycle", 0),
        ("internal", "books", 0),
        ("general_ledger", "books", 1),
        ("continuity", "books", 2),
    ],
)
def test_the_manuals_configuration_finds_the_planted_faults(tmp_path, matcher, page, example):
    _, planted = beyond.write(tmp_path, matcher, day(1), 600, faults=2)
    books = configured(
        tmp_path, matcher, blocks(page, "toml")[example].replace("inbox/", f"inbox/{matcher}-")
    )

    [found] = books.run(1)

    assert (found.status, found.open_differences) == ("matched", planted)


def test_the_manuals_own_rule_table_works(tmp_path):
    books = configured(tmp_path, "lifecycle", blocks("lifecycle", "toml")[1])
    books.names = "delivery", "invoice"

    books.reconcile(["D1,I1,sent,5", "D2,I2,returned,5", "D3,I3,returned,5"], ["I1,,1,5", "I2,,1,5"])

    assert books.open("category, subject_id") == [("state_conflict", "D2")]


def test_the_manuals_douyin_configuration_finds_a_verified_voucher_that_was_refunded(tmp_path, serve):
    douyin = serve(FakeDouyin(page_rows=2))
    for name in "ABC":
        douyin.verify(name, 1000, noon(1))
    books = configured(
        tmp_path, "lifecycle", blocks("lifecycle", "toml")[2].replace("https://open.douyin.com", douyin.url)
    )
    books.file("payment").parent.mkdir()
    books.file("payment").write_text("certificate_id,state,amount\nA,paid,10\nB,refunded,10\nC,paid,10\n")

    books.run(1)

    assert books.open("category, local_id") == [("state_conflict", "B")]


@pytest.mark.parametrize(("amount", "found"), [("1200.00", []), ("1199.00", ["payout_mismatch"])])
def test_the_manuals_adyen_batch_is_held_against_its_deposit(tmp_path, amount, found):
    text = blocks("payouts", "toml")[0].replace('"camt053"', '"table"').replace("*.xml", "{date}.csv")
    books = configured(tmp_path, "payout", text)
    books.deliver(1, [], [f'b1,{amount},"ADYEN TX1000000041XT batch 41, AcmeECOM"'])
    (tmp_path / "inbox" / "adyen").mkdir()
    shutil.copy(GOLDEN / "adyen_settlement" / "batch_41.csv", tmp_path / "inbox" / "adyen")

    assert books.statuses(1) == ["matched"]
    assert books.open() == found


def test_a_withdrawal_in_a_fund_flow_must_reach_the_bank(tmp_path):
    books = Books(tmp_path, "payout", bill={"format": "wechat_fundflow", "path": "inbox/bill/{date}.csv"})
    books.deliver(1, [], [])
    shutil.copy(GOLDEN / "wechat_fundflow" / "basic_account.csv", books.file("bill"))
    books.run(1)
    assert books.open("category, amount") == [("missing_deposit", 100_000)]

    books.file("bank").write_text("amount,memo\n1000.00,财付通\n", encoding="utf-8")
    books.run(1)

    assert books.open() == []


def test_stripes_payouts_are_read_from_its_api_with_their_rows_of_earlier_days(tmp_path, serve):
    stripe = serve(FakeStripe())
    for amount in (291, 290):
        stripe.payout(amount, noon(1), [stripe.charge("A", 100, noon(-3), fee=3) for _ in range(3)])
    books = Books(tmp_path, "payout", bill=stripe.source(tmp_path))
    (tmp_path / "recon.toml").write_text(books.text.replace("CNY", "USD"))

    books.reconcile([], ["b1,2.91,STRIPE", "b2,2.90,STRIPE"])

    assert books.open("category, channel_amount, local_amount") == [("payout_mismatch", 291, 290)]
    assert books.sql("select matched from days") == [(1,)]


@pytest.fixture
def office(shop, serve):
    with ExitStack() as stack:
        office = Office(shop, serve, stack)

        def reopen(*arguments, rules="", **options):
            rules += f"\ngrace_days = 0\n{toml({'actions': office.endpoint.settings})}"
            office.shop = Books(shop.root, *arguments, rules, **options)
            office.desk = Desk(stack.enter_context(Run.start(office.shop.workspace, "test", office.clock)))
            return office.shop

        office.reopen = reopen
        yield office


@pytest.mark.parametrize(
    ("payments", "orders", "body"),
    [
        ([], [], {"action": "create_payment", "document": "transaction", "local_id": "T1", "ref_id": "P1"}),
        (["P1,O1,succeeded,10"], [], {"action": "create_order", "local_id": "P1", "ref_id": "O1"}),
        (
            ["P1,O1,succeeded,10"],
            ["O1,,paid,9"],
            {"action": "adjust_amount", "document": "order", "local_amount": 900},
        ),
    ],
)
def test_an_orders_fix_takes_two_people_and_happens_once(office, payments, orders, body):
    books = office.reopen(
        "lifecycle", rules='lifecycle = { preset = "orders" }', names=("transaction", "payment", "order")
    )
    books.reconcile(["T1,P1,succeeded,10"], payments, orders)
    office.work()
    assert (office.action.needs, office.effects) == (2, [])

    office.sign_twice()
    office.work()
    office.work(hours=1)
    [(_, sent)] = office.endpoint.effects
    assert sent.items() >= (body | {"subject_id": "T1", "amount": 1000}).items()

    books.reconcile([], ["P1,O1,succeeded,10"], ["O1,,paid,10"], on=2)
    office.work()
    assert (office.ticket.state, office.action.took) == ("closed", True)


def test_a_late_document_gets_a_ticket_only_once_it_is_confirmed(office):
    books = office.reopen("lifecycle", rules="lifecycle = { lag_days = { settlement = 1 } }")
    books.reconcile(
        [(f"V{n}", f"P{n}", "verified", 1) for n in range(300)],
        [(f"P{n}", f"S{n}", "paid", 1) for n in range(300)],
        [],
    )
    office.work()
    assert office.tickets() == []

    books.reconcile([], [], [(f"S{n}", "", "settled", 1) for n in range(1, 300)], on=2)
    office.work()

    assert (office.ticket.category, office.ticket.evidence.subject_id) == ("missing_settlement", "V0")


def test_a_small_ledger_mismatch_can_be_written_off_until_it_changes_but_never_paired(office):
    books = office.reopen("general_ledger")
    books.reconcile(["2241,100"], ["a,2241,0,99.99"])
    office.work()
    with pytest.raises(NotAllowedError, match="pairs no rows"):
        office.decide(decisions.pair, office.clerk, office.ticket.id, ["a"], root_cause="rounding")

    office.decide(decisions.write_off, office.clerk, [office.ticket.id], root_cause="rounding")
    assert (office.ticket.state, books.found()) == ("closed", [])

    books.reconcile(["2241,100"], ["a,2241,0,90"])
    office.work()
    assert (office.ticket.state, office.ticket.amount) == ("confirmed", 1000)


def test_an_internal_difference_gets_no_payment_action_and_holds_nothing(office):
    office.reopen("internal").reconcile(["E1,payment,O1,10"], ["V1,E1,payment,O1,9", "V2,E2,payment,O2,5"])

    office.work()

    assert [ticket.category for ticket in office.tickets()] == ["amount_mismatch", "missing_event"]
    assert (office.actions(), office.held()) == ([], 0)
