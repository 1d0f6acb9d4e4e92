import json

import pytest

from recon.model.errors import IncompleteError, NotArrivedError, RefusedError
from tests.channels.calling import DAY, WINDOW, at, pages, records
from tests.channels.fakes import FakeStripe
from tests.formats.delivering import deliver


@pytest.fixture
def stripe(serve):
    return serve(FakeStripe(page_rows=2))


@pytest.fixture
def read(stripe, client, tmp_path):
    def read(*columns, day=DAY):
        lines = "".join(f"{json.dumps(row)}\n" for row in records(client(stripe, lists_payouts=True)))
        known = {"business_date": day, "timezone": WINDOW.timezone, "wants": {"ref_id", "method"}}
        return sorted(deliver(tmp_path, "stripe_balance", {"day": lines}, **known).select(columns).rows())

    return read


def paid_out(stripe, seconds):
    charges = [stripe.charge("A", 100, at(-200_000), fee=3) for _ in range(3)]
    return stripe.payout(291, at(seconds), charges)


def test_a_day_is_its_payouts_once_each_and_their_rows_of_any_date(stripe, read):
    ids = [paid_out(stripe, seconds)["id"] for seconds in (1, 2, 3)]
    paid_out(stripe, -1)
    stripe.charge("not paid out", 7, at(5))
    rows = [("payment", 100, "card")] * 3 + [("payout", -291, None)]
    assert read("ref_id", "kind", "amount", "method") == [(name, *row) for name in ids for row in rows]


def test_the_payout_itself_must_be_of_the_day(stripe, read):
    paid_out(stripe, 1)
    with pytest.raises(IncompleteError, match="created"):
        read("kind", day=DAY.replace(day=5))


def test_another_client_goes_on_from_any_cursor(stripe, client):
    for seconds in range(3):
        paid_out(stripe, seconds)
    whole = pages(client(stripe, lists_payouts=True))
    for number, page in enumerate(whole[:-1], 1):
        assert pages(client(stripe, lists_payouts=True), page.next_cursor) == whole[number:]
    assert not any(b"last4" in page.body for page in whole)


def test_a_manual_payout_has_no_rows(stripe, read):
    payout = stripe.payout(50, at(1))
    assert read("ref_id", "amount") == [(payout["id"], -50)]


def test_a_day_waits_for_stripe_to_list_a_payouts_rows(stripe, read):
    paid_out(stripe, 1)["reconciliation_status"] = "in_progress"
    with pytest.raises(NotArrivedError, match="po_"):
        read("kind")


def test_a_payout_that_does_not_say_whether_it_is_automatic_is_refused(stripe, read):
    del paid_out(stripe, 1)["automatic"]
    with pytest.raises(RefusedError, match="automatic"):
        read("kind")


def test_a_failed_payout_comes_back_under_its_own_id_and_adds_to_the_next(stripe, read):
    failed = paid_out(stripe, -9)
    again = stripe.payout(291, at(2), [stripe.fail_payout(failed, at(1))])
    assert read("ref_id", "kind", "amount") == [
        (failed["id"], "payout", 291),
        (again["id"], "adjustment", 291),
        (again["id"], "payout", -291),
    ]
