from dataclasses import replace

import pytest

from recon.channels import connect_payments
from recon.channels.contract import Caller
from recon.channels.payments import Outcome, Payment, Refund
from recon.model.api import PaypalApi, StripeApi
from recon.model.errors import RefusedError, UnreachableError, UsageError
from tests.channels.calling import LATER, at
from tests.channels.fakes import Answer, FakeAlipay, FakeStripe, FakeWechat

KEY, TXN = "0123456789abcdef" * 2, "ch_1"
REFUND = Refund(KEY, "A", TXN, 405, 1000, "CNY")
UNKNOWN = (UnreachableError, RefusedError)
FAKES = {"wechat": FakeWechat, "alipay": FakeAlipay, "stripe": FakeStripe}


def only(*channels):
    return pytest.mark.parametrize("fake", channels, indirect=True)


def pay(fake, order_id, txn, account=None):
    return fake.paid(
        order_id, txn, 1000, account, **{"currency": "cny"} if isinstance(fake, FakeStripe) else {}
    )


def stripe_error(status, headers=None, **fields):
    return Answer({"error": {"type": "invalid_request_error"} | fields}, status, headers or {})


@pytest.fixture(params=FAKES)
def fake(request, serve):
    fake = serve(FAKES[request.param]())
    fake.faulty = "refund"
    pay(fake, "A", TXN)
    return fake


@pytest.fixture
def api(fake, client):
    return client(fake, account="1900000109")


def test_a_payment_is_found_by_the_channels_id_and_an_unknown_one_is_not_paid(api):
    assert api.payment("other", TXN) == Payment(True, 1000, "CNY", 0)
    assert api.payment("A", "ch_2") == Payment(False)
    assert api.payment(None, None) == Payment(None)


@only("wechat", "alipay")
def test_without_the_channels_id_the_order_is_asked_for(fake, api):
    pay(fake, "a/b|*单", "2")
    assert api.payment("a/b|*单", None).is_paid is True
    assert api.payment("B", None).is_paid is False


@pytest.mark.parametrize(
    ("fake", "state", "is_paid"),
    [
        ("wechat", "NOTPAY", False),
        ("wechat", "CLOSED", False),
        ("wechat", "REVOKED", None),
        ("wechat", "NEW_WORD", None),
        ("alipay", "WAIT_BUYER_PAY", False),
        ("alipay", "TRADE_FINISHED", True),
        ("alipay", "TRADE_CLOSED", None),
        ("stripe", "failed", False),
        ("stripe", "pending", None),
    ],
    indirect=["fake"],
)
def test_a_state_that_could_mean_either_is_neither(fake, api, state, is_paid):
    fake.payments[TXN].state = state
    assert api.payment("A", TXN).is_paid is is_paid


@pytest.mark.parametrize(
    ("fake", "payment"),
    [
        ("wechat", Payment(True, 1000, "CNY", None)),
        ("alipay", Payment(None, refunded=None)),
        ("stripe", Payment(True, 1000, "CNY", 1000)),
    ],
    indirect=["fake"],
)
def test_a_refunded_payment_never_looks_untouched_or_unpaid(fake, api, payment):
    fake.refund_elsewhere(TXN, 1000)
    assert api.payment("A", TXN) == payment


def test_a_key_refunds_once_under_the_id_that_the_bill_will_have(fake, api):
    assert api.find_refund(REFUND) is None
    outcomes = [api.refund(REFUND), api.refund(REFUND), api.find_refund(REFUND)]
    assert outcomes == [Outcome("done", fake.payments[TXN].refunds[0].id)] * 3
    assert fake.refunds == [(KEY, TXN, 405)]


def test_a_slow_refund_is_accepted_until_it_is_done(fake, api):
    fake.is_slow = True
    assert [api.refund(REFUND).state, api.find_refund(REFUND).state] == ["accepted"] * 2
    fake.finish_refunds()
    assert api.find_refund(REFUND).state == "done"


@only("wechat", "stripe")
def test_a_refund_that_fails_later_is_refused(fake, api):
    fake.is_slow = True
    api.refund(REFUND)
    fake.finish_refunds("failed")
    assert api.find_refund(REFUND).state == "refused"


