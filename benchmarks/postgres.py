"""A PostgreSQL server that holds a day of the merchant's records."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path

from recon.demo import traffic
from tests.servers import running_postgres

DAY = date(2026, 12, 1)
TIMEZONE = "Asia/Shanghai"
QUERY = "SELECT * FROM payments WHERE occurred_at >= :start AND occurred_at < :end"
WATERMARK = "SELECT max(occurred_at) + interval '1 day' FROM payments"
_TABLE = """
    CREATE UNLOGGED TABLE payments (
        id text, kind text, order_id text, refund_id text, channel_txn_id text, status text,
        amount numeric(16, 2), fee numeric(16, 2), currency text, occurred_at {time_type}
    )"""


@contextmanager
def with_sales(rows: int, time_type: str = "timestamptz") -> Iterator[str]:
    """The URL of a database whose table `payments` has that many rows on DAY."""
    with running_postgres() as database:
        with tempfile.TemporaryDirectory() as folder, closing(database.connect()) as connection:
            traffic.write_local_export(traffic.sales(DAY, rows), export := Path(folder) / "payments.csv")
            cursor = connection.cursor()
            cursor.execute("SET TIME ZONE %s", [TIMEZONE])
            cursor.execute(_TABLE.format(time_type=time_type))
            with export.open("rb") as file:
                cursor.copy_expert("COPY payments FROM STDIN (FORMAT csv, HEADER)", file)
            # Otherwise the first reader pays for marking the rows as committed.
            cursor.execute("VACUUM ANALYZE payments")
        yield database.url
