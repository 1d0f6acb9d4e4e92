"""Whether a period can be closed, and what it would carry forward. No day's record is read."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, select

from recon.desk.desk import Desk
from recon.model.closing import Carried
from recon.model.digest import digest
from recon.model.errors import UsageError
from recon.model.scope import Scope
from recon.store.schema import days

MAX_PERIOD_DAYS = 366
_FEW_SCOPES = 20

_days = days.c


@dataclass(frozen=True)
class Blocker:
    code: Literal["earlier_open", "not_matched", "being_cleared"]
    scope: str
    days: int


@dataclass(frozen=True)
class Standing:
    scopes: tuple[str, ...]
    """Those of the scopes asked for that have open days in the period."""
    open_days: int
    closed_days: int
    blockers: tuple[Blocker, ...]
    carried: tuple[Carried, ...]

    @property
    def can_close(self) -> bool:
        return bool(self.open_days) and not self.blockers

    @property
    def digest(self) -> str:
        """A form can hand it back, so that nobody carries forward what they have not seen."""
        return digest(self.scopes, self.open_days, self.carried)


def standing(desk: Desk, scope_keys: Collection[str], first: date, last: date) -> Standing:
    """No keys stand for all of the desk's scopes."""
    check_period(first, last)
    scopes = [desk.scope(key) for key in sorted(set(scope_keys or desk.scopes))]
    keys, blockers, carried, open_days, closed_days = [], list[Blocker](), [], 0, 0
    with desk.control.engine.connect() as connection:
        sums = _sums(connection, first, _days.business_date <= last, *_named(scopes))
        dirty = select(_days.scope, func.count()).where(_days.dirty.is_(True), _days.business_date <= last)
        being_cleared = dict(connection.execute(dirty.group_by(_days.scope)).tuples().all())
        history = _closed_history(connection, scopes, first)
        for scope in scopes:
            found = sums.get(scope.key)
            counts = _within_its_dates(connection, scope, first, last, found)
            closed = counts.closed if counts else 0
            closed_days += closed
            if count := _count(scope, first, last) - closed:
                keys.append(scope.key)
                open_days += count
                closed_before = (counts.closed_before if counts else 0) - history.get(scope.key, 0)
                unmatched = count - (counts.matched if counts else 0)
                blockers += _blockers(scope, first, closed_before, unmatched, being_cleared.get(scope.key, 0))
                if found and found.pending + found.confirmed:
                    carried.append(Carried.model_validate(found, from_attributes=True))
    return Standing(tuple(keys), open_days, closed_days, tuple(blockers), tuple(carried))


def check_period(first: date, last: date) -> None:
    if not 0 <= (last - first).days < MAX_PERIOD_DAYS:
        raise UsageError(f"a period has 1 to {MAX_PERIOD_DAYS} days, and this one is {first} to {last}")


def _named(scopes: list[Scope]) -> list[Any]:
    """Many scopes are found sooner by their dates, in the index that has all their figures."""
    return [_days.scope.in_([scope.key for scope in scopes])] if len(scopes) <= _FEW_SCOPES else []


def _sums(connection: Connection, first: date, *conditions: Any) -> dict[str, Row[Any]]:
    is_within = _days.business_date >= first
    query = select(
        _days.scope,
        func.min(_days.business_date).label("earliest"),
        func.max(_days.business_date).label("latest"),
        func.count().filter(_days.is_closed, ~is_within).label("closed_before"),
        func.count().filter(_days.is_closed, is_within).label("closed"),
        func.count().filter(~_days.is_closed, is_within, _days.status == "matched").label("matched"),
        func.sum(_days.pending).label("pending"),
        func.sum(_days.confirmed).label("confirmed"),
        func.sum(_days.open_amount).label("amount"),
    )
    return {row.scope: row for row in connection.execute(query.where(*conditions).group_by(_days.scope))}


def _within_its_dates(
    connection: Connection, scope: Scope, first: date, last: date, found: Row[Any] | None
) -> Row[Any] | None:
    """A day from before `start` or `end` was moved must not stand in for one that is missing."""
    if not found or (scope.has(found.earliest) and scope.has(found.latest)):
        return found
    own = _days.business_date.between(scope.start, min(last, scope.end or last))
    return _sums(connection, first, own, _days.scope == scope.key).get(scope.key)


def _closed_history(connection: Connection, scopes: list[Scope], first: date) -> dict[str, int]:
    """Each scope's closed days before both the period and its `live_from`. None stands in for a live one."""
    spans: defaultdict[tuple[date, date], list[str]] = defaultdict(list)
    for scope in scopes:
        if not scope.is_live(scope.start):
            spans[scope.start, min(first, scope.first_live) - timedelta(1)].append(scope.key)
    counts: dict[str, int] = {}
    for span, keys in spans.items():
        own = _days.is_closed, _days.business_date.between(*span), _days.scope.in_(keys)
        query = select(_days.scope, func.count()).where(*own).group_by(_days.scope)
        counts.update(connection.execute(query).tuples().all())
    return counts


def _count(scope: Scope, first: date, last: date) -> int:
    return max(0, (min(last, scope.end or last) - max(first, scope.start)) // timedelta(1) + 1)


def _blockers(scope: Scope, first: date, closed_before: int, unmatched: int, dirty: int) -> Iterator[Blocker]:
    """History may have days that will never come. What it brings later is booked on the first open day."""
    if earlier := max(0, (first - scope.first_live).days) - closed_before:
        yield Blocker("earlier_open", scope.key, earlier)
    if unmatched:
        yield Blocker("not_matched", scope.key, unmatched)
    elif dirty:
        yield Blocker("being_cleared", scope.key, dirty)
