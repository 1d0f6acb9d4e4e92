"""A careless merchant's endpoint: it applies whatever is signed and fresh, as often as it comes."""

import hmac
import json
from base64 import b64encode
from decimal import Decimal

from iso4217 import Currency

from tests.channels.fakes.server import Answer, Fake

KEY = b"the shop's key for tests"
SECRET = f"whsec_{b64encode(KEY).decode()}"
DEFAULTS = {"kind": "payment", "status": "succeeded"}


class FakeShop(Fake):
    environment = {"SHOP_SECRET": SECRET}

    def __init__(self, clock, settle_seconds=300):
        super().__init__()
        self.clock, self.settle_seconds = clock, settle_seconds
        self.key = KEY
        self.records = []
        """Dicts in the `table` columns, with amounts as major-unit text. Actions change them in place."""
        self.effects = []
        """(key, body) of each action that was applied."""
        self.events = []
        self._references = {}

    @property
    def settings(self):
        return {"url": self.url, "secret_env": "SHOP_SECRET", "settle_seconds": self.settle_seconds}

    def is_page(self, seen):
        return (seen.method, seen.path) == ("POST", "/actions")

    def answer(self, seen):
        if not self._is_signed(seen):
            return Answer({"error": f"wrong signature {seen.headers['webhook-signature']}"}, 401)
        if self.clock().timestamp() - int(seen.headers["webhook-timestamp"]) > self.settle_seconds:
            return Answer({"error": "stale"}, 401)
        match seen.method, *seen.path.split("/")[1:]:
            case "GET", "records":
                return Answer([DEFAULTS | record for record in self._where(order_id=seen.query["order_id"])])
            case "GET", "actions", key if key in self._references:
                return Answer({"reference": self._references[key]})
            case "POST", "actions":
                return Answer({"reference": self._apply(seen.headers["Idempotency-Key"], seen.body)})
            case "POST", "events":
                self.events.append(json.loads(seen.body))
                return Answer({})
        return Answer({"error": "not found"}, 404)

    def _is_signed(self, seen):
        signed = f"{seen.headers['webhook-id']}.{seen.headers['webhook-timestamp']}.".encode() + seen.body
        signature = b64encode(hmac.digest(self.key, signed, "sha256")).decode()
        return f"v1,{signature}" in seen.headers.get("webhook-signature", "").split()

    def _apply(self, key, data):
        body = json.loads(data)
        record = {} if "document" in body else getattr(self, f"_{body['action']}")(body)
        self.effects.append((key, body))
        self._references[key] = record.get("id")
        return record.get("id")

    def _book_payment(self, body):
        """With nothing left to pay, it books the money a second time."""
        payments = self._where(order_id=body["order_id"], kind="payment")
        unpaid = [record for record in payments if record.get("status") == "pending"]
        named = [record for record in unpaid if record.get("channel_txn_id") == body["channel_txn_id"]]
        return self._succeed(named or unpaid, body)

    def _create_record(self, body):
        begun = self._where(kind=body["kind"], refund_id=body["refund_id"]) if body.get("refund_id") else []
        return self._succeed(
            [record for record in begun if record.get("status") in ("pending", "failed")], body
        )

    def _reverse_record(self, body):
        record = self._named(body)
        record["status"] = "pending" if body.get("undoes") else "failed"
        return record

    def _adjust_amount(self, body):
        record = self._named(body)
        record |= {name: _major(body, name) for name in ("amount", "fee") if body.get(name) is not None}
        return record

    def _succeed(self, candidates, body):
        if candidates:
            record = candidates[0]
        else:
            record = {name: body.get(name) for name in ("order_id", "refund_id", "currency")}
            record |= {"id": f"made-{len(self.effects) + 1}", "amount": _major(body, "amount")}
            record["kind"] = body.get("kind", "payment")
            self.records.append(record)
        record |= {"status": "succeeded", "channel_txn_id": body["channel_txn_id"]}
        return record

    def _named(self, body):
        """A record that is not there changes nothing, and the action still counts."""
        kind = body.get("kind", "payment")
        if body.get("local_id"):
            found = self._where(kind=kind, id=body["local_id"])
        elif body.get("channel_txn_id"):
            found = self._where(kind=kind, channel_txn_id=body["channel_txn_id"])
        else:
            found = self._where(kind=kind, order_id=body["order_id"])
        return found[0] if found else {}

    def _where(self, **wanted):
        found = self.records
        for name, value in wanted.items():
            default = DEFAULTS.get(name)
            found = [record for record in found if record.get(name, default) == value]
        return found


def _major(body, name):
    return str(Decimal(body[name]).scaleb(-Currency(body["currency"]).exponent))
