import json
from contextlib import closing
from datetime import timedelta
from decimal import Decimal

import pytest

from recon.channels.merchant import Endpoint, Record, post_hook
from recon.channels.payments import Outcome
from recon.model.errors import RefusedError, UnreachableError, UsageError
from tests.channels.calling import LATER
from tests.channels.fakes import Answer, FakeShop, Scripted
from tests.channels.fakes.shop import KEY, SECRET

BOOKING = {"action": "book_payment", "kind": "payment", "order_id": "A", "channel_txn_id": "T1"}
BOOKING |= {"amount": 1250, "currency": "CNY"}


@pytest.fixture
def fake(serve):
    fake = serve(FakeShop(lambda: LATER, 300))
    fake.records.append({"id": "1", "order_id": "A", "status": "pending", "amount": "12.50"})
    return fake


@pytest.fixture
def connect(stack, fake):
    return lambda url=fake.url: stack.enter_context(closing(Endpoint(url, "SHOP_SECRET", 5, lambda: LATER)))


@pytest.fixture
def endpoint(connect):
    return connect()


@pytest.fixture
def listed(serve, connect):
    return lambda answer: connect(serve(Scripted(answer)).url).records("7")


def test_a_booking_is_sent_found_and_seen_in_the_records(fake, endpoint):
    assert endpoint.find("k") is None
    assert endpoint.send("k", BOOKING, LATER) == endpoint.find("k") == Outcome("done", "1")
    assert endpoint.records("A") == [
        Record(id="1", order_id="A", channel_txn_id="T1", amount=Decimal("12.5"))
    ]
    assert fake.effects == [("k", BOOKING)]
    assert [seen.headers["webhook-id"] == "k" for seen in fake.requests] == [False, True, False, False]


def test_the_fake_shop_applies_a_repeat_again(fake, endpoint):
    for _ in range(2):
        endpoint.send("k", BOOKING, LATER)
    assert [record.status for record in endpoint.records("A")] == ["succeeded"] * 2


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"action": "reverse_record", "local_id": "1"}, {"status": "failed"}),
        ({"action": "reverse_record", "undoes": "k"}, {"status": "pending"}),
        (
            {"action": "adjust_amount", "local_id": "1", "amount": 5, "fee": 1},
            {"amount": "0.05", "fee": "0.01"},
        ),
        (
            {"action": "create_record", "kind": "refund", "refund_id": "R"},
            {"kind": "refund", "amount": "12.50"},
        ),
    ],
)
def test_the_fake_shop_applies_each_action(fake, endpoint, change, expected):
    endpoint.send("k", BOOKING, LATER)
    endpoint.send("k2", BOOKING | change, LATER)
    assert expected.items() <= fake.records[-1].items()


def test_records_take_any_letter_case_and_keep_every_digit(listed):
    body = b"""[{"id": 12345678901234567890, "Kind": "REFUND", "status": " Pending", "order_id": 7, "fee": "",
        "refund_id": "007", "channel_txn_id": 0, "currency": "cny", "amount": -90071992547409.93}]"""
    ids = {"id": "12345678901234567890", "order_id": "7", "refund_id": "007"}
    money = {"currency": "CNY", "amount": Decimal("90071992547409.93")}
    assert listed(Answer(body)) == [Record(kind="refund", status="pending", **ids, **money)]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(b""), "not JSON"),
        (Answer(b"<html>"), "not JSON"),
        (Answer([], 404), "HTTP 404"),
        (Answer([], 302, {"Location": "/"}), "HTTP 302"),
        ({"records": []}, "not a list"),
        ([None], "not a list"),
        ([{}], "no amount"),
        ([{"amount": "NaN"}], "amount is 'NaN'"),
        ([{"amount": "1,50"}], "amount is '1,50'"),
        ([{"amount": "-1"}], "without a kind"),
        ([{"amount": "1", "kind": "sale"}], "kind is 'sale'"),
        ([{"amount": "1", "status": None}], "status is ''"),
        ([{"amount": "1", "status": "pending"}, {"amount": "1"}], "status is ''"),
        ([{"amount": "1", "currency": "yuan"}], "ISO 4217"),
        ([{"amount": "1", "id": {}}], "id is neither"),
        ([{"amount": "1", "order_id": "8"}], "another order"),
    ],
)
def test_unreadable_records_are_never_taken_for_none(listed, answer, cause):
    with pytest.raises(RefusedError, match=cause):
        listed(answer)


def test_an_order_number_may_hold_any_character(fake, endpoint):
    fake.records.append({"order_id": "单 +&#/?", "amount": "1"})
    assert len(endpoint.records("单 +&#/?")) == 1


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Answer(b"", 204), Outcome("done")),
        (Answer(b"<html>"), Outcome("done")),
        (Answer({"reference": 5}, 201), Outcome("done", "5")),
        (Answer({"error": "already paid"}, 409), Outcome("refused", detail="already paid")),
        (Answer(b"", 422), Outcome("refused", detail="HTTP 422")),
    ],
)
def test_the_status_says_whether_an_action_was_done(fake, endpoint, answer, outcome):
    fake.misbehave(answer)
    assert endpoint.send("k", BOOKING, LATER) == outcome


