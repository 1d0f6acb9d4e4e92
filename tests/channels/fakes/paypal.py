"""PayPal's OAuth and Transaction Search."""

from base64 import b64encode
from datetime import UTC, datetime
from secrets import token_hex

from tests.channels.fakes.server import Answer, Fake

CLIENT_ID, SECRET, ACCOUNT = "AfakeClient-1", "EfakeSecret0123456789", "FAKEACCOUNT01"


class FakePaypal(Fake):
    environment = {"PAYPAL_SECRET": SECRET}

    def __init__(self, page_rows=500, max_rows=10_000):
        super().__init__()
        self.page_rows, self.max_rows = page_rows, max_rows
        self.refreshed = datetime(2100, 1, 1, tzinfo=UTC)
        self.tokens, self.token_seconds = set(), 32_400
        self.rows = []

    def source(self, root=None):
        return {"api": "paypal", "base_url": self.url, "client_id": CLIENT_ID, "secret_env": "PAYPAL_SECRET"}

    def add(self, invoice_id, value, at, code="T0006", currency="USD", fee=None, **fields):
        """Amounts are signed text, such as "-0.59". Returns the row's transaction_info."""
        info = {
            "transaction_id": f"{len(self.rows) + 1:015}PP",
            "transaction_event_code": code,
            "transaction_initiation_date": _written(at),
            "transaction_updated_date": _written(at),
            "transaction_amount": {"currency_code": currency, "value": value},
            "transaction_status": "S",
            "invoice_id": invoice_id,
        }
        if fee:
            info["fee_amount"] = {"currency_code": currency, "value": fee}
        info |= fields
        self.rows.append((at, info))
        return info

    def is_page(self, seen):
        """Not the probe for one row that asks whether the day is ready."""
        return seen.path == "/v1/reporting/transactions" and seen.query.get("page_size") != "1"

    def answer(self, seen):
        if (seen.method, seen.path) == ("POST", "/v1/oauth2/token"):
            return self._token(seen)
        if seen.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return Answer({"error": "invalid_token"}, 401)
        start, end = (datetime.fromisoformat(seen.query[name]) for name in ("start_date", "end_date"))
        if start > self.refreshed:
            message = "Data for the given start date is not available."
            return Answer({"name": "INVALID_REQUEST", "message": message}, 404)
        last = min(end, self.refreshed)
        rows = [info for at, info in sorted(self.rows, key=lambda row: row[0]) if start <= at <= last]
        if len(rows) > self.max_rows:
            return Answer({"name": "RESULTSET_TOO_LARGE", "message": "Result set size is too large."}, 400)
        page, size = (
            int(seen.query.get("page", 1)),
            min(int(seen.query.get("page_size", 100)), self.page_rows),
        )
        details = [{"transaction_info": info} for info in rows[(page - 1) * size : page * size]]
        counts = {"page": page, "total_items": len(rows), "total_pages": -(-len(rows) // size)}
        state = {"account_number": ACCOUNT, "last_refreshed_datetime": _written(self.refreshed)}
        return Answer({"transaction_details": details, **counts, **state})

    def _token(self, seen):
        basic = f"Basic {b64encode(f'{CLIENT_ID}:{SECRET}'.encode()).decode()}"
        if (said := seen.headers["Authorization"]) != basic or seen.form != {
            "grant_type": "client_credentials"
        }:
            return Answer({"error": "invalid_client", "error_description": f"Not known: {said}"}, 401)
        self.tokens.add(token := f"A21{token_hex(16)}")
        return Answer({"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds})


def _written(at):
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S%z}"
