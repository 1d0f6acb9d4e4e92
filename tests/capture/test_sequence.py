"""Batches and statements: a gap in their sequence is incomplete, and a day without one is not."""

import zipfile

import pytest

from tests.formats.test_mt940 import page
from tests.shop import day, pay

HEADER = (
    "Merchant Account,Batch Number,Psp Reference,Merchant Reference,Modification Reference,Creation Date,"
    "TimeZone,Type,Gross Currency,Gross Debit (GC),Gross Credit (GC),"
    "Net Currency,Net Debit (NC),Net Credit (NC)"
)


def batch(number, on, *payments, account="Acme"):
    when = f"{day(on)} 09:00:00,CET"
    sales = [f"{account},{number},{p},O-{p},M{number}{p},{when},Settled,CNY,,10,CNY,,10" for p in payments]
    return "\n".join(
        [HEADER, *sales, f"{account},{number},,,TX,{when},MerchantPayout,,,,CNY,{10 * len(sales)},", ""]
    )


def statement(number, on, opening, reference="NONREF", account="Acme"):
    """One credit of 10.00."""
    when = f"{day(on):%y%m%d}"
    balances = {"opening": f"F:C{when}CNY{opening},", "closing": f"F:C{when}CNY{opening + 10},"}
    return page(f":61:{when}C10,NTRFNONREF//{reference}", number=f"{number}/1", account=account, **balances)


@pytest.fixture
def deliver(shop):
    def deliver(name, files, path="*", account='account = "Acme"', **settings):
        source = {"format": name, "path": f"inbox/bill/{path}"}
        shop.configure(bill_source=source, account=account, **settings)
        for file, text in files.items():
            (shop.root / "inbox/bill" / file).write_text(text)

    for on in range(1, 8):
        shop.write("local", [], on)
    return deliver


def test_a_day_between_two_batches_is_empty_and_one_after_the_last_waits(shop, deliver):
    deliver("adyen_settlement", {"a.csv": batch(9, 2, "P1"), "b.csv": batch(10, 4, "P2")})
    shop.write("local", [pay("P1"), pay("P2")], on=1)
    assert shop.statuses(1, 2, 3, 4, 5) == ["matched"] * 4 + ["waiting"]
    assert shop.sql("select matched from days order by business_date") == [(0,), (1,), (0,), (1,), (0,)]
    assert shop.open() == []


def test_a_payment_that_settles_some_batches_later_is_no_shortage_meanwhile(shop, deliver):
    deliver("adyen_settlement", {f"{on}.csv": batch(on, on, f"P{on}") for on in (1, 2, 3)})
    shop.write("local", [pay("LATER")], on=1)
    shop.run(1, 2, 3)
    assert set(shop.open("state")) == {"pending"}


def test_a_gap_makes_every_day_that_could_hold_it_incomplete_until_it_is_filled(shop, deliver):
    deliver("adyen_settlement", {"a": batch(9, 1, "P1"), "c": batch(11, 3, "P3"), "d": batch(12, 4, "P4")})
    days = shop.run(1, 2, 3, 4)
    assert [found.status for found in days] == ["matched", "incomplete", "incomplete", "matched"]
    assert "between no. 9 in inbox/bill/a (2026-12-01) and no. 11" in days[1].reason
    deliver("adyen_settlement", {"b": batch(10, 3, "P2")})
    assert [found.summary()["channel_rows"] for found in shop.run(2, 3)] == [0, 4]


def test_a_cut_batch_is_named_and_heals_when_it_is_replaced(shop, deliver):
    deliver("adyen_settlement", {"a": batch(9, 1, "P1"), "b": batch(10, 2, "P2")[:-30]})
    [_, cut] = shop.run(1, 2)
    assert (cut.status, "inbox/bill/b" in cut.reason) == ("incomplete", True)
    deliver("adyen_settlement", {"b": batch(10, 2, "P2")})
    assert shop.statuses(2) == ["matched"]


