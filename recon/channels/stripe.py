"""Stripe's balance transactions, newest first, and the query and refund of a payment."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from requests import Request

from recon.channels import documents
from recon.channels.contract import Caller, Page
from recon.channels.http import Http, Reply
from recon.channels.payments import Outcome, Payment, Refund
from recon.formats.stripe_rows import decimals
from recon.model.api import StripeApi
from recon.model.errors import NotArrivedError, RefusedError
from recon.model.money import known_currency, to_major, to_minor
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
_PAYOUT_TYPES = ("payout", "payout_failure", "payout_cancel")
_PAYMENT_ID = re.compile(r"(?P<charge>(?:ch|py)_\w+)|(?P<payment_intent>pi_\w+)", re.ASCII)
_ERROR = ("error.code", "error.message")
_PASSING = ("idempotency_key_in_use", "lock_timeout", "rate_limit")


class Client:
    def __init__(self, settings: StripeApi, caller: Caller, http: Http) -> None:
        self._settings, self._http = settings, http
        self._lists_payouts = caller.lists_payouts
        key = http.credential(caller.token_env or settings.key_env)
        self._headers = {"Authorization": f"Bearer {key}", "Stripe-Version": VERSION}
        if caller.sub_account:
            self._headers["Stripe-Account"] = caller.sub_account

    def check_ready(self, window: Window) -> None:
        """Stripe gives no sign of it. Late rows are found by reading the day again."""

    def page(self, window: Window, cursor: str | None) -> Page:
        if self._lists_payouts:
            return self._payout_page(window, cursor)
        rows, after = self._transactions({"starting_after": cursor}, window)
        return _page([self._row(row) for row in rows], after)

    def records(self, body: bytes) -> list[tuple[str, dict[str, Any]]]:
        return [(row["id"], row) for row in documents.parse(body)["data"]]

    def payment(self, order_id: str | None, channel_txn_id: str | None) -> Payment:
        """Stripe's search by metadata lags, so an order number alone proves nothing."""
        if not (kind := _kind_of(channel_txn_id)):
            return Payment(None)
        expansion = {} if kind == "charge" else {"expand[]": "latest_charge"}
        found = self._look_up(f"{kind}s/{channel_txn_id}", expansion)
        if found is None:
            return Payment(False)
        if found.get("id") != channel_txn_id:
            raise RefusedError(f"{NAME} answered about another payment")
        charge = found if kind == "charge" else documents.find(found, "latest_charge")
        if charge is None:
            return Payment(False)
        try:
            return self._payment(charge)
        except (KeyError, TypeError, ValueError, ArithmeticError):
            raise RefusedError(f"{NAME}'s charge lacks a status, a known currency or whole amounts") from None

    def refund(self, refund: Refund) -> Outcome:
        if not (kind := _kind_of(refund.channel_txn_id)):
            return Outcome("refused", detail=f"{NAME} refunds only a charge or a payment intent")
        if (amount := self._on_the_wire(refund)) != int(amount):
            return Outcome(
                "refused", detail=f"{NAME} has fewer decimals for {refund.currency} than the amount"
            )
        # Stripe forgets a key after 24 hours, and would then refund again.
        if earlier := self.find_refund(refund):
            return earlier
        form = {
            kind: refund.channel_txn_id,
            "amount": int(amount),
            f"metadata[{self._settings.order_key}]": refund.order_id,
            f"metadata[{self._settings.refund_key}]": refund.key,
        }
        headers = self._headers | {"Idempotency-Key": refund.key}
        request = Request("POST", f"{self._settings.base_url}/v1/refunds", headers, data=form)
        return self._http.once(request, lambda reply: self._refunded(reply, refund))

    def find_refund(self, refund: Refund) -> Outcome | None:
        outcomes = [self._outcome(row, refund) for row in self._refunds(refund) if self._has_key(row, refund)]
        return min(outcomes, key=lambda outcome: outcome.state == "refused", default=None)

    def _payment(self, charge: dict[str, Any]) -> Payment:
        if charge["status"] not in ("succeeded", "failed"):
            return Payment(None)
        if charge["status"] == "failed" or not charge["captured"]:
            return Payment(False)
        currency = known_currency(str(charge["currency"]))
        amount, refunded = (
            to_minor(Decimal(charge[name]).scaleb(-decimals(self._settings, currency)), currency)
            for name in ("amount_captured", "amount_refunded")
        )
        return Payment(True, amount, currency, None if charge["disputed"] else refunded)

    def _on_the_wire(self, refund: Refund) -> Decimal:
        return to_major(refund.amount, refund.currency).scaleb(decimals(self._settings, refund.currency))

    def _refunds(self, refund: Refund) -> Iterator[dict[str, Any]]:
        if not (kind := _kind_of(refund.channel_txn_id)):
            return
        cursors: list[str | None] = [None]
        while True:
            query = {kind: refund.channel_txn_id, "limit": PAGE_ROWS, "starting_after": cursors[-1]}
            document = self._look_up("refunds", query)
            if document is None and len(cursors) == 1:
                return
            rows, has_more = _listed(document, "refund")
            yield from rows
            if not has_more:
                return
            if rows[-1]["id"] in cursors:
                raise RefusedError(f"{NAME} sent the same page of refunds twice")
            cursors.append(rows[-1]["id"])

    def _has_key(self, row: Any, refund: Refund) -> bool:
        metadata = documents.find(row, "metadata")
        return isinstance(metadata, dict) and metadata.get(self._settings.refund_key) == refund.key

    def _refunded(self, reply: Reply, refund: Refund) -> Outcome:
        if reply.status == 200:
            return self._outcome(reply.json(), refund)
        is_final = (
            (reply.status in (400, 402) or _is_missing(reply))
            and reply.text_at("error.type") in ("invalid_request_error", "card_error")
            and reply.text_at("error.code") not in _PASSING
            and reply.headers.get("Stripe-Should-Retry") != "true"
        )
        if not is_final:
            raise self._http.failure(reply, *_ERROR)
        return Outcome("refused", detail=self._http.words(reply, *_ERROR))

    def _outcome(self, row: Any, refund: Refund) -> Outcome:
        if not self._has_key(row, refund) or documents.count(row.get("amount")) != self._on_the_wire(refund):
            raise RefusedError(f"{NAME} has another refund or amount under the key {refund.key}")
        reference, status = documents.text(row.get("id")), self._http.quote(str(row.get("status")))
        match status:
            case "succeeded":
                return Outcome("done", reference)
            case "pending" | "requires_action":
                return Outcome("accepted", reference, status)
            case "failed" | "canceled":
                return Outcome("refused", reference, status)
        raise RefusedError(f"{NAME} has the refund as {status!r}; look it up in the dashboard")

    def _look_up(self, path: str, query: dict[str, Any]) -> dict[str, Any] | None:
        request = Request("GET", f"{self._settings.base_url}/v1/{path}", self._headers, params=query)
        return self._http.call(lambda: request, lambda r: None if _is_missing(r) else self._document(r))

    def _document(self, reply: Reply) -> dict[str, Any]:
        if reply.status != 200:
            raise self._http.refusal(reply, *_ERROR)
        # What is no object has none of the fields that its reader demands.
        return document if isinstance(document := reply.json(), dict) else {}

    def _transactions(
        self, filters: dict[str, Any], window: Window | None = None
    ) -> tuple[list[dict[str, Any]], str | None]:
        """One page, and the id after which the next begins."""
        expansions = ["data.source", *(f"data.source.{link}" for link in _LINKS)]
        query = filters | {"limit": PAGE_ROWS, "expand[]": expansions}
        seconds = range(int(window.start.timestamp()), int(window.end.timestamp())) if window else None
        if seconds:
            query |= {"created[gte]": seconds.start, "created[lt]": seconds.stop}
        url = f"{self._settings.base_url}/v1/balance_transactions"
        request = Request("GET", url, self._headers, params=query)
        rows, has_more = self._http.call(
            lambda: request, lambda reply: _listed(self._document(reply), "balance transaction")
        )
        for row in rows:
            if seconds and (documents.count(row.get("created")) or 0) not in seconds:
                raise RefusedError(f"{NAME} sent {self._http.quote(row['id'])}, which is not of this day")
        return rows, rows[-1]["id"] if has_more else None

    def _payout_page(self, window: Window, cursor: str | None) -> Page:
        """The cursor holds the filters of each list that is still to be read."""
        filters, *waiting = json.loads(cursor) if cursor else [{"type": name} for name in _PAYOUT_TYPES]
        payout_id = filters.get("payout")
        rows, after = self._transactions(filters, None if payout_id else window)
        if after:
            waiting.insert(0, filters | {"starting_after": after})
        if payout_id:
            kept = [self._paid_out(row, payout_id) for row in rows if _source_id(row) != payout_id]
        else:
            kept = [self._row(row) | {"automatic_payout_id": _source_id(row)} for row in rows]
        if filters.get("type") == "payout":
            waiting[:0] = [{"payout": _source_id(row)} for row in rows if self._has_rows(row)]
        return _page(kept, json.dumps(waiting) if waiting else None)

    def _has_rows(self, row: dict[str, Any]) -> bool:
        payout, name = row.get("source"), self._http.quote(_source_id(row) or row["id"])
        is_automatic = documents.find(payout, "automatic")
        if not isinstance(is_automatic, bool) or not _source_id(row):
            raise RefusedError(f"{NAME} does not say whether {name} is automatic; let the key read payouts")
        if is_automatic and documents.find(payout, "reconciliation_status") != "completed":
            raise NotArrivedError(f"{NAME} has not yet listed the rows of the payout {name}")
        return is_automatic

    def _paid_out(self, row: dict[str, Any], payout_id: str) -> dict[str, Any]:
        kept = self._row(row) | {"automatic_payout_id": payout_id}
        if row.get("type") not in _PAYOUT_TYPES:
            return kept
        # Another payout, or its return, is a payout on its own day. Here it only changes this one's sum.
        carried = {"id": f"{row['id']}:{payout_id}", "reporting_category": "other_adjustment", "source": None}
        return kept | carried

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        kept = {name: row[name] for name in _ROW_FIELDS if name in row}
        return kept | {"source": self._source(row.get("source"), _SOURCE_FIELDS)}

    def _source(self, source: Any, fields: tuple[str, ...]) -> Any:
        if not isinstance(source, dict):
            return source
        kept = {name: source[name] for name in fields if name in source}
        if method := documents.text(documents.find(source, "payment_method_details.type")):
            kept["payment_method_details"] = {"type": method}
        keys = (self._settings.order_key, self._settings.refund_key)
        metadata = source.get("metadata") or {}
        kept["metadata"] = {key: metadata[key] for key in keys if key in metadata}
        return kept | {
            name: self._source(source[name], ("id", "object")) for name in _LINKS if name in source
        }


def _page(rows: list[dict[str, Any]], next_cursor: str | None) -> Page:
    stored = {"object": "list", "data": rows, "has_more": next_cursor is not None}
    return Page(documents.dump(stored).encode(), next_cursor)


def _source_id(row: dict[str, Any]) -> str | None:
    source = row.get("source")
    return documents.text(source.get("id") if isinstance(source, dict) else source)


def _kind_of(payment_id: str | None) -> str | None:
    found = _PAYMENT_ID.fullmatch(payment_id or "")
    return found.lastgroup if found else None


def _is_missing(reply: Reply) -> bool:
    return reply.status in (400, 404) and reply.text_at("error.code") == "resource_missing"


def _listed(document: Any, noun: str) -> tuple[list[dict[str, Any]], bool]:
    rows, has_more = documents.find(document, "data"), documents.find(document, "has_more")
    if not isinstance(rows, list) or not isinstance(has_more, bool) or (has_more and not rows):
        raise RefusedError(f"{NAME}'s reply is not a list with data and has_more")
    if not all(isinstance(documents.find(row, "id"), str) for row in rows):
        raise RefusedError(f"{NAME} sent a {noun} without an id")
    return rows, has_more
