"""Adyen's Settlement details report: payout batches, each of which nets to zero."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from io import BytesIO
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers import delimited
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.digest import digest
from recon.model.entry import KIND, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import REFUNDS, TOTALLED, Kind
from recon.model.money import to_major
from recon.model.statement import Statement

REQUIRED = {
    "account": "Merchant Account",
    "payment_id": "Psp Reference",
    "order_id": "Merchant Reference",
    "created": "Creation Date",
    "created_zone": "TimeZone",
    "type": "Type",
    "modification_id": "Modification Reference",
    "gross_currency": "Gross Currency",
    "gross_debit": "Gross Debit (GC)",
    "gross_credit": "Gross Credit (GC)",
    "net_currency": "Net Currency",
    "net_debit": "Net Debit (NC)",
    "net_credit": "Net Credit (NC)",
    "batch": "Batch Number",
}
FEES = {
    "commission": "Commission (NC)",
    "markup": "Markup (NC)",
    "scheme_fees": "Scheme Fees (NC)",
    "interchange": "Interchange (NC)",
}
OPTIONAL = {
    "refund_id": "Modification Merchant Reference",
    "booked": "Booking Date",
    "booked_zone": "Booking Date TimeZone",
}

TYPES: dict[Kind, tuple[str, ...]] = {
    "payment": ("Settled", "SettledExternally"),
    "payment_reversal": ("SettledReversed",),
    "refund": ("Refunded", "RefundedExternally"),
    "refund_reversal": ("RefundedReversed",),
    "chargeback": ("Chargeback", "SecondChargeback"),
    "chargeback_reversal": ("ChargebackReversed",),
    "fee": ("Fee", "MiscCosts", "PaymentCost", "InvoiceDeduction"),
    "payout": ("MerchantPayout",),
    "adjustment": ("Balancetransfer", "DepositCorrection", "ReserveAdjustment", "ManualCorrected"),
}
# A batch ends by paying out its balance, or by carrying it to the next.
CLOSING_TYPES = ("MerchantPayout", "Balancetransfer")

# Hours east of UTC. CST, IST, AST and the like each name several zones, so only the scope's can tell.
ZONES = {
    -8: ("PST",),
    -7: ("PDT", "MST"),
    -6: ("MDT",),
    -5: ("CDT", "EST"),
    -4: ("EDT",),
    -3: ("BRT",),
    0: ("UTC", "GMT", "WET"),
    1: ("WEST", "BST", "CET"),
    2: ("CEST", "EET"),
    3: ("EEST",),
    8: ("SGT", "HKT", "AWST"),
    9: ("JST", "KST"),
    10: ("AEST",),
    11: ("AEDT",),
    12: ("NZST",),
    13: ("NZDT",),
}

_KINDS = {name: kind for kind, names in TYPES.items() for name in names}
_TYPE = pl.Enum(list(_KINDS))
# Not the times, which a spreadsheet rounds and the account's settings shift.
_FINGERPRINTED = (
    *("kind", "order_id", "channel_txn_id", "alias_id"),
    *("currency", "amount", "fee", "settled_currency", "settled_amount"),
)

Names = dict[str, str]


@dataclass
class _Batch:
    index: int
    last_line: int = 0
    net: Counter[str] = field(default_factory=Counter)
    closed_on: date | None = None


Batches = dict[tuple[str, int], _Batch]
"""By account and number, in the file's order."""


def covers(path: Path, _expected: Expected) -> None:
    _header(path)


def statements(path: Path, expected: Expected) -> list[Statement]:
    batches: Batches = {}
    contents: dict[int, hashlib._Hash] = {}
    # A batch has one fingerprint, whichever scope reads it.
    for rows in _read(path, replace(expected, wants=frozenset()), batches):
        for (index,), own in rows.select("statement", *_FINGERPRINTED).group_by("statement"):
            text = BytesIO()
            own.drop("statement").write_csv(text, include_header=False)
            contents.setdefault(index, hashlib.sha256()).update(text.getbuffer())
    return [
        Statement(
            account=account,
            closed_on=batch.closed_on,
            number=number,
            fingerprint=digest(account, number, contents[batch.index].hexdigest()),
        )
        for (account, number), batch in batches.items()
        if batch.closed_on
    ]


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    return _read(path, expected, {})


