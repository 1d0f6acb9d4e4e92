"""The open-items proof: for each business date, opening + new - cleared = open, in rows and money."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from recon.model.day import Day, Proof, booking_dates
from recon.store.control import Control


class Moves(NamedTuple):
    new_rows: int = 0
    new_amount: int = 0
    cleared_rows: int = 0
    cleared_amount: int = 0

    def plus(self, other: "Moves") -> "Moves":
        return Moves(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def since(self, earlier: "Moves") -> "Moves":
        """Less that is new counts as cleared, and less that is cleared counts as new."""
        new_rows, new_amount, cleared_rows, cleared_amount = (
            now - then for now, then in zip(self, earlier, strict=True)
        )
        rows, amount = min(0, new_rows, cleared_rows), min(0, new_amount, cleared_amount)
        return Moves(new_rows - rows, new_amount - amount, cleared_rows - rows, cleared_amount - amount)


def proof(control: Control, scope_key: str, first: date, last: date) -> list[Proof]:
    """A line for each stored day, and for the first open day if anything is booked on it."""
    lines = roll(control.days([scope_key], last=last))
    return [line for line, _ in lines if first <= line.business_date <= last]


def roll(days: Sequence[Day]) -> Iterator[tuple[Proof, Moves]]:
    """The lines of a scope's days from its first on, each with all that has moved up to it.

    A closed day gives its signed line. What has changed about it since is booked on the first open day.
    The view `open_items` works the same lines out in SQL.
    """
    closed = {day.business_date: day.closed for day in days if day.closed}
    stored = {day.business_date for day in days}
    booked, so_far, rows, amount = moves(days), Moves(), 0, 0
    signed: Moves | None = None
    for on in booking_dates(days):
        moved = booked[on].plus(so_far.since(signed)) if signed else booked[on]
        so_far = so_far.plus(booked[on])
        if on in closed:
            line, signed = closed[on].proof, Moves(*closed[on].so_far)
        else:
            line, signed = _line(on, rows, amount, moved), None
        rows, amount = line.open_rows, line.open_amount
        if on in stored or any(moved):
            yield line, so_far


def moves(days: Sequence[Day]) -> defaultdict[date, Moves]:
    booked: defaultdict[date, Moves] = defaultdict(Moves)
    for day in days:
        if result := day.result:
            own = day.business_date
            booked[own] = booked[own].plus(Moves(day.open_differences, result.figures.open_amount))
            for on, cleared in result.cleared_on.items():
                booked[own] = booked[own].plus(Moves(cleared.rows, cleared.amount))
                booked[on] = booked[on].plus(Moves(0, 0, cleared.rows, cleared.amount))
    return booked


def _line(on: date, opening_rows: int, opening_amount: int, moved: Moves) -> Proof:
    return Proof(
        business_date=on,
        opening_rows=opening_rows,
        opening_amount=opening_amount,
        open_rows=opening_rows + moved.new_rows - moved.cleared_rows,
        open_amount=opening_amount + moved.new_amount - moved.cleared_amount,
        **moved._asdict(),
    )
