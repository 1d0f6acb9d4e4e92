"""What the store needs of a database, be it a file or a server.

Writers take turns, from their first statement to their commit. A reader waits for nobody, and sees one
snapshot for as long as its connection is open.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DatabaseError, OperationalError

from recon.model.errors import ReconError

IDLE_CONNECTIONS = 8


class StoreError(ReconError):
    """The database is out of reach, busy, full or damaged."""


class Backend(ABC):
    NAME: ClassVar[str]
    DOUBT: ClassVar[timedelta]
    """For how long after its last heartbeat a run that has lost its lock may still be alive."""

    def __init__(self, engine: Engine, place: str) -> None:
        self.engine, self.place = explaining(engine, place), place
        self.writer = engine.execution_options(writes=True)

    @abstractmethod
    def creating(self, var: Path) -> AbstractContextManager[Connection]:
        """A writer's transaction in a database that may be new."""

    @abstractmethod
    def living(self, scratch: Path) -> AbstractContextManager[Callable[[], None]]:
        """Hold the lock of the run with this folder, which dies with the process. Gives a way to renew it."""

    @abstractmethod
    def is_alive(self, connection: Connection, scratch: Path) -> bool: ...

    @abstractmethod
    def alone(self, var: Path, name: str) -> AbstractContextManager[Callable[[], object]]:
        """Wait for a lock that all processes share. Gives a check that raises if it has been lost."""


def pooled(url: URL, **options: Any) -> Engine:
    # Code that holds a connection may open another, so a bounded pool could leave all threads waiting.
    return create_engine(url, pool_size=IDLE_CONNECTIONS, max_overflow=-1, hide_parameters=True, **options)


def explaining(engine: Engine, place: str) -> Engine:
    """Its outages become StoreErrors, which name it as `place` and never show its URL."""

    def explain(context: ExceptionContext) -> None:
        error = context.sqlalchemy_exception
        is_outage = type(error) in (OperationalError, DatabaseError) or (error and context.is_disconnect)
        if is_outage and not context.is_pre_ping:
            cause = str(context.original_exception).strip().partition("\n")[0]
            raise StoreError(f"{place}: {cause}; put that right and run again") from None

    event.listen(engine, "handle_error", explain)
    return engine
