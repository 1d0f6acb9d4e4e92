"""PayPal's Transaction Search, in pieces of a day that are small enough for it."""

from datetime import UTC, datetime
from time import monotonic
from typing import Any, NamedTuple

from requests import Request

from recon.channels import documents
from recon.channels.contract import Caller, Page
from recon.channels.http import Http, Reply, TryAgainError
from recon.model.api import PaypalApi
from recon.model.errors import NotArrivedError, RefusedError, UsageError
from recon.model.window import Window

NAME = "PayPal"
PAGE_ROWS = 500
MAX_SEARCH_ROWS = 10_000
_TOKEN_MARGIN_SECONDS = 60
# An id is shared by the rows of one payment, such as its hold and its release.
_KEY_PATHS = (
    "transaction_id",
    "transaction_event_code",
    "transaction_initiation_date",
    "transaction_status",
    "transaction_amount.currency_code",
    "transaction_amount.value",
)


class Place(NamedTuple):
    """A page of the piece from `start` up to, and not including, `end`, in Unix seconds."""

    start: int
    end: int
    page: int = 1
    left_out: int = 0
    """Rows on the earlier pages that PayPal counts, and that belong to the next piece."""


class Client:
    def __init__(self, settings: PaypalApi, caller: Caller, http: Http) -> None:
        if caller.sub_account or caller.token_env:
            raise UsageError(f"{NAME} cannot be searched for a sub-merchant; give each its own scope and app")
        self._settings, self._account, self._http = settings, caller.account, http
        self._secret = http.credential(settings.secret_env)
        self._token, self._token_expiry = "", 0.0

    def check_ready(self, window: Window) -> None:
        end = int(window.end.timestamp())
        self._search(window, Place(end - 1, end), rows=1)

    def page(self, window: Window, cursor: str | None) -> Page:
        start, end = int(window.start.timestamp()), int(window.end.timestamp())
        place = Place(*map(int, cursor.split(":"))) if cursor else Place(start, end)
        while (document := self._search(window, place, PAGE_ROWS)) is None:
            if place.end - place.start == 1:
                raise RefusedError(
                    f"{NAME} has too many rows to list in the second at {_written(place.start)}"
                )
            place = Place(place.start, (place.start + place.end) // 2)
        listed = document["transaction_details"]
        rows = [{"transaction_info": row["transaction_info"]} for row in listed if _belongs(row, place)]
        left_out = place.left_out + len(listed) - len(rows)
        following: Place | None
        if place.page < document["total_pages"]:
            following, total = place._replace(page=place.page + 1, left_out=left_out), None
        else:
            # Only now is it known how many of PayPal's total are this piece's.
            following = Place(place.end, min(end, 2 * place.end - place.start)) if place.end < end else None
            total = document["total_items"] - left_out
        return Page(
            documents.dump({"transaction_details": rows}).encode(),
            ":".join(map(str, following)) if following else None,
            total,
            part=f"{_written(place.start)}/{_written(place.end)}",
        )

    def records(self, body: bytes) -> list[tuple[str, dict[str, Any]]]:
        return [(_key(row["transaction_info"]), row) for row in documents.parse(body)["transaction_details"]]

    def _search(self, window: Window, place: Place, rows: int) -> dict[str, Any] | None:
        """None if the piece has too many rows."""
        # `end_date` is inclusive, but asking for a second less could lose rows within that second.
        query = {
            "start_date": _written(place.start),
            "end_date": _written(place.end),
            "fields": "transaction_info",
            "balance_affecting_records_only": "Y",
            "page_size": rows,
            "page": place.page,
        }
        url = f"{self._settings.base_url}/v1/reporting/transactions"
        return self._http.call(
            lambda: Request("GET", url, {"Authorization": f"Bearer {self._fresh_token()}"}, params=query),
            lambda reply: self._found(reply, window, place),
        )

    def _found(self, reply: Reply, window: Window, place: Place) -> dict[str, Any] | None:
        if reply.status == 401:
            self._token_expiry = 0
            raise TryAgainError("it does not accept its own access token", RefusedError, wait_seconds=0)
        if reply.status != 200:
            if b"RESULTSET_TOO_LARGE" in reply.body:
                return None
            if b"start date is not available" in reply.body:
                raise NotArrivedError(f"{NAME} says that data for {window.business_date} is not available")
            raise self._http.refusal(reply, "name", "message")
        document: dict[str, Any] = reply.json()
        refreshed = documents.instant(documents.find(document, "last_refreshed_datetime"))
        if refreshed and refreshed < window.end:
            raise NotArrivedError(f"{NAME} has rows only up to {refreshed.isoformat()}")
        shape = {"transaction_details": list, "page": int, "total_items": int, "total_pages": int}
        if not refreshed or not all(isinstance(document.get(name), kind) for name, kind in shape.items()):
            raise RefusedError(f"{NAME}'s reply lacks one of last_refreshed_datetime, {', '.join(shape)}")
        if self._account and (stated := str(document.get("account_number") or "")) not in ("", self._account):
            raise RefusedError(f"{NAME} answered for account {self._http.quote(stated)}, not {self._account}")
        if document["page"] != place.page and (document["total_items"] or place.page > 1):
            raise TryAgainError(f"it sent page {document['page']} for page {place.page}")
        # A count at the cap may be a cut one.
        return document if document["total_items"] < MAX_SEARCH_ROWS else None

    def _fresh_token(self) -> str:
        if monotonic() >= self._token_expiry:
            request = Request(
                "POST",
                f"{self._settings.base_url}/v1/oauth2/token",
                data={"grant_type": "client_credentials"},
                auth=(self._settings.client_id, self._secret),
            )
            self._http.hide(request.prepare().headers["Authorization"].removeprefix("Basic "))
            self._http.call(lambda: request, self._keep_token)
        return self._token

    def _keep_token(self, reply: Reply) -> None:
        if reply.status != 200:
            raise self._http.refusal(reply, "error", "error_description")
        token = documents.text(documents.find(reply.json(), "access_token"))
        if not token or not token.isascii() or not token.isprintable():
            raise RefusedError(f"{NAME}'s reply lacks an access_token")
        self._token = self._http.hide(token)
        lifetime_seconds = documents.count(reply.text_at("expires_in")) or 0
        self._token_expiry = monotonic() + lifetime_seconds - _TOKEN_MARGIN_SECONDS


def _belongs(row: Any, place: Place) -> bool:
    """By the time that PayPal found the row under. The piece's end is the next one's start."""
    for name in ("transaction_initiation_date", "transaction_updated_date"):
        instant = documents.instant(documents.find(row, f"transaction_info.{name}"))
        if instant and place.start <= instant.timestamp() < place.end + 1:
            return instant.timestamp() < place.end
    raise RefusedError(f"{NAME} sent a row that is not from {_written(place.start)} to {_written(place.end)}")


def _key(info: dict[str, Any]) -> str:
    return documents.dump([documents.text(documents.find(info, path)) for path in _KEY_PATHS])


def _written(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
