from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from recon.demo import stripe, traffic
from recon.formats import stripe_report
from recon.formats.contract import Expected
from recon.formats.readers import delimited
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from tests.shop import pay

DAY = Expected(date(2026, 12, 1))
IDS = ("kind", "channel_txn_id", "alias_id", "order_id", "refund_id")
MONEY = ("currency", "amount", "settled_currency", "settled_amount", "fee_currency", "fee")


def row(category="charge", gross="12.30", source="ch_1", fee="0.00", **cells):
    return {
        "balance_transaction_id": f"txn_{category}_{gross}",
        "created_utc": "2026-12-01 09:00:00",
        "currency": "usd",
        "gross": gross,
        "fee": fee,
        "net": str(Decimal(gross) - Decimal(fee)),
        "reporting_category": category,
        "source_id": source,
        "customer_facing_amount": None,
        "customer_facing_currency": None,
        "charge_id": "ch_1",
        "payment_intent_id": "pi_1",
        "payment_metadata[order_id]": "O1",
        "refund_metadata[refund_id]": None,
    } | cells


def report(*rows, without=()):
    return pl.DataFrame(rows).drop(without).write_csv()


@pytest.fixture
def read(tmp_path):
    def read(text, columns=IDS, expected=DAY):
        (path := tmp_path / "report.csv").write_text(text)
        return [row for batch in stripe_report.read(path, expected) for row in batch.select(columns).rows()]

    return read


def test_a_row_goes_by_its_source_and_also_by_its_payment(read):
    refund = row("refund", "-2.00", "re_1", **{"refund_metadata[refund_id]": "R1"})
    dispute = row("dispute", "-12.30", "dp_1", payment_intent_id=None)
    assert read(report(row(), refund, dispute, row(source=None, payment_intent_id=None))) == [
        ("payment", "ch_1", "pi_1", "O1", None),
        ("refund", "re_1", "pi_1", "O1", "R1"),
        ("chargeback", "dp_1", "ch_1", "O1", None),
        ("payment", "txn_charge_12.30", None, "O1", None),
    ]


@pytest.mark.parametrize(
    ("category", "gross", "kind"),
    [
        ("refund_failure", "1.00", "refund_reversal"),
        ("charge_failure", "-1.00", "payment_reversal"),
        ("dispute_reversal", "1.00", "chargeback_reversal"),
        ("transfer", "-1.00", "transfer"),
        ("platform_earning", "1.00", "fee"),
        ("payout_reversal", "1.00", "payout"),
        ("risk_reserved_funds", "-1.00", "adjustment"),
        ("dispute", "0.00", "fee"),
        ("refund", "1.00", "unknown"),
        ("something_new", "1.00", "unknown"),
    ],
)
def test_the_category_and_the_direction_give_the_kind(read, category, gross, kind):
    assert read(report(row(category, gross)), ["kind", "amount"]) == [(kind, Decimal(gross) * 100)]


def test_the_amount_is_what_the_customer_paid_and_the_fee_is_in_the_settlement_currency(read):
    yen = {"customer_facing_amount": "5550", "customer_facing_currency": "jpy"}
    rows = [row(gross="35.52", fee="1.33", **yen), row("refund", "-35.52", **yen), row("fee", "-1.00", **yen)]
    assert read(report(*rows), MONEY) == [
        ("JPY", 5550, "USD", 3552, "USD", 133),
        ("JPY", -5550, "USD", -3552, "USD", 0),
        ("USD", -100, None, -100, None, 0),
    ]


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("without", [(), ["charge_id"], ["payment_intent_id"]])
def test_a_charge_captured_in_part_counts_as_captured(read, monkeypatch, batch_rows, order, without):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    rows = [row(gross="100.00"), row("partial_capture_reversal", "-40.00", "re_1")][::order]
    assert read(report(*rows, without=without), ["kind", "amount", "settled_amount"]) == [
        ("payment", 6000, 10000),
        ("adjustment", 0, -4000),
    ]


@pytest.mark.parametrize("charges", [0, 2])
def test_a_release_counts_once_however_often_its_charge_is_listed(read, charges):
    rows = [row(gross="100.00")] * charges + [row("partial_capture_reversal", "-40.00", "re_1")]
    assert sum(amount for (amount,) in read(report(*rows), ["amount"])) == charges * 10000 - 4000


def test_two_reversals_of_one_transfer_are_not_duplicates(read):
    rows = [row("transfer_reversal", gross, "tr_1", payment_intent_id=None) for gross in ("1.00", "2.00")]
    assert read(report(*rows), ["channel_txn_id", "alias_id"]) == [
        ("txn_transfer_reversal_1.00", "tr_1"),
        ("txn_transfer_reversal_2.00", "tr_1"),
    ]


def test_the_order_number_is_under_the_configured_key(read):
    text = report(row(**{"payment_metadata[orderId]": "007"}))
    assert read(text, ["order_id"], replace(DAY, dialect=Dialect(order_key="orderId"))) == [("007",)]


