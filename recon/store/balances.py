"""What a bill's rows did to the channel account, and the account's balance from day to day."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date

import polars as pl

from recon.model import flows
from recon.model.day import Booking, Day, Entries, Total, booking_dates
from recon.model.flows import Balances, Flows
from recon.store import parquet
from recon.store.entries import Tally
from recon.store.lake import Lake

_SETTLED = pl.col("settled_amount")
_IS_SETTLED_OTHERWISE = _SETTLED.is_not_null() & (
    (pl.col("amount") != _SETTLED) | pl.col("settled_currency").is_not_null()
)


def of_bill(lake: Lake, bill: Entries) -> Flows:
    is_small = bill.rows <= parquet.SMALL_ROWS
    return _flows(bill.totals, (parquet.read if is_small else parquet.scan)(lake, bill.path))


def of_rows(lake: Lake, bill: Entries, numbers: Collection[int]) -> Flows:
    rows = parquet.scan(lake, bill.path).with_row_index().filter(pl.col("index").is_in(numbers)).collect()
    (tally := Tally()).add(rows)
    return _flows(tally.totals(), rows)


def roll(days: Sequence[Day], opening: Balances) -> Iterator[tuple[date, Booking]]:
    """A scope's days from its first on. What has changed about closed ones is corrected on the next."""
    stored = {day.business_date: day for day in days}
    stated = actual = opening
    for on in booking_dates(days):
        day = stored.get(on)
        moved = day.result.flows if day and day.result else {}
        if day and day.closed:
            booking = day.closed.booking
        else:
            booking = Booking(opening=stated, flows=flows.total(moved, flows.correcting(stated, actual)))
        stated, actual = booking.closing, flows.after(actual, moved)
        if day or booking.flows:
            yield on, booking


def _flows(totals: Sequence[Total], rows: pl.DataFrame | pl.LazyFrame) -> Flows:
    """The totals have the amounts and fees. Only a row that was settled otherwise needs to be read."""
    parts: list[Flows] = []
    for total in totals:
        if total.status == "succeeded":
            parts += [{total.currency: {flows.line_of(total.kind): total.amount}}]
            parts += [{total.currency: {"fees": -total.fee}}]
    if isinstance(rows, pl.DataFrame) and not rows.select(_IS_SETTLED_OTHERWISE.any()).item():
        return flows.total(*parts)
    sums = (
        rows.lazy()
        .filter(_IS_SETTLED_OTHERWISE)
        .filter(status="succeeded")
        .group_by("currency", "settled_currency")
        .agg(pl.col("amount", "settled_amount").cast(pl.Int128).sum())
    )
    for currency, settled_currency, amount, settled_amount in sums.collect(engine="streaming").iter_rows():
        if settled_currency:
            parts += [
                {currency: {"conversions": -amount}},
                {settled_currency: {"conversions": settled_amount}},
            ]
        else:
            parts += [{currency: {"discounts": settled_amount - amount}}]
    return flows.total(*parts)
