"""Match one day alone, on hashes and integers.

Nearly every row has a twin: the only row on the other side with its key, equal in every compared
field. Setting twins aside leaves little for the passes. This decides nothing that the passes
would not: any twin that shares a key with a leftover goes back through them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.model.day import Entries
from recon.model.errors import ConservationError
from recon.model.kinds import Side
from recon.model.scope import Scope
from recon.store import parquet
from recon.store.key_index import (
    MEETS,
    NO_KEY,
    Key,
    KeyIndex,
    Mask,
    Rows,
    hashed,
    in_pieces,
    meetings,
    repeated,
)
from recon.store.lake import Lake

Values = NDArray[Any]

_NO_PARTNER = -1
_UNKNOWN = np.iinfo(np.int64).min
_SUCCEEDED = pl.col("status") == "succeeded"
_FEE = pl.when(pl.col("fee_currency").is_null()).then("fee")


class Half:
    """One side of a day, read a column at a time."""

    def __init__(self, lake: Lake, entries: Entries, side: Side) -> None:
        self.entries = entries
        self.index = KeyIndex(lake, entries, side)
        self._rows = parquet.scan(lake, entries.path)

    def column(self, values: pl.Expr) -> Values:
        return self._rows.select(values).collect().to_series().to_numpy()

    def unique(self, key: Key) -> Mask:
        is_unique = np.ones(self.entries.rows, np.bool_)
        is_unique[repeated(self.index.ordered(key))] = False
        return is_unique


@dataclass(frozen=True)
class Pairing:
    """For each bill row, a local row or none."""

    bill: Half
    local: Half
    partner: Rows

    def where(self, keep: Mask) -> "Pairing":
        return Pairing(self.bill, self.local, np.where(keep, self.partner, _NO_PARTNER))

    @property
    def paired(self) -> Mask:
        return self.partner >= 0

    def partners(self, local_mask: Mask) -> Mask:
        return self.compare(self.partner, local_mask, lambda _, theirs: theirs)

    def compare(
        self, ours: Values, theirs: Values, test: Callable[[Values, Values], Mask] = np.equal
    ) -> Mask:
        result = np.zeros(len(ours), np.bool_)

        def test_piece(piece: slice) -> None:
            partner = self.partner[piece]
            result[piece] = test(ours[piece], theirs.take(partner)) & (partner >= 0)

        if len(theirs):
            in_pieces(len(ours), test_piece)
        return result

    def agree(self, values: pl.Expr, test: Callable[[Values, Values], Mask] = np.equal) -> Mask:
        return self.compare(self.bill.column(values), self.local.column(values), test)

    def share(self, key: Key, test: Callable[[Values, Values], Mask] = np.equal) -> Mask:
        return self.compare(self.bill.index.hashes(key), self.local.index.hashes(MEETS[key]), test)


@dataclass(frozen=True)
class Split:
    """Both frames are `channel_row, local_row, pass`. A leftover may lack either row."""

    twins: pl.DataFrame
    twin_amount: int
    leftovers: pl.DataFrame


def split(bill: Half, local: Half, scope: Scope) -> Split:
    pairing, by_order = _pair(bill, local, scope)
    bill_amounts, local_amounts = (half.column(pl.col("amount")) for half in (bill, local))
    is_twin = pairing.compare(bill_amounts, local_amounts) & _otherwise_clean(pairing, scope)
    links = pl.DataFrame({"local_row": pairing.partner, "by_order": by_order, "is_twin": is_twin}).lazy()
    is_paired = pl.col("local_row") >= 0
    links = links.with_row_index("channel_row").select(
        pl.col("channel_row").cast(pl.Int32),
        pl.when(is_paired).then("local_row"),
        pl.when(is_paired).then(pl.col("by_order").cast(pl.Int8) + 1).alias("pass"),
        "is_twin",
    )
    twins, others = pl.collect_all(
        links.filter(keep).drop("is_twin") for keep in (pl.col("is_twin"), ~pl.col("is_twin"))
    )
    is_single = np.ones(local.entries.rows, np.bool_)
    is_single[pairing.partner[pairing.paired]] = False
    singles = pl.DataFrame({"local_row": np.flatnonzero(is_single).astype(np.int32)})
    result = Split(twins, int(bill_amounts.sum(where=is_twin)), pl.concat([others, singles], how="diagonal"))
    _check_conserved(result, "channel_row", bill.entries, bill_amounts)
    _check_conserved(result, "local_row", local.entries, local_amounts)
    return result


def _pair(bill: Half, local: Half, scope: Scope) -> tuple[Pairing, Mask]:
    """Passes 1 and 2 where neither side has a choice, and which pairs are of pass 2.

    Text counts as equal only where two 64-bit hashes agree.
    """
    can_pair = bill.column(_SUCCEEDED & ~pl.col("kind").is_in(scope.totalled)) & bill.unique("channel_txn_id")

    by_id = _by_id(bill, local, "channel_txn_id", can_pair)
    if bill.entries.has_aliases:
        by_alias = _by_id(bill, local, "alias_id", can_pair & ~by_id.paired & bill.unique("alias_id"))
        is_by_alias = by_alias.agree(hashed("refund_id"), _equal_or_lacking)
        # A record that has one row's id and another's alias is for the passes to decide.
        is_by_alias &= ~np.isin(by_alias.partner, by_id.partner)
        by_id = Pairing(bill, local, np.where(is_by_alias, by_alias.partner, by_id.partner))
    is_sure = by_id.paired

    lacks_id = local.index.hashes("channel_txn_id") == NO_KEY
    if not lacks_id.any():
        return by_id, np.zeros_like(is_sure)
    can_pair &= ~is_sure & bill.unique("order_id")
    by_order = _meet(bill, local, "order_id", can_pair, lacks_id & local.unique("order_id"))
    is_by_order = by_order.agree(hashed("order_id", seed=1))
    is_by_order &= by_order.agree(hashed("refund_id"), _equal_or_lacking)
    return Pairing(bill, local, np.where(is_by_order, by_order.partner, by_id.partner)), is_by_order


def _by_id(bill: Half, local: Half, key: Key, can_pair: Mask) -> Pairing:
    met = _meet(bill, local, key, can_pair, local.unique("channel_txn_id"))
    is_sure = met.share("order_id", lambda ours, theirs: (ours == theirs) & (ours != NO_KEY))
    doubtful = met.where(~is_sure)
    if doubtful.paired.any() and (orderless := doubtful.share("order_id", _either_lacks)).any():
        ours, theirs = bill.column(hashed(key, seed=1)), local.column(hashed("channel_txn_id", seed=1))
        is_sure |= orderless & doubtful.compare(ours, theirs)
    return met.where(is_sure)


def _meet(bill: Half, local: Half, key: Key, bill_may: Mask, local_may: Mask) -> Pairing:
    partner = np.full(bill.entries.rows, _NO_PARTNER, np.int32)
    for bill_rows, local_rows in meetings(bill.index.ordered(key), local.index.ordered(MEETS[key])):
        partner[bill_rows] = local_rows
    met = Pairing(bill, local, partner)
    return met.where(bill_may & met.partners(local_may) & met.share(key))


def _either_lacks(ours: Values, theirs: Values) -> Mask:
    return np.asarray((ours == NO_KEY) | (theirs == NO_KEY))


def _equal_or_lacking(ours: Values, theirs: Values) -> Mask:
    return np.asarray((ours == theirs) | _either_lacks(ours, theirs))


def _otherwise_clean(pairing: Pairing, scope: Scope) -> Mask:
    def within(tolerance: int) -> Callable[[Values, Values], Mask]:
        return lambda ours, theirs: (
            (ours == _UNKNOWN) | (theirs == _UNKNOWN) | (abs(ours - theirs) <= tolerance)
        )

    bill, local = pairing.bill, pairing.local
    in_currency = pl.col("currency") == scope.currency
    clean: Mask = bill.column(in_currency) & pairing.partners(local.column(in_currency & _SUCCEEDED))
    clean &= pairing.agree(_FEE.fill_null(_UNKNOWN), within(0)) & (not scope.is_unclaimed)
    if scope.fees:
        clean &= bill.column((pl.col("fee") == pl.col("contract_fee")).fill_null(True))
    if scope.time_tolerance_us is not None:
        microseconds = pl.col("occurred_at").dt.epoch("us").fill_null(_UNKNOWN)
        clean &= pairing.agree(microseconds, within(scope.time_tolerance_us))
    return clean


def _check_conserved(result: Split, column: str, entries: Entries, amounts: Values) -> None:
    twins, others = (frame[column].drop_nulls().to_numpy() for frame in (result.twins, result.leftovers))
    seen = np.zeros(entries.rows, np.bool_)
    seen[twins] = seen[others] = True
    rows, amount = len(twins) + len(others), result.twin_amount + int(amounts[others].sum())
    if not seen.all() or (rows, amount) != (entries.rows, entries.amount):
        raise ConservationError(
            f"{entries.path} was captured with {entries.rows} rows and {entries.amount} minor units, "
            f"but matching accounts for {rows} and {amount}"
        )