FAULTS = ["lose request", "lose reply", "delay", "cut", 400, 401, 404, 429, 500, 503]


@pytest.mark.parametrize("fault", [*FAULTS, Answer(b"", 307, {"Location": "/actions"})])
def test_any_other_end_is_unknown_after_exactly_one_request(fake, endpoint, fault):
    endpoint.records("A")  # A kept connection is where libraries retry unasked.
    fake.misbehave(fault)
    with pytest.raises(UnreachableError):
        endpoint.send("k", BOOKING, LATER)
    assert len(fake.pages) == 1
    assert (endpoint.find("k") is not None) == (fault in ("lose reply", "cut"))


@pytest.mark.parametrize(("age_seconds", "effects"), [(300, 1), (301, 0)])
def test_a_delayed_action_grows_stale_from_the_time_it_was_signed_for(fake, endpoint, age_seconds, effects):
    fake.misbehave("delay")
    with pytest.raises(UnreachableError):
        endpoint.send("k", BOOKING, LATER - timedelta(seconds=age_seconds))
    assert fake.effects == []
    fake.deliver_delayed()
    assert len(fake.effects) == effects


def test_the_fakes_hook_sees_the_moments_around_an_effect(fake, endpoint):
    moments = []
    fake.hook = lambda moment, seen: moments.append((moment, seen.path, len(fake.effects)))
    endpoint.send("k", BOOKING, LATER)
    assert moments == [("before", "/actions", 0), ("after", "/actions", 1)]


@pytest.mark.parametrize(
    ("status", "error"), [(204, RefusedError), (401, RefusedError), (503, UnreachableError)]
)
def test_only_a_404_says_that_an_action_was_not_seen(serve, connect, status, error):
    with pytest.raises(error, match=f"HTTP {status}"):
        connect(serve(Scripted(Answer(status=status))).url).find("k")


def test_a_question_is_asked_once_more(serve, connect):
    server = serve(Scripted([]))
    server.misbehave("lose request")
    assert connect(server.url).records("A") == []


def test_an_event_is_delivered_or_raises(fake, endpoint, serve, connect):
    endpoint.notify("e", {"type": "hold_lifted"})
    assert fake.events == [{"type": "hold_lifted"}]
    with pytest.raises(UnreachableError):
        connect(serve(Scripted(Answer(status=500))).url).notify("e", {})


def test_calls_on_loopback_share_a_connection_and_never_wait(fake, endpoint, pauses):
    for number in range(20):
        endpoint.records("A")
        endpoint.send(f"k{number}", BOOKING, LATER)
        endpoint.find("other")
    assert (fake.connections, pauses) == (1, [])


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("whsec_a2V5cw==", b"keys"),
        ("whsec_a2V5cw", b"keys"),
        ("a2V5cw==", b"keys"),
        ("密 钥", "密 钥".encode()),
    ],
)
def test_a_secret_is_base64_or_else_its_own_bytes(fake, connect, monkeypatch, text, key):
    monkeypatch.setenv("SHOP_SECRET", text)
    fake.key = key
    assert connect().find("k") is None


def test_an_unset_secret_is_a_usage_error(connect, monkeypatch):
    monkeypatch.delenv("SHOP_SECRET")
    with pytest.raises(UsageError, match="SHOP_SECRET"):
        connect()


def test_neither_secret_nor_signature_is_reported(fake, endpoint, reported):
    fake.key = KEY + b"!"
    with pytest.raises(RefusedError, match="wrong signature") as refusal:
        endpoint.records("A")
    fake.misbehave(Answer({"error": SECRET}, 409))
    said = reported(refusal.value) + endpoint.send("k", BOOKING, LATER).detail
    assert fake.requests[0].headers["webhook-signature"][3:] not in said
    assert SECRET[6:] not in said


def test_a_hook_is_one_signed_post_whose_address_is_never_reported(fake, serve, reported):
    post_hook(f"{fake.url}/events?token=x", "SHOP_SECRET", 5, lambda: LATER, "a", {"text": "账单"})
    assert fake.events == [{"text": "账单"}]
    server = serve(Scripted(Answer({"error": "no route /t0ps3cret"}, 404)))
    with pytest.raises(RefusedError, match="HTTP 404") as refusal:
        post_hook(f"{server.url}/t0ps3cret", "SHOP_SECRET", 5, lambda: LATER, "a", {"n": 1})
    assert [json.loads(seen.body) for seen in server.requests] == [{"n": 1}]
    assert "t0ps3cret" not in reported(refusal.value)
