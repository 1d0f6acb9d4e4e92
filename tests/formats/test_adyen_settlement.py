import csv
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

from benchmarks.bills import adyen_settlement as generator
from recon.formats import adyen_settlement
from recon.formats.adyen_settlement import FEES, OPTIONAL, REQUIRED
from recon.formats.contract import Expected
from recon.formats.readers import delimited
from recon.model.errors import IncompleteError

GOLDEN = Path(__file__).parent / "golden" / "adyen_settlement" / "batch_41.csv"
TITLES = REQUIRED | FEES | {"refund_id": OPTIONAL["refund_id"]}
COMMON = {"account": "Acme", "batch": "41", "net_currency": "EUR"}
COMMON |= {"created": "2026-12-01 09:30:00", "created_zone": "CET"}
IDS = {"payment_id": "P1", "modification_id": "M1", "order_id": "O1", "gross_currency": "EUR"}
SALE = COMMON | IDS | {"type": "Settled", "gross_credit": "10.00", "net_credit": "9.70", "markup": ".3"}
REFUND = COMMON | IDS | {"type": "Refunded", "gross_debit": "2", "net_debit": "2", "refund_id": "R1"}
REFUND |= {"modification_id": "M2"}


def payout(amount="9.70", **changes):
    return COMMON | {"type": "MerchantPayout", "modification_id": "TX1, Acme", "net_debit": amount} | changes


@pytest.fixture
def report(tmp_path):
    def write(*rows, titles=TITLES):
        with (path := tmp_path / "report.csv").open("w", newline="") as file:
            csv.writer(file).writerows([titles.values(), *([row.get(k) for k in titles] for row in rows)])
        return path

    return write


def read(path, *columns, **expected):
    return pl.concat(adyen_settlement.read(path, Expected(**expected))).select(columns).rows()


def statements(path, **expected):
    return adyen_settlement.statements(path, Expected(**expected))


def test_a_refund_has_its_own_id_and_the_payout_has_none(report):
    columns = "line", "kind", "channel_txn_id", "alias_id", "order_id", "refund_id", "amount", "fee"
    assert read(report(SALE | {"refund_id": "capture 1"}, REFUND, payout("7.70")), *columns) == [
        (2, "payment", "M1", "P1", "O1", None, 1000, 30),
        (3, "refund", "M2", "P1", "O1", "R1", -200, 0),
        (4, "payout", None, None, None, None, -770, 0),
    ]


def test_partial_captures_of_one_payment_are_not_duplicates(report):
    rows = SALE, SALE | {"modification_id": "M2"}, SALE | {"modification_id": ""}, payout("29.10")
    assert read(report(*rows), "channel_txn_id", "alias_id")[:3] == [("M1", "P1"), ("M2", "P1"), ("P1", "P1")]


def test_a_second_chargeback_is_not_a_duplicate_of_the_first(report):
    rows = SALE, REFUND | {"type": "Chargeback"}, REFUND | {"type": "SecondChargeback"}, payout("5.70")
    found = read(report(*rows), "kind", "channel_txn_id", "alias_id")
    assert found[1:3] == [("chargeback", "M2", "P1"), ("chargeback", None, "P1")]


def test_a_foreign_payment_keeps_what_the_customer_paid_and_what_was_settled(report):
    path = report(SALE | {"gross_currency": "JPY", "gross_credit": "1600"}, payout(gross_currency="USD"))
    assert read(path, "currency", "amount", "settled_currency", "settled_amount", "fee_currency", "fee") == [
        ("JPY", 1600, "EUR", 1000, "EUR", 30),
        ("EUR", -970, None, -970, None, 0),
    ]


def test_of_two_gross_amounts_the_one_on_the_net_side_counts(report):
    rows = SALE | {"gross_debit": "3"}, REFUND | {"gross_credit": "52"}, payout("7.70", gross_debit="0.00")
    assert read(report(*rows), "amount") == [(1000,), (-200,), (-770,)]


def test_an_unknown_type_is_kept_with_or_without_a_gross_amount(report):
    rows = SALE | {"type": "NewThing"}, payout("0.70", type="", gross_currency="USD"), payout("9.00")
    found = read(report(*rows), "kind", "currency", "amount")
    assert found[:2] == [("unknown", "EUR", 1000), ("unknown", "EUR", -70)]


def test_the_fee_is_unknown_when_the_report_leaves_a_fee_column_out(report):
    titles = {key: title for key, title in reversed(TITLES.items()) if key != "interchange"}
    assert read(report(SALE, payout(), titles=titles), "amount", "fee")[0] == (1000, None)


def test_an_order_number_with_its_attempt_stays_as_written(report):
    assert read(report(SALE | {"order_id": "1001.0"}, payout()), "order_id")[0] == ("1001.0",)


@pytest.mark.parametrize(
    ("zone", "scope", "utc"),
    [
        ("CET", "UTC", (11, 0)),
        ("CEST", "Europe/Berlin", (10, 0)),
        ("PST", "UTC", (20, 0)),
        ("PST", "Asia/Manila", (4, 0)),
        ("CST", "Asia/Shanghai", (4, 0)),
        ("CST", "America/Chicago", (18, 0)),
        ("IST", "Asia/Kolkata", (6, 30)),
        ("IST", "Europe/Dublin", (11, 0)),
        ("CST", "UTC", None),
        ("XYZ", "UTC", None),
    ],
)
def test_a_zone_is_the_scopes_where_it_can_be_and_is_never_guessed(report, zone, scope, utc):
    path = report(SALE | {"created": "2026-10-01 12:00:00", "created_zone": zone}, payout())
    assert read(path, "occurred_at", timezone=scope)[0][0] == (
        utc and datetime(2026, 10, 1, *utc, tzinfo=UTC)
    )


