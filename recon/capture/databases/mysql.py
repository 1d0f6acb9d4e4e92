"""A snapshot of MySQL or MariaDB.

Many servers lack the time zone tables, so the session runs at a fixed offset: that of the window's start.
"""

import math
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import polars as pl
import pymysql
from pymysql.constants import FIELD_TYPE as TYPE
from pymysql.cursors import SSCursor

from recon.capture.databases.address import Address
from recon.capture.databases.query import Query
from recon.capture.databases.session import CONNECT_SECONDS, Column, Holds
from recon.model.errors import UsageError

BATCH_ROWS = 10_000
_STRINGS = (TYPE.VARCHAR, *range(TYPE.ENUM, TYPE.STRING + 1))
_HOLDS: dict[int, Holds] = {
    **dict.fromkeys((TYPE.TINY, TYPE.SHORT, TYPE.INT24, TYPE.LONG, TYPE.LONGLONG), "integer"),
    **dict.fromkeys(_STRINGS, "text"),
    TYPE.NEWDECIMAL: "decimal",
    TYPE.FLOAT: "float32",
    TYPE.DOUBLE: "float64",
    TYPE.GEOMETRY: "bytes",
}
# Too many connections, shutdown, network, locks, killed, timed out, and the client's own connection errors.
_PASSING_CODES = {
    *(1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1205, 1213, 1412, 1317, 1927, 1969, 3024, 4031),
    *(0, 2002, 2003, 2006, 2013),
}
_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_OPTIONS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "unix-socket")
_TIME_COLUMNS = """
    SELECT lower(column_name), data_type FROM information_schema.columns
    WHERE data_type IN ('timestamp', 'datetime', 'date') AND table_name IN %(words)s
        AND (table_schema = database() OR table_schema IN %(words)s)"""