def _read(path: Path, expected: Expected, batches: Batches) -> Iterator[pl.DataFrame]:
    header = _header(path)
    names = _column_names(header)
    if "method" in expected.wants and (method := header.find("Payment Method")):
        names["method"] = method
    for cells in delimited.read_cells(
        path, header, expected.dialect, quoting=True, columns=list(names.values())
    ):
        if cells.frame.is_empty():
            continue
        types = cells.words(names["type"], {name.lower(): name for name in _KINDS}, _TYPE)
        kinds = types.replace_strict(_KINDS, default="unknown", return_dtype=KIND).fill_null("unknown")
        money = _money(cells, names, kinds)
        accounts = cells.text(names["account"])
        if "ref_id" in expected.wants:
            money = _as_paid_out(money, accounts, cells.text(names["batch"]))
        places = _add_to_batches(cells, names, accounts, money, batches)
        is_closing = types.is_in(CLOSING_TYPES).fill_null(False)
        _close(cells.where(is_closing), names, places.filter(is_closing), expected.timezone, batches)
        yield entries(
            line=cells.lines,
            kind=kinds,
            status=pl.lit("succeeded"),
            **_ids(cells, names, kinds, types),
            **money.drop("net_currency", "net").to_dict(),
            method=cells.text(names["method"]) if "method" in names else pl.lit(None),
            sub_account=accounts if expected.is_shared else pl.lit(None),
            occurred_at=_instants(cells, names, "created", expected.timezone),
        ).with_columns(statement=places)
    _check_batches(batches, header)


def _header(path: Path) -> Header:
    def is_header(header: Header) -> bool:
        return bool(header.find("Psp Reference") and header.find("Net Credit (NC)"))

    wanted = "Psp Reference and Net Credit (NC), as Adyen's Settlement details report has"
    return delimited.find_header(path, is_header, wanted)


def _column_names(header: Header) -> Names:
    present = {key: name for key, title in (FEES | OPTIONAL).items() if (name := header.find(title))}
    return {key: header.require(title) for key, title in REQUIRED.items()} | present


def _money(cells: Cells, names: Names, kinds: pl.Series) -> pl.DataFrame:
    net_currency = cells.currencies(names["net_currency"])
    credit, debit, *fees = (
        cells.money(names[key], net_currency, optional=True).fill_null(0)
        for key in ("net_credit", "net_debit", *(key for key in FEES if key in names))
    )
    net = credit - debit
    settled = sum(fees, net)
    currency, amount = _paid(cells, names, kinds, net_currency, settled)
    # With a fee column left out of the report, the others would pass for the whole fee.
    knows_fees = pl.lit(len(fees) == len(FEES))
    foreign = pl.when(net_currency != currency).then(net_currency)
    return pl.select(
        net_currency=net_currency,
        net=net,
        currency=currency,
        amount=amount,
        fee=pl.when(knows_fees).then(settled - net),
        fee_currency=foreign,
        settled_amount=pl.when(knows_fees).then(settled),
        settled_currency=foreign,
    )


def _as_paid_out(money: pl.DataFrame, accounts: pl.Series, numbers: pl.Series) -> pl.DataFrame:
    """Name each batch as Adyen does in its payout's text. Where fees are unknown, the net must still show."""
    return money.with_columns(
        ref_id=pl.format("batch {}, {}", numbers.cast(pl.UInt32, strict=False), accounts),
        settled_amount=pl.coalesce("settled_amount", "net"),
    )


