"""A run is the only writer of snapshots and days, and it publishes only under a lease.

A run holds a lock, which dies with its process, and beats a heart. A lease names its run and
carries a fencing number that every publish checks.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any, TypeVar, cast
from uuid import uuid4

from sqlalchemy import Connection, insert, select, update

from recon.model.day import Day, Figures, Snapshot
from recon.model.errors import LeaseLostError, ReconError, writing_to
from recon.store import logs
from recon.store.backend import StoreError
from recon.store.control import Control
from recon.store.database import upsert
from recon.store.lake import Lake
from recon.store.schema import days, leases, matchings, runs, scopes, snapshots
from recon.store.workspace import Workspace

HEARTBEAT = timedelta(seconds=10)
MISSED_HEARTBEATS = 12
KEPT_CONNECTIONS = 8
_POLL_SECONDS = 0.1

T = TypeVar("T")
Clock = Callable[[], datetime]


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Lease:
    name: str
    fence: int


class Run:
    def __init__(self, workspace: Workspace, clock: Clock) -> None:
        self.id = uuid4().hex
        self.workspace = workspace
        self.control = Control(workspace.var)
        self.lake = Lake(workspace.var)
        self.scratch = self._folder_of(self.id)
        self.clock = clock
        self._writer = self.control.writer
        self.requested_at = clock()
        """What a live source has said since then need not be asked again."""
        self.answers: dict[tuple[str, date], Snapshot] = {}
        """What each shared live source has said of a day, for its other scopes."""
        self.outages: dict[str, ReconError] = {}
        """By source or server, why it is not asked again."""
        self.silences = Counter[str]()
        """By server, how many of its sources in a row could not be reached."""
        self._kept: dict[str, tuple[Any, ExitStack]] = {}
        self._keeping = Lock()
        self._unreleased: list[Lease] = []

    @classmethod
    @contextmanager
    def start(cls, workspace: Workspace, started_by: str, clock: Clock = utc_now) -> Iterator["Run"]:
        run = cls(workspace, clock)
        logs.event("run started", run=run.id, started_by=started_by, pid=os.getpid())
        with logs.timed("run ended", run=run.id), writing_to(workspace.var), ExitStack() as stack:
            run.scratch.mkdir(parents=True)
            stack.callback(shutil.rmtree, run.scratch, ignore_errors=True)
            renew_lock = stack.enter_context(run.control.backend.living(run.scratch))
            with run._writer.begin() as connection:
                now = clock()
                connection.execute(
                    insert(runs).values(id=run.id, started_by=started_by, started_at=now, heartbeat_at=now)
                )
            stack.enter_context(run._beating(renew_lock))
            stack.callback(run._close_all_but, 0)
            run._bury_dead_runs()
            try:
                yield run
            except BaseException as error:
                with suppress(StoreError):  # It would hide the first error, which may have the same cause.
                    run._note(finished_at=clock(), error=repr(error))
                raise
            run._note(finished_at=clock())

    @contextmanager
    def lease(self, name: str) -> Iterator[Lease]:
        """Wait until the lease is free, or its holder has died or gone silent."""
        while not (lease := self._try_lease(name)):
            time.sleep(_POLL_SECONDS)
        with self._holding(lease):
            yield lease

    @contextmanager
    def lease_if_free(self, name: str) -> Iterator[Lease | None]:
        lease = self._try_lease(name)
        with self._holding(lease) if lease else nullcontext():
            yield lease

    def keep(self, name: str, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """Open a connection on first use, and close it when the run ends or has moved on to many others."""
        with self._keeping:
            if not (kept := self._kept.pop(name, None)):
                self._close_all_but(KEPT_CONNECTIONS - 1)
                closer = ExitStack()
                kept = closer.enter_context(opener()), closer
            self._kept[name] = kept
            return cast("T", kept[0])

    def add_snapshot(self, lease: Lease | None, snapshot: Snapshot, business_date: date) -> None:
        values = {
            "source": snapshot.source,
            "business_date": business_date,
            "record": snapshot.model_dump_json(),
        }
        with self.fenced(lease) if lease else self._writer.begin() as connection:
            connection.execute(insert(snapshots).values(run_id=self.id, **values))

    def change_day(self, lease: Lease, day: Day, change: Callable[[Day], Day]) -> Day:
        """Apply `change` to the day as it is now: clearing may have moved it since it was read."""
        key = {"scope": day.scope, "business_date": day.business_date}
        with self.fenced(lease) as connection:
            record = connection.scalar(select(days.c.record).filter_by(**key))
            before = Day.model_validate_json(record) if record else day
            after = change(before)
            self._write_days(connection, day.scope, [after])
            if after.matching != before.matching:
                evidence = after.model_dump_json(include={"snapshots", "matching"})
                connection.execute(insert(matchings).values(run_id=self.id, record=evidence, **key))
        return after

    def amend_days(
        self, connection: Connection, scope: str, dates: Iterable[date], change: Callable[[Day], Day]
    ) -> None:
        """In a decision's transaction. The new generation turns away any clearing that began before."""
        changed = []
        for business_date in set(dates):
            record = connection.scalar(
                select(days.c.record).filter_by(scope=scope, business_date=business_date)
            )
            changed.append(
                change(
                    Day.model_validate_json(record)
                    if record
                    else Day(scope=scope, business_date=business_date)
                )
            )
        if changed:
            self._write_days(connection, scope, changed)

    def mark_dirty(self, connection: Connection, scope: str, dates: Iterable[date]) -> None:
        self.amend_days(connection, scope, dates, lambda day: day.but(dirty=bool(day.matching)))

    def swap_days(self, lease: Lease, scope: str, generation: int, changed: Sequence[Day]) -> bool:
        """Publish days together, unless the scope has changed since `generation`."""
        with self.fenced(lease) as connection:
            if _generation(connection, scope) != generation:
                return False
            self._write_days(connection, scope, changed)
        return True

    @contextmanager
    def fenced(self, lease: Lease) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            if connection.scalar(select(leases.c.fence).filter_by(name=lease.name)) != lease.fence:
                raise LeaseLostError(f"another run took over {lease.name} while this one was silent")
            yield connection

    @contextmanager
    def _holding(self, lease: Lease) -> Iterator[None]:
        try:
            yield
        finally:
            self._release(lease)

    def _release(self, lease: Lease) -> None:
        """A run may outlive an outage, and must not keep the others waiting for what it is done with."""
        ours = update(leases).filter_by(name=lease.name, fence=lease.fence, run_id=self.id)
        try:
            with self._writer.begin() as connection:
                connection.execute(ours.values(run_id=None))
        except StoreError:
            self._unreleased.append(lease)

    def _close_all_but(self, newest: int) -> None:
        while len(self._kept) > newest:
            self._kept.pop(next(iter(self._kept)))[1].close()

    def _write_days(self, connection: Connection, scope: str, changed: Sequence[Day]) -> None:
        generation = _generation(connection, scope) + 1
        upsert(connection, scopes, {"scope": scope}, generation=generation)
        for day in changed:
            key = {"scope": scope, "business_date": day.business_date}
            figures = day.result.figures if day.result else Figures()
            upsert(
                connection,
                days,
                key,
                dirty=day.dirty,
                status=day.status,
                generation=generation,
                run_id=self.id,
                record=day.model_dump_json(),
                is_closed=day.is_closed,
                rows=day.rows,
                **figures.model_dump(exclude={"matched"}),
            )

    def _try_lease(self, name: str) -> Lease | None:
        with self._writer.connect() as connection:
            held = connection.execute(select(leases).filter_by(name=name)).first()
            if held and held.run_id and self._is_alive(connection, held.run_id):
                silent_since = self.clock() - HEARTBEAT * MISSED_HEARTBEATS
                beating = select(runs.c.id).where(
                    runs.c.id == held.run_id, runs.c.heartbeat_at > silent_since
                )
                if connection.scalar(beating):
                    return None
            lease = Lease(name, held.fence + 1 if held else 1)
            upsert(connection, leases, {"name": name}, fence=lease.fence, run_id=self.id)
            try:
                connection.commit()
            except StoreError:  # Perhaps only the reply was lost.
                self._unreleased.append(lease)
                raise
        return lease

    def _folder_of(self, run_id: str) -> Path:
        return self.workspace.var / "scratch" / run_id

    def _is_alive(self, connection: Connection, run_id: str) -> bool:
        return self.control.backend.is_alive(connection, self._folder_of(run_id))

    def _bury_dead_runs(self) -> None:
        # A folder that has no row yet belongs to a run that is just starting.
        folders = [folder.name for folder in self.scratch.parent.iterdir() if folder != self.scratch]
        query = select(runs.c.id).where(runs.c.id.in_(folders))
        if doubt := self.control.backend.DOUBT:
            query = query.where(runs.c.heartbeat_at < self.clock() - doubt)
        with self.control.engine.connect() as connection:
            dead = [id_ for id_ in connection.scalars(query).all() if not self._is_alive(connection, id_)]
        for run_id in dead:
            shutil.rmtree(self._folder_of(run_id), ignore_errors=True)

    @contextmanager
    def _beating(self, renew_lock: Callable[[], None]) -> Iterator[None]:
        def beat() -> None:
            while not stopped.wait(HEARTBEAT.total_seconds()):
                with suppress(StoreError):  # A busy database costs one beat, not all of them.
                    renew_lock()
                    self._note(heartbeat_at=self.clock())
                    for _ in range(len(self._unreleased)):
                        self._release(self._unreleased.pop(0))

        stopped, heart = Event(), Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            stopped.set()
            heart.join()

    def _note(self, **values: object) -> None:
        with self._writer.begin() as connection:
            connection.execute(update(runs).filter_by(id=self.id).values(**values))


def _generation(connection: Connection, scope: str) -> int:
    return connection.scalar(select(scopes.c.generation).filter_by(scope=scope)) or 0
