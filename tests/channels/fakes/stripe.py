"""Stripe's list of balance transactions, with the objects that they lead to, and its refunds."""

from collections import defaultdict
from itertools import count

from tests.channels.fakes.channel import Channel, Refunded
from tests.channels.fakes.server import Answer

KEY = "rk_test_fake0123456789"
CUSTOMER = {"billing_details": {"email": "buyer@example.com"}, "description": "for buyer@example.com"}


class FakeStripe(Channel):
    environment = {"STRIPE_KEY": KEY}

    def __init__(self, page_rows=100):
        super().__init__()
        self.page_rows = page_rows
        self.rows = defaultdict(list)
        """By connected account; the platform's own are under None."""
        self.objects = {}
        self._paid_out = {}
        self._numbers, self._keys = count(1), {}

    def source(self, root=None):
        return {"api": "stripe", "base_url": self.url, "key_env": "STRIPE_KEY"}

    def charge(self, order_id, amount, at, currency="usd", fee=0, account=None, **row):
        """Returns the charge, which is also booked."""
        charge = self.objects[self.paid(order_id, None, amount, account, currency).id]
        self.book("charge", amount, at, currency, fee, charge["id"], account).update(row)
        return charge

    def paid(self, order_id, channel_txn_id, amount, account=None, currency="usd"):
        """A charge (`ch_…`) that is on no bill. The order number is on its payment intent alone."""
        money = {"amount": amount, "currency": currency.lower()}
        metadata = {"order_id": order_id, "email": "buyer@example.com"}
        intent = self._object("pi", "payment_intent", **money, metadata=metadata, **CUSTOMER)
        charge = self._object(
            "ch", "charge", channel_txn_id, **money, payment_intent=intent["id"], **CUSTOMER
        )
        charge |= {"amount_captured": amount, "amount_refunded": 0, "captured": True, "disputed": False}
        charge["payment_method_details"] = {"type": "card", "card": {"last4": "4242"}}
        intent |= {"client_secret": f"{intent['id']}_secret_fake", "latest_charge": charge["id"]}
        self.rows.setdefault(account, [])
        return super().paid(order_id, charge["id"], amount, account)

    def forget_keys(self):
        """As Stripe may after 24 hours."""
        self._keys.clear()

    def refund(self, charge, refund_id, amount, at, account=None):
        refund = self._against(charge, "re", "refund", amount, metadata={"refund_id": refund_id})
        charge["amount_refunded"] += amount
        paid = self.payments[charge["id"]]
        paid.refunds.append(Refunded(paid, refund_id, amount, refund["id"]))
        self.book("refund", -amount, at, charge["currency"], 0, refund["id"], account)
        return refund

    def fail_refund(self, refund, at, account=None):
        refund["status"] = "failed"
        for made in self.payments[refund["charge"]].refunds:
            if made.id == refund["id"]:
                made.status = "failed"
        self.book("refund_failure", refund["amount"], at, refund["currency"], 0, refund["id"], account)

    def dispute(self, charge, at, fee=1500, account=None):
        dispute = self._against(charge, "dp", "dispute", charge["amount"], evidence=CUSTOMER)
        row = self.book("dispute", -charge["amount"], at, charge["currency"], fee, dispute["id"], account)
        row["type"], charge["disputed"] = "adjustment", True
        return dispute

    def payout(self, amount, at, rows=None, currency="usd", account=None):
        """Returns the payout of these booked rows, or charges. Without any, it is a manual one."""
        is_automatic = rows is not None
        state = "completed" if is_automatic else "not_applicable"
        payout = self._object("po", "payout", amount=amount, currency=currency, automatic=is_automatic)
        payout["reconciliation_status"] = state
        own = self.book("payout", -amount, at, currency, 0, payout["id"], account)
        if is_automatic:
            self._paid_out[payout["id"]] = {own["id"], *(row["id"] for row in rows)}
        return payout

    def fail_payout(self, payout, at, account=None):
        """Returns the row that brings the money back."""
        payout["status"] = "failed"
        row = self.book("payout_reversal", payout["amount"], at, payout["currency"], 0, payout["id"], account)
        row["type"] = "payout_failure"
        return row

    def book(self, category, amount, at, currency="usd", fee=0, source=None, account=None):
        row = {"id": f"txn_{next(self._numbers):08}", "object": "balance_transaction", "source": source}
        row |= {"type": category, "reporting_category": category, "status": "pending", "exchange_rate": None}
        row |= {"amount": amount, "fee": fee, "net": amount - fee, "currency": currency}
        row |= {"created": int(at.timestamp()), "available_on": int(at.timestamp()) + 172_800}
        self.rows[account].append(row)
        return row

    def is_bill(self, seen):
        return seen.path == "/v1/balance_transactions"

    def is_refund(self, seen):
        return (seen.method, seen.path) == ("POST", "/v1/refunds")

    def answer(self, seen):
        query, account = seen.query, seen.headers["Stripe-Account"]
        if (said := seen.headers["Authorization"]) != f"Bearer {KEY}":
            return _error(401, f"Invalid API Key provided: {said}")
        if account and account not in self.rows:
            return _error(403, f"The provided key does not have access to account '{account}'")
        if not 1 <= int(query.get("limit", 10)) <= 100:
            return _error(400, "Invalid request")
        match seen.method, *seen.path.split("/")[2:]:
            case "GET", "balance_transactions":
                return self._transactions(seen, account)
            case "GET", "charges" | "payment_intents" as kind, name:
                return self._retrieve(kind[:-1], name, query, account)
            case "GET", "refunds":
                if not (paid := self._named(query, account)):
                    return _missing()
                return Answer(self._page([self._told(refund) for refund in reversed(paid.refunds)], seen))
            case "POST", "refunds":
                return self._once(seen.headers["Idempotency-Key"], seen.form, account)
        return _error(404, "Unrecognized request URL")

    def _named(self, asked, account):
        intent = self.objects.get(asked.get("payment_intent"), {})
        return self._payment(account, "id", asked.get("charge") or intent.get("latest_charge"))

    def _retrieve(self, kind, name, query, account):
        if not (paid := self._named({kind: name}, account)):
            return _missing()
        charge = self.objects[paid.id] | {
            "amount_refunded": paid.refunded,
            "status": paid.state or "succeeded",
        }
        if kind == "charge":
            return Answer(charge)
        is_expanded = query.get("expand[]") == "latest_charge"
        return Answer(self.objects[name] | ({"latest_charge": charge} if is_expanded else {}))

    def _once(self, key, form, account):
        if not key or (account, key) not in self._keys:
            self._keys[account, key] = form, self._refund(key, form, account)
        first_form, answer = self._keys[account, key]
        return answer if form == first_form else _error(400, "Other parameters", type="idempotency_error")

    def _refund(self, key, form, account):
        if not (paid := self._named(form, account)):
            return _missing()
        charge, amount = self.objects[paid.id], int(form["amount"])
        if charge["disputed"]:
            return _error(400, "The charge has been charged back", code="charge_disputed")
        if paid.refunded == paid.amount:
            return _error(400, "The charge has already been refunded", code="charge_already_refunded")
        if not paid.can_refund(amount):
            return _error(400, "Refund amount is greater than unrefunded amount on charge")
        metadata = {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[")}
        refund = self._against(charge, "re", "refund", amount, metadata=metadata)
        return Answer(self._told(self._make_refund(paid, key, amount, refund["id"])))

    def _told(self, refund):
        bare = {"id": refund.id, "amount": refund.amount, "metadata": {}}
        return self.objects.get(refund.id, bare) | {"status": refund.status}

    def _page(self, rows, seen):
        if "starting_after" in seen.query:
            rows = rows[[row["id"] for row in rows].index(seen.query["starting_after"]) + 1 :]
        data = rows[: min(int(seen.query.get("limit", 10)), self.page_rows)]
        return {"object": "list", "data": data, "has_more": len(rows) > len(data), "url": seen.path}

    def _transactions(self, seen, account):
        rows = sorted(self.rows[account], key=lambda row: (row["created"], row["id"]), reverse=True)
        if payout := seen.query.get("payout"):
            if not (ids := self._paid_out.get(payout)):
                return _error(400, "Only automatic payouts can be filtered on")
            rows = [row for row in rows if row["id"] in ids or row["source"] in ids]
        else:
            start, end = int(seen.query["created[gte]"]), int(seen.query["created[lt]"])
            rows = [row for row in rows if start <= row["created"] < end]
        page = self._page([row for row in rows if seen.query.get("type") in (None, row["type"])], seen)
        for name, path in seen.pairs:
            if name == "expand[]":
                page["data"] = [self._expanded(row, path.split(".")[1:]) for row in page["data"]]
        return Answer(page)

    def _expanded(self, holder, path):
        if not path or not (link := holder.get(path[0])):
            return holder
        return holder | {
            path[0]: self._expanded(self.objects[link] if isinstance(link, str) else link, path[1:])
        }

    def _against(self, charge, prefix, kind, amount, **fields):
        links = {"charge": charge["id"], "payment_intent": charge["payment_intent"]}
        return self._object(prefix, kind, amount=amount, currency=charge["currency"], **links, **fields)

    def _object(self, prefix, kind, name=None, **fields):
        name = name or f"{prefix}_{next(self._numbers):08}"
        self.objects[name] = {"id": name, "object": kind, "status": "succeeded", "metadata": {}} | fields
        return self.objects[name]


def _error(status, message, **fields):
    return Answer({"error": {"type": "invalid_request_error", "message": message} | fields}, status)


def _missing():
    return _error(404, "No such payment", code="resource_missing")
