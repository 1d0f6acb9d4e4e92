"""Match one day alone, on hashes and integers.

Nearly every row has a twin: the only row on the other side with its key, equal in every compared
field. Setting twins aside leaves little for the passes. This decides nothing that the passes
would not: any twin that shares a key with a leftover goes back through them.

Memory holds each bill row's partner, some flags, and the one local column that is being compared.
All else passes by in buckets and stretches.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.model.day import Entries
from recon.model.errors import ConservationError
from recon.model.kinds import Kind, Side
from recon.model.scope import Scope
from recon.store import parquet
from recon.store.key_index import (
    MEETS,
    NO_KEY,
    NO_ROW,
    Key,
    KeyIndex,
    Mask,
    Rows,
    buckets,
    hashed,
    in_pieces,
    meetings,
    stretches,
)
from recon.store.lake import Lake

Values = NDArray[Any]
Test = Callable[[Values, Values], Mask]

_UNKNOWN = np.iinfo(np.int64).min
_AMOUNT = pl.col("amount")
_SUCCEEDED = pl.col("status") == "succeeded"
_FEE = pl.when(pl.col("fee_currency").is_null()).then("fee").fill_null(_UNKNOWN)


class Half:
    """One side of a day, read a column at a time."""

    def __init__(self, lake: Lake, entries: Entries, side: Side) -> None:
        self.entries = entries
        self.index = KeyIndex(lake, entries, side)
        self._rows = (parquet.read if entries.rows <= parquet.SMALL_ROWS else parquet.scan)(
            lake, entries.path
        )
        rows = (
            len(self._rows)
            if isinstance(self._rows, pl.DataFrame)
            else self._rows.select(pl.len()).collect().item()
        )
        if rows != entries.rows:
            raise ConservationError(f"{entries.path} was captured with {entries.rows} rows, but has {rows}")

    def passing(self, values: pl.Expr) -> Iterator[Values]:
        """A column, a stretch at a time."""
        return (series.to_numpy() for series in self._read(values))

    def passing_hashes(self, key: Key) -> Iterator[Values]:
        return (self.index.hashes(key)[stretch] for stretch in stretches(self.entries.rows))

    def column(self, values: pl.Expr) -> Values:
        """A whole column, without ever holding it twice."""
        chunks = (chunk.to_numpy() for series in self._read(values) for chunk in series.get_chunks())
        first = next(chunks)
        whole, start = np.empty(self.entries.rows, first.dtype), 0
        for chunk in chain([first], chunks):
            whole[start : start + len(chunk)] = chunk
            start += len(chunk)
        return whole

    def unique(self, key: Key) -> Mask:
        is_unique = np.ones(self.entries.rows, np.bool_)
        for rows in self.index.repeated(key):
            is_unique[rows] = False
        return is_unique

    def _read(self, values: pl.Expr) -> Iterator[pl.Series]:
        if isinstance(self._rows, pl.DataFrame):
            whole = self._rows["amount"] if values is _AMOUNT else self._rows.select(values).to_series()
            return (whole[stretch] for stretch in stretches(len(whole)))
        rows = self._rows
        return (
            rows[stretch].select(values).collect().to_series() for stretch in stretches(self.entries.rows)
        )


@dataclass(frozen=True)
class Pairing:
    """For each bill row that is `paired`, a local row."""

    bill: Half
    local: Half
    partner: Rows
    paired: Mask

    def where(self, keep: Mask) -> "Pairing":
        return replace(self, paired=self.paired & keep)

    def adopt(self, other: "Pairing") -> None:
        """In place, since a copy would be as large as the day."""
        np.copyto(self.partner, other.partner, where=other.paired)
        self.paired[other.paired] = True

    def taken(self) -> Mask:
        """The local rows that are somebody's partner."""
        is_taken = np.zeros(self.local.entries.rows, np.bool_)
        for stretch in stretches(len(self.partner)):
            is_taken[self.partner[stretch][self.paired[stretch]]] = True
        return is_taken

    def partners(self, local_mask: Mask) -> Mask:
        return self.compare([self.paired], local_mask, np.logical_and)

    def compare(self, ours: Iterable[Values], theirs: Values, test: Test = np.equal) -> Mask:
        result, start = np.zeros_like(self.paired), 0
        for values in ours if len(theirs) else ():
            rows = slice(start, start := start + len(values))
            _test(test, values, theirs, self.partner[rows], result[rows])
        result &= self.paired
        return result

    def agree(self, values: pl.Expr, test: Test = np.equal) -> Mask:
        return self.compare(self.bill.passing(values), self.local.column(values), test)

    def share(self, key: Key, test: Test = np.equal) -> Mask:
        return self.compare(self.bill.passing_hashes(key), self.local.index.hashes(MEETS[key]), test)


