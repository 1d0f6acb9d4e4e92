"""A merchant's statement: for each channel and currency, opening + what the bills show = closing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from recon.desk.desk import Desk
from recon.desk.standing import check_period
from recon.model import flows
from recon.model.closing import SignedDay
from recon.model.day import Booking, Day, Record
from recon.model.errors import UsageError
from recon.model.flows import BILLED, LINES, Balances, Flows, Line
from recon.store import accounts, balances
from recon.store.workspace import some_of


class Period(Record):
    """In minor units, with money into the account positive. It has every line, and they add up."""

    opening: int
    lines: dict[Line, int]
    closing: int


class Account(Period):
    channel: str
    currency: str
    billed_twice: int
    """The net of the surplus rows that no line includes."""
    days: dict[date, Period]
    """Those on which anything moved."""


class Statement(Record):
    merchant: str
    first: date
    last: date
    is_provisional: bool
    unmatched_days: int
    """Over its scopes. Their bills are missing from it, or stand in an earlier version."""
    closings: tuple[str, ...]
    accounts: tuple[Account, ...]


class _Books(Record):
    """One scope's part."""

    scope: str
    opening: Balances
    days: dict[date, Flows]
    billed_twice: Flows
    closings: tuple[str, ...]
    is_provisional: bool = False
    unmatched_days: int = 0


def merchants(desk: Desk) -> list[str]:
    """Those who have a statement."""
    return sorted({s.merchant for s in desk.scopes.values() if s.matcher in BILLED})


def of(desk: Desk, merchant: str, first: date, last: date) -> Statement:
    check_period(first, last)
    keys = {
        key for key, scope in desk.scopes.items() if scope.merchant == merchant and scope.matcher in BILLED
    }
    if not desk.user or desk.user.sees([merchant]):
        # What was signed stays, though its scope has since left recon.toml.
        keys |= {key for key in desk.control.generations() if key.partition("/")[0] == merchant}
    books = [own for key in keys if (own := _of_scope(desk, key, first, last))]
    if not books and merchant not in merchants(desk):
        raise UsageError(f"{merchant} has no channel account; those that do are {some_of(merchants(desk))}")
    return _statement(merchant, first, last, books)


def of_signed(merchant: str, first: date, last: date, days: Iterable[SignedDay]) -> Statement:
    """From the merchant's days in a close, and from nothing else."""
    by_scope: defaultdict[str, list[Day]] = defaultdict(list)
    for signed in days:
        if signed.closed.is_stated:
            by_scope[signed.scope].append(signed.day)
    books = [
        _books(key, own, [(day.business_date, day.closed.booking) for day in own if day.closed], {})
        for key, own in by_scope.items()
    ]
    return _statement(merchant, first, last, books)


def _of_scope(desk: Desk, key: str, first: date, last: date) -> _Books | None:
    """Nothing, if it has no part in the statement."""
    workspace, days = desk.run.workspace, desk.control.days([key], last=last)
    closed = {day.business_date: day.closed for day in days if day.closed}
    if scope := workspace.scopes.get(key):
        days, opening = accounts.own_days(scope, days), accounts.opening(workspace, scope)
        due = set(scope.dates(first, last))
        # A scope that has ended gives only its balance, which rests on all its days.
        basis = due or set(filter(scope.is_live, scope.dates(scope.start, last)))
    else:
        days = [day.as_reported() for day in days if day.closed]
        opening, due, basis = closed[min(closed)].booking.opening if closed else {}, set(), set()
    if signed := [each for on, each in closed.items() if on >= first or not due]:
        is_stated = any(each.is_stated for each in signed)
    else:
        is_stated = bool(scope and scope.start <= last and accounts.is_stated(workspace, scope))
    if not is_stated:
        return None
    bookings = [(on, booking) for on, booking in balances.roll(days, opening) if on <= last]
    within = [(on, booking) for on, booking in bookings if on >= first]
    before = next((booking.closing for on, booking in reversed(bookings) if on < first), opening)
    reported = [day.as_reported() for day in days if day.business_date >= first]
    return _books(key, reported, within, before).but(
        is_provisional=bool((basis | {on for on, booking in within if booking.flows}) - closed.keys()),
        unmatched_days=len(due - {day.business_date for day in reported if day.status == "matched"}),
    )


def _books(
    key: str, days: Sequence[Day], bookings: Sequence[tuple[date, Booking]], before: Balances
) -> _Books:
    opening = stated = bookings[0][1].opening if bookings else before
    moved = {}
    for on, booking in bookings:
        # Days that were put before closed ones have left those days' openings as they were signed.
        moved[on] = flows.total(booking.flows, flows.correcting(stated, booking.opening))
        stated = booking.closing
    return _Books(
        scope=key,
        opening=opening,
        days=moved,
        billed_twice=flows.total(*(day.result.billed_twice for day in days if day.result)),
        closings=tuple(day.closed.closing_id for day in days if day.closed),
    )


def _statement(merchant: str, first: date, last: date, books: list[_Books]) -> Statement:
    """A channel's scopes are added up, as money paid in one currency may be settled in another."""
    books = sorted(books, key=lambda each: each.scope)
    stated = []
    for channel in sorted({each.scope.split("/")[1] for each in books}):
        own = [each for each in books if each.scope.split("/")[1] == channel]
        dates = sorted({on for each in own for on in each.days})
        days = {on: flows.total(*(each.days.get(on, {}) for each in own)) for on in dates}
        currencies = {each.scope.rpartition("/")[2] for each in own}
        currencies.update(*(each.opening for each in own), *days.values())
        stated += [_account(channel, currency, own, days) for currency in sorted(currencies)]
    return Statement(
        merchant=merchant,
        first=first,
        last=last,
        is_provisional=not books or any(each.is_provisional for each in books),
        unmatched_days=sum(each.unmatched_days for each in books),
        closings=tuple(dict.fromkeys(name for each in books for name in each.closings)),
        accounts=tuple(stated),
    )


def _account(channel: str, currency: str, books: list[_Books], days: dict[date, Flows]) -> Account:
    opening = balance = sum(each.opening.get(currency, 0) for each in books)
    periods = {}
    for on, moved in days.items():
        if currency in moved:
            periods[on] = _period(balance, moved[currency])
            balance = periods[on].closing
    return Account(
        **dict(_period(opening, flows.total(*days.values()).get(currency, {}))),
        channel=channel,
        currency=currency,
        billed_twice=sum(sum(each.billed_twice.get(currency, {}).values()) for each in books),
        days=periods,
    )


def _period(opening: int, moved: dict[Line, int]) -> Period:
    lines = {line: moved.get(line, 0) for line in LINES}
    return Period(opening=opening, lines=lines, closing=opening + sum(lines.values()))
