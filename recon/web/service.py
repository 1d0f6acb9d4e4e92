"""The workspace as a server holds it: a desk for each request, and threads for what takes longer."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Condition, Event, Lock, Semaphore, Thread

from recon.desk import intake
from recon.desk.desk import Desk
from recon.model.errors import ReconError, UsageError
from recon.model.oversight import User
from recon.pipeline import raw_lines
from recon.pipeline.reconcile import Work, reconcile
from recon.pipeline.work import catch_up
from recon.store import runs
from recon.store.config import CONFIG
from recon.store.id_index import IdIndex
from recon.store.run import Clock, Run
from recon.store.workspace import Workspace

LOOK_SECONDS = 3
# A person waits this long to see what a decision or a run has done. After that it shows on a later page.
PATIENCE_SECONDS = 5
MOST_RUNS = 10

_log = logging.getLogger(__name__)


class BusyError(ReconError):
    """Asking again later may succeed."""


class Service:
    def __init__(self, workspace: Workspace, clock: Clock) -> None:
        self._root, self._clock = workspace.root, clock
        self._reading, self._stamp = Run(workspace, clock), self._config_stamp()
        self._stopped = Event()
        self._turn, self._places = Lock(), Semaphore(MOST_RUNS)
        self._clearing = Condition()
        self._asked = self._answered = 0
        self._prepared: dict[str, int] = {}

    @property
    def workspace(self) -> Workspace:
        return self.desk().run.workspace

    def desk(self, user: User | None = None) -> Desk:
        """For reading. A recon.toml that is being edited, and is wrong, leaves the last good one in use."""
        if (stamp := self._config_stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self._reading = Run(Workspace.open(self._root), self._clock)
            except ReconError as error:
                _log.error("recon.toml has changed, and cannot be used", exc_info=error)
        return Desk(self._reading, user)

    @contextmanager
    def deciding(self, user: User) -> Iterator[Desk]:
        """Under the rules as they are now, and with the tickets up to date."""
        user.must_be("operator")
        refusal = None
        with self._run(f"{runs.DECISION}{user.id}") as run:
            intake.sync(Desk(run))
            try:
                yield Desk(run, user)
            except UsageError as error:
                refusal = error  # The run has not failed.
        if refusal:
            raise refusal
        with self._clearing:
            self._asked = asked = self._asked + 1
            self._clearing.notify_all()
            self._clearing.wait_for(lambda: self._answered >= asked, PATIENCE_SECONDS)

    def start(self, user: User, work: Callable[[Desk], Work], *, rematch: bool = False) -> tuple[str, Event]:
        """Reconcile in the background, one run at a time. Gives the run's id, and an event for its end."""
        user.must_be("operator")
        if not self._places.acquire(blocking=False):
            raise BusyError(f"{MOST_RUNS} runs are waiting already; try again when they are done")
        started, ended = Future[str](), Event()

        def attend() -> None:
            try:
                with self._run(f"web {user.id}") as run:
                    days = work(Desk(run, user))
                    started.set_result(run.id)
                    with self._turn:
                        reconcile(run, days, rematch=rematch)
                        catch_up(Desk(run))
            except Exception as error:
                if started.done():
                    _log.exception("a run failed")
                else:
                    started.set_exception(error)
            finally:
                self._places.release()
                ended.set()

        Thread(target=attend, daemon=True).start()
        return started.result(), ended

    @contextmanager
    def keeping_up(self) -> Iterator[None]:
        threads = [Thread(target=target, daemon=True) for target in (self._follow_days, self._fill_caches)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            with self._clearing:
                self._clearing.notify_all()
            for thread in threads:
                thread.join(PATIENCE_SECONDS)

    def _follow_days(self) -> None:
        """Clear what decisions have changed, and ticket what others have run."""
        while not self._stopped.is_set():
            asked = self._asked
            with _logged("the tickets could not be brought up to date"):
                desk = self.desk()
                must_clear = asked > self._answered and (
                    desk.control.dirty_scopes() or desk.control.ready_days()
                )
                if must_clear or intake.is_behind(desk):
                    with self._run("web") as run:
                        catch_up(Desk(run)) if must_clear else intake.sync(Desk(run))
            with self._clearing:
                self._answered = asked
                self._clearing.notify_all()
                self._clearing.wait_for(
                    lambda: self._asked > self._answered or self._stopped.is_set(), LOOK_SECONDS
                )

    def _fill_caches(self) -> None:
        while not self._stopped.wait(LOOK_SECONDS):
            with _logged("the index of ids, or the raw lines, could not be brought up to date"):
                desk = self.desk()
                IdIndex(desk.control).update(0, self._stopped.is_set)
                if (generations := desk.control.generations()) != self._prepared:
                    self._prepared = generations
                    raw_lines.prepare(desk)

    @contextmanager
    def _run(self, started_by: str) -> Iterator[Run]:
        with Run.start(workspace := Workspace.open(self._root), started_by, self._clock) as run:
            if workspace.scopes != self._reading.workspace.scopes:  # A file of merchants has changed.
                self._reading = Run(workspace, self._clock)
            yield run

    def _config_stamp(self) -> int | None:
        path = self._root / CONFIG
        return path.stat().st_mtime_ns if path.exists() else None


@contextmanager
def _logged(message: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.exception(message)
