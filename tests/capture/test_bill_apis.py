"""WeChat Pay and Alipay from request to matched day, and what Stripe and PayPal rows match."""

from datetime import timedelta

import polars as pl
import pytest

from recon.channels import http
from recon.demo import alipay, traffic
from tests.channels.fakes import FakeAlipay, FakePaypal, FakeStripe, FakeWechat
from tests.channels.fakes.server import Answer
from tests.shop import day, noon, pay, refund, wechat_bill

A, B = pay("A"), pay("B")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(http, "sleep", lambda _: None)


@pytest.fixture
def connect(shop, serve):
    def connect(fake, **settings):
        shop.configure(bill_source=serve(fake).source(shop.root), **settings)
        return fake

    return connect


class TestWechat:
    @pytest.fixture
    def wechat(self, shop, connect):
        shop.write("local", [A])
        fake = connect(FakeWechat())
        fake.publish(day(1), wechat_bill([A]).encode())
        return fake

    def test_a_gzipped_unsigned_download_is_accepted_on_its_hash_and_fetched_once(self, shop, wechat):
        assert [shop.run()[0].result.figures.matched for _ in range(2)] == [1, 1]
        assert len(wechat.requests) - len(wechat.pages) == 1

    @pytest.mark.parametrize(
        ("body", "cause"), [(wechat_bill([B]), "sha1"), ("<xml><return_code>FAIL</return_code></xml>", "")]
    )
    def test_another_body_is_never_the_bill_and_is_fetched_again(self, shop, wechat, body, cause):
        answer = wechat.answer
        wechat.answer = lambda seen: answer(seen) if wechat.is_page(seen) else Answer(body.encode())
        [refused] = shop.run()
        assert (refused.is_complete, shop.sql("from entries")) == (False, [])
        assert cause in refused.reason
        wechat.answer = answer
        assert shop.statuses() == ["matched"]

    def test_no_statement_is_an_empty_day_only_after_the_hour_when_bills_are_ready(self, shop, wechat):
        shop.write("local", [B], on=2)
        assert shop.statuses(2, clock=lambda: noon(3) - timedelta(hours=4)) == ["waiting"]
        assert shop.statuses(2, clock=lambda: noon(3)) == ["matched"]
        assert shop.open() == ["missing_channel"]

    def test_a_bill_that_is_being_made_is_waited_for(self, shop, wechat):
        wechat.creating.add(day(1))
        assert shop.statuses() == ["waiting"]

    def test_a_reissued_bill_reports_what_changed(self, shop, wechat, recon):
        wechat.publish(day(1), wechat_bill([A, B, pay("C")]).encode())
        shop.run()
        wechat.publish(day(1), wechat_bill([pay("D", amount="1.00"), B | {"amount": "12.50"}, A]).encode())
        _, out, _ = recon("run", "--date", day(1), "--workspace", shop.root)
        assert "version 2 of the bill side: rows 1 added, 1 removed, 1 changed; net -6.50 CNY" in out
        assert shop.sql(
            "select change, channel_txn_id, fields, old_line, new_amount from changes order by 2"
        ) == [
            ("changed", "B", "amount, settled_amount", 3, 1250),
            ("removed", "C", None, 4, None),
            ("added", "D", None, None, 100),
        ]

    def test_a_server_that_is_down_is_tried_for_one_day_of_a_range(self, shop, wechat):
        wechat.misbehave(500, times=100)
        assert shop.statuses(1, 2, 3) == ["waiting"] * 3
        assert {seen.query["bill_date"] for seen in wechat.pages} == {str(day(1))}

    def test_doctor_tries_the_api_and_stores_nothing(self, shop, wechat, recon):
        wechat.signer = "merchant"
        code, findings, _ = recon("doctor", "--json", "--workspace", shop.root)
        assert (code, findings[2]["result"], shop.sql("from days")) == (3, "problem", [])


