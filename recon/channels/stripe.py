"""Stripe's balance transactions, newest first."""

from typing import Any

from requests import Request

from recon.channels import documents
from recon.channels.contract import Caller, Page
from recon.channels.http import Http, Reply
from recon.model.api import StripeApi
from recon.model.errors import RefusedError
from recon.model.window import Window

NAME = "Stripe"
VERSION = "2026-12-16.endive"
PAGE_ROWS = 100
# A refund, dispute or transfer has no order number of its own, and a charge may have it only on its intent.
_LINKS = ("charge", "payment_intent", "source_transaction")
# Whatever else is kept could change, and so reissue the day, or could be a customer's data or a secret.
_ROW_FIELDS = (
    "id",
    "object",
    "type",
    "reporting_category",
    "created",
    "amount",
    "fee",
    "net",
    "currency",
    "exchange_rate",
)
_SOURCE_FIELDS = ("id", "object", "amount", "amount_captured", "currency")


class Client:
    def __init__(self, settings: StripeApi, caller: Caller, http: Http) -> None:
        self._settings, self._http = settings, http
        key = http.credential(caller.token_env or settings.key_env)
        self._headers = {"Authorization": f"Bearer {key}", "Stripe-Version": VERSION}
        if caller.sub_account:
            self._headers["Stripe-Account"] = caller.sub_account

    def check_ready(self, window: Window) -> None:
        """Stripe gives no sign of it. Late rows are found by reading the day again."""

    def page(self, window: Window, cursor: str | None) -> Page:
        seconds = range(int(window.start.timestamp()), int(window.end.timestamp()))
        query = {
            "created[gte]": seconds.start,
            "created[lt]": seconds.stop,
            "limit": PAGE_ROWS,
            "starting_after": cursor,
            "expand[]": ["data.source", *(f"data.source.{link}" for link in _LINKS)],
        }
        url = f"{self._settings.base_url}/v1/balance_transactions"
        request = Request("GET", url, self._headers, params=query)
        return self._http.call(lambda: request, lambda reply: self._page(reply, seconds))

    def records(self, body: bytes) -> list[tuple[str, dict[str, Any]]]:
        return [(row["id"], row) for row in documents.parse(body)["data"]]

    def _page(self, reply: Reply, seconds: range) -> Page:
        if reply.status != 200:
            raise self._http.refusal(reply, "error.code", "error.message")
        document = reply.json()
        rows, has_more = documents.find(document, "data"), documents.find(document, "has_more")
        if not isinstance(rows, list) or not isinstance(has_more, bool) or (has_more and not rows):
            raise RefusedError(f"{NAME}'s reply is not a list with data and has_more")
        for row in rows:
            if not isinstance(documents.find(row, "id"), str):
                raise RefusedError(f"{NAME} sent a balance transaction without an id")
            if (documents.count(row.get("created")) or 0) not in seconds:
                raise RefusedError(f"{NAME} sent {self._http.quote(row['id'])}, which is not of this day")
        stored = {"object": "list", "data": [self._row(row) for row in rows], "has_more": has_more}
        return Page(documents.dump(stored).encode(), rows[-1]["id"] if has_more else None)

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        kept = {name: row[name] for name in _ROW_FIELDS if name in row}
        return kept | {"source": self._source(row.get("source"), _SOURCE_FIELDS)}

    def _source(self, source: Any, fields: tuple[str, ...]) -> Any:
        if not isinstance(source, dict):
            return source
        kept = {name: source[name] for name in fields if name in source}
        keys = (self._settings.order_key, self._settings.refund_key)
        metadata = source.get("metadata") or {}
        kept["metadata"] = {key: metadata[key] for key in keys if key in metadata}
        return kept | {
            name: self._source(source[name], ("id", "object")) for name in _LINKS if name in source
        }
