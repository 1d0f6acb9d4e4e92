from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from recon.model.errors import NotArrivedError, RefusedError, UsageError
from recon.model.window import Window
from tests.channels.calling import DAY, WINDOW, at, pages, records
from tests.channels.fakes import Answer, FakePaypal
from tests.channels.fakes.paypal import ACCOUNT


@pytest.fixture
def paypal(serve):
    return serve(FakePaypal(page_rows=2, max_rows=6))


def invoices(api, fetched=None):
    return [record["transaction_info"]["invoice_id"] for record in records(api, fetched)]


@pytest.mark.parametrize("seed", range(4))
def test_no_row_is_lost_or_doubled_at_the_edge_of_a_day_or_a_piece(paypal, client, seed):
    edges = [0, 10_800, 21_600, 43_200, 64_800, 86_400, 129_600]
    moments = [edge + step for edge in edges for step in (-1, -0.5, 0, 0, 0.5, 600) if edge + step >= 0]
    moments = sorted(Random(seed).sample(moments, 30))
    for number, seconds in enumerate(moments):
        paypal.add(number, "1.00", at(seconds))
    api = client(paypal)
    first, second = pages(api), pages(api, window=Window(DAY + timedelta(1), WINDOW.timezone))
    assert invoices(api, first + second) == list(range(30))
    assert len(invoices(api, first)) == sum(seconds < 86_400 for seconds in moments)
    counted = Counter(page.part for page in first for _ in api.records(page.body))
    assert counted == Counter({page.part: page.total for page in first if page.total is not None})
    assert len(counted) > 2
    assert pages(client(paypal), first[2].next_cursor) == first[3:]


def test_a_second_that_cannot_be_split_is_refused(paypal, client):
    for number in range(7):
        paypal.add(number, "1.00", at(0))
    with pytest.raises(RefusedError, match="too many rows"):
        pages(client(paypal))


def test_an_empty_day_states_a_total_of_zero(paypal, client):
    [page] = pages(api := client(paypal))
    assert (api.records(page.body), page.total) == ([], 0)


@pytest.mark.parametrize(("refreshed", "cause"), [(-60, "not available"), (86_399, "only up to")])
def test_a_day_that_paypal_has_not_caught_up_with_waits(paypal, client, refreshed, cause):
    paypal.refreshed = at(refreshed)
    api = client(paypal)
    with pytest.raises(NotArrivedError, match=cause):
        api.check_ready(WINDOW)
    with pytest.raises(NotArrivedError, match=cause):
        api.page(WINDOW, None)
    paypal.refreshed = WINDOW.end
    api.check_ready(WINDOW)


def test_rows_that_share_an_id_have_keys_of_their_own(paypal, client):
    paypal.add("A", "-1.00", at(1), "T2103", transaction_id="X")
    paypal.add("A", "1.00", at(1), "T2104", transaction_id="X")
    api = client(paypal)
    assert len(dict(api.records(api.page(WINDOW, None).body))) == 2


def test_a_repeated_page_is_asked_for_again(paypal, client):
    for number in range(5):
        paypal.add(number, "1.00", at(number))
    paypal.misbehave("repeat", at=3)
    assert invoices(client(paypal)) == [0, 1, 2, 3, 4]


def test_a_row_is_placed_by_its_update_only_if_it_began_outside_the_search(paypal, client):
    row = paypal.add("A", "1.00", at(5), transaction_initiation_date="2026-11-20T00:00:00+0000")
    assert invoices(client(paypal)) == ["A"]
    row["transaction_updated_date"] = row["transaction_initiation_date"]
    with pytest.raises(RefusedError, match="not from 2026-11-30T16:00:00Z"):
        pages(client(paypal))


def test_a_token_is_kept_until_it_is_about_to_expire_or_is_revoked(paypal, client):
    api = client(paypal)
    pages(api), pages(api)
    assert len(paypal.tokens) == 1
    paypal.tokens.clear()
    paypal.token_seconds = 30
    pages(api), pages(api)
    assert len(paypal.tokens) == 2


def test_a_wrong_secret_is_refused_and_not_repeated(paypal, client, monkeypatch, reported):
    monkeypatch.setenv("PAYPAL_SECRET", "wrong-secret")
    with pytest.raises(RefusedError, match="invalid_client") as refusal:
        pages(client(paypal))
    assert paypal.requests[0].headers["Authorization"].split()[1] not in reported(refusal.value)


def test_no_other_account_passes_for_the_scopes(paypal, client):
    assert pages(client(paypal, account=ACCOUNT))
    with pytest.raises(RefusedError, match=f"{ACCOUNT}, not OTHER"):
        pages(client(paypal, account="OTHER"))
    with pytest.raises(UsageError, match="sub-merchant"):
        client(paypal, sub_account="OTHER")


@pytest.mark.parametrize("absent", ["transaction_details", "total_items", "last_refreshed_datetime"])
def test_a_reply_without_its_proofs_is_no_empty_day(paypal, client, absent):
    reply = {"transaction_details": [], "page": 1, "total_items": 0, "total_pages": 0}
    reply["last_refreshed_datetime"] = "2027-01-01T00:00:00+0000"
    del reply[absent]
    paypal.misbehave(Answer(reply))
    with pytest.raises(RefusedError, match=absent):
        pages(client(paypal))
