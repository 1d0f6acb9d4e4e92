"""All scopes at a glance: a month of days, the money at risk, and how the work goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

from recon.desk import queue, watch
from recon.desk.desk import Desk
from recon.model.day import dates
from recon.model.scope import Scope
from recon.store import calendar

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

    @property
    def incomplete(self) -> int:
        return sum(status == "incomplete" for status, *_ in self.stored.values())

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
    today = max((scope.date_at(desk.now) for scope in scopes.values()), default=desk.now.date())
    last = min(last or date.max, today - timedelta(1))
    begun = min((scope.start for scope in scopes.values()), default=last)
    first = min(max(last - timedelta(DAYS - 1), begun), last - timedelta(FEWEST_DAYS - 1))
    board, trouble = Board(scopes, dates(first, last)), Counter[str]()
    with desk.reading() as reader:
        board.late = {
            (scope.key, day) for scope, day in watch.overdue_days(desk, reader) if scope.key in scopes
        }
        for key, day, status, rows, pending, confirmed, cleared, _ in calendar.cells(
            reader.connection, board.days[0], last
        ):
            if key in scopes:
                board.stored[key, day] = status, pending, confirmed
                board.differences[day] += pending + confirmed + cleared
                board.rows[day] += rows
                if status == "incomplete":
                    trouble[key] += 1
        confirmed_of = Counter[str]()
        for aged in calendar.open_by_age(reader.connection, [today - timedelta(age) for age in AGES]):
            if scope := scopes.get(aged.scope):
                sums = {name: int(getattr(aged, name)) for name in ("pending", "confirmed", "open_amount")}
                board.at_risk[scope.currency].update(sums)
                board.ageing[aged.age] += sums["pending"] + sums["confirmed"]
                confirmed_of[aged.scope] += sums["confirmed"]
        is_narrowed = len(scopes) < len(desk.scopes)
        board.automatic = queue.resolutions(
            reader, queue.Filter(keys if is_narrowed else (), (), first=board.days[0], last=last)
        )
    trouble.update(key for key, _ in board.late)
    board.ranked = sorted(scopes, key=lambda key: (-trouble[key], -confirmed_of[key], key))
    return board


def is_due(scope: Scope, day: date, now: datetime) -> bool:
    return scope.is_live(day) and day <= watch.last_due(scope, now)
