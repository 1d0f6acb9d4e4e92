"""A snapshot of PostgreSQL. The server writes the CSV itself, with COPY."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, BinaryIO

import psycopg2
from psycopg2.extensions import connection, cursor, quote_ident

from recon.capture.databases.address import Address
from recon.capture.databases.query import Query
from recon.capture.databases.session import CONNECT_SECONDS, Column, Holds

_BOOLEAN, _MONEY = 16, 790
_HOLDS: dict[int, Holds] = {
    17: "bytes",
    20: "integer",
    21: "integer",
    23: "integer",
    25: "text",
    700: "float32",
    701: "float64",
    1042: "text",
    1043: "text",
    1700: "decimal",
    2950: "uuid",
}
# COPY would write t and f, and money in the server's locale.
_CASTS = {_BOOLEAN: "::text", _MONEY: "::numeric"}
# Connection, conflict with a standby's recovery, resources, lock, timeout or shutdown, system.
_PASSING_STATES = ("08", "25P03", "40", "53", "55P03", "57", "58")
# A failure to connect comes without a state.
_WRONG_LOGIN = re.compile(
    "authentication failed|no password supplied|pg_hba|does not exist|permission denied|not permitted"
    "|certificate|does not support SSL|invalid "
)
_IN_COMMENT = r"(?!/\*|\*/)."


class Postgres:
    not_code = re.compile(
        rf"""(?P<comment> --[^\r\n]* | /\* (?: {_IN_COMMENT} | /\* (?:{_IN_COMMENT})* \*/ )* \*/ )
        | (?<![\w$]) [eE]' (?: [^'\\] | \\. | '' )* '
        | '[^']*' | "[^"]*"
        | (?<![\w$]) (?P<tag> \$ (?:[^\W\d]\w*)? \$ ) .*? (?P=tag)""",
        re.VERBOSE | re.DOTALL,
    )

    def __init__(self, address: Address, timezone: str, timeout_seconds: float) -> None:
        self._address = address
        self._connection: connection | None = None
        self._settings = {
            "TimeZone": timezone,  # The zone of the columns that have none.
            "DateStyle": "ISO",
            "statement_timeout": str(math.ceil(timeout_seconds * 1000)),
            "standard_conforming_strings": "on",
            "extra_float_digits": "3",
            "synchronize_seqscans": "off",  # An unchanged table gives its rows in an unchanged order.
        }

    def begin(self) -> None:
        # Set for the transaction alone, which suits a pooler. As its first query, this takes the snapshot.
        with self._cursor() as asking:
            calls = ", ".join(f"set_config('{name}', %s, true)" for name in self._settings)
            asking.execute(f"SELECT {calls}", list(self._settings.values()))

    def literal(self, value: str | int) -> str:
        # As a plain integer, `:end_epoch * 1000` would overflow.
        return self._bind("%s::bigint" if isinstance(value, int) else "%s", value)

    def window(self, query: Query, start: datetime, end: datetime) -> tuple[str, str]:
        return self._bind("%s", start), self._bind("%s", end)

    def describe(self, select: str) -> list[Column]:
        with self._cursor() as asking:
            asking.execute(f"SELECT * FROM ({select}) AS q LIMIT 0")
            found = asking.description or ()
        return [Column(each.name, _HOLDS.get(each.type_code, "other"), each.type_code) for each in found]

    def among(self, column: Column, values: Sequence[str]) -> str:
        name, texts = self._name(column), self._bind("%s", tuple(values))
        if column.holds == "integer":
            # One number past bigint would have the column compared as numeric, without its index.
            numbers = [number for number in map(int, values) if -(2**63) < number < 2**63]
            return f"{name} = ANY({self._bind('%s::bigint[]', numbers)}) AND {name}::text IN {texts}"
        if column.holds in ("text", "decimal", "uuid"):
            return f"{name} IN {texts} AND {name}::text IN {texts}"
        return f"{name}::text IN {texts}"

    def copy(self, select: str, columns: Sequence[Column], target: BinaryIO) -> None:
        cells = ", ".join(self._name(column) + _CASTS.get(column.type_code, "") for column in columns)
        with self._cursor() as asking:
            asking.copy_expert(f"COPY (SELECT {cells} FROM ({select}) AS q) TO STDOUT (FORMAT csv)", target)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _bind(self, template: str, value: object) -> str:
        with self._cursor() as asking:
            return asking.mogrify(template, [value]).decode()

    def _name(self, column: Column) -> str:
        with self._cursor() as asking:
            return quote_ident(column.name, asking)

    @contextmanager
    def _cursor(self) -> Iterator[cursor]:
        try:
            self._connection = self._connection or self._connect()
            yield self._connection.cursor()
        except psycopg2.Error as error:
            cause = error.diag.message_primary or str(error)
            state = error.pgcode
            may_pass = state.startswith(_PASSING_STATES) if state else not _WRONG_LOGIN.search(cause)
            raise self._address.failure(cause, may_pass=may_pass) from None

    def _connect(self) -> connection:
        address = self._address
        login = {"user": address.user, "password": address.password, "dbname": address.database}
        options: dict[str, Any] = {
            "application_name": "recon",
            "connect_timeout": CONNECT_SECONDS,
            # A server that has vanished enforces no statement timeout.
            "keepalives_idle": 30,
            "keepalives_interval": 10,
            "keepalives_count": 3,
            **{name: value for name, value in login.items() if value},
            **address.options,
            "client_encoding": "UTF8",
        }
        opened: connection = psycopg2.connect(f"postgresql://{address.server}", **options)
        opened.set_session(isolation_level="REPEATABLE READ", readonly=True)
        return opened