@pytest.mark.parametrize(
    ("zone", "scope", "day"),
    [("PST", "America/Los_Angeles", 2), ("PST", "Europe/Berlin", 3), ("CST", "UTC", 2)],
)
def test_a_batch_closes_on_the_day_its_payout_was_booked(report, zone, scope, day):
    late = SALE | {"booked": "2026-12-20 10:00:00", "booked_zone": zone}
    path = report(late, payout(booked="2026-12-02 20:00:00", booked_zone=zone), titles=TITLES | OPTIONAL)
    assert [s.closed_on for s in statements(path, timezone=scope)] == [date(2026, 12, day)]


def test_a_batch_that_carries_its_balance_forward_is_whole(report):
    assert [s.number for s in statements(report(SALE, payout(type="Balancetransfer")))] == [41]


def test_each_row_knows_its_batch_and_account_however_they_are_mixed(report, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 4)
    keys = [{"batch": "42"}, {}, {"account": "Other"}]
    path = report(*(row | key for row in (SALE, payout()) for key in keys))
    assert [(s.account, s.number) for s in statements(path)] == [("Acme", 42), ("Acme", 41), ("Other", 41)]
    assert (
        read(path, "statement", "sub_account", is_shared=True) == [(0, "Acme"), (1, "Acme"), (2, "Other")] * 2
    )
    assert set(read(path, "sub_account", account="Acme", business_date=date(2020, 1, 1))) == {(None,)}


def test_a_batch_has_one_fingerprint_in_any_file_and_another_when_changed(report, monkeypatch):
    (alone,) = statements(report(SALE, payout()))
    monkeypatch.setattr(delimited, "BATCH_ROWS", 3)
    other, again = statements(report(SALE | {"batch": "40"}, payout(batch="40"), SALE, payout("9.7")))
    (changed,) = statements(report(SALE | {"order_id": "O2"}, payout()))
    assert again == alone
    assert len({alone.fingerprint, other.fingerprint, changed.fingerprint}) == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "line 1: no rows follow the header"),
        ([SALE, payout("9.71")], "line 3: in batch 41 of Acme, net credits less debits are -0.01 EUR"),
        ([SALE, payout(net_currency="USD")], "are 9.70 EUR"),
        ([SALE, payout(batch="42")], "line 2: in batch 41"),
        ([SALE, REFUND | {"net_debit": "9.70"}], "has no MerchantPayout"),
        ([SALE | {"net_credit": "9.705"}], r"line 2: Net Credit \(NC\) is '9.705', with more decimals"),
        ([SALE | {"gross_credit": "ten"}], "line 2: Gross Credit"),
        ([SALE | {"gross_credit": ""}], "line 2: Type is 'Settled', but it has no gross amount"),
        ([SALE | {"gross_currency": ""}], "line 2: Gross Currency is empty"),
        ([SALE | {"payment_id": "8.81234E+15"}], "line 2: Psp Reference .* spreadsheet"),
        ([SALE | {"order_id": "2.01607E+27"}], "line 2: Merchant Reference .* spreadsheet"),
        ([SALE | {"batch": ""}], "line 2: Batch Number is empty"),
        ([SALE | {"account": ""}], "line 2: Merchant Account is empty"),
        ([SALE, payout(created_zone="")], "line 3: TimeZone is empty"),
    ],
)
def test_a_report_that_does_not_prove_itself_is_refused(report, rows, message):
    with pytest.raises(IncompleteError, match=message):
        statements(report(*rows))


def test_the_rows_come_before_a_failed_total(report):
    batches = adyen_settlement.read(report(SALE, payout("1")), Expected())
    assert len(next(batches)) == 2
    with pytest.raises(IncompleteError, match="not zero"):
        next(batches)


@pytest.mark.parametrize("cell", ["SO-1002", "mcdebit", "RF-1"])
def test_an_unquoted_comma_never_shifts_columns(tmp_path, cell):
    (path := tmp_path / "report.csv").write_text(GOLDEN.read_text().replace(cell, "a,b"))
    with pytest.raises(IncompleteError, match=r"line [35]: "):
        statements(path)


def test_a_missing_column_is_named(report):
    with pytest.raises(IncompleteError, match="no column Batch Number"):
        statements(report(SALE, titles={k: v for k, v in TITLES.items() if k != "batch"}))


def test_the_benchmarks_report_is_whole(tmp_path):
    assert len(read(generator.write(tmp_path, 3000), "line")) == 3000


def test_a_line_break_in_a_column_that_is_not_read_still_counts(report):
    titles = TITLES | {"metadata": "Metadata"}
    path = report(SALE | {"metadata": '{\n"a": 1\n}'}, REFUND, payout("7.70"), titles=titles)
    assert read(path, "line") == [(2,), (5,), (6,)]