def test_two_issues_of_a_batch_are_refused_until_one_is_removed(shop, deliver):
    deliver("adyen_settlement", {"a": batch(9, 1, "P1")})
    shop.run()
    deliver("adyen_settlement", {"a again": batch(9, 1, "P1", "P2")})
    assert "differ; remove the wrong one" in shop.run()[0].reason
    (shop.root / "inbox/bill/a").unlink()
    shop.run()
    assert shop.open("order_id") == ["O-P1", "O-P2"]


def test_a_batch_of_another_account_is_refused(shop, deliver):
    deliver("adyen_settlement", {"a": batch(9, 1, "P1", account="Other")})
    [refused] = shop.run()
    assert (refused.status, "it is of Other, not Acme" in refused.reason) == ("incomplete", True)


def test_a_date_in_the_path_decides_the_day(shop, deliver):
    files = {
        f"{day(2)}.csv": batch(9, 1, "P1"),
        f"{day(4)}.csv": batch(10, 3, "P2"),
        f"{day(6)}.csv": batch(12, 5),
    }
    deliver("adyen_settlement", files, path="{date}.csv")
    assert shop.statuses(2, 3, 4, 5) == ["matched"] * 3 + ["incomplete"]
    assert shop.open("business_date") == [day(2), day(4)]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (statement(3, 3, opening=10), "gap"),
        (statement(2, 3, opening=20), "closes at 10.00, but no. 2"),
        (statement(0, 3, opening=20), "opens at 20.00"),
    ],
)
def test_a_statement_must_follow_on_in_number_and_balance(shop, deliver, second, cause):
    deliver("mt940", {"a": statement(1, 1, opening=0), "b": second})
    days = shop.run(1, 2, 3)
    assert [found.status for found in days] == ["matched", "incomplete", "incomplete"]
    assert cause in days[1].reason


def test_numbers_may_start_again_if_the_balances_follow_on(shop, deliver):
    deliver("mt940", {"a": statement(250, 1, opening=0), "b": statement(1, 3, opening=10)})
    assert shop.statuses(1, 2, 3) == ["matched"] * 3


def test_overlapping_exports_count_each_statement_once_on_its_own_day(shop, deliver):
    first, second, third = (statement(on, on, opening=10 * on) for on in (1, 2, 3))
    deliver("mt940", {"b": first + second})
    shop.run(1, 2)
    deliver("mt940", {"a": second + statement(7, 2, 0, account="Other") + third, "copy of b": first + second})
    assert [(found.version, found.summary()["channel_amount"]) for found in shop.run(1, 2, 3)] == [
        (1, 1000)
    ] * 3


def test_the_members_of_a_zip_go_to_their_own_days(shop, deliver):
    deliver("mt940", {})
    with zipfile.ZipFile(shop.root / "inbox/bill/week.zip", "w") as archive:
        for on in (1, 2):
            archive.writestr(f"{on}.sta", statement(on, on, opening=10 * on))
    shop.run(1, 2)
    assert shop.sql("select business_date, file from entries order by 1") == [
        (day(on), f"inbox/bill/week.zip/{on}.sta") for on in (1, 2)
    ]


def test_statements_that_have_run_stand_when_their_file_is_overwritten(shop, deliver):
    for on in (1, 2, 3):
        deliver("mt940", {"latest.sta": statement(on, on, opening=10 * on)})
        shop.run(on)
    assert [found.summary()["channel_rows"] for found in shop.run(1, 2, 3)] == [1, 1, 1]


def test_a_reference_that_the_bank_uses_again_is_no_duplicate(shop, deliver):
    deliver("mt940", {str(on): statement(on, on, 10 * on, reference="STANDING-ORDER-1") for on in (1, 2)})
    for on in (1, 2):
        shop.write("local", [pay("STANDING-ORDER-1", kind="credit", id=f"L{on}")], on)
    assert [found.result.figures.matched for found in shop.run(1, 2)] == [1, 1]


