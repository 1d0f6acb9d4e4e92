"""Stripe's list of balance transactions, with the objects that they lead to."""

from collections import defaultdict
from itertools import count

from tests.channels.fakes.server import Answer, Fake

KEY = "rk_test_fake0123456789"
CUSTOMER = {"billing_details": {"email": "buyer@example.com"}, "description": "for buyer@example.com"}


class FakeStripe(Fake):
    environment = {"STRIPE_KEY": KEY}

    def __init__(self, page_rows=100):
        super().__init__()
        self.page_rows = page_rows
        self.rows = defaultdict(list)
        """By connected account; the platform's own are under None."""
        self.objects = {}
        self._numbers = count(1)

    def source(self, root=None):
        return {"api": "stripe", "base_url": self.url, "key_env": "STRIPE_KEY"}

    def charge(self, order_id, amount, at, currency="usd", fee=0, account=None, **row):
        """Returns the charge. The order number is on its payment intent alone."""
        money = {"amount": amount, "currency": currency}
        metadata = {"order_id": order_id, "email": "buyer@example.com"}
        intent = self._object("pi", "payment_intent", **money, metadata=metadata, **CUSTOMER)
        intent["client_secret"] = f"{intent['id']}_secret_fake"
        charge = self._object("ch", "charge", **money, payment_intent=intent["id"], **CUSTOMER)
        charge |= {"amount_captured": amount, "amount_refunded": 0}
        self.book("charge", amount, at, currency, fee, charge["id"], account).update(row)
        return charge

    def refund(self, charge, refund_id, amount, at, account=None):
        refund = self._against(charge, "re", "refund", amount, metadata={"refund_id": refund_id})
        charge["amount_refunded"] += amount
        self.book("refund", -amount, at, charge["currency"], 0, refund["id"], account)
        return refund

    def fail_refund(self, refund, at, account=None):
        refund["status"] = "failed"
        self.book("refund_failure", refund["amount"], at, refund["currency"], 0, refund["id"], account)

    def dispute(self, charge, at, fee=1500, account=None):
        dispute = self._against(charge, "dp", "dispute", charge["amount"], evidence=CUSTOMER)
        row = self.book("dispute", -charge["amount"], at, charge["currency"], fee, dispute["id"], account)
        row["type"] = "adjustment"
        return dispute

    def book(self, category, amount, at, currency="usd", fee=0, source=None, account=None):
        row = {"id": f"txn_{next(self._numbers):08}", "object": "balance_transaction", "source": source}
        row |= {"type": category, "reporting_category": category, "status": "pending", "exchange_rate": None}
        row |= {"amount": amount, "fee": fee, "net": amount - fee, "currency": currency}
        row |= {"created": int(at.timestamp()), "available_on": int(at.timestamp()) + 172_800}
        self.rows[account].append(row)
        return row

    def answer(self, seen):
        query, account = seen.query, seen.headers["Stripe-Account"]
        if (said := seen.headers["Authorization"]) != f"Bearer {KEY}":
            return _error(401, f"Invalid API Key provided: {said}")
        if account and account not in self.rows:
            return _error(403, f"The provided key does not have access to account '{account}'")
        if seen.path != "/v1/balance_transactions" or not 1 <= int(query.get("limit", 10)) <= 100:
            return _error(400, "Invalid request")
        rows = sorted(self.rows[account], key=lambda row: (row["created"], row["id"]), reverse=True)
        if "starting_after" in query:
            rows = rows[[row["id"] for row in rows].index(query["starting_after"]) + 1 :]
        rows = [
            row for row in rows if int(query["created[gte]"]) <= row["created"] < int(query["created[lt]"])
        ]
        data = rows[: min(int(query.get("limit", 10)), self.page_rows)]
        for name, path in seen.pairs:
            if name == "expand[]":
                data = [self._expanded(row, path.split(".")[1:]) for row in data]
        return Answer({"object": "list", "data": data, "has_more": len(rows) > len(data), "url": seen.path})

    def _expanded(self, holder, path):
        if not path or not (link := holder.get(path[0])):
            return holder
        return holder | {
            path[0]: self._expanded(self.objects[link] if isinstance(link, str) else link, path[1:])
        }

    def _against(self, charge, prefix, kind, amount, **fields):
        links = {"charge": charge["id"], "payment_intent": charge["payment_intent"]}
        return self._object(prefix, kind, amount=amount, currency=charge["currency"], **links, **fields)

    def _object(self, prefix, kind, **fields):
        name = f"{prefix}_{next(self._numbers):08}"
        self.objects[name] = {"id": name, "object": kind, "status": "succeeded", "metadata": {}} | fields
        return self.objects[name]


def _error(status, message):
    return Answer({"error": {"type": "invalid_request_error", "message": message}}, status)
