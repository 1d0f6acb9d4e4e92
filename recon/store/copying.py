"""Copy the tables of one database into another, of either sort."""

from collections.abc import Iterable

from sqlalchemy import Connection, Table, func, insert, select

_ROWS_AT_ONCE = 2000


def copy_rows(source: Connection, target: Connection, tables: Iterable[Table]) -> None:
    for table in tables:
        stored = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        for rows in stored.partitions():
            target.execute(insert(table), [row._asdict() for row in rows])
        if target.dialect.name == "postgresql" and (number := table.autoincrement_column) is not None:
            # SQLite goes on from the highest number by itself.
            sequence = func.pg_get_serial_sequence(table.name, number.name)
            target.execute(select(func.setval(sequence, func.max(number))))
