"""Column types that hold the same values, in the same order, in SQLite and in PostgreSQL."""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator

# SQLite's integers have 64 bits too, and it numbers rows only under this name.
Number = BigInteger().with_variant(Integer, "sqlite")


class _Escaped(TypeDecorator[str]):
    """PostgreSQL's text cannot hold NUL. This spelling can be undone, and sorts as the text does."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1", "\1\2").replace("\0", "\1\1")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\1\1", "\0").replace("\1\2", "\1")


# Compared byte by byte, as Python and DuckDB do, whatever the server's locale.
String = Text().with_variant(_Escaped(collation="C"), "postgresql")


class Instant(TypeDecorator[datetime]):
    """Stored and returned in UTC. SQLite would keep a time's digits and drop its zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return self.process_bind_param(value, dialect)