def test_only_a_shared_report_gives_sub_accounts_and_it_must(read):
    text, shared = report(row(connected_account="acct_1")), replace(DAY, is_shared=True)
    assert read(text, ["sub_account"]) + read(text, ["sub_account"], shared) == [(None,), ("acct_1",)]
    with pytest.raises(IncompleteError, match="connected_account_id"):
        read(report(row()), expected=shared)


def test_a_time_without_a_zone_is_the_scopes_and_may_be_off_by_any_zone(read):
    def created(time):
        text = report(row(created=time), without=["created_utc"])
        return read(text, ["occurred_at"], replace(DAY, timezone="America/New_York"))

    assert created("2026-12-02 04:00:00") == [(datetime(2026, 12, 2, 9, tzinfo=UTC),)]
    with pytest.raises(IncompleteError, match="not the bill of"):
        created("2026-11-30 09:00:00")


def test_a_header_alone_is_a_day_without_activity(read):
    assert read(report(row()).splitlines()[0]) == []


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (report(row(), row(net="12.31")), 3, "not gross less fee"),
        (report(row(created_utc="2026-12-02 00:00:00")), 2, "not the bill of 2026-12-01"),
        (report(row(gross="1.005")), 2, "more decimals"),
        (report(row(reporting_category=None)), 2, "where a category"),
        (report(row(customer_facing_currency="eur")), 2, "customer_facing_amount is empty"),
        (report(row(), without=["net"]), 1, "no column net"),
        (report(row(), without=["customer_facing_amount"]), 1, "no column customer_facing_amount"),
        (report(row(), row())[:-12], 3, "may be cut"),
        (report(row()).replace("O1", "O,1"), 2, "unquoted"),
        ('{"error": {"type": "api_error"}}', 1, "no header"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


def test_the_notes_say_what_a_missing_column_costs(tmp_path):
    (path := tmp_path / "report.csv").write_text(report(row(), without=["created_utc"]))
    assert stripe_report.notes(path, DAY) == [
        "there is no column created_utc, so the report's day is not checked"
    ]


def test_the_demos_report_reads_back_as_its_sales(tmp_path, read):
    sales = traffic.sales(DAY.business_date, 200)
    stripe.write_report(sales, path := tmp_path / "demo.csv")
    expected = sales.select("kind", "channel_txn_id", "payment_id", "order_id", "refund_id").collect()
    assert read(path.read_text()) == expected.rows()


def test_a_release_is_noticed_wherever_the_files_blocks_end(read, monkeypatch):
    monkeypatch.setattr("recon.formats.readers.text._BLOCK_BYTES", 30)
    for padding in range(0, 30, 6):
        rows = [
            row(gross="100.00", source="c" * padding),
            row("partial_capture_reversal", "-40.00", balance_transaction_id="t"),
        ]
        assert read(report(*rows), ["amount"]) == [(6000,), (0,)]


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_several_captures_of_one_charge_go_by_their_own_ids(read, monkeypatch, batch_rows):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    twice, failed = row(source="ch_2"), row("charge_failure", "-12.30", "ch_2")
    rows = row(gross="3.00"), twice, twice, failed, row(gross="7.00")
    assert read(report(*rows), ["channel_txn_id", "alias_id"]) == [
        ("txn_charge_3.00", "pi_1"),
        *[("ch_2", "pi_1")] * 3,
        ("txn_charge_7.00", "pi_1"),
    ]


@pytest.mark.parametrize(("known_as", "without"), [("pi_1", ()), ("ch_1", ["payment_intent_id"])])
def test_a_record_of_each_capture_leaves_no_difference(shop, known_as, without):
    shop.configure(bill_format="stripe_report", currency='"USD"', timezone="UTC")
    shop.file("bill").write_text(report(row(gross="3.00"), row(gross="7.00"), without=without))
    shop.write("local", [pay(known_as, "O1", part, id=part, currency="USD") for part in ("7", "3")])
    shop.run(1)
    assert (shop.open(), shop.sql("select count(*) from matches")) == ([], [(2,)])


def test_an_order_number_with_its_attempt_stays_as_written(read):
    assert read(report(row(**{"payment_metadata[order_id]": "1001.0"})), ["order_id"]) == [("1001.0",)]


@pytest.mark.parametrize(
    ("day", "first", "last", "next_first"),
    [
        (date(2026, 9, 19), "2026-09-18 22:42:00", "2026-09-19 21:59:59", "2026-09-19 22:00:00"),
        (date(2026, 3, 29), "2026-03-28 23:00:00", "2026-03-29 21:59:59", "2026-03-29 22:00:00"),
        (date(2026, 10, 25), "2026-10-24 22:00:00", "2026-10-25 22:59:59", "2026-10-25 23:00:00"),
    ],
    ids=["24 hours", "23 hours", "25 hours"],
)
def test_a_day_runs_from_the_scopes_midnight_to_the_next(read, day, first, last, next_first):
    berlin = Expected(day, timezone="Europe/Berlin")
    assert len(read(report(row(created_utc=first), row(created_utc=last)), expected=berlin)) == 2
    with pytest.raises(IncompleteError, match="not the bill of"):
        read(report(row(created_utc=next_first)), expected=berlin)
