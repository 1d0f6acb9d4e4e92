"""Dagster's event logs, keeping their connections.

Its own connect anew, several times, for each event. A partition has ten, which would cost as much as its day.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._serdes import ConfigurableClassData
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage
from sqlalchemy import Connection, Engine, NullPool, QueuePool, create_engine

_BUSY_TIMEOUT_SECONDS = 60


class SqliteLog(SqliteEventLogStorage):
    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        return cls(str(Path(config_value["base_dir"], "history", "runs")), inst_data)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock:
            # The UI follows a run by watching its file, which changes only as a connection closes.
            engine = _engine(self.conn_string_for_shard(shard), is_pooled=shard == INDEX_SHARD_NAME)
            if shard not in self._initialized_dbs:
                self._initdb(engine)
                self._initialized_dbs.add(shard)
            with engine.begin() as connection:
                yield connection


@lru_cache(maxsize=16)
def _engine(url: str, *, is_pooled: bool) -> Engine:
    pool = QueuePool if is_pooled else NullPool
    return create_engine(url, poolclass=pool, connect_args={"timeout": _BUSY_TIMEOUT_SECONDS})


# Opened first. Named from here, it sets up Recon's log before it can fail to connect.
PostgresRuns = PostgresRunStorage


class PostgresLog(PostgresEventLogStorage):
    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]
    ) -> Self:
        log = cls(config_value["postgres_url"], inst_data=inst_data)
        log._engine = create_engine(
            log.postgres_url, isolation_level="AUTOCOMMIT", pool_size=1, max_overflow=-1, pool_pre_ping=True
        )
        return log

    def dispose(self) -> None:
        super().dispose()
        self._engine.dispose()