class Mysql:
    not_code = re.compile(
        r"""(?P<comment> (?: \# | --(?=\s|$) ) [^\n]* | /\* .*? \*/ )
        | ' (?: [^'\\] | \\. )* ' | " (?: [^"\\] | \\. )* " | `[^`]*`""",
        re.VERBOSE | re.DOTALL,
    )

    def __init__(self, address: Address, timezone: str, timeout_seconds: float) -> None:
        self._address, self._zone, self._timeout_seconds = address, ZoneInfo(timezone), timeout_seconds
        self._offset = ""
        self._connection = pymysql.connect(
            **_route(address),
            user=address.user,
            password=address.password.encode(),
            database=address.database or None,
            charset="utf8mb4",
            # No decoders: cells stay the text that the server sent.
            conv=dict(pymysql.converters.encoders.items()),
            connect_timeout=CONNECT_SECONDS,
            read_timeout=CONNECT_SECONDS,
            write_timeout=CONNECT_SECONDS,
            defer_connect=True,
        )

    def begin(self) -> None:
        with self._cursor():
            self._connection.connect()
        # The driver has one timeout for the greeting and for a query, and no public way to change it.
        self._connection._read_timeout = self._timeout_seconds + CONNECT_SECONDS  # type: ignore[attr-defined]
        [(version,)] = self._ask("SELECT version()")
        if "MariaDB" in version:
            self._ask("SET max_statement_time = %s", [self._timeout_seconds])
        else:
            self._ask("SET max_execution_time = %s", [math.ceil(self._timeout_seconds * 1000)])
        self._ask("SET sql_select_limit = %s", [2**64 - 1])  # A server's own would cut the day silently.
        self._ask("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._ask("START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def literal(self, value: object) -> str:
        with self._cursor() as asking:
            return asking.mogrify("%s", [value])

    def window(self, query: Query, start: datetime, end: datetime) -> tuple[str, str]:
        start, end = _on_the_wall(start, self._zone), _on_the_wall(end, self._zone)
        self._offset = start.isoformat()[-len("+08:00") :]
        self._ask("SET time_zone = %s", [self._offset])
        # A DATETIME ends the day at midnight on the wall, but a TIMESTAMP is seen at the session's offset.
        clocks_change = start.utcoffset() != end.utcoffset() and (end - start).days < 2
        if clocks_change and self._ends_on_timestamp(query):
            end = end.astimezone(start.tzinfo)
        return self.literal(start.replace(tzinfo=None)), self.literal(end.replace(tzinfo=None))

    def describe(self, select: str) -> list[Column]:
        no_rows = f"SELECT * FROM ({select}) AS q LIMIT 0"
        with self._cursor() as asking:
            asking.execute(no_rows)
            types = {name: code for name, code, *_ in asking.description}
        asked = ", ".join(f"collation(q.{_quoted(name)})" for name in types)
        [collations] = self._ask(f"SELECT {asked} FROM (SELECT 1) AS one LEFT JOIN ({no_rows}) AS q ON TRUE")
        columns = []
        for (name, code), collation in zip(types.items(), collations, strict=True):
            holds = "bytes" if code in _STRINGS and collation == "binary" else _HOLDS.get(code, "other")
            columns.append(Column(name, holds, code, collation))
        return columns

    def among(self, column: Column, values: Sequence[str]) -> str:
        name, texts = _quoted(column.name), list(map(self.literal, values))
        # Most collations take "a" for "A".
        exactly = f"CAST(CONVERT(rtrim({name}) USING utf8mb4) AS BINARY) IN ({', '.join(texts)})"
        if column.holds in ("integer", "decimal"):
            keys = [self.literal(Decimal(value)) for value in values]
        elif column.holds == "text":
            # One value that the column's character set lacks would fail the whole query.
            own = f"USING {column.collation.partition('_')[0]}) COLLATE {column.collation}"
            keys = [text if text.isascii() else f"CONVERT({text} {own}" for text in texts]
        else:
            return exactly
        return f"{name} IN ({', '.join(keys)}) AND {exactly}"

    def copy(self, select: str, columns: Sequence[Column], target: BinaryIO) -> None:
        schema = {
            column.name: pl.Binary if column.holds == "bytes" or column.type_code == TYPE.BIT else pl.String
            for column in columns
        }
        for rows in self._batches(select):
            cells = pl.DataFrame(rows, schema=schema, orient="row").select(
                self._as_text(pl.nth(place), column) for place, column in enumerate(columns)
            )
            target.write(cells.write_csv(include_header=False).encode())

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()

    def _as_text(self, cell: pl.Expr, column: Column) -> pl.Expr:
        if column.holds == "bytes":
            return cell.bin.encode("hex")
        if column.type_code == TYPE.BIT:
            return cell.bin.encode("hex").str.to_integer(base=16, dtype=pl.UInt64)
        return cell + self._offset if column.type_code == TYPE.TIMESTAMP else cell

    def _ends_on_timestamp(self, query: Query) -> bool:
        """By the column before each `< :end` or, where that is not so plain, all that the query names."""
        words = re.findall(r"[\w$]+", query.text)
        times = self._ask(_TIME_COLUMNS, {"words": words})
        named = {word.lower() for word in words}
        types: set[str] = set()
        for lead in query.before("end"):
            compared = re.search(r"([\w$]+)`?\s*<\s*$", lead)
            plain = {kind for name, kind in times if compared and name == compared[1].lower()}
            types |= plain or {kind for name, kind in times if name in named}
        if "timestamp" in types and len(types) > 1:
            raise UsageError(
                "the clocks change on this day, and it is not plain whether query compares :end with a"
                " TIMESTAMP or a DATETIME; write `column < :end`, or FROM_UNIXTIME(:end_epoch) for the first"
            )
        return "timestamp" in types

    def _batches(self, select: str, values: Any = None) -> Iterator[Sequence[tuple[Any, ...]]]:
        with self._cursor() as asking:
            asking.execute(select, values)
            while rows := asking.fetchmany(BATCH_ROWS):
                yield rows

    def _ask(self, statement: str, values: Any = None) -> list[tuple[Any, ...]]:
        return [row for rows in self._batches(statement, values) for row in rows]

    @contextmanager
    def _cursor(self) -> Iterator[SSCursor]:
        try:
            with self._connection.cursor(SSCursor) as asking:
                yield asking
        except pymysql.Error as error:
            code, cause = error.args[0], str(error.args[-1]) or "the connection is lost"
            may_pass = code in _PASSING_CODES and "CERTIFICATE_VERIFY_FAILED" not in cause
            raise self._address.failure(cause, may_pass=may_pass) from None


def _on_the_wall(moment: datetime, zone: ZoneInfo) -> datetime:
    """At the offset that held until then, so that a midnight which the clocks skip is still midnight."""
    offset = (moment - timedelta(seconds=1)).astimezone(zone).utcoffset()
    return moment.astimezone(timezone(offset or timedelta()))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _route(address: Address) -> dict[str, Any]:
    """An option that went unheeded could leave the connection less safe than its URL says."""
    options = {name.replace("_", "-"): value for name, value in address.options.items()}
    options.pop("charset", None)
    default = (
        "VERIFY_IDENTITY" if "ssl-ca" in options else "REQUIRED" if "ssl-cert" in options else "PREFERRED"
    )
    mode = options.get("ssl-mode", default).upper()
    if options.keys() - _OPTIONS or mode not in _SSL_MODES:
        known = f"{', '.join(_OPTIONS)}, and ssl-mode is one of {', '.join(_SSL_MODES)}"
        raise UsageError(f"the options of the URL in {address.variable} can be {known}")
    try:
        server = urlsplit(f"//{address.server}")
        route = {"host": server.hostname, "port": server.port, "unix_socket": options.get("unix-socket")}
        if mode in ("DISABLED", "PREFERRED"):
            return {**route, "ssl_disabled": mode == "DISABLED"}
        return {**route, "ssl": _tls(mode, options)}
    except (ValueError, OSError) as error:
        raise UsageError(f"the URL in {address.variable} has a wrong port or TLS file ({error})") from None


def _tls(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=options.get("ssl-ca"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL makes itself fail it.
    context.check_hostname = mode == "VERIFY_IDENTITY"
    context.verify_mode = ssl.CERT_NONE if mode == "REQUIRED" else ssl.CERT_REQUIRED
    if "ssl-cert" in options:
        context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
    return context
