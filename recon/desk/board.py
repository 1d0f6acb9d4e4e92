"""All scopes at a glance: a month of days, the money at risk, and how the work goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from recon.desk import queue, watch
from recon.desk.desk import Desk
from recon.model.day import dates
from recon.model.scope import Scope
from recon.store import calendar
from recon.store.journal import Reader

DAYS, FEWEST_DAYS = 31, 7
# The oldest of each age, in days. The `ageing` view has the same.
AGES = (1, 7, 30)


class Cell(NamedTuple):
    day: date
    state: str | None
    """None outside the scope's dates."""
    open: int = 0


@dataclass
class Board:
    scopes: dict[str, Scope]
    days: list[date]
    ranked: list[str] = field(default_factory=list)
    """The scopes, those in most trouble first."""
    late: set[tuple[str, date]] = field(default_factory=set)
    """Also from before `days`."""
    stored: dict[tuple[str, date], tuple[str, int, int]] = field(default_factory=dict)
    at_risk: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By currency: `pending`, `confirmed` and `open_amount`, of all dates."""
    ageing: Counter[int] = field(default_factory=Counter)
    differences: Counter[date] = field(default_factory=Counter)
    rows: Counter[date] = field(default_factory=Counter)
    automatic: dict[date, tuple[int, int]] = field(default_factory=dict)
    """Of a day's tickets that are closed, how many nobody had to touch, and how many there are."""

    @cached_property
    def incomplete(self) -> set[tuple[str, date]]:
        return {place for place, cell in self.stored.items() if cell[0] == "incomplete"}

    @property
    def late_before(self) -> list[date]:
        return sorted(day for _, day in self.late if day < self.days[0])

    @property
    def rates(self) -> list[tuple[date, int, int]]:
        return [(day, self.differences[day], self.rows[day]) for day in self.days]

    @property
    def resolutions(self) -> list[tuple[date, int, int]]:
        return [(day, *self.automatic.get(day, (0, 0))) for day in self.days]

    def row(self, key: str) -> tuple[str, list[Cell]]:
        return key, [self._cell(key, day) for day in self.days]

    @property
    def has_earlier(self) -> bool:
        return any(scope.start < self.days[0] for scope in self.scopes.values())

    def shifted(self, windows: int) -> date:
        return self.days[-1] + timedelta(DAYS * windows)

    def _cell(self, key: str, day: date) -> Cell:
        status, pending, confirmed = self.stored.get((key, day), (None, 0, 0))
        if not status and not self.scopes[key].has(day):
            return Cell(day, None)
        if status == "matched":
            status = "confirmed" if confirmed else "pending" if pending else "matched"
        elif status not in ("closed", "incomplete"):
            status = "late" if (key, day) in self.late else "waiting"
        return Cell(day, status, pending + confirmed)


def of(desk: Desk, keys: Sequence[str], last: date | None) -> Board:
    scopes = {key: desk.scope(key) for key in keys}
    latest = yesterday(desk)
    last = min(last or latest, latest)
    begun = min((scope.start for scope in scopes.values()), default=last)
    first = min(max(last - timedelta(DAYS - 1), begun), last - timedelta(FEWEST_DAYS - 1))
    board = Board(scopes, dates(first, last))
    with desk.reading() as reader:
        board.late = {(s.key, day) for s, day in watch.overdue_days(desk, reader) if s.key in scopes}
        for key, day, status, rows, pending, confirmed, cleared, _ in calendar.cells(
            reader.connection, keys, first, last
        ):
            board.stored[key, day] = status, pending, confirmed
            board.differences[day] += pending + confirmed + cleared
            board.rows[day] += rows
        confirmed_of = _add_what_is_open(board, reader, latest + timedelta(1))
        named = keys if len(scopes) < len(desk.scopes) else ()
        board.automatic = queue.resolutions(reader, queue.Filter(named, (), first=first, last=last))
    trouble = Counter(key for key, _ in board.late | board.incomplete)
    board.ranked = sorted(scopes, key=lambda key: (-trouble[key], -confirmed_of[key], key))
    return board


def yesterday(desk: Desk) -> date:
    """In the zone that is furthest ahead."""
    zones = {scope.timezone: scope for scope in desk.scopes.values()}.values()
    return max((scope.date_at(desk.now) for scope in zones), default=desk.now.date()) - timedelta(1)


def _add_what_is_open(board: Board, reader: Reader, today: date) -> Counter[str]:
    """Returns each scope's confirmed differences."""
    confirmed_of, limits = Counter[str](), [today - timedelta(age) for age in AGES]
    for key, *sums in calendar.open_since(reader.connection, board.scopes, limits):
        pending, confirmed, amount, *younger = map(int, sums)
        board.at_risk[board.scopes[key].currency].update(
            pending=pending, confirmed=confirmed, open_amount=amount
        )
        steps = pairwise([0, *younger, pending + confirmed])
        board.ageing.update({age: later - earlier for age, (earlier, later) in enumerate(steps)})
        confirmed_of[key] = confirmed
    return confirmed_of


def is_due(scope: Scope, day: date, now: datetime) -> bool:
    return scope.is_live(day) and day <= watch.last_due(scope, now)