def _test(test: Test, ours: Values, theirs: Values, partner: Rows, result: Mask) -> None:
    def test_piece(piece: slice) -> None:
        result[piece] = test(ours[piece], theirs.take(partner[piece]))

    in_pieces(len(ours), test_piece)


@dataclass(frozen=True)
class Split:
    """Both frames are `channel_row, local_row, pass`. A leftover may lack either row."""

    twins: pl.DataFrame
    twin_amount: int
    leftovers: pl.DataFrame


def split(bill: Half, local: Half, scope: Scope) -> Split:
    pairing, by_order = _pair(bill, local, scope)
    is_twin = pairing.agree(_AMOUNT) & _otherwise_clean(pairing, scope)
    twins, leftovers, twin_amount = [], [], 0
    for stretch, amounts in zip(stretches(bill.entries.rows), bill.passing(_AMOUNT), strict=True):
        links = _links(pairing, by_order, stretch)
        twins.append(links.filter(are_twins := pl.Series(is_twin[stretch])))
        leftovers.append(links.filter(~are_twins))
        twin_amount += int(amounts.sum(where=is_twin[stretch]))
    leftovers.append(pl.DataFrame({"local_row": pl.Series(~pairing.taken()).arg_true().cast(pl.Int32)}))
    result = Split(pl.concat(twins), twin_amount, pl.concat(leftovers, how="diagonal"))
    _check_conserved(result, "channel_row", bill)
    _check_conserved(result, "local_row", local)
    return result


def _links(pairing: Pairing, by_order: Mask, stretch: slice) -> pl.DataFrame:
    is_paired = pl.Series(pairing.paired[stretch])
    return pl.select(
        pl.int_range(stretch.start, stretch.stop, dtype=pl.Int32).alias("channel_row"),
        pl.when(is_paired).then(pl.Series(pairing.partner[stretch])).alias("local_row"),
        pl.when(is_paired).then(pl.Series(by_order[stretch].view(np.int8) + 1)).alias("pass"),
    )


def _pair(bill: Half, local: Half, scope: Scope) -> tuple[Pairing, Mask]:
    """Passes 1 and 2 where neither side has a choice, and which pairs are of pass 2.

    Text counts as equal only where two 64-bit hashes agree.
    """
    can_pair = bill.column(_can_pair(scope.totalled)) & bill.unique("channel_txn_id")

    pairing = _by_id(bill, local, "channel_txn_id", can_pair)
    if bill.entries.has_aliases:
        pairing.adopt(_by_alias(pairing, can_pair))

    lacks_id = np.concatenate([hashes == NO_KEY for hashes in local.passing_hashes("channel_txn_id")])
    if not lacks_id.any():
        return pairing, np.zeros(bill.entries.rows, np.bool_)
    can_pair &= ~pairing.paired & bill.unique("order_id")
    lacks_id &= local.unique("order_id")
    by_order = _meet(bill, local, "order_id", can_pair, lacks_id)
    by_order = by_order.where(by_order.agree(hashed("order_id", seed=1)))
    by_order = by_order.where(by_order.agree(hashed("refund_id"), _equal_or_lacking))
    pairing.adopt(by_order)
    return pairing, by_order.paired


@cache
def _can_pair(totalled: tuple[Kind, ...]) -> pl.Expr:
    return _SUCCEEDED & ~pl.col("kind").is_in(totalled)


