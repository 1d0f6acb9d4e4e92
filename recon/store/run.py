"""A run is the only writer of snapshots and days, and it publishes only under a lease.

A run holds a lock, which dies with its process, and beats a heart. A lease names its run and
carries a fencing number that every publish checks.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any, TypeVar, cast
from uuid import uuid4

from sqlalchemy import Connection, bindparam, insert, select, update

from recon.model.day import Day, Figures, Snapshot
from recon.model.errors import LeaseLostError, ReconError, writing_to
from recon.store import logs
from recon.store.backend import StoreError
from recon.store.control import Control, generations
from recon.store.database import upsert_all
from recon.store.lake import Lake
from recon.store.schema import days, leases, matchings, runs, scopes, snapshots
from recon.store.workspace import Workspace

HEARTBEAT = timedelta(seconds=10)
MISSED_HEARTBEATS = 12
KEPT_CONNECTIONS = 8
_POLL_SECONDS = 0.1

T = TypeVar("T")
Clock = Callable[[], datetime]
Change = Callable[[Day], Day]

# Building a statement takes longer than running it.
_LEASES = select(leases).where(leases.c.name.in_(bindparam("names")))
_RELEASE = (
    update(leases)
    .filter_by(name=bindparam("lease"), fence=bindparam("number"), run_id=bindparam("holder"))
    .values(run_id=None)
)
_RECORDS = select(days.c.scope, days.c.business_date, days.c.record).where(
    days.c.scope.in_(bindparam("scopes")), days.c.business_date.in_(bindparam("dates"))
)


def silent_before(now: datetime) -> datetime:
    """A run that has not been heard from since then counts as lost."""
    return now - HEARTBEAT * MISSED_HEARTBEATS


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
        self._unreleased: list[list[Lease]] = []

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
        with self.leases([name]) as [lease]:
            yield lease

    @contextmanager
    def leases(self, names: Sequence[str]) -> Iterator[list[Lease]]:
        """Wait until each is free, or its holder has died or gone silent. None is held while waiting."""
        while not (taken := self._try_lease(names)):
            time.sleep(_POLL_SECONDS)
        with self._holding(taken):
            yield taken

    @contextmanager
    def lease_if_free(self, name: str) -> Iterator[Lease | None]:
        taken = self._try_lease([name])
        with self._holding(taken) if taken else nullcontext():
            yield taken[0] if taken else None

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

    def change_day(self, lease: Lease, day: Day, change: Change) -> Day:
        return self.change_days([lease], [(day, change)])[0]

    def change_days(self, held: Sequence[Lease], changes: Sequence[tuple[Day, Change]]) -> list[Day]:
        """Apply each change to its day as it is now: clearing may have moved it since it was read."""
        with self.fenced(*held) as connection:
            before = _current(connection, [day for day, _ in changes])
            after = [change(day) for day, (_, change) in zip(before, changes, strict=True)]
            self._write_days(connection, after)
            evidence = [
                self._row_of(new, new.model_dump_json(include={"snapshots", "matching"}))
                for old, new in zip(before, after, strict=True)
                if new.matching != old.matching
            ]
            if evidence:
                connection.execute(insert(matchings), evidence)
        return after

    def amend_days(self, connection: Connection, scope: str, dates: Iterable[date], change: Change) -> None:
        """In a decision's transaction. The new generation turns away any clearing that began before."""
        if blank := [Day(scope=scope, business_date=on) for on in set(dates)]:
            self._write_days(connection, list(map(change, _current(connection, blank))))

    def mark_dirty(self, connection: Connection, scope: str, dates: Iterable[date]) -> None:
        self.amend_days(connection, scope, dates, lambda day: day.but(dirty=bool(day.matching)))

    def swap_days(self, held: Sequence[Lease], seen: Mapping[str, int], changed: Sequence[Day]) -> list[Day]:
        """Publish days together, but for those whose scope has left the generation that was `seen`."""
        with self.fenced(*held) as connection:
            now = generations(connection, seen)
            if fresh := [day for day in changed if now[day.scope] == seen[day.scope]]:
                self._write_days(connection, fresh)
        return fresh

    @contextmanager
    def fenced(self, *held: Lease) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            rows = connection.execute(_LEASES, {"names": [lease.name for lease in held]})
            fences = {row.name: row.fence for row in rows}
            for lease in held:
                if fences.get(lease.name) != lease.fence:
                    raise LeaseLostError(f"another run took over {lease.name} while this one was silent")
            yield connection

    @contextmanager
    def _holding(self, held: list[Lease]) -> Iterator[None]:
        try:
            yield
        finally:
            self._release(held)

    def _release(self, held: list[Lease]) -> None:
        """A run may outlive an outage, and must not keep the others waiting for what it is done with."""
        ours = [{"lease": lease.name, "number": lease.fence, "holder": self.id} for lease in held]
        try:
            with self._writer.begin() as connection:
                connection.execute(_RELEASE, ours)
        except StoreError:
            self._unreleased.append(held)

    def _close_all_but(self, newest: int) -> None:
        while len(self._kept) > newest:
            self._kept.pop(next(iter(self._kept)))[1].close()

    def _write_days(self, connection: Connection, changed: Sequence[Day]) -> None:
        keys = {day.scope for day in changed}
        before = generations(connection, keys)
        after = {key: before.get(key, 0) + 1 for key in keys}
        upsert_all(connection, scopes, [{"scope": key, "generation": n} for key, n in after.items()])
        rows = [
            self._row_of(day, day.model_dump_json())
            | {"dirty": day.dirty, "status": day.status, "generation": after[day.scope]}
            | {"is_closed": day.is_closed, "rows": day.rows}
            | (day.result.figures if day.result else Figures()).model_dump(exclude={"matched"})
            for day in changed
        ]
        upsert_all(connection, days, rows)

    def _row_of(self, day: Day, record: str) -> dict[str, object]:
        return {"scope": day.scope, "business_date": day.business_date, "run_id": self.id, "record": record}

    def _try_lease(self, names: Sequence[str]) -> list[Lease] | None:
        with self._writer.connect() as connection:
            known = connection.execute(_LEASES, {"names": names}).all()
            if any(self._is_heard(connection, run_id) for run_id in {row.run_id for row in known} if run_id):
                return None
            fences = {row.name: row.fence for row in known}
            taken = [Lease(name, fences.get(name, 0) + 1) for name in names]
            upsert_all(connection, leases, [vars(lease) | {"run_id": self.id} for lease in taken])
            try:
                connection.commit()
            except StoreError:  # Perhaps only the reply was lost.
                self._unreleased.append(taken)
                raise
        return taken

    def _is_heard(self, connection: Connection, run_id: str) -> bool:
        silent_since = silent_before(self.clock())
        beating = select(runs.c.id).where(runs.c.id == run_id, runs.c.heartbeat_at > silent_since)
        return self._is_alive(connection, run_id) and bool(connection.scalar(beating))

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


def _current(connection: Connection, read: Sequence[Day]) -> list[Day]:
    """The days as they are stored now, or as given if they are not."""
    asked = {"scopes": list({d.scope for d in read}), "dates": list({d.business_date for d in read})}
    records = {(scope, on): record for scope, on, record in connection.execute(_RECORDS, asked)}
    return [
        Day.model_validate_json(record) if (record := records.get((day.scope, day.business_date))) else day
        for day in read
    ]
