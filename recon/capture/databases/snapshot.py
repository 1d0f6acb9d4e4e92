"""The three questions that Recon asks of the merchant's database."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO, get_args
from zoneinfo import ZoneInfo

from recon.capture.databases.query import ENDS, STARTS, Query
from recon.capture.databases.session import Column, Holds, Session
from recon.formats.readers.delimited import fold
from recon.model import dialect
from recon.model.errors import RefusedError
from recon.model.source import SqlSource
from recon.model.window import Window

CHUNK_VALUES = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Outside these, MySQL's FROM_UNIXTIME and UNIX_TIMESTAMP give NULL, and the query would find nothing.
_EARLIEST, _LATEST = datetime(1970, 1, 3, tzinfo=UTC), datetime(2038, 1, 1, tzinfo=UTC)
_AMOUNTS = ("amount", "fee", "order_amount")
# Any other value is in no such column. PostgreSQL would fail on it, and MySQL take it for 0.
_FITS: dict[Holds, str] = {
    "integer": r"-?[0-9]{1,65}",
    "decimal": r"-?[0-9]{1,65}(\.[0-9]+)?",
    "uuid": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


class Snapshot:
    def __init__(self, session: Session, source: SqlSource, timezone: str, sub_account: str | None) -> None:
        self._session, self._source, self._zone = session, source, ZoneInfo(timezone)
        self._identity = {} if sub_account is None else {"sub_account": sub_account}
        self._watermark = Query.parse("watermark", source.watermark, session.not_code, self._identity)
        self._query = Query.parse("query", source.query, session.not_code, [*STARTS, *ENDS, *self._identity])
        self._query.require_window()

    def watermark(self) -> datetime | None:
        """The time up to which the database has every record, if it has any."""
        now = datetime.now(UTC)
        select = self._bound(self._watermark, now, now)
        columns, answer = self._session.describe(select), io.BytesIO()
        self._session.copy(f"SELECT * FROM ({select}) AS q LIMIT 2", columns, answer)
        rows = answer.getvalue().decode().splitlines()
        if len(columns) > 1 or len(rows) > 1:
            raise RefusedError("watermark must give one time, as in SELECT max(paid_at) FROM payments")
        return _instant("".join(rows).strip('"'), self._zone)

    def check_query(self, window: Window) -> None:
        """What an export or a lookup would refuse, without waiting for the watermark or a leftover."""
        columns = self._columns(self._bound(self._query, window.start, window.end))
        name = self._source.columns.get("id", "id")
        if fold(name) not in (fold(column.name) for column in columns):
            raise RefusedError(
                f"query gives no column {name}; select the record's id, or name it with columns.id"
            )

    def export(self, window: Window, target: Path) -> None:
        select = self._bound(self._query, window.start, window.end)
        columns = self._columns(select)
        with _table(target, columns) as file:
            self._session.copy(select, columns, file)

    def look_up(self, wanted: Mapping[str, Collection[str]], target: Path) -> None:
        """The rows of any date in which a wanted column has one of its values. A row may come twice."""
        select = self._bound(self._query, _EARLIEST, max(_LATEST, datetime.now(UTC) + timedelta(days=366)))
        columns = self._columns(select)
        by_name = {fold(column.name): column for column in columns}
        with _table(target, columns) as file:
            for name, values in wanted.items():
                if column := by_name.get(fold(name)):
                    for chunk in _chunks(column, values):
                        condition = self._session.among(column, chunk)
                        self._session.copy(f"SELECT * FROM ({select}) AS q WHERE {condition}", columns, file)

    def _bound(self, query: Query, start: datetime, end: datetime) -> str:
        epochs = {"start_epoch": int(start.timestamp()), "end_epoch": int(end.timestamp())}
        values: dict[str, str | int] = {**epochs, **self._identity}
        literals = {name: self._session.literal(value) for name, value in values.items()}
        literals["start"], literals["end"] = self._session.window(query, start, end)
        return query.bind(literals)

    def _columns(self, select: str) -> list[Column]:
        """Refuses the types whose damage would not show once they are text."""
        columns = self._session.describe(select)
        names = [column.name for column in columns]
        mapped = self._source.columns
        meanings = {fold(name): name for name in get_args(dialect.Column) if name not in mapped}
        meanings |= {fold(name): "where" for name in self._source.where}
        meanings |= {fold(name): meaning for meaning, name in mapped.items()}
        for column in columns:
            if names.count(column.name) > 1:
                raise RefusedError(f"query gives two columns named {column.name}; rename one with AS")
            if (meaning := meanings.get(fold(column.name))) and (flaw := _flaw(column.holds, meaning)):
                raise RefusedError(f"the column {column.name} holds {flaw}")
        return columns


def _flaw(holds: Holds, meaning: str) -> str | None:
    if holds == "bytes":
        return "bytes; have the query give the text that the channel knows"
    if meaning in _AMOUNTS:
        return (
            "32-bit floating-point numbers, which lose cents; store decimals" if holds == "float32" else None
        )
    if holds in ("float32", "float64") and meaning != "occurred_at":
        return "floating-point numbers, which damage ids; store text or integers"
    return None


@contextmanager
def _table(target: Path, columns: Sequence[Column]) -> Iterator[BinaryIO]:
    with target.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerow(column.name for column in columns)
    with target.open("ab", buffering=1 << 20) as file:
        yield file


def _chunks(column: Column, values: Collection[str]) -> Iterator[list[str]]:
    fits = re.compile(_FITS.get(column.holds, r"[^\0]+"))
    possible = sorted(filter(fits.fullmatch, set(values)))
    for first in range(0, len(possible), CHUNK_VALUES):
        yield possible[first : first + CHUNK_VALUES]


def _instant(text: str, zone: ZoneInfo) -> datetime | None:
    """In doubt, the earlier reading: the start of a date, and the first of a repeated hour."""
    if text in ("", "0") or text.startswith("0000-00-00"):
        return None
    # The ranges do not overlap, and hold no number such as 20261201093000.
    if epoch := re.fullmatch(r"(1[0-9]{9})((?:[0-9]{3}){0,3})(\.[0-9]+)?", text):
        return _EPOCH + timedelta(microseconds=int(Decimal(text).scaleb(6 - len(epoch[2]))))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise RefusedError(f"watermark gave {text[:80]!r}, which is no time, date or Unix time") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
