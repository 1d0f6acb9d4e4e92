import pytest

from recon.model.errors import RefusedError
from tests.channels.calling import WINDOW, at, pages, records
from tests.channels.fakes import Answer, FakeStripe


@pytest.fixture
def stripe(serve):
    return serve(FakeStripe(page_rows=2))


def test_a_day_is_its_rows_from_midnight_to_before_the_next(stripe, client):
    for seconds in (-1, 0, 7, 7, 7, 86_399, 86_400):
        stripe.charge("A", 100, at(seconds))
    created = [row["created"] - WINDOW.start.timestamp() for row in records(client(stripe))]
    assert created == [86_399, 7, 7, 7, 0]


def test_another_client_goes_on_from_a_cursor(stripe, client):
    for seconds in range(5):
        stripe.charge("A", 100, at(seconds))
    whole = pages(client(stripe))
    assert pages(client(stripe), whole[0].next_cursor) == whole[1:]


def test_refunds_and_disputes_lead_to_the_payments_order_number(stripe, client):
    charge = stripe.charge("A", 100, at(-9))
    stripe.refund(charge, "R", 40, at(1))
    stripe.dispute(charge, at(2))
    stripe.book("fee", -5, at(3))
    fee, dispute, refund = (row["source"] for row in records(client(stripe)))
    assert fee is None
    assert dispute["payment_intent"]["metadata"] == refund["payment_intent"]["metadata"] == {"order_id": "A"}
    assert (refund["metadata"], refund["charge"]["id"]) == ({"refund_id": "R"}, charge["id"])


def test_a_page_holds_nothing_secret_personal_or_bound_to_change(stripe, client):
    charge = stripe.charge("A", 100, at(1))
    refund = stripe.refund(charge, "R", 40, at(2))
    [page] = pages(client(stripe))
    assert b"secret" not in page.body
    assert b"buyer@" not in page.body
    stripe.rows[None][0]["status"] = "available"
    stripe.fail_refund(refund, at(90_000))
    stripe.refund(charge, "S", 60, at(90_001))
    assert pages(client(stripe)) == [page]


def test_an_exchange_rate_keeps_its_digits(stripe, client):
    row = b'{"id":"txn_1","created":%d,"exchange_rate":0.64000000000000000001}' % WINDOW.start.timestamp()
    stripe.misbehave(Answer(b'{"has_more":false,"data":[%s]}' % row))
    assert records(client(stripe))[0]["exchange_rate"] == "0.64000000000000000001"


def test_a_connected_account_gets_its_own_rows(stripe, client):
    stripe.charge("A", 100, at(1))
    stripe.charge("B", 200, at(1), account="acct_1")
    assert [row["amount"] for row in records(client(stripe, sub_account="acct_1"))] == [200]
    with pytest.raises(RefusedError, match="acct_2"):
        pages(client(stripe, sub_account="acct_2"))


@pytest.mark.parametrize(
    "reply",
    [
        [],
        {"has_more": False},
        {"data": []},
        {"data": [], "has_more": True},
        {"data": [7], "has_more": False},
        {"data": [{"id": "txn_1", "created": int(WINDOW.end.timestamp())}], "has_more": False},
    ],
)
def test_a_reply_that_is_not_this_days_list_is_refused(stripe, client, reply):
    stripe.misbehave(Answer(reply))
    with pytest.raises(RefusedError):
        pages(client(stripe))
