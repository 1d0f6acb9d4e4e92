import json
from dataclasses import replace
from datetime import date

import pytest

from recon.formats import stripe_balance
from recon.formats.contract import Expected
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from tests.shop import pay

DAY = Expected(date(2026, 12, 1))
IDS = ("kind", "channel_txn_id", "alias_id", "order_id", "refund_id")


def txn(category="charge", amount=1230, source="ch_1", fee=0, **fields):
    return {
        "id": f"txn_{amount}",
        "object": "balance_transaction",
        "created": 1796115600,
        "currency": "usd",
        "amount": amount,
        "fee": fee,
        "net": amount - fee,
        "exchange_rate": None,
        "reporting_category": category,
        "source": source,
    } | fields


def charge(amount=1230, currency="usd", **fields):
    return {"id": "ch_1", "amount": amount, "currency": currency, "payment_intent": "pi_1"} | fields


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(text, columns=IDS, **dialect):
        (path := tmp_path / "rows.json").write_text(text)
        batches = stripe_balance.read(path, replace(DAY, dialect=Dialect(**dialect)))
        return [row for batch in batches for row in batch.select(columns).rows()]

    return read


def test_a_source_may_be_expanded_bare_or_absent_from_row_to_row(read):
    order = {"metadata": {"order_id": 'O"1\\'}}
    rows = [
        txn(source=charge(**order)),
        txn(source=charge(payment_intent={"id": "pi_1", **order})),
        txn("refund", -200, {"id": "re_1", "charge": charge(**order), "metadata": {"refund_id": "R1"}}),
        txn("dispute", -1230, {"id": "dp_1", "charge": "ch_1", "payment_intent": None}),
        txn(),
        txn("fee", -5, None),
    ]
    assert read(lines(*rows)) == [
        ("payment", "ch_1", "pi_1", 'O"1\\', None),
        ("payment", "ch_1", "pi_1", 'O"1\\', None),
        ("refund", "re_1", "pi_1", 'O"1\\', "R1"),
        ("chargeback", "dp_1", "ch_1", None, None),
        ("payment", "ch_1", None, None, None),
        ("fee", "txn_-5", None, None, None),
    ]


def test_a_metadata_key_may_have_a_dot(read):
    text = lines(txn(source=charge(metadata={"shop.order": "007"})))
    assert read(text, ["order_id"], order_key="shop.order") == [("007",)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", [txn(), {"object": "list", "data": [txn()], "has_more": False}])
def test_one_object_and_a_whole_list_reply_are_read_too(read, document, indent):
    assert read(json.dumps(document, indent=indent), ["amount"]) == [(1230,)]


def test_an_empty_capture_is_a_day_without_activity_but_no_sign_of_a_format(read, tmp_path):
    assert read("") == []
    assert stripe_balance.covers(tmp_path / "rows.json", DAY) is None
    with pytest.raises(IncompleteError, match="empty"):
        stripe_balance.covers(tmp_path / "rows.json", Expected())


def test_a_failed_refund_is_a_reversal_and_not_a_duplicate(read):
    rows = [txn("refund", -200, "re_1"), txn("refund_failure", 200, "re_1")]
    assert read(lines(*rows), ["kind", "amount"]) == [("refund", -200), ("refund_reversal", 200)]


def test_a_payouts_own_row_stays_out_of_the_payments(read):
    rows = [txn(), txn("payout", -1230, "po_1")]
    assert read(lines(*rows), ["kind", "amount"]) == [("payment", 1230), ("payout", -1230)]


@pytest.mark.parametrize(
    ("currency", "written", "exponents", "minor"),
    [
        ("jpy", 5550, {}, 5550),
        ("isk", 500, {}, 5),
        ("ugx", 500, {}, 5),
        ("ugx", 500, {"UGX": 0}, 500),
        ("mga", 5, {}, 500),
        ("huf", 500, {}, 500),
        ("kwd", 5120, {}, 5120),
    ],
)
def test_stripes_integers_become_iso_minor_units(read, currency, written, exponents, minor):
    rows = [txn(amount=written, currency=currency), txn(source=charge(written, currency), exchange_rate=0.64)]
    assert read(lines(*rows), ["currency", "amount", "settled_amount"], exponents=exponents) == [
        (currency.upper(), minor, minor),
        (currency.upper(), minor, 1230),
    ]


@pytest.mark.parametrize("captured", [{}, {"amount_captured": 6000}])
@pytest.mark.parametrize(("currency", "rate"), [("usd", 1), ("eur", 2)])
def test_a_charge_captured_in_part_counts_as_captured(read, captured, currency, rate):
    rest = {"id": "re_1", "amount": 4000, "currency": currency, "payment_intent": "pi_1"}
    rows = [
        txn("partial_capture_reversal", -4000 * rate, rest),
        txn("charge", 10000 * rate, charge(10000, currency, **captured)),
    ]
    assert read(lines(*rows), ["amount", "settled_amount"]) == [(6000, 10000 * rate), (0, -4000 * rate)]


@pytest.mark.parametrize(("currency", "gross"), [("usd", 6000), ("eur", 7000)])
def test_a_partial_capture_with_no_release_is_what_was_captured(read, currency, gross):
    text = lines(txn(amount=gross, source=charge(10000, currency, amount_captured=6000)))
    assert read(text, ["channel_txn_id", "amount"]) == [("ch_1", 6000)]


def test_several_captures_of_one_charge_are_not_duplicates(read):
    rows = [txn(amount=part, source=charge(1000, amount_captured=1000)) for part in (300, 700)]
    assert read(lines(*rows), ["channel_txn_id", "alias_id", "amount"]) == [
        ("txn_300", "pi_1", 300),
        ("txn_700", "pi_1", 700),
    ]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (lines(txn(), txn(net=1)), 2, "not amount less fee"),
        (lines(txn(amount=550, currency="isk")), 1, "finer than ISK"),
        (lines(txn(amount=12.5)), 1, "whole number"),
        (lines(txn(net=None)), 1, "net is empty"),
        (lines(txn(amount=10**15)), 1, "too large"),
        (lines(txn(created=1796115600 - 86400)), 1, "not the bill of"),
        (lines(txn(created="soon")), 1, "where the time belongs"),
        (lines(txn(exchange_rate=0.64)), 1, "expand"),
        (lines(txn(), txn())[:-9], 2, "may be cut"),
        (json.dumps(txn(), indent=2)[:40], 3, "may be cut"),
        (json.dumps({"data": [txn()], "has_more": True}), 1, "only one page"),
        ('{"error": {"type": "api_error"}}', 1, "no balance transaction"),
        (lines(txn(), [1]), 2, "one JSON object"),
        pytest.param('{"a":' * 100_000, 1, "too deeply", id="deep"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


def test_a_charge_whose_balance_transaction_comes_later_is_pending_and_then_cleared(shop):
    shop.configure(bill_format="stripe_balance", currency='"USD"', timezone="UTC")
    shop.file("bill").write_text("")
    shop.write("local", [pay("ch_1", "O1", "12.30", fee="0.66", currency="USD")])
    shop.run(1)
    assert shop.open("category, state") == [("missing_channel", "pending")]

    shop.file("bill", 2).write_text(lines(txn(fee=66, created=1796115600 + 86400)))
    shop.write("local", [], 2)
    shop.run(2)
    assert shop.sql("select category, state from differences") == [("missing_channel", "cleared")]