@only("wechat", "stripe")
def test_an_abnormal_refund_is_left_to_a_person(fake, api):
    fake.is_slow = True
    api.refund(REFUND)
    fake.finish_refunds("ABNORMAL")
    with pytest.raises(RefusedError, match="ABNORMAL"):
        api.find_refund(REFUND)


@pytest.mark.parametrize("refund", [REFUND, replace(REFUND, channel_txn_id="ch_2")])
def test_more_than_is_left_or_an_unknown_payment_is_refused(fake, api, refund):
    fake.refund_elsewhere(TXN, 600)
    outcome = api.refund(refund)
    assert (outcome.state, bool(outcome.detail), fake.refunds) == ("refused", True, [])


@pytest.mark.parametrize(
    "fault", ["lose request", "lose reply", "cut", 409, 429, 500, Answer(b"<html>", 400)]
)
def test_a_fault_leaves_the_outcome_unknown_after_one_request_and_asking_settles_it(fake, api, fault):
    fake.misbehave(fault)
    with pytest.raises(UNKNOWN):
        api.refund(REFUND)
    assert len(fake.pages) == 1
    assert (api.find_refund(REFUND) is not None) == (fault in ("lose reply", "cut"))
    assert api.refund(REFUND).state == "done"
    assert len(fake.refunds) == 1


def test_a_delayed_request_does_not_refund_again(fake, api):
    fake.misbehave("delay")
    with pytest.raises(UnreachableError):
        api.refund(REFUND)
    api.refund(REFUND)
    assert [answer.status for answer in fake.deliver_delayed()] == [200]
    assert len(fake.refunds) == 1


@pytest.mark.parametrize("call", ["refund", "find_refund"])
def test_a_key_that_was_used_for_another_amount_is_neither_done_nor_refused(fake, api, call):
    api.refund(REFUND)
    with pytest.raises(RefusedError):
        getattr(api, call)(replace(REFUND, amount=1))
    assert len(fake.refunds) == 1


@pytest.mark.parametrize(
    ("fake", "error"),
    [
        ("wechat", lambda fake: fake.error("SYSTEM_ERROR", "", 500)),
        ("wechat", lambda fake: fake.error("FREQUENCY_LIMITED", "", 429)),
        ("wechat", lambda fake: fake.error("NEW_CODE", "")),
        ("wechat", lambda fake: Answer({"code": "NOT_ENOUGH"}, 403)),
        ("alipay", lambda fake: fake.error("ACQ.SYSTEM_ERROR", "")),
        ("alipay", lambda fake: fake.error("isv.app-call-limited", "")),
        ("alipay", lambda fake: fake.error("ACQ.NEW_CODE", "")),
        ("alipay", lambda fake: fake.signed({"code": "10000", "trade_no": TXN, "fund_change": "N"})),
        ("alipay", lambda fake: fake.signed({"code": "10000", "trade_no": "2", "fund_change": "Y"})),
        ("stripe", lambda fake: stripe_error(400, type="idempotency_error")),
        ("stripe", lambda fake: stripe_error(400, code="rate_limit")),
        ("stripe", lambda fake: stripe_error(400, {"Stripe-Should-Retry": "true"})),
        ("stripe", lambda fake: stripe_error(500, {"Stripe-Should-Retry": "false"})),
        ("stripe", lambda fake: stripe_error(401)),
        ("stripe", lambda fake: stripe_error(404)),
        ("stripe", lambda fake: Answer([])),
    ],
    indirect=["fake"],
)
def test_only_a_known_refusal_is_final(fake, api, error):
    fake.misbehave(error(fake))
    with pytest.raises(UNKNOWN):
        api.refund(REFUND)
    assert len(fake.pages) == 1


@pytest.mark.parametrize(
    ("fake", "code"), [("wechat", "NOT_ENOUGH"), ("alipay", "ACQ.TRADE_HAS_FINISHED")], indirect=["fake"]
)
def test_the_refusal_of_a_repeat_does_not_hide_the_first_refund(fake, api, code):
    api.refund(REFUND)
    fake.misbehave(fake.error(code, ""), at=2)
    assert api.refund(REFUND).state == "done"


@only("wechat", "alipay")
@pytest.mark.parametrize("signer", [None, "stranger"])
@pytest.mark.parametrize("txn", [TXN, "unknown"])
def test_a_reply_without_the_channels_signature_says_nothing(fake, api, signer, txn):
    fake.signer, refund = signer, replace(REFUND, channel_txn_id=txn)
    for call in (lambda: api.payment("A", txn), lambda: api.find_refund(refund), lambda: api.refund(refund)):
        with pytest.raises(UNKNOWN, match="sign"):
            call()


