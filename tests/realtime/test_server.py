import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from threading import Thread

import pytest
import requests
from standardwebhooks import Webhook

from recon.channels import events
from recon.web.events import MAX_BODY_BYTES
from tests.assets.service import eventually, recon_up
from tests.channels.fakes.shop import KEY, SECRET
from tests.desk.office import PAID
from tests.realtime.feed import REALTIME, local, success
from tests.shop import Shop, noon
from tests.test_docs import blocks

RECON = [sys.executable, "-m", "recon"]


def recent(txn, **fields):
    return success(txn, None, occurred_at=(datetime.now(UTC) - timedelta(minutes=20)).isoformat()) | fields


def post(url, document, key=KEY, age=0, account="acme/wechat"):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    at = datetime.now(UTC) - timedelta(seconds=age)
    headers = {"webhook-id": "m", "webhook-timestamp": str(int(at.timestamp()))}
    headers["webhook-signature"] = Webhook(key).sign("m", at, body)
    return requests.post(f"{url}/events/{account}", body, headers=headers, timeout=30)


def stored(shop):
    with closing(sqlite3.connect(shop.root / "var" / "events.sqlite")) as db:
        return {txn for (txn,) in db.execute("select channel_txn_id from events")}


@contextmanager
def serving(shop):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_SECRET", SECRET)
        command = [*RECON, "serve", "--port", "0"]
        process = subprocess.Popen(command, cwd=shop.root, stderr=subprocess.PIPE, text=True)
    with process:
        try:
            yield process.stderr.readline().split()[-1], process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("served"), rules=REALTIME)
    with serving(shop) as (url, _):
        yield url, shop


def test_events_come_singly_or_in_batches_and_any_number_of_times(server):
    url, shop = server
    one, other = recent("A"), recent("B")
    assert url.startswith("http://127.0.0.1:")
    assert requests.get(f"{url}/healthz", timeout=30).json() == {"status": "ok"}
    assert post(url, one).json() == {"events": 1, "new": 1}
    assert post(url, [other, one, other]).json() == {"events": 3, "new": 1}
    assert {"A", "B"} <= stored(shop)


@pytest.mark.parametrize(
    ("others", "options", "status", "cause"),
    [
        ([], {"key": b"another"}, 401, "No matching signature"),
        ([], {"age": 310}, 401, "too old"),
        ([], {"account": "acme/alipay"}, 404, "no scope"),
        ([{"id": "x" * MAX_BODY_BYTES}], {}, 413, "4 MiB"),
        ([{}] * events.MAX_EVENTS, {}, 422, "at most 10,000"),
        ([local(PAID, amount="1.005")], {}, 422, "event 2: 1.005 has more decimals"),
    ],
)
def test_a_bad_request_is_refused_whole(server, others, options, status, cause):
    url, shop = server
    reply = post(url, [recent("refused"), *others], **options)
    assert reply.status_code == status
    assert cause in reply.json()["error"]
    assert "refused" not in stored(shop)


def test_a_locked_file_acknowledges_nothing(server):
    url, shop = server
    with closing(sqlite3.connect(shop.root / "var" / "events.sqlite", isolation_level=None)) as other:
        other.execute("begin exclusive")
        assert post(url, event := recent("locked")).status_code == 503
    assert post(url, event).json()["new"] == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (7, "not an object"),
        (success(side="bill"), "side must be"),
        (success(state="pending"), "unknown key 'state'"),
        (success(status="PAID"), "status is 'PAID'"),
        (success(status=None), "status is ''"),
        (success(amount="1e3"), "amount is '1e3'"),
        (success(amount="9" * 18), "over 18 digits"),
        (success(amount=None), "no amount"),
        (success(currency="USD"), "currency must be one of CNY"),
        (success(order_id="\ud800"), "printable"),
        (success(order_id=["O"]), "neither text"),
        (success(channel_txn_id=None), "needs channel_txn_id"),
        (success(occurred_at=None), "and occurred_at"),
        (success(occurred_at="noon"), "occurred_at is 'noon'"),
        (success(occurred_at="9999-12-31T23:59:59-12:00"), "a day from now"),
        (success("pi_1"), "give the intent as alias_id"),
        (local(PAID, id=None), "needs id"),
    ],
)
def test_a_bad_event_is_named_with_its_cause(shop, row, cause):
    [scope] = shop.configure(bill_format="stripe_report").workspace.select([])
    with pytest.raises(ValueError, match=f"^event 2: .*{cause}"):
        events.read(json.dumps([success(), row]).encode(), {"CNY": scope}, noon(1))


