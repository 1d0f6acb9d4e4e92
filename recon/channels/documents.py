"""JSON that never passes through a float, and the values at its dotted paths."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

MAX_DEPTH = 64
MISSING: Any = object()
_EXACT_DIGITS = 15
"""What survives a reader that holds numbers as doubles."""


def parse(body: bytes) -> Any:
    """Decimals and long integers become text, as they were written."""
    document = json.loads(body, parse_float=str, parse_int=_integer, parse_constant=str)
    level = [document]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _children(parent)]
    if level:
        raise ValueError("nested too deeply")
    return document


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= _EXACT_DIGITS else digits


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def dump(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"))


def find(document: Any, path: str) -> Any:
    """The value, or MISSING. The empty path is the document itself."""
    for name in filter(None, path.split(".")):
        if not isinstance(document, dict) or name not in document:
            return MISSING
        document = document[name]
    return document


def map_texts(document: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(document, dict):
        return {name: map_texts(value, change) for name, value in document.items()}
    if isinstance(document, list):
        return [map_texts(value, change) for value in document]
    return change(document) if isinstance(document, str) else document


def text(value: Any) -> str | None:
    """None for all but a text, a number and a boolean."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else None


def count(value: Any) -> int | None:
    digits = text(value) or ""
    return int(digits) if digits.isdecimal() and len(digits) <= _EXACT_DIGITS else None


def instant(value: Any, timezone: str = "UTC") -> datetime | None:
    """From Unix seconds or milliseconds, or from ISO 8601, which is in `timezone` unless it has an offset."""
    written = text(value) or ""
    with suppress(ValueError, OverflowError):
        if len(written) in (10, 13) and written.isdecimal():
            return datetime.fromtimestamp(int(written[:10]), UTC)
        parsed = datetime.fromisoformat(written)
        return parsed if parsed.tzinfo else parsed.replace(tzinfo=ZoneInfo(timezone))
    return None