class TestAlipay:
    @pytest.fixture
    def fake(self, connect):
        return connect(FakeAlipay(), account=f'account = "{alipay.ACCOUNT}"')

    def test_refunds_that_quote_their_trade_are_matched(self, shop, fake, tmp_path):
        sales = traffic.sales(day(1), 50, refund_percent=40)
        sales = sales.filter(pl.col("kind").eq("refund") | pl.col("n").lt(30))
        alipay.write_bill(sales, tmp_path / "bill.zip", day(1))
        fake.publish(day(1), (tmp_path / "bill.zip").read_bytes())
        traffic.write_local_export(sales.with_columns(channel_txn_id="payment_id"), shop.file("local"))
        days = [shop.run()[0] for _ in range(2)]
        assert (days[1].version, days[1].result.figures.matched) == (1, sales.collect().height)

    @pytest.mark.parametrize(("status", "expected"), [("succeeded", "waiting"), ("pending", "matched")])
    def test_no_bill_is_an_empty_day_only_if_the_merchant_has_nothing_either(
        self, shop, fake, status, expected
    ):
        shop.write("local", [A | {"status": status}])
        assert (shop.statuses(), shop.open()) == ([expected], [])


class TestStripe:
    @pytest.fixture
    def stripe(self, connect):
        return connect(FakeStripe(), currency='"USD"', account="", rules="grace_days = 0")

    @staticmethod
    def record(*row, make=pay, **fields):
        return make(*row, currency="USD", **fields)

    @pytest.mark.parametrize("name", ["id", "payment_intent"])
    def test_a_record_may_have_the_charge_or_its_payment_intent_and_come_a_day_early(
        self, shop, stripe, name
    ):
        charges = [stripe.charge(None, 1000, noon(on)) for on in (1, 2)]
        shop.write("local", [self.record(charge[name]) for charge in charges], 1)
        shop.write("local", [], 2)
        shop.run(1)
        shop.run(2)
        assert (shop.open(), shop.sql("select pass from matches")) == ([], [(1,), (1,)])

    def test_a_failed_refund_is_a_reversal_and_no_duplicate(self, shop, stripe):
        charge = stripe.charge("O-1", 1000, noon(1))
        stripe.fail_refund(failed := stripe.refund(charge, "R-1", 400, noon(1)), noon(1))
        made = self.record(failed["id"], "O-1", "R-1", "4.00", make=refund)
        shop.write("local", [self.record(charge["id"], "O-1"), made])
        shop.run()
        assert shop.open("category, kind, channel_amount") == [("missing_local", "refund_reversal", 400)]

    def test_a_foreign_charge_matches_on_what_was_paid_and_its_fee_is_not_compared(self, shop, stripe):
        charge = stripe.charge("O-1", 5550, noon(1), "jpy")
        stripe.rows[None][0] |= {"currency": "usd", "amount": 3552, "fee": 133, "net": 3419}
        shop.configure(**shop.settings | {"currency": '"JPY"'})
        shop.write("local", [pay(charge["id"], "O-1", "5550", currency="JPY", fee="208")])
        assert shop.run()[0].result.figures.matched == 1
        [row] = shop.records("from entries where side = 'bill'")
        assert [str(row[name]) for name in ("amount", "fee_major", "fee_currency")] == ["5550", "1.33", "USD"]

    def test_a_balance_transaction_that_comes_later_clears_its_charge_with_the_real_fee(self, shop, stripe):
        shop.configure(**shop.settings | {"rules": ""})
        charge = stripe.charge("O-1", 1000, noon(2), fee=59)
        shop.write("local", [self.record(charge["payment_intent"], "O-1", fee="0.59")], 1)
        shop.write("local", [], 2)
        shop.run(1)
        assert shop.open("category, state") == [("missing_channel", "pending")]
        shop.run(2)
        assert shop.sql("select state from differences") == [("cleared",)]


def test_paypal_without_data_for_the_start_date_is_waiting_and_never_an_empty_day(shop, connect):
    connect(FakePaypal(), account="").refreshed = noon(0)
    shop.write("local", [])
    assert shop.statuses() == ["waiting"]