def test_a_sub_merchant_reaches_its_own_payments_and_no_others(fake, api, client, monkeypatch):
    monkeypatch.setenv("GRANT", "1900000200")
    pay(fake, "B", "ch_2", "1900000200")
    grant = "GRANT" if isinstance(fake, FakeAlipay) else None
    own = client(fake, account="1900000109", sub_account="1900000200", token_env=grant)
    refund = replace(REFUND, order_id="B", channel_txn_id="ch_2")
    assert [own.payment(None, "ch_2").is_paid, own.payment(None, TXN).is_paid] == [True, False]
    assert [own.refund(refund).state, own.find_refund(refund).state] == ["done"] * 2
    assert api.find_refund(refund) is None


@only("alipay")
def test_alipay_is_never_sent_another_currency_as_yuan(fake, api):
    assert (api.refund(replace(REFUND, currency="USD")).state, fake.requests) == ("refused", [])


@only("stripe")
def test_stripe_finds_a_forgotten_key_on_any_page_and_does_not_refund_again(fake, client):
    api, fake.page_rows = client(fake, order_key="order", refund_key="our.refund"), 2
    done = api.refund(REFUND)
    assert fake.objects[done.reference]["metadata"] == {"order": "A", "our.refund": KEY}
    assert fake.pages[0].headers["Idempotency-Key"] == KEY
    for _ in range(5):
        fake.refund_elsewhere(TXN, 1)
    fake.forget_keys()
    assert api.find_refund(REFUND) == api.refund(REFUND) == done
    assert len(fake.refunds) == 1


@only("stripe")
def test_the_fake_stripe_refunds_again_under_a_key_that_it_forgot(fake, api):
    api.refund(REFUND)
    fake.forget_keys()
    fake.answer(fake.pages[0])
    assert len(fake.refunds) == 2


@only("stripe")
def test_stripe_takes_a_payment_intent_and_no_other_id(fake, api):
    intent = fake.objects[TXN]["payment_intent"]
    assert api.payment(None, intent) == Payment(True, 1000, "CNY", 0)
    assert api.refund(replace(REFUND, channel_txn_id=intent)).state == "done"
    assert [api.payment("A", name).is_paid for name in (None, "txn_1", "ch_1/../x")] == [None] * 3
    assert api.refund(replace(REFUND, channel_txn_id="txn_1")).state == "refused"


@only("stripe")
def test_an_uncaptured_charge_is_not_paid_and_a_disputed_one_is_not_whole(fake, api):
    fake.objects[TXN]["captured"] = False
    fake.dispute(charge := fake.charge("B", 500, at(1)), at(2))
    assert api.payment(None, TXN).is_paid is False
    assert api.payment(None, charge["id"]) == Payment(True, 500, "USD", None)


@only("stripe")
@pytest.mark.parametrize(
    ("currency", "wire", "minor"), [("JPY", 500, 500), ("ISK", 500, 5), ("MGA", 5, 500), ("KWD", 510, 510)]
)
def test_stripes_integers_are_converted_both_ways(fake, api, currency, wire, minor):
    fake.paid("B", "ch_2", wire, currency=currency)
    assert api.refund(Refund(KEY, None, "ch_2", minor, minor, currency)).state == "done"
    assert fake.refunds == [(KEY, "ch_2", wire)]
    assert api.payment(None, "ch_2") == Payment(True, minor, currency, minor)


@only("stripe")
def test_an_amount_that_stripe_cannot_write_is_not_rounded(fake, api):
    assert (api.refund(replace(REFUND, currency="MGA")).state, fake.requests) == ("refused", [])


@only("stripe")
def test_only_an_api_with_refunds_is_connected_for_payments(fake, tmp_path):
    caller = Caller(tmp_path, lambda: LATER)
    with connect_payments(StripeApi(**fake.source()), caller) as api:
        assert api.payment(None, TXN).is_paid
    paypal = PaypalApi(api="paypal", base_url=fake.url, client_id="x", secret_env="SECRET")
    with pytest.raises(UsageError, match="no query or refund"), connect_payments(paypal, caller):
        pass