def test_one_account_that_lags_keeps_the_day_waiting(shop, deliver):
    files = {"a": statement(1, 1, 0) + statement(1, 1, 0, account="Savings"), "b": statement(2, 2, 10)}
    deliver("mt940", files, account="")
    assert "Savings has nothing after" in shop.run(2)[0].reason


def test_a_currency_that_lags_keeps_the_day_waiting_if_a_scope_has_it(shop, deliver):
    files = {"a": statement(1, 1, 0), "b": statement(2, 2, 10), "c": statement(1, 1, 0).replace("CNY", "USD")}
    deliver("mt940", files, currency='["CNY", "USD"]')
    assert shop.statuses(2) == ["waiting"] * 2
    deliver("mt940", {})
    assert shop.statuses(2) == ["matched"]


def test_the_account_of_a_merchant_that_has_left_keeps_nobody_waiting(shop, deliver):
    merchants = f"""merchants = [
        {{ merchant = "north", sub_account = "Acme" }},
        {{ merchant = "south", sub_account = "Gone", end = {day(1)} }},
    ]"""
    files = {"a": batch(1, 1, "A"), "b": batch(2, 2, "B"), "c": batch(1, 1, "C", account="Gone")}
    deliver("adyen_settlement", files, account="", merchant=merchants)
    shop.file("local", 2).write_text("id,order_id,amount,sub_account\n")
    assert shop.statuses(2) == ["matched"] * 2


@pytest.mark.parametrize(("number", "opening", "states"), [(9, 80, []), (1, 80, []), (1, 0, ["confirmed"])])
def test_days_long_before_the_earliest_statement_are_not_known_to_be_empty(
    shop, deliver, number, opening, states
):
    deliver("mt940", {"a": statement(number, 5, opening)})
    shop.write("local", [pay("EARLY", kind="credit")], on=1)
    shop.run(1, 2, 3, 4)
    assert shop.open("state") == states


@pytest.mark.parametrize("later", [{}, {"b": statement(3, 3, opening=30)}])
def test_statements_whose_file_is_gone_count_once_under_new_settings(shop, deliver, later):
    deliver("mt940", {"a": statement(1, 1, opening=10) + statement(2, 2, opening=20)})
    shop.run(1, 2)
    (shop.root / "inbox/bill/a").unlink()
    deliver("mt940", later, timezone="Europe/Berlin")
    for on in (1, 2):
        assert [(found.status, found.summary()["channel_rows"]) for found in shop.run(on)] == [("matched", 1)]


def test_alike_entries_with_only_a_counter_each_have_a_difference_of_their_own(shop, deliver):
    entries = "\n".join(f":61:{day(1):%y%m%d}C5,NTRFNONREF//{counter}" for counter in (1, 2))
    balances = {"opening": f"F:C{day(1):%y%m%d}CNY0,", "closing": f"F:C{day(1):%y%m%d}CNY10,"}
    deliver("mt940", {"a": page(entries, number="1/1", account="Acme", **balances)})
    shop.run()
    assert len(set(shop.open("difference_id"))) == 2


def test_a_batchs_amount_compares_with_the_local_one_as_it_leaves_out_the_payout(shop, deliver):
    deliver("adyen_settlement", {"1.csv": batch(1, 1, "A")})
    shop.write("local", [pay("A")])
    shop.run()
    assert shop.sql("select channel_amount, local_amount from days") == [(1000, 1000)]


def test_days_before_the_first_batch_that_arrived_confirm_no_shortage(shop, deliver):
    deliver("adyen_settlement", {"40.csv": batch(40, 20, "B")})
    shop.write("local", [pay("A")])
    for on in range(2, 21):
        shop.write("local", [], on)
    assert (shop.statuses(*range(1, 21))[0], shop.open("order_id")) == ("waiting", ["O-B"])