def test_amounts_are_exact_and_each_currency_goes_to_its_scope(shop):
    scopes = {s.currency: s for s in shop.configure(currency='["CNY", "JPY"]').workspace.select([])}
    event = '{"side": "local", "id": 1, "order_id": "O", "amount": %s, "currency": %s}'
    body = f"""[{event % ("90071992547409.93", '"cny"')}, {event % (500, '"JPY"')}]"""
    read = events.read(body.encode(), scopes, noon(1))
    assert [(s.currency, e.amount) for s, e in read] == [("CNY", 9007199254740993), ("JPY", 500)]
    with pytest.raises(ValueError, match="currency must be one of CNY, JPY"):
        events.read((event % (1, "null")).encode(), scopes, noon(1))


def test_what_was_acknowledged_survives_kill_9_and_is_worked_after_it(shop, recon):
    shop.configure(rules=f"{REALTIME}flood_percent = 100", start="2020-01-01\nlive_from = " + _yesterday())
    acknowledged = []

    def send(url):
        with suppress(requests.RequestException):
            for number in count():
                ids = [f"T{number}-{n}" for n in range(20)]
                post(url, [local(PAID, id=txn, channel_txn_id=txn) for txn in ids]).raise_for_status()
                acknowledged.extend(ids)

    with serving(shop) as (url, process):
        post(url, recent("lost")).raise_for_status()
        (sender := Thread(target=send, args=[url])).start()
        eventually(lambda: len(acknowledged) > 200)
        process.kill()
        sender.join()
    with serving(shop) as (url, _):
        assert post(url, recent("T0-0")).json()["new"] == 1
    assert set(acknowledged) <= stored(shop)
    assert len(stored(shop) - {"lost"}) % 20 == 0
    assert recon("--workspace", shop.root, "work", "--json")[1]["tickets"] == {"confirmed": 1}
    assert shop.open("category, channel_txn_id") == [("missing_local", "lost")]


def test_serve_names_a_missing_secret_and_a_taken_port(shop, recon, monkeypatch):
    shop.configure(rules=REALTIME)
    monkeypatch.delenv("SHOP_SECRET", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = "--workspace", shop.root, "serve", "--port", taken.getsockname()[1]
        assert "SHOP_SECRET" in recon(*command)[2]
        monkeypatch.setenv("SHOP_SECRET", SECRET)
        code, _, message = recon(*command)
    assert code == 2
    assert "choose another --port" in message


def test_up_serves_events_too(shop, monkeypatch):
    shop.configure(rules=REALTIME, start=_yesterday())
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with recon_up(RECON, shop.root, "--serve-port", str(port)):
        assert eventually(lambda: post(f"http://127.0.0.1:{port}", recent("A")).json())["new"] == 1


def test_the_manuals_example_works(shop, monkeypatch):
    (shop.root / "recon.toml").write_text(shop.text + blocks("realtime", "toml")[0])
    monkeypatch.setenv("EVENTS_SECRET", SECRET)
    with serving(shop) as (url, _):
        script = blocks("realtime", "python")[0].replace("http://127.0.0.1:8300", url)
        subprocess.run([sys.executable, "-c", script], check=True)
    assert len(stored(shop)) == 1


def _yesterday():
    return str(datetime.now(UTC).date() - timedelta(1))