def _paid(
    cells: Cells, names: Names, kinds: pl.Series, net_currency: pl.Series, settled: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """The gross currency and amount. Adyen's own bookings have neither, whatever Gross Currency says."""
    column, credits, debits = names["gross_currency"], names["gross_credit"], names["gross_debit"]
    has_gross, is_unknown = ~kinds.is_in(TOTALLED), kinds == "unknown"
    if is_unknown.any():
        has_gross &= ~is_unknown | cells.text(credits).is_not_null() | cells.text(debits).is_not_null()
    currency = net_currency
    if (is_foreign := has_gross & cells.frame[column].ne_missing(cells.frame[names["net_currency"]])).any():
        stated = cells.where(is_foreign).currencies(column)
        currency = net_currency.clone().scatter(is_foreign.arg_true(), stated)
    credit, debit = (cells.money(side, currency, optional=True) for side in (credits, debits))
    cells.refuse(has_gross & credit.is_null() & debit.is_null(), names["type"], "but it has no gross amount")
    credit, debit = credit.fill_null(0), debit.fill_null(0)
    # Of two gross amounts, the one on the net amount's side is the one that moved.
    gross = (-debit).zip_with(settled < 0, credit).zip_with((credit != 0) & (debit != 0), credit - debit)
    return currency, gross.zip_with(has_gross, settled)


def _ids(cells: Cells, names: Names, kinds: pl.Series, types: pl.Series) -> dict[str, pl.Series | pl.Expr]:
    # The channel's own bookings hold free text where the others have references.
    has_ids = ~kinds.is_in(TOTALLED)
    payment_id = cells.ids(names["payment_id"], has_ids)
    own_id = cells.ids(names["modification_id"], has_ids).fill_null(payment_id)
    ids: dict[str, pl.Series | pl.Expr] = {
        "order_id": cells.ids(names["order_id"], has_ids),
        # A second chargeback may repeat the references of the first, and unknown types each other's.
        "channel_txn_id": pl.when(types != "SecondChargeback").then(own_id),
        "alias_id": payment_id,
    }
    if "refund_id" in names:
        ids["refund_id"] = cells.ids(names["refund_id"], kinds.is_in(REFUNDS))
    return ids


def _instants(cells: Cells, names: Names, key: str, timezone: str) -> pl.Series:
    """Null where the zone's abbreviation leaves the offset in doubt."""
    clocks, zone_column = cells.instants(names[key], "UTC"), names[f"{key}_zone"]
    cells.refuse(clocks.is_null(), names[key], "where the time belongs")
    offsets = {name.lower(): timedelta(hours=hours) for hours, zones in ZONES.items() for name in zones}
    for year in clocks.dt.year().unique().sort():
        for month in (1, 7):
            local = datetime(year, month, 15, tzinfo=ZoneInfo(timezone))
            offsets[str(local.tzname()).lower()] = local.utcoffset() or timedelta()
    zones = cells.words(zone_column, {name: name for name in offsets}, pl.Enum(list(offsets)))
    return clocks - pl.Series(offsets.values()).gather(zones.to_physical())


def _add_to_batches(
    cells: Cells, names: Names, accounts: pl.Series, money: pl.DataFrame, batches: Batches
) -> pl.Series:
    """Returns the index of each row's batch."""
    numbers = cells.text(names["batch"]).cast(pl.UInt32, strict=False)
    cells.refuse(accounts.is_null(), names["account"], "where the account belongs")
    cells.refuse(numbers.is_null(), names["batch"], "where a whole number belongs")
    rows = money.select("net_currency", "net", account=accounts, number=numbers, line=cells.lines)
    starts_run = accounts.ne_missing(accounts.shift()) | numbers.ne_missing(numbers.shift())
    rows = rows.with_columns(run=(starts_run.cum_sum() - 1).set_sorted())
    sums = rows.group_by("run", "net_currency", maintain_order=True).agg(
        pl.col("account", "number", "line").last(), pl.col("net").cast(pl.Int128).sum()
    )
    places: dict[int, int] = {}
    for run, currency, account, number, line, net in sums.iter_rows():
        batch = batches.setdefault((account, number), _Batch(len(batches)))
        batch.net[currency] += net
        batch.last_line = max(batch.last_line, line)
        places[run] = batch.index
    return pl.Series(places.values(), dtype=pl.UInt32).gather(rows["run"])


def _close(cells: Cells, names: Names, places: pl.Series, timezone: str, batches: Batches) -> None:
    """Date each batch by the latest of its closing rows, which `cells` holds."""
    if places.is_empty():
        return
    key = "booked" if {"booked", "booked_zone"} <= names.keys() else "created"
    zone_column = names[f"{key}_zone"]
    cells.refuse(cells.text(zone_column).is_null(), zone_column, "where a zone such as CET belongs")
    days = _instants(cells, names, key, timezone).dt.convert_time_zone(timezone).dt.date()
    as_written = cells.instants(names[key], "UTC").dt.date()
    in_order = list(batches.values())
    for place, day in zip(places, days.fill_null(as_written), strict=True):
        in_order[place].closed_on = max(day, in_order[place].closed_on or day)


def _check_batches(batches: Batches, header: Header) -> None:
    cut = "the report is cut or altered"
    if not batches:
        raise IncompleteError(f"no rows follow the header, and every batch has some; {cut}", header.line)
    for (account, number), batch in batches.items():
        for currency, net in batch.net.items():
            if net:
                left = f"{to_major(net, currency)} {currency}"
                cause = f"in batch {number} of {account}, net credits less debits are {left}, not zero"
                raise IncompleteError(f"{cause}; {cut}", batch.last_line)
        if not batch.closed_on:
            cause = f"batch {number} of {account} has no {' or '.join(CLOSING_TYPES)}"
            raise IncompleteError(f"{cause}; {cut}", batch.last_line)
