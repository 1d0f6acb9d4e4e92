"""A merchant's endpoint to copy from. docs/endpoint.md describes its routes.

SHOP_SECRET=whsec_… python -m recon.demo.shop shop.sqlite --port 8400
"""

import hmac
import json
import os
import sqlite3
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from time import time
from typing import Any
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import click

from recon.channels.webhooks import signing_key
from recon.model.money import to_major

SETTLE_SECONDS = 300
MAX_BODY_BYTES = 1 << 20
IDS = ("id", "kind", "order_id", "refund_id", "channel_txn_id")
COLUMNS = (*IDS, "status", "currency", "amount", "fee", "order_amount", "occurred_at")
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS records ({" TEXT, ".join(COLUMNS)} TEXT, business_date TEXT, UNIQUE (id));
    CREATE INDEX IF NOT EXISTS by_order ON records (order_id);
    CREATE INDEX IF NOT EXISTS by_channel_id ON records (channel_txn_id);
    CREATE TABLE IF NOT EXISTS actions (key TEXT PRIMARY KEY, reference TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS events (key TEXT PRIMARY KEY, body TEXT NOT NULL);
"""
Row = dict[str, Any]


class ConflictError(Exception):
    """The records are no longer as Recon saw them."""


class Shop:
    def __init__(self, database: Path, secret: str) -> None:
        self._database, self._key = database, signing_key(secret)
        with closing(sqlite3.connect(database)) as db:
            db.executescript(SCHEMA)

    def add(self, records: Iterable[Row]) -> None:
        """Each in the `table` columns, with a `business_date`."""
        with self._transaction() as db:
            for record in records:
                _insert(db, record)

    def export(self, business_date: date | str) -> list[Row]:
        with self._transaction() as db:
            return _select(db, business_date=str(business_date))

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[str]:
        with ThreadingHTTPServer(("127.0.0.1", port), lambda *call: _Handler(self, *call)) as server:
            Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    def answer(self, method: str, target: str, headers: Message, body: bytes) -> tuple[int, Any]:
        key, signed_at = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        signature = b"v1," + b64encode(
            hmac.digest(self._key, f"{key}.{signed_at}.".encode() + body, "sha256")
        )
        offered = headers.get("webhook-signature", "").encode().split()
        if not any(hmac.compare_digest(signature, other) for other in offered):
            return 401, {"error": "wrong signature"}
        try:
            with self._transaction() as db:
                # Checked under the lock, since a request can grow stale while it waits for it.
                if abs(time() - int(signed_at)) > SETTLE_SECONDS:
                    return 401, {"error": "stale request"}
                return _route(db, method, target, key, body)
        except ConflictError as conflict:
            return 409, {"error": str(conflict)}
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return 422, {"error": "malformed request"}

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db


def _route(db: sqlite3.Connection, method: str, target: str, key: str, body: bytes) -> tuple[int, Any]:
    url = urlsplit(target)
    match method, *url.path.split("/")[1:]:
        case "GET", "records":
            return 200, _select(db, order_id=parse_qs(url.query)["order_id"][0])
        case "GET", "actions", asked if done := _done(db, asked):
            return 200, done
        case "POST", "actions":
            if not _done(db, key):  # The effect and its key are stored together, or not at all.
                action = json.loads(body)
                db.execute("INSERT INTO actions VALUES (?, ?)", (key, ACTIONS[action["action"]](db, action)))
            return 200, _done(db, key)
        case "POST", "events":
            db.execute("INSERT OR IGNORE INTO events VALUES (?, ?)", (key, body.decode()))
            return 200, {}
    return 404, {"error": "not found"}


def _book_payment(db: sqlite3.Connection, action: Row) -> str:
    _check_unbooked(db, action)
    waiting = _select(db, kind="payment", order_id=action["order_id"], status="pending")
    waiting = [record for record in waiting if _has_amount(record, action, "amount")]
    waiting.sort(key=lambda record: record["channel_txn_id"] != action["channel_txn_id"])
    return _change(db, waiting, "pending", status="succeeded", channel_txn_id=action["channel_txn_id"])


def _create_record(db: sqlite3.Connection, action: Row) -> str:
    _check_unbooked(db, action)
    ids = {name: action.get(name) for name in IDS[1:]}
    if begun := _select(db, kind=ids["kind"], order_id=ids["order_id"], refund_id=ids["refund_id"]):
        begun = [record for record in begun if _has_amount(record, action, "amount")]
        return _change(db, begun, "pending", status="succeeded", channel_txn_id=action["channel_txn_id"])
    money = {"amount": _major(action, "amount"), "currency": action["currency"]}
    return _insert(db, ids | money | {"business_date": datetime.now(UTC).astimezone().date()})


def _reverse_record(db: sqlite3.Connection, action: Row) -> str:
    return _change(
        db, _named(db, action), "succeeded", status="pending" if action.get("undoes") else "failed"
    )


def _adjust_amount(db: sqlite3.Connection, action: Row) -> str:
    unchanged = [record for record in _named(db, action) if _has_amount(record, action, "local_amount")]
    unchanged = [record for record in unchanged if _has_fee(record, action)]
    money = {name: _major(action, name) for name in ("amount", "fee") if action.get(name) is not None}
    return _change(db, unchanged, "succeeded", **money)


ACTIONS = {f.__name__[1:]: f for f in (_book_payment, _create_record, _reverse_record, _adjust_amount)}


def _check_unbooked(db: sqlite3.Connection, action: Row) -> None:
    if _select(db, kind=action["kind"], channel_txn_id=action["channel_txn_id"], status="succeeded"):
        raise ConflictError("it is already booked")


def _named(db: sqlite3.Connection, action: Row) -> list[Row]:
    if action.get("local_id"):
        return _select(db, kind=action["kind"], id=action["local_id"])
    return _select(db, kind=action["kind"], channel_txn_id=action["channel_txn_id"])


def _has_amount(record: Row, action: Row, field: str) -> bool:
    is_same_currency = (record["currency"] or action["currency"]).upper() == action["currency"]
    return is_same_currency and abs(Decimal(record["amount"])) == Decimal(_major(action, field))


def _has_fee(record: Row, action: Row) -> bool:
    if action.get("local_fee") is None:
        return not record["fee"] or action.get("fee") is None
    return bool(record["fee"]) and Decimal(record["fee"]) == Decimal(_major(action, "local_fee"))


def _major(action: Row, field: str) -> str:
    return str(to_major(action[field], action["currency"]))


def _change(db: sqlite3.Connection, records: list[Row], was: str, **values: str) -> str:
    """Compare and set: the first of the records that still has the status."""
    update = f"UPDATE records SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ? AND status = ?"
    for record in records:
        if db.execute(update, (*values.values(), record["id"], was)).rowcount:
            return str(record["id"])
    raise ConflictError(f"no such record is {was}")


def _insert(db: sqlite3.Connection, record: Row) -> str:
    record = {"id": uuid4().hex, "kind": "payment", "status": "succeeded"} | record
    values = [None if record.get(name) is None else str(record[name]) for name in (*COLUMNS, "business_date")]
    db.execute(f"INSERT INTO records VALUES ({', '.join('?' * len(values))})", values)
    return str(record["id"])


def _select(db: sqlite3.Connection, **wanted: str | None) -> list[Row]:
    """As in all SQL, None equals nothing."""
    where = " AND ".join(f"{name} = :{name}" for name in wanted)
    rows = db.execute(f"SELECT {', '.join(COLUMNS)} FROM records WHERE {where} ORDER BY rowid", wanted)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def _done(db: sqlite3.Connection, key: str) -> Row | None:
    row = db.execute("SELECT reference FROM actions WHERE key = ?", [key]).fetchone()
    return {"reference": row[0]} if row else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, shop: Shop, *call: Any) -> None:
        self._shop = shop
        super().__init__(*call)

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.send_error(413)
            return
        status, document = self._shop.answer(
            self.command, self.path, self.headers, self.rfile.read(int(length))
        )
        data = json.dumps(document).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self) -> None:
        self.do_GET()


@click.command()
@click.argument("database", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--port", default=0, type=click.IntRange(0, 65535))
def main(database: Path, port: int) -> None:
    """Serve a shop's records on loopback, with the secret in SHOP_SECRET."""
    if not (secret := os.environ.get("SHOP_SECRET", "").strip()):
        raise click.UsageError("set SHOP_SECRET")
    with Shop(database, secret).serving(port) as url:
        click.echo(url)
        Event().wait()


if __name__ == "__main__":
    main()
