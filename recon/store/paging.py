"""Pages of a query, each beginning after the last one's keys. Rows that come or go shift nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Row, Select, literal, tuple_

from recon.model.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None
    """The cursor of the next page, if there may be one."""


def page(
    connection: Connection,
    query: Select[Any],
    keys: Sequence[ColumnElement[Any]],
    cursor: str | None,
    limit: int | None,
    *,
    descending: bool = False,
) -> Page[Row[Any]]:
    """The keys are never null, and together name one row."""
    if cursor:
        values = decode(cursor, *(getattr(key.type, "impl", key.type).python_type for key in keys))
        last = tuple_(*(literal(value, key.type) for key, value in zip(keys, values, strict=True)))
        query = query.where(tuple_(*keys) < last if descending else tuple_(*keys) > last)
    query = query.add_columns(*(key.label(None) for key in keys))
    ordered = query.order_by(*(key.desc() if descending else key for key in keys))
    rows = list(connection.execute(ordered.limit(limit and limit + 1)))
    has_more = limit and len(rows) > limit
    return Page(rows[:limit], encode(*rows[:limit][-1][-len(keys) :]) if has_more else None)


def encode(*values: object) -> str:
    return urlsafe_b64encode(to_json(values)).decode().rstrip("=")


def decode(cursor: str, *types: type) -> tuple[Any, ...]:
    try:
        values: tuple[Any, ...] = TypeAdapter(tuple[types]).validate_json(urlsafe_b64decode(cursor + "=="))  # type: ignore[valid-type]
        if any(abs(v) >= 1 << 63 if isinstance(v, int) else "\0" in str(v) for v in values):
            raise ValueError
        return tuple(v.astimezone(UTC) if isinstance(v, datetime) else v for v in values)
    except (ValueError, OverflowError):
        raise UsageError("that cursor is not one of this list's; begin again without it") from None
