import polars as pl

from recon import words
from recon.model.entry import entries
from recon.reports import statement_document
from recon.store import balances
from recon.store import entries as stored
from tests.shop import day, pay, refund

PAYOUTS = """
[[scope]]
merchant = "acme"
channel = "payouts"
matcher = "payout"
currency = "CNY"
timezone = "Asia/Shanghai"
start = 2026-12-01
sources.bill = { path = "inbox/bill/{date}*" }
sources.bank = { path = "inbox/bank/{date}*" }
"""


def moved(account):
    return (
        account.opening,
        {line: amount for line, amount in account.lines.items() if amount},
        account.closing,
    )


def test_a_statement_adds_up_counts_money_once_and_opens_where_the_last_closed(books):
    with (books.shop.root / "recon.toml").open("a") as config:
        config.write(PAYOUTS)
    books.configure()
    (books.shop.root / "inbox/bank").mkdir()
    for on in (1, 2):
        books.shop.file("bank", on).write_text("id,kind,amount\n")
    paid, back = pay("A", amount="100.00", fee="0.60"), refund("R", "O-A", "R1", "20.00", fee="-0.12")
    others = [
        pay(kind, kind=kind, amount=amount)
        for kind, amount in {
            "fee": "-1.00",
            "payout": "-50.00",
            "adjustment": "2.00",
            "chargeback": "5.00",
            "unknown": "-0.30",
        }.items()
    ]
    books.deliver(1, [paid, back, pay("F", status="failed"), *others], [paid, back])
    books.deliver(2, [paid, pay("B")], [pay("B")])
    assert books.statement().is_provisional
    books.close()
    first, second = books.statement(1, 1), books.statement(2, 3)
    lines = {"payments": 10000, "refunds": -2000, "chargebacks": -500, "fees": -148, "payouts": -5000}
    assert list(map(moved, first.accounts)) == [(0, lines | {"adjustments": 200, "unknown": -30}, 2522)]
    assert (moved(second.accounts[0]), second.accounts[0].billed_twice) == (
        (2522, {"payments": 1000}, 3522),
        9940,
    )
    assert (first.is_provisional, second.is_provisional, second.unmatched_days) == (False, True, 1)
    english, chinese = (statement_document.document(second, language) for language in words.LANGUAGES)
    assert [notice.tone for notice in english.notices] == ["warning", "bad", "quiet"]
    texts = [
        *chinese.tables[0].header,
        *statement_document.labels("zh").values(),
        *(n.text for n in chinese.notices),
    ]
    assert not any(text.isascii() for text in texts)


def test_money_is_stated_in_the_currency_that_it_was_settled_in(books):
    rows = entries(
        kind=pl.Series(["payment", "payment"]),
        status=pl.lit("succeeded"),
        currency=pl.Series(["EUR", "USD"]),
        amount=pl.Series([10000, 500]),
        settled_amount=pl.Series([10800, 400]),
        settled_currency=pl.Series(["USD", None]),
        fee=pl.Series([300, 10]),
        fee_currency=pl.Series(["USD", None]),
    )
    lake = books.desk.run.lake
    bill = stored.write(lake, day(1), None, ["bill"], [rows.with_columns(file=pl.lit("bill"))])
    assert balances.of_bill(lake, bill) == {
        "EUR": {"payments": 10000, "conversions": -10000},
        "USD": {"payments": 500, "discounts": -100, "conversions": 10800, "fees": -310},
    }


def test_nothing_is_booked_in_the_closed_days_after_a_scopes_end(books):
    books.configure(rules=f"grace_days = 0\nend = {day(1)}")
    books.deliver(1, [pay("A")], [])
    books.close(1, 3)
    books.deliver(1, [pay("A")], [pay("A")])
    assert [(line.business_date, line.open_rows) for line in books.proof()] == [(day(1), 1), (day(4), 0)]
