"""Fill in the `{placeholders}` of a JSON source's request."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from recon.channels.documents import map_texts
from recon.model.api import PLACEHOLDER
from recon.model.window import Window


class Placeholders:
    def __init__(self, window: Window, others: Mapping[str, str | int | None]) -> None:
        self._window, self._others = window, others

    def in_url(self, url: str) -> str:
        return PLACEHOLDER.sub(lambda found: quote(self._text(found), safe=""), url)

    def in_table(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """A placeholder alone keeps its type, and leaves its key out while it has no value."""
        filled = map_texts(dict(table), self._filled)
        return {name: value for name, value in filled.items() if value is not None}

    def _filled(self, text: str) -> str | int | None:
        alone = PLACEHOLDER.fullmatch(text)
        return self._value(alone) if alone else PLACEHOLDER.sub(self._text, text)

    def _text(self, found: re.Match[str]) -> str:
        value = self._value(found)
        return "" if value is None else str(value)

    def _value(self, found: re.Match[str]) -> str | int | None:
        name, form = found.groups()
        if name in self._others:
            return self._others[name]
        if name == "date" and not form:
            return str(self._window.business_date)
        return _written(self._instant(name).astimezone(ZoneInfo(self._window.timezone)), form)

    def _instant(self, name: str) -> datetime:
        if name == "last":
            return self._window.end - timedelta(milliseconds=1)
        return self._window.end if name == "end" else self._window.start


def _written(instant: datetime, form: str | None) -> str | int:
    if form == "unix":
        return int(instant.timestamp())
    if form == "unix_ms":
        return round(instant.timestamp() * 1000)
    return instant.strftime(form) if form else instant.isoformat(timespec="seconds")
