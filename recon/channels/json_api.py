"""Any paged JSON API, as `recon.toml` describes it."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from requests import Request

from recon.channels import documents
from recon.channels.contract import Caller, Page
from recon.channels.documents import MISSING, find
from recon.channels.http import Http, Reply
from recon.channels.placeholders import Placeholders
from recon.model.api import JsonApi
from recon.model.digest import digest
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.window import Window

NAME = "The API"
_SECRET_FIELD = re.compile(r".*(secret|password|signature|(api|access|auth|refresh)[-_]?(key|token))", re.I)
_SHORTEST_KEY = 12
"""A shorter one could be part of an id or an amount by chance, and those must stay as they are."""
_ERROR_PATHS = ("message", "msg", "description", "error", "error.message")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Place(NamedTuple):
    at: str | int | None
    """The API's cursor, or a page's number."""
    listed: int = 0
    """Rows on the earlier pages."""
    left_out: int = 0
    """Those of them that are of other days."""
    emptied: Sequence[str] = ()
    """Digests of the pages that had only such rows."""


class Client:
    def __init__(self, settings: JsonApi, caller: Caller, http: Http) -> None:
        self._settings, self._caller, self._http = settings, caller, http
        self._identity = {"account": caller.account, "sub_account": caller.sub_account}
        for name, value in self._identity.items():
            if name in settings.placeholders and not value:
                raise UsageError(f"the API's request has {{{name}}}, but the scope has no {name}")
        if caller.sub_account and "sub_account" not in settings.placeholders and not caller.token_env:
            raise UsageError(
                "the API's request must name the sub-merchant, with {sub_account} or a token_env"
            )
        self._auth = {}
        if variable := caller.token_env or settings.key_env:
            usual = "Bearer" if settings.auth_header.lower() == "authorization" else ""
            scheme = usual if settings.auth_scheme is None else settings.auth_scheme
            self._auth[settings.auth_header] = f"{scheme} {http.credential(variable)}".strip()
        self._is_numbered = "page" in settings.placeholders

    def check_ready(self, window: Window) -> None:
        if self._caller.clock() < (due := window.end + timedelta(seconds=self._settings.delay_seconds)):
            raise NotArrivedError(f"the API has all of {window.business_date} from {due:%Y-%m-%d %H:%M} UTC")

    def page(self, window: Window, cursor: str | None) -> Page:
        first = self._settings.first_page if self._is_numbered else self._settings.first_cursor
        place = Place(*documents.parse(cursor.encode())) if cursor else Place(first)
        request = self._request(
            Placeholders(window, {**self._identity, "cursor": place.at, "page": place.at})
        )
        document = self._http.call(lambda: request, self._accepted)
        total = self._total(document)
        rows = self._rows(document, total)
        is_counted = total is not None and place.listed + len(rows) >= total
        following = self._following(document, rows, place.at, is_counted)
        kept = [row for row in rows if self._belongs(row, window)]
        place = self._after(place, rows, kept)._replace(at=following)
        rows[:] = kept
        body = documents.dump(self._without_secrets(document)).encode()
        self.records(body)  # A page that cannot be read back must not be stored.
        if following is None:
            return Page(body, None, None if total is None else total - place.left_out)
        # How many of the total are of other days is known only at the end.
        return Page(body, documents.dump(place), None if self._settings.time else total)

    def records(self, body: bytes) -> list[tuple[str, dict[str, Any]]]:
        return [(self._key(row), row) for row in find(documents.parse(body), self._settings.records) or []]

    def _request(self, placeholders: Placeholders) -> Request:
        settings = self._settings
        headers = {name: str(value) for name, value in placeholders.in_table(settings.headers).items()}
        return Request(
            "GET" if settings.body is None else "POST",
            placeholders.in_url(settings.address),
            {"Accept": "application/json"} | headers | self._auth,
            params=placeholders.in_table(settings.params),
            json=None if settings.body is None else placeholders.in_table(settings.body),
        )

    def _accepted(self, reply: Reply) -> Any:
        if reply.status != 200:
            raise self._http.refusal(reply, *_ERROR_PATHS)
        document = reply.json()
        for path, wanted in self._settings.success.items():
            if (found := documents.text(find(document, path))) != documents.text(wanted):
                beside = (reply.text_at(f"{path.rpartition('.')[0]}.{name}") for name in _ERROR_PATHS)
                words = self._http.quote(" ".join([found or "absent", *beside]))
                raise RefusedError(f"the API reports a failure: {path} is {words}")
        return document

    def _total(self, document: Any) -> int | None:
        if not (path := self._settings.total):
            return None
        if (total := documents.count(find(document, path))) is None:
            raise _lacking("a count", "total", path)
        return total

    def _has_more(self, document: Any) -> bool | None:
        if not (path := self._settings.has_more):
            return None
        if (has_more := _TRUTHS.get(documents.text(find(document, path)) or "")) is None:
            raise _lacking("true or false", "has_more", path)
        return has_more

    def _rows(self, document: Any, total: int | None) -> list[Any]:
        rows = find(document, self._settings.records)
        # Some servers write an empty list as null. The reply must then say in another way that it is one.
        if rows is None and (total == 0 or self._has_more(document) is False):
            return []
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise _lacking("a list of records", "records", self._settings.records)
        return rows

    def _following(self, document: Any, rows: list[Any], at: Any, is_counted: bool) -> Any:
        """A short page proves nothing, as servers cap the size that is asked for."""
        settings, has_more = self._settings, self._has_more(document)
        if has_more is False or (has_more is None and is_counted):
            return None
        following: Any = None
        if self._is_numbered:
            following = at + 1 if rows or has_more else None
        elif settings.record_cursor and rows:
            if not documents.text(following := find(rows[-1], settings.record_cursor)):
                raise _lacking("a cursor on its last record", "record_cursor", settings.record_cursor)
        elif settings.cursor:
            following = self._stated_cursor(document, settings.cursor)
            if not rows and following == at:
                following = None
        if has_more and following is None:
            raise RefusedError("the API says that it has more rows, but gives no way to ask for them")
        return following

    def _stated_cursor(self, document: Any, path: str) -> Any:
        cursor = find(document, path)
        if cursor in (None, "") or (cursor is MISSING and self._settings.last_page_omits_cursor):
            return None
        # A misspelt path would otherwise end every day at its first page.
        if documents.text(cursor) is None:
            raise _lacking("a cursor", "cursor", path)
        return cursor

    def _belongs(self, row: Any, window: Window) -> bool:
        if not (path := self._settings.time):
            return True
        if (instant := documents.instant(find(row, path), window.timezone)) is None:
            raise _lacking("a Unix or ISO time on each record", "time", path)
        is_inside = window.start <= instant < window.end
        # The API's {date} may be cut otherwise than the scope's, and no other day would fetch such a row.
        if not is_inside and "start" not in self._settings.placeholders:
            found = instant.astimezone(ZoneInfo(window.timezone))
            raise RefusedError(
                f"the API was asked for {window.business_date}, and sent a record of {found};"
                " check the name and form of the request's date, and the scope's timezone"
            )
        return is_inside

    def _after(self, place: Place, rows: list[Any], kept: list[Any]) -> Place:
        """Capture knows a repeated page by its records, so one that keeps none is watched for here."""
        emptied = place.emptied
        if rows and not kept:
            if (mark := digest([self._key(row) for row in rows])) in emptied:
                raise UnreachableError("the API sent a page that it has sent before")
            emptied = [*emptied, mark]
        return Place(place.at, place.listed + len(rows), place.left_out + len(rows) - len(kept), emptied)

    def _key(self, row: Any) -> str:
        parts = [documents.text(find(row, path)) for path in self._settings.key]
        if not any(parts):
            raise _lacking("a key on each record", "key", ", ".join(self._settings.key))
        return documents.dump(parts)

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: self._without_secrets(v) for k, v in value.items() if not _SECRET_FIELD.fullmatch(k)}
        if isinstance(value, list):
            return [self._without_secrets(item) for item in value]
        return self._http.scrub(value, _SHORTEST_KEY) if isinstance(value, str) else value


def _lacking(what: str, setting: str, path: str) -> RefusedError:
    return RefusedError(f'the API\'s reply does not have {what} where {setting} = "{path}" says')
