import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from recon.channels.merchant import Endpoint
from recon.channels.payments import Outcome
from recon.demo.shop import Shop
from recon.model.errors import RefusedError, UnreachableError
from tests.channels.calling import DAY
from tests.channels.fakes.shop import SECRET

BOOKING = {"action": "book_payment", "kind": "payment", "order_id": "A", "refund_id": None}
BOOKING |= {"channel_txn_id": "T1", "amount": 1250, "currency": "CNY"}
OF_B = BOOKING | {"order_id": "B", "channel_txn_id": "T2", "local_id": "2"}
REFUND = OF_B | {"action": "create_record", "kind": "refund", "refund_id": "R", "channel_txn_id": "T3"}
ADJUSTMENT = OF_B | {"action": "adjust_amount", "local_amount": 1200, "local_fee": None, "fee": 8}


def now():
    return datetime.now(UTC)


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    example = Shop(tmp_path / "shop.sqlite", SECRET)
    records = [
        {"id": "1", "order_id": "A", "status": "pending", "amount": "12.5"},
        {"id": "2", "order_id": "B", "channel_txn_id": "T2", "amount": "12.00"},
        {
            "id": "3",
            "order_id": "B",
            "kind": "refund",
            "refund_id": "R",
            "status": "pending",
            "amount": "12.50",
        },
    ]
    example.add(record | {"business_date": DAY} for record in records)
    return example


@pytest.fixture
def connect(stack, example):
    url = stack.enter_context(example.serving())
    return lambda: stack.enter_context(closing(Endpoint(url, "SHOP_SECRET", 5, now)))


@pytest.fixture
def endpoint(connect):
    return connect()


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (BOOKING, {"id": "1", "status": "succeeded", "channel_txn_id": "T1"}),
        (REFUND, {"id": "3", "status": "succeeded", "channel_txn_id": "T3"}),
        (OF_B | {"action": "reverse_record"}, {"id": "2", "status": "failed"}),
        (
            OF_B | {"action": "reverse_record", "local_id": None, "undoes": "j"},
            {"id": "2", "status": "pending"},
        ),
        (ADJUSTMENT, {"id": "2", "amount": "12.50", "fee": "0.08"}),
    ],
)
def test_an_action_is_done_once_under_its_key_and_refused_under_another(example, endpoint, action, expected):
    assert endpoint.find("k") is None
    outcomes = [endpoint.send("k", action, now()), endpoint.send("k", action, now()), endpoint.find("k")]
    assert outcomes == [Outcome("done", expected["id"])] * 3
    assert expected.items() <= example.export(DAY)[int(expected["id"]) - 1].items()
    assert (endpoint.send("other", action, now()).state, endpoint.find("other")) == ("refused", None)


def test_a_missing_record_is_created_once(endpoint):
    action = OF_B | {"action": "create_record", "channel_txn_id": "T9"}
    assert [endpoint.send(key, action, now()).state for key in "jk"] == ["done", "refused"]
    made = endpoint.records("B")[-1]
    assert (made.channel_txn_id, str(made.amount), made.status) == ("T9", "12.50", "succeeded")


def test_a_fee_that_has_changed_since_is_not_overwritten(endpoint):
    action = ADJUSTMENT | {"amount": 1200}
    assert [endpoint.send(key, action, now()).state for key in "jk"] == ["done", "refused"]


@pytest.mark.parametrize("change", [{"amount": 1}, {"order_id": "C"}, {"action": "erase"}, {"amount": "x"}])
def test_an_action_that_does_not_fit_changes_nothing(example, endpoint, change):
    before = example.export(DAY)
    assert endpoint.send("k", BOOKING | change, now()).state == "refused"
    assert example.export(DAY) == before


def test_racing_keys_book_a_payment_once(connect):
    endpoints = {f"k{number}": connect() for number in range(4)}
    with ThreadPoolExecutor(4) as pool:
        states = pool.map(lambda key: endpoints[key].send(key, BOOKING, now()).state, endpoints)
    assert sorted(states) == ["done", "refused", "refused", "refused"]


def test_a_stale_or_wrongly_signed_request_is_turned_away(endpoint, connect, monkeypatch):
    with pytest.raises(UnreachableError, match="stale"):
        endpoint.send("k", BOOKING, now() - timedelta(seconds=301))
    monkeypatch.setenv("SHOP_SECRET", "another secret")
    with pytest.raises(RefusedError, match="wrong signature"):
        connect().records("A")
    assert endpoint.records("A")[0].status == "pending"


def test_an_event_is_kept_once(endpoint, tmp_path):
    for _ in range(2):
        endpoint.notify("e", {"type": "hold_lifted"})
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as db:
        assert db.execute("SELECT * FROM events").fetchall() == [("e", '{"type":"hold_lifted"}')]


def test_the_example_runs_by_itself(example, tmp_path):
    command = [sys.executable, "-m", "recon.demo.shop", tmp_path / "shop.sqlite", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with closing(Endpoint(server.stdout.readline().strip(), "SHOP_SECRET", 5, now)) as endpoint:
                assert [record.id for record in endpoint.records("B")] == ["2", "3"]
        finally:
            server.kill()