def _by_id(bill: Half, local: Half, key: Key, can_pair: Mask) -> Pairing:
    met = _meet(bill, local, key, can_pair, local.unique("channel_txn_id"))
    is_sure = met.share("order_id", lambda ours, theirs: (ours == theirs) & (ours != NO_KEY))
    doubtful = met.where(~is_sure)
    if doubtful.paired.any() and (orderless := doubtful.share("order_id", _either_lacks)).any():
        ours, theirs = bill.passing(hashed(key, seed=1)), local.column(hashed("channel_txn_id", seed=1))
        is_sure |= orderless & doubtful.compare(ours, theirs)
    return met.where(is_sure)


def _by_alias(by_id: Pairing, can_pair: Mask) -> Pairing:
    bill, local = by_id.bill, by_id.local
    met = _by_id(bill, local, "alias_id", can_pair & ~by_id.paired & bill.unique("alias_id"))
    # A record that has one row's id and another's alias is for the passes to decide.
    return met.where(met.agree(hashed("refund_id"), _equal_or_lacking) & met.partners(~by_id.taken()))


def _meet(bill: Half, local: Half, key: Key, bill_may: Mask, local_may: Mask) -> Pairing:
    partner = np.full(bill.entries.rows, NO_ROW, np.int32)
    for bucket in buckets(max(bill.entries.rows, local.entries.rows)):
        ours, theirs = bill.index.ordered(key, bucket), local.index.ordered(MEETS[key], bucket)
        for bill_rows, local_rows in meetings(ours, theirs):
            partner[bill_rows] = local_rows
    met = Pairing(bill, local, partner, bill_may & (partner != NO_ROW))
    # A row meets the first with its leading bits, which in a large day is often a stranger.
    if len(strays := np.flatnonzero(met.paired & ~met.share(key)).astype(np.int32)):
        partner[strays] = local.index.holders(MEETS[key], bill.index.hashes_at(key, strays))
        met.paired[strays] = partner[strays] != NO_ROW
    return met.where(met.partners(local_may))


def _either_lacks(ours: Values, theirs: Values) -> Mask:
    return np.asarray((ours == NO_KEY) | (theirs == NO_KEY))


def _equal_or_lacking(ours: Values, theirs: Values) -> Mask:
    return np.asarray((ours == theirs) | _either_lacks(ours, theirs))


def _otherwise_clean(pairing: Pairing, scope: Scope) -> Mask:
    def within(tolerance: int) -> Test:
        return lambda ours, theirs: (
            (ours == _UNKNOWN) | (theirs == _UNKNOWN) | (abs(ours - theirs) <= tolerance)
        )

    bill, local = pairing.bill, pairing.local
    in_currency = pl.col("currency") == scope.currency
    clean: Mask = bill.column(in_currency) & pairing.partners(local.column(in_currency & _SUCCEEDED))
    clean &= pairing.agree(_FEE, within(0)) & (not scope.is_unclaimed)
    if scope.fees:
        clean &= bill.column((pl.col("fee") == pl.col("contract_fee")).fill_null(True))
    if scope.time_tolerance_us is not None:
        microseconds = pl.col("occurred_at").dt.epoch("us").fill_null(_UNKNOWN)
        clean &= pairing.agree(microseconds, within(scope.time_tolerance_us))
    return clean


def _check_conserved(result: Split, column: str, half: Half) -> None:
    entries = half.entries
    (is_twin, twins), (is_left, others) = (
        _marked(links[column], entries.rows) for links in (result.twins, result.leftovers)
    )
    passing = zip(stretches(entries.rows), half.passing(_AMOUNT), strict=True)
    rows = twins + others
    amount = result.twin_amount + sum(int(amounts[is_left[stretch]].sum()) for stretch, amounts in passing)
    if not (is_twin | is_left).all() or (rows, amount) != (entries.rows, entries.amount):
        raise ConservationError(
            f"{entries.path} was captured with {entries.rows} rows and {entries.amount} minor units, "
            f"but matching accounts for {rows} and {amount}"
        )


def _marked(rows: pl.Series, size: int) -> tuple[Mask, int]:
    """Which rows are named, and how many namings there are."""
    is_named = np.zeros(size, np.bool_)
    for chunk in rows.get_chunks():
        is_named[chunk.drop_nulls().to_numpy()] = True
    return is_named, rows.count()
