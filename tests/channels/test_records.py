"""What the paged clients hand over is what their formats read."""

import json
from importlib import import_module

import polars as pl
import pytest

from recon.formats.contract import Expected
from recon.model.api import APIS
from tests.channels.calling import DAY, WINDOW, at, records
from tests.channels.fakes import FakeDouyin, FakePaypal, FakeStripe
from tests.channels.fakes.douyin import ACCOUNT
from tests.channels.test_json_api import manuals_douyin_source


@pytest.fixture
def entries(client, tmp_path):
    def read(source, currency, *columns, **caller):
        settings = APIS[source["api"]](**source)
        path = tmp_path / "rows"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in records(client(source, **caller))))
        reader = import_module(f"recon.formats.{settings.format}")
        expected = Expected(DAY, currency=currency, timezone=WINDOW.timezone, dialect=settings)
        reader.covers(path, expected)
        return pl.concat(reader.read(path, expected)).select(columns).rows()

    return read


def test_stripes_rows_keep_their_order_numbers_and_what_the_customer_paid(serve, entries):
    stripe = serve(FakeStripe())
    charge = stripe.charge("A", 2000, at(1), fee=88)
    stripe.fail_refund(stripe.refund(charge, "R", 500, at(2)), at(3))
    stripe.dispute(charge, at(4))
    stripe.charge("B", 1200, at(5), "jpy")["amount_captured"] = 1000
    stripe.rows[None][-1] |= {"amount": 640, "net": 640, "currency": "usd", "exchange_rate": 0.64}
    assert entries(stripe.source(), "USD", "kind", "order_id", "refund_id", "currency", "amount", "fee")[
        ::-1
    ] == [
        ("payment", "A", None, "USD", 2000, 88),
        ("refund", "A", "R", "USD", -500, 0),
        ("refund_reversal", "A", "R", "USD", 500, 0),
        ("chargeback", "A", None, "USD", -2000, 1500),
        ("payment", "B", None, "JPY", 1000, 0),
    ]


def test_paypals_rows_keep_their_signs_and_fees(serve, entries):
    paypal = serve(FakePaypal())
    paypal.add("A", "19.99", at(0), fee="-0.88")
    paypal.add("A", "-5.00", at(86_399), "T1107")
    found = entries(paypal.source(), "USD", "kind", "order_id", "amount", "fee")
    assert found == [("payment", "A", 1999, 88), ("refund", "A", -500, None)]


@pytest.mark.parametrize(("example", "key"), [(-2, "l_7091478021421631519"), (-1, "7091478021421631519")])
def test_the_manuals_douyin_examples_name_their_columns_by_dotted_paths(serve, entries, example, key):
    douyin = serve(FakeDouyin())
    douyin.verify("A", 4500, at(1))
    source = manuals_douyin_source(douyin, example)
    assert entries(source, "CNY", "channel_txn_id", "amount", account=ACCOUNT) == [(key, 4500)]
