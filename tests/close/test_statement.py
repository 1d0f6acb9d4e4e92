import polars as pl
import pytest

from recon import words
from recon.model.entry import entries
from recon.model.errors import UsageError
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


def test_a_closed_statement_outlasts_its_scopes_settings_and_no_account_has_a_bill_twice(books):
    config, channel = books.shop.root / "recon.toml", books.shop.text
    books.shop.write("bill", [pay("A")])
    (books.shop.root / "inbox/bank").mkdir()
    books.shop.file("bank").write_text("id,kind,amount\n")

    def stated(text, on=1):
        config.write_text(text)
        books.configure()
        return books.statement(on, on)

    stated(PAYOUTS)
    books.run(1)
    books.close()
    signed, later = books.statement(), channel.replace(str(day(1)), str(day(2)))
    assert (signed.is_provisional, list(map(moved, signed.accounts))) == (
        False,
        [(0, {"payments": 1000}, 1000)],
    )
    for text in (later + PAYOUTS, later, PAYOUTS.replace(str(day(1)), str(day(2)))):
        assert stated(text) == signed
    # Another report of the same account, such as Stripe's of its payouts.
    same_account = PAYOUTS.replace('"payouts"', '"wechat"').replace("CNY", "USD").replace("/bill/", "/paid/")
    accounts = stated(later + same_account, 2).accounts
    assert [(account.channel, account.currency) for account in accounts] == [
        ("payouts", "CNY"),
        ("wechat", "CNY"),
    ]


def test_an_account_opens_on_its_start_with_its_balance_and_a_later_one_is_a_correction(books):
    def open_with(balance):
        books.configure(start=day(2), rules=f"grace_days = 0\nopening_balance.{balance}")
        return books

    books.deliver(1, [pay("TRIAL")], [pay("TRIAL")])
    open_with('acme = { CNY = "100.00", USD = -5 }')
    assert [account.closing for account in books.statement(2, 2).accounts] == [10000, -500]
    books.deliver(2, [pay("A")], [pay("A")])
    books.close(1, 2)
    signed = books.statement(1, 2)
    assert (signed.is_provisional, moved(signed.accounts[0])) == (False, (10000, {"payments": 1000}, 11000))
    open_with("acme.CNY = 100.50")
    assert books.statement(1, 2) == signed
    assert list(map(moved, books.statement(3, 3).accounts)) == [
        (11000, {"corrections": 50}, 11050),
        (-500, {"corrections": 500}, 0),
    ]
    books.configure(currency='["CNY", "USD"]', rules="opening_balance.acme = { CNY = 100, EUR = 7 }")
    assert [account.closing for account in books.statement(1, 3).accounts] == [12000, 700, 0]
    for balance, cause in (
        ("acne.CNY = 1", "acne"),
        ("acme.CNY = 1.005", "decimals"),
        ("acme.RMB = 1", "4217"),
    ):
        with pytest.raises(UsageError, match=f"opening_balance.*{cause}"):
            open_with(balance).statement(2, 2)
