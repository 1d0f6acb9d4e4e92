import json
from datetime import UTC, date, datetime

import pytest

from recon.formats import paypal_search
from recon.formats.contract import Expected
from recon.model.errors import IncompleteError


def item(value="12.30", currency="USD", **fields):
    info = {
        "transaction_id": "1AA",
        "transaction_event_code": "T0006",
        "transaction_initiation_date": "2026-12-01T09:00:00-0800",
        "transaction_amount": {"currency_code": currency, "value": value},
        "transaction_status": "S",
    }
    return json.dumps({"transaction_info": info | fields}) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *columns):
        (path := tmp_path / "rows.jsonl").write_text(text)
        batches = paypal_search.read(path, Expected(date(2026, 12, 1)))
        return [row for batch in batches for row in batch.select(columns).rows()]

    return read


def test_a_refund_has_its_own_id_and_names_its_payment(read):
    refund = item(
        "-2.00",
        transaction_event_code="T1107",
        invoice_id="O1",
        paypal_reference_id="0ZZ",
        paypal_reference_id_type="TXN",
    )
    assert read(refund, "kind", "channel_txn_id", "alias_id", "order_id", "amount", "occurred_at") == [
        ("refund", "1AA", "0ZZ", "O1", -200, datetime(2026, 12, 1, 17, tzinfo=UTC))
    ]


def test_a_charged_fee_is_a_cost_and_an_absent_one_is_unknown(read):
    fees = [{"currency_code": "JPY", "value": "-43"}, {"currency_code": "USD", "value": "-0.30"}, None]
    text = "".join(item("150", "JPY", fee_amount=fee) for fee in fees)
    assert read(text, "amount", "fee", "fee_currency") == [
        (150, 43, None),
        (150, 30, "USD"),
        (150, None, None),
    ]


def test_a_payment_that_was_later_reversed_did_move_money(read):
    text = "".join(item(transaction_status=status) for status in "SVPD")
    assert read(text, "status") == [("succeeded",), ("succeeded",), ("pending",), ("failed",)]


def test_a_row_begun_earlier_belongs_to_a_day_that_its_life_touches(read):
    text = item(
        transaction_initiation_date="2026-11-27T09:00:00+0000",
        transaction_updated_date="2026-12-05T09:00:00+0000",
    )
    assert read(text, "amount") == [(1230,)]


def test_an_empty_capture_is_a_day_without_activity(read):
    assert read("", "amount") == []


def test_one_page_of_a_reply_is_not_taken_for_a_day(tmp_path):
    (path := tmp_path / "page.json").write_text(f'{{"transaction_details": [{item().strip()}], "page": 1}}')
    with pytest.raises(IncompleteError, match="found none"):
        paypal_search.covers(path, Expected())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (item(transaction_status="X"), "S, P, D or V"),
        (item("150.50", "JPY"), "more decimals"),
        (item(transaction_event_code=None), "event code"),
        (item(transaction_initiation_date="2026-11-29T09:00:00+0000"), "not the bill of"),
        (item(transaction_initiation_date="2026-12-02T09:00:00+0000"), "not the bill of"),
        (item()[:-9], "may be cut"),
        ('{"name": "INVALID_REQUEST"}', "no transaction"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(item() + text, "amount")
    assert refusal.value.line == 2
