"""Ask remote sources what they have, in the background, and less often the longer they have nothing."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from threading import BoundedSemaphore, Thread

from recon.capture import transports
from recon.capture.delivery import Transport
from recon.capture.feed import Feed
from recon.capture.live import next_reading
from recon.capture.snapshot import has_read
from recon.model.errors import IncompleteError, NotArrivedError, ReconError, RefusedError, UnreachableError
from recon.model.source import FileSource, LiveSource
from recon.store import notes
from recon.store.control import Control
from recon.store.notes import Answer, Poll
from recon.store.run import Clock
from recon.store.workspace import Workspace

FIRST_WAIT = timedelta(minutes=1)
LONGEST_WAIT = timedelta(minutes=30)
# What is still missing after a week is unlikely to come in the next half hour.
OLD, LONGEST_WAIT_WHEN_OLD = timedelta(days=7), timedelta(hours=12)
DAYS_ASKED_AT_ONCE = 31
POLLS_PER_CHANNEL = 4
PATIENCE_SECONDS = 0.5

log = logging.getLogger("recon")


@dataclass
class Poller:
    """Each source has a thread, so a slow one holds up no other. It reports through the store."""

    clock: Clock
    _threads: dict[str, Thread] = field(default_factory=dict)
    _turns: dict[str, BoundedSemaphore] = field(default_factory=dict)

    def poll(self, workspace: Workspace, control: Control) -> dict[str, Poll]:
        """Start the polls that are due, wait a moment for them, and return all that is known."""
        feeds = _polled_feeds(workspace)
        known, now, started = notes.read_polls(control), self.clock(), []
        for key, feed in feeds.items():
            poll = known.get(key, Poll())
            is_busy = key in self._threads and self._threads[key].is_alive()
            if not is_busy and (poll.resume_at or now) <= now and (days := _days_to_ask(feed, poll, now)):
                turn = self._turns.setdefault(feed.scope.channel, BoundedSemaphore(POLLS_PER_CHANNEL))
                asking = _Asking(feed, control, self.clock, poll)
                self._threads[key] = Thread(target=asking.run, args=[days, turn], daemon=True)
                self._threads[key].start()
                started.append(self._threads[key])
        deadline = time.monotonic() + PATIENCE_SECONDS
        for thread in started:
            thread.join(max(0, deadline - time.monotonic()))
        known = notes.read_polls(control) if started else known
        return {key: poll for key, poll in known.items() if key in feeds}


def _polled_feeds(workspace: Workspace) -> dict[str, Feed]:
    feeds = (Feed(workspace, scope, side) for scope in workspace.scopes.values() for side in scope.sides)
    return {feed.key: feed for feed in feeds if feed.is_polled}


def _days_to_ask(feed: Feed, poll: Poll, now: datetime) -> list[date]:
    def is_due(day: date) -> bool:
        answer = poll.answers.get(day)
        return not answer or bool(answer.next_at and answer.next_at <= now)

    today = feed.scope.date_at(now)
    days = [day for day in reversed(feed.dates(today)) if is_due(day)]
    # One listing answers for all of a folder's days. A live source is asked about each.
    return (
        [day for day in days if day < today or feed.reads_today][:DAYS_ASKED_AT_ONCE]
        if feed.is_live
        else days
    )


@dataclass(frozen=True)
class _Asking:
    feed: Feed
    control: Control
    clock: Clock
    poll: Poll

    def run(self, days: Sequence[date], turn: BoundedSemaphore) -> None:
        answers, after = dict(self.poll.answers), Poll()
        try:
            with turn, transports.connect(self.feed, self.control, self.clock) as transport:
                for day in days:
                    now = self.clock()
                    answers[day] = self._missed(day, now)  # Stands if the source fails.
                    answers[day] = self._answer(transport, day, now)
        except Exception as error:
            if not isinstance(error, ReconError):
                log.exception("polling %s failed", self.feed.scope.key)
            failures = self.poll.failures + 1
            resume_at = self.clock() + _wait(failures, LONGEST_WAIT)
            after = Poll(failures=failures, failure=str(error), failed_at=self.clock(), resume_at=resume_at)
        notes.save_poll(self.control, self.feed.key, after.but(answers=answers))

    def _answer(self, transport: Transport, day: date, now: datetime) -> Answer:
        source, before = self.feed.source, self.poll.answers.get(day)
        try:
            sighting = transport.look(day)
        except (UnreachableError, RefusedError):
            raise
        except NotArrivedError:
            return self._missed(day, now)
        except IncompleteError as error:
            # A run must tell of the failed proof.
            return self._missed(day, now).but(stamps=(str(error),), is_at_rest=True)
        answer = self._missed(day, now).but(stamps=sighting.stamps, is_at_rest=True)
        if isinstance(source, FileSource):
            # The server's clock may be ahead, but files that two polls found alike have been still.
            is_still = sighting.is_quiet(now, source.quiet_seconds) or bool(
                before
                and before.stamps == sighting.stamps
                and now - before.asked_at >= timedelta(seconds=source.quiet_seconds)
            )
            return answer.but(is_at_rest=is_still and sighting.is_whole)
        latest = self.control.latest_snapshot(self.feed.key, day)
        if latest and has_read(self.feed, latest, sighting.stamps) and not latest.doubt:
            return answer.but(misses=0, next_at=next_reading(source, self.feed.window(day).end, now))
        return answer

    def _missed(self, day: date, now: datetime) -> Answer:
        if not isinstance(self.feed.source, LiveSource):
            return Answer(asked_at=now, next_at=now + FIRST_WAIT)
        misses = self.poll.answers[day].misses + 1 if day in self.poll.answers else 1
        longest = LONGEST_WAIT_WHEN_OLD if now - self.feed.window(day).end > OLD else LONGEST_WAIT
        return Answer(asked_at=now, next_at=now + _wait(misses, longest), misses=misses)


def _wait(misses: int, longest: timedelta) -> timedelta:
    return min(FIRST_WAIT * (1 << min(misses - 1, 20)), longest)
